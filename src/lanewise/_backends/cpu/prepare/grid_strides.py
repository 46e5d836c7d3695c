"""Makes the gangs of a team take each trip of a grid-stride loop together.

A gang that ran the whole loop alone would touch a cache line or two and then leap far ahead. Gangs that take
each trip together read memory in order, as a GPU's do. So

    for i in range(start, stop, step):         for done in range(0, stop, step):
        body(i)                       becomes      wait for the team
                                                   if start + done < stop:
                                                       body(start + done)
"""

from __future__ import annotations

from itertools import takewhile

from lanewise._analysis.loops import Counter, counter_of
from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.columns import is_plain, keeps_results, thread_dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import int64

_SAFE = 2**61  # a bound on counts that leaves room to add them


def synchronise_grid_strides(
    function: ir.Function, assumptions: Assumptions, geometry: Geometry
) -> ir.Function:
    own = function.body.statements
    if geometry.band > 1 or geometry.one_gang or any(each.space == "local" for each in function.allocations):
        return function
    queries = {
        each.result: each.quantity
        for each in own
        if isinstance(each, ir.Query) and each.axis == geometry.axis
    }
    terms = {
        each.result: each.operands
        for each in own
        if isinstance(each, ir.Operation) and each.name in ("add", "mul")
    }

    def is_made_from(value: Value, *quantities: ir.Quantity) -> bool:
        return any(queries.get(each) in quantities for each in walk.closure([value], terms))

    loops = {
        each: counter
        for each in takewhile(lambda each: not _may_wait(each), own)
        if isinstance(each, ir.Loop) and (counter := counter_of(each)) and counter.rises
        if is_made_from(counter.step, "grid_size") and is_made_from(counter.start, "global", "thread")
        if is_plain(each) and keeps_results(each, counter)
    }
    if not loops:
        return function
    team, ranges = thread_dependence(function), Ranges(function, assumptions)

    def is_modest(counter: Counter) -> bool:
        start, step = ranges.of(counter.start), ranges.of(counter.step)
        return start.low >= 0 and step.low > 0 and max(start.high, step.high) <= _SAFE

    loops = {
        loop: each
        for loop, each in loops.items()
        if is_modest(each) and not (team[each.stop] or team[each.step])
    }
    return _Synchroniser(function, loops, ranges).run() if loops else function


def _may_wait(statement: ir.Statement) -> bool:
    """Say whether a statement can wait for other threads, which an added barrier could deadlock with."""
    inside = walk.statements(ir.Block([statement]))
    return not isinstance(statement, ir.Barrier) and any(
        isinstance(each, ir.Warp | ir.Barrier | ir.Sleep) for each in inside
    )


class _Synchroniser(Rewriter):
    def __init__(self, function: ir.Function, loops: dict[ir.Loop, Counter], ranges: Ranges) -> None:
        super().__init__(function)
        self.loops, self.ranges = loops, ranges

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        counter = self.loops.get(old)
        if counter is None:
            return super().loop(old)
        at = old.carried.index(counter.value)
        others = old.carried[:at] + old.carried[at + 1 :]
        start, stop, step = self.mapped((counter.start, counter.stop, counter.step))
        if self.ranges.of(counter.stop).high < _SAFE:
            last, is_near = stop, None
        elif self.ranges.of(counter.value).high < _SAFE:  # a check stops the thread before it gets that far
            last, is_near = self.op("min", stop, _SAFE), None
        else:
            is_near = self.op("lt", stop, _SAFE)
            last = self.op("select", is_near, stop, 0)

        def one_round(done: Value, *state: Value) -> Values:
            self.emit(ir.Barrier("block", old.span))
            index = self.op("add", start, done)

            def trip() -> Values:
                self.bind((counter.value, *others), (index, *state))
                body = ir.Block(
                    [each for each in old.body.statements if each is not counter.test], old.body.end
                )
                following = walk.operands(self.inline(body))
                return following[:at] + following[at + 1 :]

            state = self.branch(self.op("lt", index, stop), trip, lambda: state)
            return self.op("add", done, step), *state

        initial = self.mapped(old.initial[:at] + old.initial[at + 1 :])
        _, *final = self.loop_while(
            (Constant(int64, 0), *initial), lambda done, *_: self.op("lt", done, last), one_round
        )
        if is_near is not None:  # for a `stop` that is too far, the loop runs as it was written
            final.insert(at, self.op("select", is_near, stop, start))
            return self.copy_loop(old, tuple(final))
        self.bind(others, final)
        self.bind(old.results, self.mapped(walk.operands(counter.test.else_block.end)))
        return None
