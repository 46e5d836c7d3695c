"""Replaces a gather or a scatter by a few wide accesses, where its lanes follow a pattern."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise._backends.cpu.lower.addressing import Root, Scattered, is_within_page, split_offset
from lanewise._backends.cpu.lower.code import stored
from lanewise._backends.cpu.lower.gang import Gang
from lanewise._backends.cpu.lower.gathers import place_of
from lanewise._backends.cpu.plan.runs import RowSplit
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, int32, int64


class TwoRuns:
    """An access whose lanes lie in one or two runs of adjacent elements, as a wrapped index does.

    `holds` tests that at run time. `in_first` is the mask of the first run, and `starts` say where each run
    would have its lane 0.
    """

    def __init__(
        self, gang: Gang, root: Root, type: ScalarType, starts: list[Value], in_first: Value, holds: Value
    ) -> None:
        self.gang, self.code, self.root, self.type = gang, gang.code, root, type
        self.starts, self.in_first, self.holds = starts, in_first, holds
        self.takes_masks = gang.code.target.masks_accesses(type.itemsize) and not root.padded

    @staticmethod
    def tested(gang: Gang, root: Root, places: Scattered, type: ScalarType) -> TwoRuns:
        """Find the runs at run time, by comparing each lane's index with those of the first and the last."""
        code, ends, size = gang.code, (gang.first_lane(), gang.last_lane()), type.itemsize
        origins = code.term(places.indices) - code.term(gang.steps(places.indices.type, size // places.scale))
        in_first, in_last = (
            origins.equals(code.term(gang.extract(origins.value, lane))).value for lane in ends
        )
        starts = [
            code.advance(place_of(gang, places, gang.extract(places.indices, lane)), lane * -size)
            for lane in ends
        ]
        holds = gang.all(code.op("or", code.op("or", in_first, in_last), code.op("not", gang.mask)))
        return TwoRuns(gang, root, type, starts, in_first, holds)

    @staticmethod
    def known(gang: Gang, root: Root, address: ir.Address, split: RowSplit, type: ScalarType) -> TwoRuns:
        """Find the runs from the division that splits the lanes into two rows."""
        code, ends, (number, count) = (
            gang.code,
            (gang.first_lane(), gang.last_lane()),
            split.division.operands,
        )
        offsets = (
            code.term(gang.computed_again(address.offset, lane)) - lane * type.itemsize for lane in ends
        )
        starts = [code.advance(root.start, each + address.displacement) for each in offsets]
        left = code.term(count) - code.term(code.op("mod", gang.in_lane(number, ends[0]), count))
        in_first = code.term(gang.steps(int32)) < ends[0].cast(int32) + left.cast(int32)
        return TwoRuns(gang, root, type, starts, in_first.value, TRUE)

    def can_load(self) -> Value:
        """Return whether the lanes are in two runs, and loading those whole cannot fault."""
        holds = self.holds
        for start in () if self.takes_masks or self.root.padded else self.starts:
            holds = self.gang.both(
                holds, is_within_page(self.code, start, self.gang.lanes * self.type.itemsize)
            )
        return holds

    def load(self) -> list[Value]:
        code, type, lanes = self.code, stored(self.type), self.gang.lanes
        first, last = (
            code.value("masked_load", type, lanes, start, mask)
            if self.takes_masks
            else code.read(start, type, self.root.memory, lanes)
            for start, mask in self._runs()
        )
        return [code.cast(code.op("select", self.in_first, first, last), self.type)]

    def store(self, vector: Value) -> None:
        """Only for padded memory, where the other lanes can write back what is there."""
        for start, mask in self._runs():
            self.code.blend(start, vector, mask, None)

    def _runs(self) -> Iterator[tuple[Value, Value]]:
        masks = self.in_first, self.code.op("not", self.in_first)
        return (
            (start, self.gang.both(self.gang.mask, mask))
            for start, mask in zip(self.starts, masks, strict=True)
        )


class Butterfly:
    """An access to the elements `t ^ j`, where `t` has stride 1 and `j` is uniform, as in a bitonic sort.

    Each register of those is a shuffle of one register of adjacent elements.
    """

    def __init__(
        self, gang: Gang, root: Root, start: Value, first: Term, flip: Term, type: ScalarType
    ) -> None:
        self.gang, self.code, self.memory, self.type = gang, gang.code, root.memory, type
        self.width = width = gang.code.target.register_bytes // 4
        self.picks = (
            self.code.term(gang.numbers(int32, range(width))) ^ (flip.cast(int32) & width - 1)
        ).value
        self.starts = [
            self.code.advance(start, ((first + at) ^ (flip & -width)).cast(int64) * 4)
            for at in range(0, gang.lanes, width)
        ]

    @staticmethod
    def of(gang: Gang, root: Root, address: ir.Address, type: ScalarType) -> Butterfly | None:
        code, target = gang.code, gang.code.target
        is_safe = root.padded or (gang.mask == TRUE and root.memory is not None and not root.interleaved)
        if not (
            is_safe and type.itemsize == 4 and target.permutes and gang.lanes >= target.register_bytes // 4
        ):
            return None
        common, index, scale = split_offset(gang, address.offset)
        operation = gang.operations.get(index)
        if (
            root.padded
            and operation
            and operation.name == "mul"
            and operation.operands[1] == Constant(int32, 4)
        ):
            index, scale = operation.operands[0], 4 * scale  # an offset in a small array does not overflow
            operation = gang.operations.get(index)
        if scale != 4 or operation is None or operation.name != "xor" or index.type.bitwidth < 32:
            return None
        flip, counting = sorted(operation.operands, key=lambda each: not gang.shapes[each].is_uniform)
        shape = gang.shapes[counting]
        if not (
            gang.shapes[flip].is_uniform
            and shape.is_exact
            and shape.stride == 1
            and shape.multiple >= gang.lanes
        ):
            return None
        start = code.advance(code.advance(root.start, common), address.displacement)
        return Butterfly(gang, root, start, code.term(gang.held(counting)), code.term(gang.held(flip)), type)

    def load(self) -> list[Value]:
        code, lanes = self.code, self.gang.lanes
        registers = [
            self._permuted(code.read(start, int32, self.memory, self.width)) for start in self.starts
        ]
        return [
            code.bitcast(
                code.pure("shuffle", int32, lanes, *registers, details=tuple(range(lanes))), self.type
            )
        ]

    def store(self, vector: Value) -> None:
        """The shuffle is its own inverse, so it also puts the values and their mask in memory's order."""
        code, mask = self.code, self.gang.mask
        flags = code.op("select", mask, Constant(int32, -1), 0)
        for number, start in enumerate(self.starts):
            new = self._permuted(self._register(code.bitcast(vector, int32), number))
            if mask != TRUE:
                mask = code.op("lt", self._permuted(self._register(self.gang.spread(flags), number)), 0)
            code.blend(start, new, mask, self.memory if mask == TRUE else None)

    def _register(self, vector: Value, number: int) -> Value:
        picks = tuple(range(number * self.width, (number + 1) * self.width))
        return self.code.pure("shuffle", int32, self.width, vector, details=picks)

    def _permuted(self, register: Value) -> Value:
        return self.code.pure("permute", int32, self.width, register, self.picks)
