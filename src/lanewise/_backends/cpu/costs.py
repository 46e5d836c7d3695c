"""Rough counts of work, by which running code decides when to look for Ctrl-C and for help."""

from __future__ import annotations

from lanewise._analysis.ranges import Ranges
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.primitives import LIBRARY
from lanewise._limits import LIMITS

_WEIGHTS: dict[type, int] = {ir.Load: 3, ir.Store: 3, ir.Atomic: 100, ir.Print: 20_000}
_LANE_BY_LANE = 300


def short_loops(body: ir.Block, ranges: Ranges) -> dict[ir.Label, int]:
    """Return the most trips of each innermost loop that cannot make many. Such loops need not poll."""
    trips = {}
    for loop in walk.statements(body):
        if not isinstance(loop, ir.Loop) or not isinstance(loop.body.end, ir.Yield):
            continue
        if any(isinstance(each, ir.Loop) for each in walk.statements(loop.body)):
            continue
        following = dict(zip(loop.carried, loop.body.end.values, strict=True))
        for step in loop.body.statements:
            if isinstance(step, ir.Operation) and step.name == "add" and step.result.type.is_integer:
                counter, by = ranges.seen[step]
                counts = following.get(step.operands[0]) is step.result and (by.low > 0 or by.high < 0)
                low, high = ranges.of(step.result)
                if (
                    counts
                    and high - low < min(LIMITS.unpolled_trips, step.result.type.maxval)
                    and counter.high - counter.low < LIMITS.unpolled_trips
                ):
                    trips[loop.label] = high - low + 1
    return trips


def work(block: ir.Block, trips: dict[ir.Label, int]) -> int:
    """Count the statements that one pass through a block runs, without the loops that count their own."""
    total = 4 + sum(map(_weight, block.statements))
    for statement in block.statements:
        times = trips.get(statement.label, 0) if isinstance(statement, ir.Loop) else 1
        if times:
            total += times * sum(work(inner, trips) for inner in walk.blocks(statement))
    return total


def _weight(statement: ir.Statement) -> int:
    if isinstance(statement, ir.Operation):
        divides = statement.name in ("floordiv", "mod") and not isinstance(statement.operands[1], ir.Constant)
        return _LANE_BY_LANE if statement.name in LIBRARY else 20 if divides else 1
    return _WEIGHTS.get(type(statement), 1)
