"""Unrolls two kinds of loop that are common in kernels with shared memory, which simplifies their indices."""

from __future__ import annotations

from lanewise._analysis.loops import counter_of
from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.plan.slots import team_dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._limits import LIMITS
from lanewise._passes.simplify import Simplifier
from lanewise._passes.unroll import Unroller

_SCALING = frozenset({"mul", "shl", "shr", "and", "floordiv", "mod"})


def unroll_block_strides(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Unroll `for k in range(threadIdx.x, SIZE, blockDim.x)`, where no thread makes many trips."""
    loops = (each for each in walk.statements(function.body) if isinstance(each, ir.Loop))
    counters = {
        loop: counter
        for loop in (loops if assumptions.block else ())
        if (counter := counter_of(loop)) and counter.rises and not isinstance(counter.start, ir.Constant)
        if isinstance(counter.stop, ir.Constant)
        and isinstance(counter.step, ir.Constant)
        and counter.step.value > 1
    }
    if not counters:
        return function
    ranges, trips = Ranges(function, assumptions), {}
    for loop, counter in counters.items():
        start, (stop, _), (step, _) = map(ranges.of, (counter.start, counter.stop, counter.step))
        most, size = -((start.low - stop) // step), sum(1 for _ in walk.statements(loop.body))
        if (
            0 < most <= LIMITS.block_stride_trips
            and most * size <= LIMITS.unrolled_size
            and stop + step <= counter.value.type.maxval
        ):
            trips[loop] = most, counter.test
    return _StrideUnroller(function, trips).run() if trips else function


class _StrideUnroller(Simplifier):
    def __init__(self, function: ir.Function, trips: dict[ir.Loop, tuple[int, ir.If]]) -> None:
        super().__init__(function)
        self.trips = trips

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        if old not in self.trips:
            return super().loop(old)
        (trips, test), label = self.trips[old], self.relabelled(old.label)
        last = ir.Block(old.body.statements[: old.body.statements.index(test)], test.else_block.end)
        with self.known.scope(), self.into(ir.Block()) as body:
            body.end = ir.Yield(self.mapped(old.initial))
            for trip in (*[old.body] * trips, last):
                if isinstance(body.end, ir.Yield):
                    self.bind(old.carried, body.end.values)
                    body.end = self.inline(trip)
        return self.close_scope(label, body, old.results)


def unroll_stages(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Unroll the loop over the stages of a transform or a scan, which makes its strides constants."""
    loops = [
        loop
        for loop in walk.statements(function.body)
        if isinstance(loop, ir.Loop) and any(isinstance(each, ir.Barrier) for each in loop.body.statements)
    ]
    if not loops:
        return function
    team = team_dependence(function)

    def scales_by_stage(loop: ir.Loop) -> bool:
        """Say whether a thread's index is multiplied, divided or masked by a number that changes."""
        staged = {each for each in loop.carried if each.type.is_integer and not team[each]}
        scales = False
        for each in walk.statements(loop.body):
            if (
                isinstance(each, ir.Operation)
                and each.result.type.is_integer
                and not staged.isdisjoint(each.operands)
            ):
                scales |= team[each.result] and each.name in _SCALING
                if not team[each.result]:
                    staged.add(each.result)
        return scales

    chosen = set(filter(scales_by_stage, loops))
    return _StageUnroller(function, chosen).run() if chosen else function


class _StageUnroller(Unroller):
    def __init__(self, function: ir.Function, chosen: set[ir.Loop]) -> None:
        super().__init__(function)
        self.chosen = chosen

    def most_statements(self, loop: ir.Loop) -> int:
        return LIMITS.unrolled_stages_size if loop in self.chosen else 0
