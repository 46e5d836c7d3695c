"""Estimates how much work code does, which tells a running core when to poll.

At a poll it looks for Ctrl-C, and the first poll of a launch calls on the other cores.
"""

from __future__ import annotations

from lanewise._analysis.ranges import Ranges
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.primitives import LIBRARY
from lanewise._limits import LIMITS

_WEIGHTS: dict[type, int] = {ir.Load: 3, ir.Store: 3, ir.Atomic: 100, ir.Print: 20_000}
_LIBRARY_CALL = 300  # it runs lane by lane
_DIVISION = 20


class Costs:
    def __init__(self, function: ir.Function, ranges: Ranges) -> None:
        self._callees = walk.subroutines(function.body)
        self._work: dict[ir.Block, int] = {}
        loops = [each for each in walk.statements(function.body) if isinstance(each, ir.Loop)]
        # The most trips of each innermost loop that cannot make many. Such loops need not poll.
        self.trips = {loop: trips for loop in loops if (trips := _few_trips(loop, ranges))}
        self.is_bounded = len(self.trips) == len(loops)  # whether every loop is of that kind

    def work(self, block: ir.Block) -> int:
        """Estimate the work of one run through a block, leaving out the long loops, which count their own."""
        if block not in self._work:
            self._work[block] = 4 + sum(map(self._weight, block.statements))
        return self._work[block]

    def _weight(self, statement: ir.Statement) -> int:
        match statement:
            case ir.Operation(name, operands):
                divides = name in ("floordiv", "mod") and not isinstance(operands[1], ir.Constant)
                return _LIBRARY_CALL if name in LIBRARY else _DIVISION if divides else 1
            case ir.Call(callee):
                return self.work(self._callees[callee].body)
            case ir.Loop():
                return 1 + self.trips.get(statement, 0) * self.work(statement.body)
        return _WEIGHTS.get(type(statement), 1) + sum(map(self.work, walk.blocks(statement)))


def _few_trips(loop: ir.Loop, ranges: Ranges) -> int | None:
    """Bound the trips of a loop with no loop or call inside, if some counter has a short range."""
    end, short = loop.body.end, LIMITS.unpolled_trips
    if not isinstance(end, ir.Yield) or any(
        isinstance(each, ir.Loop | ir.Call) for each in walk.statements(loop.body)
    ):
        return None
    following = dict(zip(loop.carried, end.values, strict=True))
    for step in loop.body.statements:
        if isinstance(step, ir.Operation) and step.name == "add" and step.result.type.is_integer:
            (counter, by), (low, high) = ranges.seen[step], ranges.of(step.result)
            counts = following.get(step.operands[0]) is step.result and (by.low > 0 or by.high < 0)
            if (
                counts
                and high - low < min(short, step.result.type.maxval)
                and counter.high - counter.low < short
            ):
                return high - low + 1
    return None
