"""Lets the threads of a warp meet when they have come to their warp operations at different times.

Threads meet if they wait at the same kind of operation with the same mask, and every thread in that mask is
among them or has ended. Each then gets its answer, and may go on.
"""

from __future__ import annotations

from lanewise._backends.cpu.abi.job import Header, Outcome
from lanewise._backends.cpu.lower.code import RARELY
from lanewise._backends.cpu.lower.gang import Lanes
from lanewise._backends.cpu.lower.launch import OWN
from lanewise._backends.cpu.lower.suspensions import MEETING, PAUSED, read_lanes, slot_place, write_lanes
from lanewise._backends.cpu.plan.plan import STATES
from lanewise._backends.cpu.prepare.suspensions import ANSWER, GIVEN, KEY, KINDS, WANTED
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import int64, uint32, uint64


class Meeting:
    """The threads of one warp, whose frame is given."""

    def __init__(self, lanes: Lanes, frame: Value) -> None:
        self.lanes, self.code, self.launch, self.frame = lanes, lanes.code, lanes.launch, frame

    def hold(self) -> None:
        """Give their answers to all the groups that are complete. Fail if no thread can ever go on."""
        code, lanes, states = self.code, self.lanes, self._all(STATES)
        waiting, alive = self._bits((states & MEETING).differs(0)), self._bits(states.differs(0))
        with code.when(waiting.differs(0)):
            self.launch.header(Header.PENDING).set(1)
            remaining, met = code.variable(uint32, initial=waiting), code.variable(uint32, initial=0)
            with code.forever() as done:
                key = self._one(KEY, lanes.lowest_lane(remaining.term()))
                group = self._bits(self._all(KEY).equals(key)) & waiting
                absent = key.cast(uint32) & alive & ~group
                with code.when(absent.equals(0)):
                    self._answer(key, group)
                    met.set(met.term() | group)
                remaining.set(rest := remaining.term() & ~group)
                with code.when(rest.equals(0)):
                    is_stuck = met.term().equals(0) & self._bits((states & PAUSED).differs(0)).equals(0)
                    with code.when(is_stuck, RARELY):
                        self._fail(group, absent)
                    code.goto(done)
            write_lanes(lanes, self.frame, STATES, (states & ~MEETING).value, lanes.from_bits(met.term()))

    def _answer(self, key: Term, group: Term) -> None:
        code, lanes = self.code, self.lanes
        if not {ANSWER, GIVEN} <= self.launch.plan.arena.frame.keys():
            return  # the kernel only has `syncwarp`, or uses no answer
        members, is_vote = group & key.cast(uint32), (key >> 32) <= KINDS.index("match")
        with lanes.each_lane(lanes.from_bits(group)) as (lane, _):
            wanted = self._one(WANTED, lane)
            votes = (self._bits(self._all(GIVEN).equals(wanted)) & members).cast(uint64)
            source = wanted.cast(uint32) & 31
            source = ((members >> source) & 1).differs(0).choose(source.cast(int64), lane)
            code.write(self._place(ANSWER, lane), is_vote.choose(votes, self._one(GIVEN, source)).value, OWN)

    def _fail(self, group: Term, absent: Term) -> None:
        points = [
            (self._one(STATES, self.lanes.lowest_lane(each)) & ~MEETING).value for each in (group, absent)
        ]
        self.launch.fail(Outcome.WARP_STUCK, 0, self.launch.team.first, points)

    def _bits(self, mask: Term) -> Term:
        return self.lanes.bits(mask.value)

    def _all(self, slot: ir.Slot) -> Term:
        return self.code.term(read_lanes(self.lanes, self.frame, slot))

    def _place(self, slot: ir.Slot, lane: Term) -> Value:
        return self.code.advance(slot_place(self.lanes, self.frame, slot), lane * slot.type.itemsize)

    def _one(self, slot: ir.Slot, lane: Term) -> Term:
        return self.code.term(self.code.read(self._place(slot, lane), slot.type, OWN))
