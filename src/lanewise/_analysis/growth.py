"""Bounds the values that a counted loop changes by little on each trip, such as a count of hits."""

from __future__ import annotations

from collections.abc import Callable

from lanewise._analysis.intervals import Interval
from lanewise._analysis.loops import counter_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._types.scalars import int32, int64

_DEEPEST = 12


def growth_limits(loop: ir.Loop, known: Callable[[Value], Interval]) -> dict[Value, Interval]:
    """Return an interval within 32 bits for each wide carried value that can be given one."""
    wide = [at for at, each in enumerate(loop.carried) if each.type is int64 and not known(each).fits(int32)]
    counter = counter_of(loop) if wide else None
    if counter is None:
        return {}
    start, stop, step = map(known, (counter.start, counter.stop, counter.step))
    span, pace = (stop.high - start.low, step.low) if counter.rises else (start.high - stop.low, -step.high)
    if pace <= 0 or not Interval(stop.low + step.low, stop.high + step.high).fits(counter.value.type):
        return {}
    trips, limits, search = max(span // pace + 1, 0), {}, _Search(loop, known)
    for at in wide:
        search.starts = known(loop.initial[at])
        change = search.change(walk.operands(loop.body.end)[at], loop.carried[at], 0)
        limit = Interval(search.starts.low + trips * change.low, search.starts.high + trips * change.high)
        if limit.fits(int32):
            limits[loop.carried[at]] = limit
    return limits


class _Search:
    starts: Interval  # the values from which it may start, or start again

    def __init__(self, loop: ir.Loop, known: Callable[[Value], Interval]) -> None:
        inside = list(walk.statements(loop.body))
        self.known, self.choices = known, walk.sources(loop.body)
        for each in inside:
            for value in each.carried if isinstance(each, ir.Loop) else ():
                del self.choices[value]
        self.operations = {each.result: each for each in inside if isinstance(each, ir.Operation)}

    def change(self, value: Value, carried: Value, depth: int) -> Interval:
        """Return how far a value may lie from the carried one or from `starts`, which it may widen."""
        operation, total = self.operations.get(value), Interval(0, 0)
        if value is carried:
            return total
        among = (
            operation.operands[1:] if operation and operation.name == "select" else self.choices.get(value)
        )
        if among and depth < _DEEPEST:
            for each in among:
                total = total.hull(self.change(each, carried, depth + len(among)))
        elif operation and operation.name == "add" and depth < _DEEPEST:
            moved, by = sorted(operation.operands, key=lambda each: self.known(each).fits(int32))
            before, step = self.change(moved, carried, depth + 1), self.known(by)
            total = total.hull(Interval(before.low + step.low, before.high + step.high))
        else:
            self.starts = self.starts.hull(self.known(value))
        return total
