"""Lowers atomic operations. Lanes take their turns in order, so those that hit one address all count."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from lanewise._backends.cpu.lower.addressing import Root, first_place, root_of, scattered
from lanewise._backends.cpu.lower.code import USUALLY, Code
from lanewise._backends.cpu.lower.counts import count_into_bins
from lanewise._backends.cpu.lower.gang import Gang, VectorBuilder
from lanewise._backends.cpu.lower.gathers import TransposedRows, place_of
from lanewise._backends.cpu.lower.launch import OWN, LaunchView
from lanewise._backends.cpu.plan.tallies import Tally, kind_of, neutral
from lanewise._ir import nodes as ir
from lanewise._ir.atomics import updated
from lanewise._ir.builder import TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, boolean, int64, integer_type, pointer

_INSTRUCTIONS = ("add", "and", "or", "xor", "min", "max", "exch")  # that every processor has, for integers
_OFTEN_IDLE = ("cas", "min", "max", "nanmin", "nanmax", "and", "or")


def lower_atomic(gang: Gang, atomic: ir.Atomic, wanted: bool) -> Value:
    """Return the old value in each lane. Unless that is `wanted`, what is returned means nothing."""
    root, tally = root_of(gang, atomic.address.base), gang.launch.plan.tallies.get(kind_of(atomic))
    plan = gang.launch.plan
    if plan.geometry.by_block and any(
        atomic.address.base is plan.inputs[at] for at in plan.assumptions.block_private
    ):
        return _Atomic(gang, atomic, root._replace(private=True)).lower(wanted)  # one core runs a whole block
    if not tally:
        return _Atomic(gang, atomic, root).lower(wanted)
    copy, exists = own_copy(gang.launch, tally)
    in_copy = _Atomic(gang, atomic, copy._replace(narrow=root.narrow))
    in_array = _Atomic(gang, atomic, root)
    gang.code.either(exists, partial(in_copy.lower, False), partial(in_array.lower, False), odds=4)
    return constant(atomic.result.type, 0)


def lower_tally_row(gang: Gang, row: Sequence[ir.Atomic]) -> None:
    """Add to adjacent elements of a tally, with one vector addition for each lane."""
    if not row or (gang.shapes[row[0].address.offset].is_uniform and gang.width):
        for each in row:
            lower_atomic(gang, each, False)
        return
    code, address, type = gang.code, row[0].address, row[0].result.type
    root = root_of(gang, address.base)
    copy, exists = own_copy(gang.launch, gang.launch.plan.tallies[kind_of(row[0])])

    def add(place: Value, addend: Value) -> None:
        code.write(place, code.op("add", code.read(place, type, copy.memory, len(row)), addend), copy.memory)

    def in_copy() -> None:
        operands = [gang.vector(each.operands[0]) for each in row]
        if not gang.width:
            add(
                first_place(gang, copy, address, type.itemsize), code.value("pack", type, len(row), *operands)
            )
            return
        places = scattered(gang, copy._replace(narrow=root.narrow), address, type.itemsize)
        rows = TransposedRows(gang, operands)
        gang.each_lane_quickly(
            gang.mask,
            [places.indices],
            lambda lane, index: add(place_of(gang, places, *index), rows.of(lane)),
        )

    code.either(
        exists,
        in_copy,
        lambda: [_Atomic(gang, each, root).lower(False) for each in row],
        odds=4,
    )


def own_copy(launch: LaunchView, tally: Tally) -> tuple[Root, Term]:
    """Return the core's copy of an array, and whether it has one."""
    code = launch.code
    start = code.read(launch.word(launch.arena, launch.plan.arena.copies + tally.number).place, pointer, OWN)
    return Root(start, f"copy {tally.number}", private=True), code.term(
        code.apply("address", (start,), int64)
    ).differs(0)


