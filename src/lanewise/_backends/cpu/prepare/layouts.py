"""Reorders a shared array whose lanes are mostly a fixed distance apart, so that they become neighbours.

The threads of a wavefront read a diagonal of their tile, and others read a column. If their elements are
`pitch` apart, element `e` moves to row `e % pitch` and column `e // pitch` of a new layout. Those accesses
are then wide, and the ones that were wide before become gathers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lanewise._analysis.alignment import Alignments
from lanewise._analysis.loops import counter_of
from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.shapes import ShapeRules, Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._passes.algebra import Algebra
from lanewise._types.scalars import int64, uint32, uint64

_TRIPS = 8  # that a loop is taken to make, if the number is not known
_SHUFFLED, _GATHER, _REORDERED_GATHER = 2, 6, 8  # times the cost of a wide access
_AHEAD = 2**32  # periods, which keep a place from being negative


class _Layout(NamedTuple):
    """The elements that are `step` apart become neighbours. With a negative step, each row runs backwards."""

    size: int  # of an element, in bytes
    step: int
    columns: int


def reorder_shared_arrays(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    arrays = _plain_arrays(function)
    if not arrays:
        return function
    shapes = ShapeRules(function, Ranges(function, assumptions), geometry, geometry.lanes).of_body(
        function.body
    )
    weights = defaultdict[Value, dict[ir.Access, int]](dict)
    for access, weight in _weighted_accesses(function.body, 1):
        weights[access.address.base][access] = weight
    layouts = {
        each.pointer: layout
        for each in arrays
        if (layout := _best_layout(each.size or 0, weights[each.pointer], shapes))
    }
    if layouts:  # an access must not straddle two elements
        aligned = Alignments(function, {each.pointer: each.alignment for each in arrays})
        layouts = {
            pointer: layout
            for pointer, layout in layouts.items()
            if all(aligned.at(each.address) >= layout.size for each in weights[pointer])
        }
    return _Reorderer(function, geometry, shapes, layouts).run() if layouts else function


def _plain_arrays(function: ir.Function) -> list[ir.Allocation]:
    """Return the shared arrays of a fixed size that are only accessed directly, by the kernel's own body."""
    arrays = [each for each in function.allocations if each.space == "shared" and each.size]
    escaping = set[Value]()
    for block in walk.all_blocks(function.body) if arrays else ():
        for node in (*block.statements, block.end):
            if isinstance(node, ir.Subroutine):
                escaping.update(walk.used_values(node.body))
            elif not isinstance(node, ir.Access):
                escaping.update(walk.operands(node))
    return [each for each in arrays if each.pointer not in escaping]


def _weighted_accesses(block: ir.Block, weight: int) -> Iterator[tuple[ir.Access, int]]:
    """Yield each access, with an estimate of the scalars that it moves in one thread."""
    for statement in block.statements:
        if isinstance(statement, ir.Access):
            yield statement, weight * len(walk.moved(statement))
        trips = _trips(statement) if isinstance(statement, ir.Loop) else 1
        for inner in () if isinstance(statement, ir.Subroutine) else walk.blocks(statement):
            yield from _weighted_accesses(inner, weight * trips)


