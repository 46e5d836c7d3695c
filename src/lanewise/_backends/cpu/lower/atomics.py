"""Atomic operations for a gang. Lanes take their turns in order, so those that hit one address all count."""

from __future__ import annotations

from collections.abc import Callable

from lanewise._backends.cpu.lower.code import USUALLY, Code
from lanewise._backends.cpu.lower.gang import Collector, Gang
from lanewise._backends.cpu.lower.gathers import place_of
from lanewise._backends.cpu.lower.places import Root, first_place, root_of, scattered
from lanewise._ir import nodes as ir
from lanewise._ir.atomics import updated
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, boolean, integer_type

_INSTRUCTIONS = ("add", "and", "or", "xor", "min", "max", "exch")  # that every processor has, for integers


def lower_atomic(gang: Gang, atomic: ir.Atomic, wanted: bool) -> Value:
    """Unless the result is `wanted`, what is returned means nothing."""
    code, type, root = gang.code, atomic.result.type, root_of(gang, atomic.address.base)
    operands = [gang.operand(each) for each in atomic.operands]
    results = Collector(gang, type, len(operands) + 1) if wanted else None

    def keep(lane: Term, old: Value) -> None:
        if results:
            results.put(lane, old)

    def for_all_lanes(old: Value) -> Value:
        current = code.variable(type, initial=old)
        with gang.each_lane(gang.mask, *operands) as (lane, scalars):
            keep(lane, before := current.get())
            current.set(updated(code, atomic.name, before, tuple(scalars)))
        return current.get()

    if not gang.width:
        return _update(code, atomic, root, first_place(gang, root, atomic.address), operands)
    if gang.shapes[atomic.address.offset].is_uniform and not root.interleaved:
        # The other cores see one change for the whole gang.
        _modify(code, root, first_place(gang, root, atomic.address), type, for_all_lanes)
    else:
        places = scattered(gang, root, atomic.address, type.itemsize)

        def turn(lane: Term, scalars: list[Value]) -> None:
            keep(lane, _update(code, atomic, root, place_of(gang, places, scalars[0]), scalars[1:]))

        if root.private and gang.station.is_usual:
            gang.each_lane_quickly(gang.mask, [places.indices, *operands], turn)
        else:
            if not root.private:
                gang.remark("atomic")
            with gang.each_lane(gang.mask, places.indices, *operands) as (lane, scalars):
                turn(lane, scalars)
    return results.vector() if results else constant(type, 0)


def _update(code: Code, atomic: ir.Atomic, root: Root, place: Value, operands: list[Value]) -> Value:
    """Do the operation for one lane, and return the old value."""
    type = atomic.result.type
    if not root.private and type.is_integer and atomic.name in _INSTRUCTIONS:
        return code.value("atomic", type, 0, place, *operands, details=(atomic.name,))
    return _modify(code, root, place, type, lambda old: updated(code, atomic.name, old, tuple(operands)))


def _modify(
    code: Code, root: Root, place: Value, type: ScalarType, change: Callable[[Value], Value]
) -> Value:
    """Replace the scalar at a place by what `change` makes of it, and return the old one."""
    if root.private:
        old = code.read(place, type, root.memory)
        code.write(place, change(old), root.memory)
        return old
    bits = integer_type(8 * type.itemsize, signed=False)
    convert = code.cast if type is boolean else code.bitcast
    seen = code.variable(bits, initial=code.read(place, bits, root.memory, volatile=True))
    with code.forever() as done:
        expected = seen.get()
        seen.set(
            found := code.value(
                "swap", bits, 0, place, expected, convert(change(convert(expected, type)), bits)
            )
        )
        code.leave_if(code.op("eq", found, expected), done, USUALLY)
    return convert(seen.get(), type)
