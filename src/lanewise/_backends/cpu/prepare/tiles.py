"""Shares out the loading of a tile by rows, where the kernel shares it out by a flat number.

    for k in range(number, 18 * 18, 256):              for row in (y, y + 16), if below 18:
        tile[k // 18, k % 18] = ...         becomes        for column in (x, x + 2):
                                                               tile[row, column] = ...

Each gang then stays in one row, and its accesses are wide. The last piece of a row overlaps the one before,
so that it needs no mask. Nobody can tell which thread has stored an element, or that two have, since nothing
looks at the tile before the next barrier. A failed check names the thread whose trip it is, though that
thread may have an earlier trip that would fail too.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from types import UnionType
from typing import NamedTuple

from lanewise._analysis.aliases import Aliases
from lanewise._analysis.loops import Counter, counter_of, has_one_exit
from lanewise._analysis.uniformity import Dependence
from lanewise._backends.cpu.plan.lane_axis import AccessSteps
from lanewise._backends.cpu.plan.slots import team_dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import evaluate
from lanewise._ir.nodes import Constant, Number, Value, Values
from lanewise._limits import LIMITS
from lanewise._passes.simplify import Simplifier
from lanewise._types.scalars import int64

_NARROWEST = 8  # threads in a row of the block
_DEEPEST = 12  # operations from the counter to an offset


class _Tile(NamedTuple):
    counter: Counter
    rows: int
    columns: int


def load_tiles_by_rows(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    block = assumptions.block
    if not block or max(block) == math.prod(block) or max(block) < _NARROWEST:
        return function
    statements = list(walk.statements(function.body))
    definitions = {each.result: each for each in statements if isinstance(each, ir.Operation | ir.Query)}
    loops = (each for each in statements if isinstance(each, ir.Loop))
    tiles = {loop: tile for loop in loops if (tile := _tile_of(loop, block, definitions))}
    if not tiles or any(isinstance(each, ir.Call | ir.Warp) for each in statements):
        return function
    axis = next(each for each in AccessSteps(function).best_axes if block[each] >= _NARROWEST)
    team, aliases = team_dependence(function), Aliases(function, assumptions)
    shared = {each.pointer for each in function.allocations if each.space == "shared"}
    sized = {each.pointer for each in function.allocations if each.size}
    changed = _bases(statements, ir.Store | ir.Atomic)

    def is_unobserved(loop: ir.Loop, beside: Sequence[ir.Statement]) -> bool:
        read, written = (_bases(loop.body.statements, kind) for kind in (ir.Load, ir.Store))
        pairs = [(a, b) for a in read for b in changed]
        pairs += [(a, b) for a in written for b in _bases(beside, ir.Access)]
        return written <= shared and not any(aliases.may_share(*pair) for pair in pairs)

    chosen = {
        loop: tile
        for loop, beside in _between_barriers(function.body, [])
        if (tile := tiles.get(loop)) and team.stay_together and _is_anyones(loop, team)
        if block[axis] <= tile.columns and _pieces(tile, block, axis) <= LIMITS.tile_pieces
        if is_unobserved(loop, beside) and _stores_apart(loop, tile, sized)
    }
    return _RowLoader(function, chosen, block, axis).run() if chosen else function


def _tile_of(
    loop: ir.Loop, block: Sequence[int], definitions: dict[Value, ir.Operation | ir.Query]
) -> _Tile | None:
    """Recognise a loop that starts at the thread's number, steps by the block, and divides by one width."""
    counter = counter_of(loop) if len(loop.carried) == 1 and not loop.results else None
    if not (counter and counter.rises and isinstance(counter.stop, Constant) and has_one_exit(loop)):
        return None
    number = {axis: math.prod(block[:axis]) for axis in range(3) if block[axis] > 1}
    if counter.step != Constant(int64, math.prod(block)) or _factors(counter.start, definitions) != number:
        return None
    inside = list(walk.statements(loop.body))
    widths = {
        each.operands[1]
        for each in inside
        if isinstance(each, ir.Operation) and each.name in ("floordiv", "mod")
        if each.operands[0] is counter.value
    }
    is_plain = all(map(_is_repeatable, inside))
    match list(widths):
        case [Constant(value=width)] if is_plain and width > 0 and len(inside) <= LIMITS.copied_statements:
            rows, rest = divmod(int(counter.stop.value), int(width))
            return _Tile(counter, rows, int(width)) if rows > 0 and not rest else None
    return None


def _is_repeatable(statement: ir.Statement) -> bool:
    """Say whether any thread of the block could run a statement, once or twice, to the same effect."""
    if isinstance(statement, ir.Query):
        return statement.quantity in ("block", "block_size", "grid_size")
    if isinstance(statement, ir.Load | ir.Store):
        return not statement.caching
    return isinstance(statement, ir.Operation | ir.Check | ir.If | ir.Scope)


def _factors(
    value: Value, definitions: dict[Value, ir.Operation | ir.Query], depth: int = 0
) -> dict[int, int]:
    """Return the factor of each axis, if a value is a sum of multiples of the thread's indices."""
    match definitions.get(value) if depth < LIMITS.narrowing_depth and value.type.itemsize >= 4 else None:
        case ir.Query("thread", axis):
            return {axis: 1}
        case ir.Operation("cast", (term,)) if value.type.is_integer:
            return _factors(term, definitions, depth + 1)
        case ir.Operation("mul", (term, Constant(value=factor))) if factor > 0:
            return {axis: each * int(factor) for axis, each in _factors(term, definitions, depth + 1).items()}
        case ir.Operation("add", terms):
            left, right = (_factors(each, definitions, depth + 1) for each in terms)
            return left | right if left and right and left.keys().isdisjoint(right) else {}
    return {}


