"""Atomic operations for a gang. Lanes take their turns in order, so those that hit one address all count."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise._backends.cpu.arithmetic import building
from lanewise._backends.cpu.gang import Gang, Wide
from lanewise._backends.cpu.memory import Memory
from lanewise._backends.llvm.writer import Form
from lanewise._ir import nodes as ir
from lanewise._ir.atomics import updated
from lanewise._ir.nodes import Value
from lanewise._types.scalars import ScalarType


def emit_atomic(memory: Memory, atomic: ir.Atomic, wanted: bool) -> Wide:
    """Emit an atomic operation. Unless its result is `wanted`, what is returned means nothing."""
    gang, writer, type = memory.gang, memory.writer, atomic.result.type
    place = memory.place(atomic.address, type.itemsize)
    if not place.root.private and not place.offset.is_uniform:
        gang.remark("atomic")
    operands = [gang[operand] for operand in atomic.operands]
    results = gang.collector(type, len(operands) + 1) if wanted else None

    def keep(lane: str, old: str) -> None:
        if results:
            results.put(lane, gang.to_memory(type, old))

    def for_all_lanes(old: str) -> str:
        current = writer.variable(writer.form(type), old)
        with gang.each_lane(*operands) as (lane, scalars):
            keep(lane, before := current.get())
            current.set(_updated(gang, atomic, before, scalars))
        return current.get()

    def turn(lane: str, scalars: list[str]) -> None:
        pointer, private = memory.pointer(place, scalars[0]), place.root.private
        if not private and type.is_integer and (name := _instruction(atomic)):
            old = writer.value(f"atomicrmw {name} ptr {pointer}, {writer.form(type)} {scalars[1]} seq_cst")
        else:
            old = _modify(gang, pointer, type, private, lambda old: _updated(gang, atomic, old, scalars[1:]))
        keep(lane, old)

    if place.offset.is_uniform:  # the other cores see one change for the whole gang
        _modify(gang, memory.pointer(place, place.offset.scalar), type, place.root.private, for_all_lanes)
    elif place.root.private:
        gang.each_lane_quickly([place.offset, *operands], turn)
    else:
        with gang.each_lane(place.offset, *operands) as (lane, scalars):
            turn(lane, scalars)
    return Wide(
        type, vector=gang.from_memory(type, results.vector(), gang.lanes) if results else "zeroinitializer"
    )


def _instruction(atomic: ir.Atomic) -> str | None:
    if atomic.name in ("min", "max"):
        return atomic.name if atomic.result.type.signed else f"u{atomic.name}"
    return {"add": "add", "and": "and", "or": "or", "xor": "xor", "exch": "xchg"}.get(atomic.name)


def _updated(gang: Gang, atomic: ir.Atomic, old: str, scalars: Sequence[str]) -> str:
    type = atomic.result.type
    values = {Value(type): Wide(type, scalar) for scalar in (old, *scalars)}
    gang.values |= values
    before, *operands = values
    with building(gang) as build:
        after = updated(build, atomic.name, before, tuple(operands))
    return gang[after].scalar


def _modify(gang: Gang, pointer: str, type: ScalarType, private: bool, change: Callable[[str], str]) -> str:
    """Replace the scalar at `pointer` by what `change` makes of it, and return the old one."""
    writer, form, bits = gang.writer, gang.stored_form(type), Form(f"i{type.bitwidth}")
    if private:
        old = gang.from_memory(type, writer.value(f"load {form}, ptr {pointer}, align 1"))
        writer.do(f"store {form} {gang.to_memory(type, change(old))}, ptr {pointer}, align 1")
        return old
    seen = writer.variable(
        bits, writer.value(f"load atomic {bits}, ptr {pointer} monotonic, align {type.itemsize}")
    )
    retry = writer.label()
    writer.jump(retry)
    writer.start(retry)
    expected = seen.get()
    old = gang.from_memory(type, writer.value(f"bitcast {bits} {expected} to {form}"))
    new = writer.value(f"bitcast {form} {gang.to_memory(type, change(old))} to {bits}")
    outcome = writer.value(f"cmpxchg ptr {pointer}, {bits} {expected}, {bits} {new} seq_cst seq_cst")
    seen.set(writer.value(f"extractvalue {{{bits}, i1}} {outcome}, 0"))
    writer.go_on_if(writer.value(f"extractvalue {{{bits}, i1}} {outcome}, 1"), retry, odds=50)
    return old