def _trips(loop: ir.Loop) -> int:
    counter = counter_of(loop)
    match counter and (counter.start, counter.stop, counter.step):
        case Constant(value=start), Constant(value=stop), Constant(value=step) if step:
            return max(int((stop - start) // step), 1)
    return _TRIPS


def _best_layout(total: int, weights: dict[ir.Access, int], shapes: Shapes) -> _Layout | None:
    """Return the layout with the cheapest accesses, if it is clearly better than the one as written."""
    sizes = {walk.moved(each)[0].type.itemsize for each in weights}
    if len(sizes) != 1:
        return None
    (size,), strides = sizes, {each: shapes[each.address.offset].stride for each in weights}

    def is_wide(access: ir.Access) -> bool:
        """An address that follows no stride may still have a pattern, which a new layout would spoil."""
        return abs(strides[access] or 0) <= size

    def written_cost(access: ir.Access) -> int:
        is_near = abs(strides[access] or 0) <= LIMITS.sparseness * size * len(walk.moved(access))
        return 1 if is_wide(access) else _SHUFFLED if is_near else _GATHER

    def cost(pitch: int) -> int:
        wide = (0, pitch * size, -pitch * size)
        return sum(
            weight * (1 if strides[each] in wide else _REORDERED_GATHER) for each, weight in weights.items()
        )

    pitches = {abs(strides[each] or 0) // size for each in weights if not is_wide(each)}
    as_written = sum(weight * written_cost(each) for each, weight in weights.items())
    pitch = min(sorted(each for each in pitches if each * size < total), key=cost, default=0)
    if not pitch or 5 * cost(pitch) > 4 * as_written:
        return None
    falls = sum(weight * (strides[each] or 0) for each, weight in weights.items() if not is_wide(each)) < 0
    return _Layout(size, -pitch if falls else pitch, total // (size * pitch) + 1)


class _Reorderer(Algebra):
    def __init__(
        self, function: ir.Function, geometry: Geometry, shapes: Shapes, layouts: dict[Value, _Layout]
    ) -> None:
        super().__init__(function)
        self.geometry, self.shapes, self.layouts = geometry, shapes, layouts
        self.allocations = [
            replace(each, size=new.size * (abs(new.step) * new.columns + 1), strides=None)
            if (new := layouts.get(each.pointer))
            else each
            for each in function.allocations
        ]

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not (isinstance(old, ir.Load | ir.Store) and old.address.base in self.layouts):
            return super().statement(old)
        for k, scalar in enumerate(walk.moved(old)):  # which are no longer adjacent
            address = replace(old.address, displacement=old.address.displacement + k * scalar.type.itemsize)
            super().statement(
                replace(old, address=address, results=(scalar,))
                if isinstance(old, ir.Load)
                else replace(old, address=address, values=(scalar,))
            )
        return None

    def address(self, old: ir.Address) -> ir.Address:
        layout, op = self.layouts.get(old.base), self.op
        if not layout:
            return super().address(old)
        shape, position = self.shapes[old.offset], self.query(self.geometry.position, self.geometry.axis)
        element = op("shr", op("add", self.value(old.offset), old.displacement), layout.size.bit_length() - 1)
        stride, misfit = divmod(shape.stride or 0, layout.size)
        if not stride or misfit:
            moved = self._moved(self.cast(element, uint32), layout)
        else:
            # The lanes' own parts are taken out and put back. That changes no result, and leaves a scalar.
            own = op("mul", position, stride * layout.size)
            first = op("sub", op("add", self.value(old.offset), old.displacement), own)
            moved = self._spread(op("shr", first, layout.size.bit_length() - 1), position, stride, layout)
        return ir.Address(old.base, op("mul", self.cast(moved, int64), layout.size))

    def _moved(self, element: Value, layout: _Layout) -> Value:
        """Return the new place of an element."""
        op, pitch = self.op, abs(layout.step)
        quotient = op("floordiv", element, pitch)
        row = op("mul", op("sub", element, op("mul", quotient, pitch)), layout.columns)
        return op("add", row, quotient if layout.step > 0 else op("sub", layout.columns - 1, quotient))

    def _spread(self, first: Value, position: Value, stride: int, layout: _Layout) -> Value:
        """Return the new place of the element `first + position * stride`."""
        op, (_, step, columns) = self.op, layout
        if stride % step == 0:
            return op("add", self._moved(first, layout), op("mul", position, stride // step))
        # A step of one element is a step of one row, modulo this. So the vectors need no division in a loop.
        period = abs(step) * columns + (1 if step < 0 else -1)
        place = op("add", op("mul", first, columns), (columns - 1) * (step < 0) + period * _AHEAD)
        start = self.cast(op("mod", self.cast(place, uint64), period), uint32)
        leaps = op("mul", self.cast(position, uint32), stride * columns % period)
        total = op("add", start, op("mod", leaps, period))
        return op("min", total, op("sub", total, period))