def _stores_apart(loop: ir.Loop, tile: _Tile, sized: Container[Value]) -> bool:
    """Say whether no two trips store to one byte, so that their order is free. It tries every trip."""
    inside, trips = list(walk.statements(loop.body)), range(tile.rows * tile.columns)
    operations = {each.result: each for each in inside if isinstance(each, ir.Operation)}

    @cache
    def by_trip(value: Value, depth: int) -> Sequence[Number]:
        """Return a value's number on each trip, or nothing if it depends on more than the counter."""
        if isinstance(value, Constant) or value is tile.counter.value:
            return [value.value] * len(trips) if isinstance(value, Constant) else trips
        if not (depth and (made := operations.get(value))):
            return ()
        rows = zip(*(by_trip(each, depth - 1) for each in made.operands), strict=False)
        return [evaluate(made.name, row, made.operands[-1].type, value.type) for row in rows]

    owners: dict[tuple[Value | None, int], int] = {}  # arrays in dynamic shared memory lie over each other
    for store in (each for each in inside if isinstance(each, ir.Store)):
        address, size = store.address, sum(each.type.itemsize for each in store.values)
        array, offsets = address.base if address.base in sized else None, by_trip(address.offset, _DEEPEST)
        for trip, offset in enumerate(offsets):
            start = int(offset) + address.displacement
            if any(owners.setdefault((array, byte), trip) != trip for byte in range(start, start + size)):
                return False
        if not offsets:
            return False
    return True


def _between_barriers(
    block: ir.Block, before: list[ir.Statement]
) -> Iterator[tuple[ir.Loop, list[ir.Statement]]]:
    """Yield each loop that a barrier follows, with all else that may run since the last one or until that."""
    for at, each in enumerate(block.statements):
        if isinstance(each, ir.Loop):
            after = list(takewhile(_stays, block.statements[at + 1 :]))
            if _is_barrier(block.statements[at + 1 + len(after) :][:1]):
                yield each, before + after
            tail = takewhile(lambda each: not _is_barrier([each]), reversed(each.body.statements))
            yield from _between_barriers(each.body, [*before, *tail])
        before = [] if _is_barrier([each]) else [*before, each]


def _is_barrier(statements: Iterable[ir.Statement]) -> bool:
    return any(isinstance(each, ir.Barrier) for each in statements)


def _stays(statement: ir.Statement) -> bool:
    """Say whether a statement is no barrier, has none, and cannot jump out of its block."""
    inside = list(walk.statements(whole := ir.Block([statement], ir.Yield())))
    labels = {each.label for each in inside if isinstance(each, ir.Loop | ir.Scope)}
    jumps = (each.end.label for each in walk.all_blocks(whole) if isinstance(each.end, ir.Break))
    return not _is_barrier(inside) and labels.issuperset(jumps)


def _is_anyones(loop: ir.Loop, team: Dependence) -> bool:
    """Say whether a trip depends on its thread only through the counter."""
    return not any(team[each] for each in walk.free_values(loop.body) if each not in loop.carried)


def _bases(statements: Iterable[ir.Statement], kind: type | UnionType) -> set[Value]:
    inside = walk.statements(ir.Block(list(statements)))
    return {each.address.base for each in inside if isinstance(each, ir.Access) and isinstance(each, kind)}


def _pieces(tile: _Tile, block: Sequence[int], axis: int) -> int:
    return -(-tile.columns // block[axis]) * -(-tile.rows // (math.prod(block) // block[axis]))


class _RowLoader(Simplifier):
    def __init__(
        self, function: ir.Function, tiles: dict[ir.Loop, _Tile], block: Sequence[int], axis: int
    ) -> None:
        super().__init__(function)
        self.tiles, self.extents, self.axis = tiles, block, axis
        self.parts: dict[Value, dict[str, Value]] = {}  # of the counter whose trip is being copied

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        if old not in self.tiles:
            return super().loop(old)
        tile, (inner, outer) = self.tiles[old], (each for each in range(3) if each != self.axis)
        layer = self.op("mul", self._thread(outer), self.extents[inner])
        own_row = self.op("add", layer, self._thread(inner))
        for first in range(0, tile.rows, step := self.extents[inner] * self.extents[outer]):
            row = self.op("add", own_row, first)
            load = partial(self._row, old, tile, row)
            if first + step <= tile.rows:
                load()
            else:
                self.branch(self.op("lt", row, tile.rows), load, tuple)
        return None

    def _thread(self, axis: int) -> Value:
        return self.query("thread", axis) if self.extents[axis] > 1 else Constant(int64, 0)

    def _row(self, loop: ir.Loop, tile: _Tile, row: Value) -> Values:
        width, counter = self.extents[self.axis], tile.counter
        for first in range(0, tile.columns, width):
            column = self.op("add", self._thread(self.axis), min(first, tile.columns - width))
            self.values[counter.value] = self.op("add", self.op("mul", row, tile.columns), column)
            self.parts = {counter.value: {"floordiv": row, "mod": column}}
            body = self.nested(counter.trip(loop))  # which ends the thread if it is sure to raise
            body.end = ir.Yield() if isinstance(body.end, ir.Yield) else body.end
            self.emit(ir.Scope(ir.Label(), body, (), loop.span))
        self.parts = {}
        return ()

    def operation(self, old: ir.Operation) -> Value:
        return self.parts.get(old.operands[0], {}).get(old.name) or super().operation(old)

    def emit(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Check) and self.parts:
            statement = replace(statement, thread=self.value(*self.parts))
        super().emit(statement)
