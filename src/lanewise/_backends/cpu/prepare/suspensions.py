"""Puts a `Suspend` at each place where a thread must let the other threads of its core run.

Those are each barrier, each sleep in a waiting loop, and each warp operation that some of its threads may
reach later than others. `lower/meetings.py` brings such threads together.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import WARP, Geometry
from lanewise._backends.cpu.plan.meetings import may_be_apart
from lanewise._backends.cpu.plan.shapes import ShapeRules
from lanewise._backends.cpu.plan.warp_masks import masks_agree
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import fresh
from lanewise._ir.nodes import Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.terms import Term
from lanewise._types.scalars import uint32, uint64

# A thread that waits at a warp operation fills in the first three slots, and later finds its result in the
# fourth. A key is the operation's index in `KINDS`, with the mask in its low 32 bits. Equal keys meet.
KEY = ir.Slot(uint64)
GIVEN = ir.Slot(uint64)  # the value that the thread offers
WANTED = ir.Slot(uint64)  # the lane that a shuffle reads, or the value that a vote looks for
ANSWER = ir.Slot(uint64)
KINDS = ("ballot", "match", "sync", "shuffle", "shuffle_up", "shuffle_down", "shuffle_xor")


def insert_suspensions(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    statements = list(walk.statements(function.body))
    waits = any(isinstance(each, ir.Sleep) for each in statements)
    uses_warps = any(isinstance(each, ir.Warp) for each in statements)
    if not (waits or uses_warps or any(isinstance(each, ir.Barrier) for each in statements)):
        return function
    may_be_late, is_one_gang = waits and uses_warps, False
    if not waits and (uses_warps or geometry.one_gang):
        rules = ShapeRules(function, Ranges(function, assumptions), geometry, geometry.lanes)
        shapes = rules.of_body(function.body)
        may_be_late = uses_warps and (
            may_be_apart(function.body, shapes) or not masks_agree(function.body, shapes)
        )
        is_one_gang = geometry.one_gang and shapes.stay_together and not may_be_late
    return _Suspender(function, may_be_late, is_one_gang).run()


class _Suspender(Rewriter):
    """If threads `may_be_late`, warp operations wait.

    A block that `is_one_gang` need not wait at a barrier. The `Barrier` stays, since no access may move past
    it, and the lanes must not run the code around it one after another.
    """

    def __init__(self, function: ir.Function, may_be_late: bool, is_one_gang: bool) -> None:
        super().__init__(function)
        self.may_be_late, self.is_one_gang = may_be_late, is_one_gang
        self.points = itertools.count(1)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Barrier):
            is_met = self.is_one_gang and old.scope == "block"
            self.emit(old if is_met else ir.Suspend(old.scope, next(self.points), old.span))
            return None
        if isinstance(old, ir.Sleep):
            self.emit(ir.Suspend("pause", next(self.points), old.span))
            return None
        if isinstance(old, ir.Warp) and old.name != "active" and self.may_be_late:
            self.bind(old.results, self._exchange(replace(old, operands=self.mapped(old.operands))))
            return None
        return super().statement(old)

    def _exchange(self, warp: ir.Warp) -> Values:
        """Do a warp operation at once if all its threads are here, and otherwise wait for them."""

        def on_the_spot() -> Values:
            self.emit(new := replace(warp, results=fresh(warp.results)))
            return new.results

        absent = Value(uint32)
        self.emit(ir.Warp("absent", warp.operands[:1], (absent,), warp.span))
        return self.branch(self.op("ne", absent, 0), lambda: self._meet(warp), on_the_spot, odds=-100)

    def _meet(self, warp: ir.Warp) -> Values:
        mask, *rest = (Term(self, each).cast(uint64) for each in warp.operands)
        left = {KEY: mask | KINDS.index(warp.name) << 32}
        if warp.name in ("ballot", "match"):
            left |= {GIVEN: rest[0], WANTED: rest[0] if warp.name == "match" else mask.like(1)}
        elif rest:
            lane, source = Term(self, self.query("gang_lane")).cast(uint64), rest[1] & WARP - 1
            source = lane.apply(ir.SHUFFLE_STEPS[warp.name], source) if warp.name != "shuffle" else source
            left |= {GIVEN: rest[0], WANTED: (source < WARP).choose(source, lane)}
        for slot, term in left.items():
            self.emit(ir.Spill(slot, term.value, warp.span))
        self.emit(ir.Suspend("warp", next(self.points), warp.span))
        self.emit(ir.Reload(ANSWER, answer := Value(uint64), warp.span))
        return tuple(self.cast(answer, result.type) for result in warp.results)