class _Atomic:
    """One atomic on the memory at `root`."""

    def __init__(self, gang: Gang, atomic: ir.Atomic, root: Root) -> None:
        self.gang, self.code, self.root = gang, gang.code, root
        self.name, self.address, self.type = atomic.name, atomic.address, atomic.result.type
        self.kind = kind_of(atomic)
        self.operands = [gang.operand(each) for each in atomic.operands]
        self.results: VectorBuilder | None = None

    def lower(self, wanted: bool) -> Value:
        gang, code, root = self.gang, self.code, self.root
        if not gang.width:
            return update(
                code,
                self.name,
                root,
                first_place(gang, root, self.address, self.type.itemsize),
                self.operands,
            )
        self.results = VectorBuilder(gang, self.type, len(self.operands) + 1) if wanted else None
        if not wanted and self._is_adjacent():
            code.either(gang.holds(self.address.offset), self._side_by_side, self._at_many_places, USUALLY)
            return constant(self.type, 0)
        if not gang.shapes[self.address.offset].is_uniform or root.interleaved:
            self._at_many_places()
            return self.results.vector() if self.results else constant(self.type, 0)
        # The other cores see one change for the whole gang.
        place = first_place(gang, root, self.address, self.type.itemsize)
        identity = neutral(self.name, self.type)
        if identity and not self.results:
            return update(code, self.name, root, place, [self._combined(identity)])
        if identity and self.results and self.name == "add" and self.type.is_integer:
            before = update(code, "add", root, place, [self._in_turn(identity)])
            return code.op("add", self.results.vector(), before)
        modify(code, root, place, self.type, self._in_turn)
        return self.results.vector() if self.results else constant(self.type, 0)

    def _is_adjacent(self) -> bool:
        """Say whether the lanes update adjacent elements that no other core touches, so none need wait."""
        gang, root, size = self.gang, self.root, self.type.itemsize
        is_own = (
            root.private and not root.interleaved and gang.shapes[self.address.offset].stride == size >= 4
        )
        return is_own and (gang.mask == TRUE or self.code.target.masks_accesses(size))

    def _side_by_side(self) -> None:
        gang, code, type, memory = self.gang, self.code, self.type, self.root.memory
        place = first_place(gang, self.root, self.address, type.itemsize)

        def plainly() -> None:
            old = code.read(place, type, memory, gang.lanes)
            code.write(place, gang.spread(updated(code, self.name, old, tuple(self.operands))), memory)

        def masked() -> None:
            mask = gang.spread(gang.mask)
            old = code.value("masked_load", type, gang.lanes, place, mask)
            code.do(
                "masked_store", place, gang.spread(updated(code, self.name, old, tuple(self.operands))), mask
            )

        code.either(gang.all(gang.mask), plainly, masked)

    def _in_turn(self, first: Value) -> Value:
        """Apply each lane's update in turn to a scalar, note what each saw, and return the final value."""
        current = self.code.variable(self.type, initial=first)
        with self.gang.each_lane(self.gang.mask, *self.operands) as (lane, scalars):
            before = current.get()
            if self.results:
                self.results.put(lane, before)
            current.set(updated(self.code, self.name, before, tuple(scalars)))
        return current.get()

    def _combined(self, identity: Value) -> Value:
        """Combine the operands of all the lanes that are on into one, by folding the vector in halves."""
        gang, code, (operand,) = self.gang, self.code, self.operands
        if self.name == "add" and self.type.is_integer and not operand.lanes:
            return (gang.bits(gang.mask).apply("popcount").cast(self.type) * code.term(operand)).value
        if self.type.is_float and self.name in ("min", "max"):  # a NaN operand changes nothing
            operand = updated(code, self.name, identity, (operand,))
        vector = gang.spread(
            operand if gang.mask == TRUE else code.op("select", gang.mask, operand, identity)
        )
        while vector.lanes > 2:
            half = vector.lanes // 2
            low, high = (
                code.pure("shuffle", self.type, half, vector, details=tuple(range(at, at + half)))
                for at in (0, half)
            )
            vector = updated(code, self.name, low, (high,))
        low, high = (gang.extract(vector, code.term(lane)) for lane in range(2))
        return updated(code, self.name, low, (high,))

    def _at_many_places(self) -> None:
        gang, code, root = self.gang, self.code, self.root
        if (
            self.name == "add"
            and not self.results
            and count_into_bins(gang, root, self.address, *self.operands)
        ):
            return
        places = scattered(gang, root, self.address, self.type.itemsize, may_be_short=True)

        def turn(lane: Term, scalars: list[Value]) -> None:
            old = update(code, self.name, root, place_of(gang, places, scalars[0]), scalars[1:])
            if self.results:
                self.results.put(lane, old)

        if root.private and gang.context.is_usual:
            gang.each_lane_quickly(gang.mask, [places.indices, *self.operands], turn)
            return
        if not root.private:
            tally = gang.launch.plan.tallies.get(self.kind)
            gang.remark("atomic", unless_copied=tally.number if tally else None)
        with gang.each_lane(gang.mask, places.indices, *self.operands) as (lane, scalars):
            turn(lane, scalars)


def update(code: Code, name: ir.AtomicName, root: Root, place: Value, operands: list[Value]) -> Value:
    """Do an atomic operation on one scalar, and return the old value."""
    type = operands[0].type

    def change(old: Value) -> Value:
        return updated(code, name, old, tuple(operands))

    def locked() -> Value:
        if type.is_integer and name in _INSTRUCTIONS:
            return code.value("atomic", type, 0, place, *operands, details=(name,))
        return modify(code, root, place, type, change)

    if root.private:
        return modify(code, root, place, type, change)
    if name not in _OFTEN_IDLE or type is boolean:
        return locked()
    # An update that changes nothing is only a read, and a read needs no lock.
    old = code.variable(type, initial=(seen := code.read(place, type, root.memory, volatile=True)))
    code.do("acquire")
    with code.when(_bits(code, change(seen)).differs(_bits(code, seen))):
        old.set(locked())
    return old.get()


def _bits(code: Code, value: Value) -> Term:
    return code.term(value).bits if value.type.is_float else code.term(value)


def modify(code: Code, root: Root, place: Value, type: ScalarType, change: Callable[[Value], Value]) -> Value:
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
