"""Makes the gangs of a team take each trip of a grid-stride loop together.

A gang that ran the whole loop alone would touch a cache line or two and then leap far ahead. Gangs that take
each trip together read memory in order, as a GPU's do. So

    for i in range(start, stop, step):         for done in range(0, stop, step):
        body(i)                       becomes      wait for the team
                                                   if start + done < stop:
                                                       body(start + done)

Any part of `start` that the threads share is counted in `done` instead. Where a team is only a block, a
round holds several short trips, for as long as that many are left.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

from lanewise._analysis.loops import Counter, counter_of, has_one_exit
from lanewise._analysis.ranges import Ranges
from lanewise._analysis.uniformity import Dependence
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.columns import keeps_results, thread_dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64

_SAFE = 2**61  # a bound on counts that leaves room to add them
_HEAVIEST = 4096  # factor or offset in a start that still counts as a position
_FEW_ACCESSES, _FEW_STATEMENTS = 2, 40  # in a trip that costs little more than the round itself
_ZERO: Value = Constant(int64, 0)


class _Stride(NamedTuple):
    counter: Counter
    trip: ir.Block  # the loop's body without its exits
    shared: list[Value]  # the terms of the start that the whole team shares
    own: list[Value]  # and the others
    never_wraps: bool  # whether the loop ends before its counter could overflow, as a `range` does


def synchronise_grid_strides(
    function: ir.Function, assumptions: Assumptions, geometry: Geometry
) -> ir.Function:
    if geometry.band > 1 or geometry.one_gang or any(each.space == "local" for each in function.allocations):
        return function
    statements = list(walk.statements(function.body))
    queries = {
        each.result: each.quantity
        for each in statements
        if isinstance(each, ir.Query) and each.axis == geometry.axis
    }
    if "grid_size" not in queries.values():
        return function
    operations = {each.result: each for each in statements if isinstance(each, ir.Operation)}
    terms = {value: each.operands for value, each in operations.items() if each.name in ("add", "mul")}
    team, ranges = thread_dependence(function, geometry.team_axis), Ranges(function, assumptions)

    def is_made_from(value: Value, *quantities: ir.Quantity) -> bool:
        return any(queries.get(each) in quantities for each in walk.closure([value], terms))

    def is_modest(counter: Counter) -> bool:
        start, step = ranges.of(counter.start), ranges.of(counter.step)
        return start.low >= 0 and step.low > 0 and max(start.high, step.high) <= _SAFE

    def weight(value: Value) -> float:
        """Add up the coefficients, if a value is a polynomial in the launch's sizes and indices."""
        return abs(float(value.value)) if isinstance(value, Constant) else weights.get(value, math.inf)

    weights = dict.fromkeys(queries, 1.0)
    for value, operands in terms.items():
        weights[value] = (sum if operations[value].name == "add" else math.prod)(map(weight, operands))

    def split(start: Value) -> tuple[list[Value], list[Value]] | None:
        """The rounds begin at the shared terms. Unless the rest are positions, most would be empty."""
        shared, own, pending = list[Value](), list[Value](), [start]
        for each in pending:
            is_sum = team[each] and each in terms and operations[each].name == "add"
            if is_sum and len(pending) < LIMITS.linear_depth:
                pending += terms[each]
            else:
                (own if team[each] else shared).append(each)
        are_positions = sum(map(weight, own)) <= _HEAVIEST
        return (
            (shared, own)
            if are_positions and all(ranges.of(each).low >= 0 for each in shared + own)
            else None
        )

    loops = {
        loop: stride
        for loop in _reached_together(function.body, team)
        if (counter := counter_of(loop)) and counter.rises and counter.value.type is int64
        if is_made_from(counter.step, "grid_size") and is_made_from(counter.start, "global", "thread")
        if is_modest(counter) and not (team[counter.stop] or team[counter.step])
        if (parts := split(counter.start)) and (stride := _stride_of(loop, counter, *parts, operations))
    }
    return _Synchroniser(function, loops, ranges, geometry.by_block).run() if loops else function


def _reached_together(block: ir.Block, team: Dependence) -> Iterator[ir.Loop]:
    """Yield the loops around which nothing can send the threads of a team different ways."""
    for each in takewhile(lambda each: not _may_wait(each), block.statements):
        if isinstance(each, ir.Loop):
            yield each
        if not (each in team.divergent or each in team.leaky or isinstance(each, ir.Subroutine)):
            for inner in walk.blocks(each):
                yield from _reached_together(inner, team)


def _may_wait(statement: ir.Statement) -> bool:
    """Say whether a statement can wait for other threads, which an added barrier could deadlock with."""
    inside = walk.statements(ir.Block([statement]))
    return not isinstance(statement, ir.Barrier) and any(
        isinstance(each, ir.Warp | ir.Barrier | ir.Sleep) for each in inside
    )


