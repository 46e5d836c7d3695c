"""Notices a thread that goes round a barrier, and carries on while others of its block wait there.

If it comes to another barrier, the launch fails without any help. If it ends, the others are released, so it
leaves its stamp for them whenever it does something beyond their barrier. Those that passed the barrier leave
stamps too, but in another place, chosen by whether they have passed an odd number.
"""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.terms import Term
from lanewise._passes.checking.probe import (
    THREAD_BITS,
    WATCHED_BARRIERS,
    Cell,
    Finding,
    Need,
    Probe,
    State,
)
from lanewise._passes.checking.survey import is_barrier

_NEAREST = 4  # barriers that one statement answers for, to keep the added code in proportion


class Barriers:
    def __init__(self, probe: Probe, body: ir.Block) -> None:
        self.probe = probe
        self.behind: dict[ir.Statement, list[ir.Statement]] = {}
        self._follow(body, [], in_loop=False)
        watched = dict.fromkeys(barrier for barriers in self.behind.values() for barrier in barriers)
        self.numbers = dict(zip(watched, range(WATCHED_BARRIERS), strict=False))
        self.is_odd = probe.variable() if self.numbers else None

    def _follow(self, block: ir.Block, behind: list[ir.Statement], *, in_loop: bool) -> None:
        """Note for each deed the barriers that a thread may have gone round, and can never come back to."""
        for statement in block.statements:
            if is_barrier(statement):
                behind = []
            elif isinstance(statement, ir.Store | ir.Atomic | ir.Print):
                is_private = isinstance(statement, ir.Store) and all(
                    self.probe.survey.memories[root].space == "local"
                    for root in self.probe.survey.roots[statement.address.base]
                )
                self.behind[statement] = [] if is_private else behind
            for inner in walk.blocks(statement):
                self._follow(inner, behind, in_loop=in_loop or isinstance(statement, ir.Loop))
            if not in_loop:
                inside = (each for inner in walk.blocks(statement) for each in walk.statements(inner))
                behind = [*behind, *filter(is_barrier, inside)][-_NEAREST:]

    def _places(self, barrier: ir.Statement) -> tuple[Term, Cell, Cell]:
        """Return whether to use the first place. Choosing by address would cost a gather."""
        assert self.is_odd
        odd, even = (
            self.probe.word(Need.STATE, 2 * self.numbers[barrier] + k, State.BYPASSES) for k in (1, 0)
        )
        return self.is_odd.get().differs(0), odd, even

    def act(self, statement: ir.Statement) -> None:
        for barrier in filter(self.numbers.__contains__, self.behind.get(statement, ())):
            is_odd, odd, even = self._places(barrier)
            for condition, place in ((is_odd, odd), (~is_odd, even)):
                with self.probe.when(condition):
                    place.set(self.probe.stamp(statement))

    def barrier(self, barrier: ir.Statement) -> None:
        """Follow a barrier that has just been emitted."""
        probe = self.probe
        if barrier in self.numbers:
            is_odd, odd, even = self._places(barrier)
            other = is_odd.choose(odd.get(), even.get())
            in_block = (other >> (probe.thread_shift + THREAD_BITS)).equals(probe.block)
            probe.stop_if(other.differs(0) & in_block, Finding.BYPASSED, probe.stamp(barrier), other)
        if self.is_odd:
            self.is_odd.set(self.is_odd.get() ^ 1)
