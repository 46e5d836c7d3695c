"""Chooses the spill slot that keeps each value while its thread is suspended.

A value that the whole team shares needs one word, and a uniform or affine one needs a word for each gang. Any
other needs a place for each thread.
"""

from __future__ import annotations

from collections import defaultdict
from functools import reduce
from typing import Literal

from lanewise._analysis.intervals import Interval
from lanewise._analysis.ranges import Ranges
from lanewise._analysis.uniformity import Dependence
from lanewise._backends.cpu.abi.geometry import POSITIONS, Geometry
from lanewise._backends.cpu.plan.liveness import LiveValues
from lanewise._backends.cpu.plan.shapes import ShapeRules
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._types.scalars import int32


def team_dependence(function: ir.Function, axis: int | None = None) -> Dependence:
    """Find the values that may differ within a *team*: the threads that one core runs together.

    A team is a block, or where gangs span blocks, a stretch of one row of the grid along `axis`.
    """
    return Dependence(function, (*POSITIONS, "lane", "gang_lane"), axis=axis)


class Slots:
    def __init__(
        self, function: ir.Function, assumptions: Assumptions, geometry: Geometry, body: ir.Block
    ) -> None:
        self._ranges = Ranges(function, assumptions)
        self._team = team_dependence(function, geometry.team_axis)
        self.liveness = liveness = LiveValues(body, self._team.__getitem__)
        self._sharers = _sharers(body, liveness)
        resumes_apart = any(each.reason in ("warp", "pause") for each in liveness.paths)
        self._gang = ShapeRules(function, self._ranges, geometry, geometry.lanes, resumes_apart).of_body(
            function.body
        )
        if self._gang.out_of_step and not resumes_apart:
            self._gang = ShapeRules(function, self._ranges, geometry, geometry.lanes, True).of_body(
                function.body
            )
        self._paths = liveness.paths
        self._slots: dict[tuple[Value, str], ir.Slot] = {}
        self.in_lockstep = self._team.stay_together and not resumes_apart

    def of(self, value: Value, suspension: ir.Suspend) -> ir.Slot:
        """Return a value's slot. Threads can share one only if they are on the same trip of every loop."""
        around = [block.statements[position] for block, position in self._paths[suspension]]
        shape, is_barrier = self._gang[value], suspension.reason in ("block", "grid")
        owner: Literal["thread", "gang", "team"] = "thread"
        if is_barrier and not self._team[value] and self._team.out_of_step.isdisjoint(around):
            owner = "team"
        elif is_barrier and shape.is_exact and self._gang.out_of_step.isdisjoint(around):
            owner = "gang"
        sharers = self._sharers.get(value, [value]) if owner == "thread" else [value]
        if ((value := sharers[0]), owner) not in self._slots:
            type = value.type
            bounds = reduce(Interval.hull, map(self._ranges.of, sharers)) if type.is_integer else None
            if owner == "thread" and bounds and type.bitwidth == 64 and bounds.fits(int32):
                type = int32
            stride = shape.known_stride if owner == "gang" else 0
            self._slots[value, owner] = ir.Slot(type, owner, stride, bounds)
        return self._slots[value, owner]


def _sharers(body: ir.Block, liveness: LiveValues) -> dict[Value, list[Value]]:
    """Group the values that flow into each other, as one variable's do, and are never kept at once.

    With one slot for them all, a thread that leaves the variable alone has nothing to spill.
    """
    kept_at = defaultdict[Value, set[ir.Suspend]](set)  # for the first value of each group
    for suspension, values in liveness.kept.items():
        for value in values:
            kept_at[value].add(suspension)
    groups: dict[Value, list[Value]] = {}
    for target, sources in walk.sources(body).items():
        for source in filter(liveness.is_defined, sources):
            small, large = sorted((groups.setdefault(each, [each]) for each in (source, target)), key=len)
            if small is not large and kept_at[small[0]].isdisjoint(kept_at[large[0]]):
                kept_at[large[0]] |= kept_at.pop(small[0])
                large += small
                groups |= dict.fromkeys(small, large)
    return groups
