"""Makes the gangs of a team go down the columns of an array together, a few rows at a time.

A gang that went all the way alone would use a cache line or two of each row. So

    if j < width:                            for first in range(0, height, 8):
        for i in range(height):    becomes       wait for the team
            body(i, j)                           if j < width:
                                                     for i in range(first, min(first + 8, height)):
                                                         body(i, j)

Every thread must come to the wait. So the branches around a walk are taken apart: their operations run in all
threads, and each other statement runs under a *guard*, which says whether the thread would have come to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lanewise._analysis.loops import Counter
from lanewise._backends.cpu.abi.geometry import Geometry, cooperates
from lanewise._backends.cpu.plan.columns import find_column_walks, may_exit
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64, uint64

_FEW_ACCESSES = 3  # in a trip. Each is a stream of its own in each row, and a core follows only so many
_MOST_ROUNDS = 4096  # a team takes them even if all its threads fail the guard


def synchronise_column_walks(
    function: ir.Function, assumptions: Assumptions, geometry: Geometry
) -> ir.Function:
    walks = find_column_walks(function, geometry.axis) if geometry.walks_columns else {}
    if not walks or cooperates(function):
        return function
    copier = _Synchroniser(function, walks)
    copier.guarded_block(function.body, TRUE)
    return replace(function, body=ir.Block(copier.block.statements, ir.Yield()))


class _Synchroniser(Rewriter):
    def __init__(self, function: ir.Function, walks: dict[ir.Loop, Counter]) -> None:
        super().__init__(function)
        self.walks = walks

    def guarded_block(self, block: ir.Block, guard: Value) -> Value:
        """Copy a block's statements under a guard. Return the guard of the threads that go on after it."""
        for old in block.statements:
            self.span = old.span
            if isinstance(old, ir.Operation | ir.Query | ir.Subroutine):
                self.statement(old)
            elif isinstance(old, ir.Loop) and old in self.walks:
                self._walk(old, self.walks[old], guard)
            elif isinstance(old, ir.If) and any(map(self._must_be_taken_apart, walk.blocks(old))):
                guard = self._both_arms(old, guard)
            else:
                self._guarded(old, guard)
        return guard if isinstance(block.end, ir.Yield) else FALSE

    def _must_be_taken_apart(self, arm: ir.Block) -> bool:
        return may_exit(arm) or any(each in self.walks for each in walk.statements(arm))

    def _guarded(self, old: ir.Statement, guard: Value) -> None:
        results = walk.results(old)
        with self.into(ir.Block()) as taken:
            taken.end = self.statement(old) or ir.Yield(self.mapped(results))
        if guard == TRUE and isinstance(taken.end, ir.Yield):
            self.block.statements += taken.statements
            return
        skipped = ir.Block([], ir.Yield(_zeros(results)))
        self.emit(ir.If(guard, taken, skipped, self.renewed(results), old.span))

    def _both_arms(self, old: ir.If, guard: Value) -> Value:
        condition, going, yielded, is_whole = self.value(old.condition), [], [], True
        for arm, outcome in zip(walk.blocks(old), (condition, self.op("not", condition)), strict=True):
            entered = outcome if guard == TRUE else self.op("and", guard, outcome)
            left = self.guarded_block(arm, entered)
            is_whole &= left is entered
            if isinstance(arm.end, ir.Yield):
                going.append(left)
                yielded.append(self.mapped(arm.end.values))
        if len(going) < 2:
            self.bind(old.results, yielded[0] if going else _zeros(old.results))
            return going[0] if going else FALSE
        self.bind(old.results, [self.op("select", condition, *pair) for pair in zip(*yielded, strict=True)])
        return guard if is_whole else self.op("or", *going)

    def _walk(self, old: ir.Loop, counter: Counter, guard: Value) -> None:
        op, at = self.op, old.carried.index(counter.value)
        others = old.carried[:at] + old.carried[at + 1 :]
        start, stop = self.mapped((counter.start, counter.stop))
        body = counter.trip(old)

        def is_before(index: Value, end: Value) -> Value:
            return op("lt", index, end) if counter.rises else op("lt", end, index)

        def trips_from(index: Value) -> Value:
            """Only an unsigned integer holds every count."""
            return self.cast(op("sub", stop, index) if counter.rises else op("sub", index, stop), uint64)

        def trip(index: Value, *state: Value) -> Values:
            self.bind((counter.value, *others), (index, *state))
            following = walk.operands(self.inline(body))
            return following[at], *following[:at], *following[at + 1 :]

        def one_round(first: Value, *state: Value) -> Values:
            self.emit(ir.Barrier("block", old.span))
            trips = self.cast(op("min", trips_from(first), most), int64)
            end = op("add" if counter.rises else "sub", first, trips)
            return end, *self.branch(
                guard,
                lambda: self.loop_while((first, *state), lambda index, *_: is_before(index, end), trip)[1:],
                lambda: state,
            )

        accesses = sum(isinstance(each, ir.Load | ir.Store) for each in walk.statements(body))
        usual = LIMITS.walked_trips if accesses <= _FEW_ACCESSES else -(-LIMITS.walked_trips // 2)
        most = op("max", op("floordiv", trips_from(start), _MOST_ROUNDS), usual)
        initial = self.mapped(old.initial[:at] + old.initial[at + 1 :])
        _, *final = self.loop_while((start, *initial), lambda first, *_: is_before(first, stop), one_round)
        self.bind(others, final)
        self.bind(old.results, self.mapped(walk.operands(counter.test.else_block.end)))


def _zeros(like: Sequence[Value]) -> Values:
    return tuple(constant(each.type, 0) for each in like)