def _stride_of(
    loop: ir.Loop,
    counter: Counter,
    shared: list[Value],
    own: list[Value],
    operations: dict[Value, ir.Operation],
) -> _Stride | None:
    """Accept a loop that is short, accesses memory, and ends only when its counter does."""
    last = next(each for each in reversed(loop.body.statements) if not isinstance(each, ir.Operation))
    never_wraps = _stops_at_overflow(last, loop, counter, operations)
    kept = [each for each in loop.body.statements if not (never_wraps and each is last)]
    inside = list(walk.statements(body := ir.Block(kept, loop.body.end)))
    suits = (
        len(inside) <= LIMITS.team_loop_statements
        and has_one_exit(replace(loop, body=body))
        and any(isinstance(each, ir.Load | ir.Store) for each in inside)
        and keeps_results(loop, counter)
    )
    return (
        _Stride(counter, counter.trip(replace(loop, body=body)), shared, own, never_wraps) if suits else None
    )


def _stops_at_overflow(
    last: ir.Statement, loop: ir.Loop, counter: Counter, operations: dict[Value, ir.Operation]
) -> bool:
    """Say whether the last statement leaves as the next trip would, just before the counter overflows."""
    if not (isinstance(last, ir.If) and not any(each.statements for each in walk.blocks(last))):
        return False
    test, end = operations.get(last.condition), last.else_block.end
    room = test and operations.get(test.operands[-1])
    following = dict(zip(loop.carried, walk.operands(loop.body.end), strict=True))
    return bool(
        test
        and room
        and (test.name, test.operands[0]) == ("le", counter.value)
        and (room.name, room.operands) == ("sub", (Constant(int64, int64.maxval), counter.step))
        and isinstance(last.then_block.end, ir.Yield)
        and not last.results
        and isinstance(end, ir.Break)
        and end.label is loop.label
        and end.values == tuple(map(following.get, walk.operands(counter.test.else_block.end)))
    )


def _is_short(trip: ir.Block) -> bool:
    inside = list(walk.statements(trip))
    if len(inside) > _FEW_STATEMENTS or any(isinstance(each, ir.Loop) for each in inside):
        return False
    return sum(isinstance(each, ir.Access) for each in inside) <= _FEW_ACCESSES


class _Synchroniser(Rewriter):
    def __init__(
        self, function: ir.Function, loops: dict[ir.Loop, _Stride], ranges: Ranges, by_block: bool
    ) -> None:
        super().__init__(function)
        self.loops, self.ranges, self.by_block = loops, ranges, by_block

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        if old not in self.loops:
            return super().loop(old)
        counter, body, shared, own, never_wraps = self.loops[old]
        at = old.carried.index(counter.value)
        others = old.carried[:at] + old.carried[at + 1 :]
        start, stop, step = self.mapped((counter.start, counter.stop, counter.step))
        first, place = (reduce(partial(self.op, "add"), self.mapped(each), _ZERO) for each in (shared, own))
        last, is_near, is_far = stop, None, self.ranges.of(counter.stop).high >= _SAFE
        if is_far and self.ranges.of(counter.value).high < _SAFE:  # a check stops the thread before that
            last, is_far = self.op("min", stop, _SAFE), False
        elif is_far and not never_wraps:
            is_near = self.op("lt", stop, _SAFE)
            last = self.op("select", is_near, stop, 0)

        def is_below(number: Value, end: Value) -> Value:
            below = self.op("lt", number, end)
            return self.op("and", self.op("le", 0, number), below) if is_far and never_wraps else below

        def trip(index: Value, state: Values) -> Values:
            self.bind((counter.value, *others), (index, *state))
            following = walk.operands(self.inline(body))
            return following[:at] + following[at + 1 :]

        def one_round(trips: int, done: Value, *state: Value) -> Values:
            self.emit(ir.Barrier("block", old.span))
            for _ in range(trips):
                index, done = self.op("add", place, done), self.op("add", done, step)
                state = self.branch(is_below(index, stop), partial(trip, index, state), partial(tuple, state))
            return done, *state

        def has_room(done: Value, *_: Value) -> Value:
            share = self.op("floordiv", self.op("sub", last, done), LIMITS.round_trips)
            return self.op("and", is_below(done, last), self.op("le", step, share))

        carried = first, *self.mapped(old.initial[:at] + old.initial[at + 1 :])
        if self.by_block and _is_short(body):
            carried = self.loop_while(carried, has_room, partial(one_round, LIMITS.round_trips))
        _, *final = self.loop_while(carried, lambda done, *_: is_below(done, last), partial(one_round, 1))
        if is_near is not None:  # for a `stop` that is too far, the loop runs as it was written
            final.insert(at, self.op("select", is_near, stop, start))
            return self.copy_loop(old, tuple(final))
        self.bind(others, final)
        self.bind(old.results, self.mapped(walk.operands(counter.test.else_block.end)))
        return None
