"""Notices the threads that a warp operation's mask names, and that go on without taking part.

A thread that has nothing left to do counts as having ended. So the absent ones are only noted, and each
is reported if it does anything more.
"""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._passes.checking.probe import ROW_WORDS, Cell, Finding, Need, Probe
from lanewise._types.scalars import uint32, uint64

# The words of a warp.
NAMED = 0  # the lanes that any `syncwarp` has named
_ENDED = 1
_ABSENT = 2
_MISSED = 3  # the stamp of the operation that they were absent from


def warp_word(probe: Probe, field: int) -> Cell:
    number = probe.block * ((probe.threads + 31) >> 5) + (probe.thread >> 5)
    return probe.word(Need.WARPS, number * ROW_WORDS, field)


class Warps:
    def __init__(self, probe: Probe) -> None:
        self.probe, self.lane = probe, probe.thread & 31
        self.bit = probe.term(1) << self.lane

    def end(self) -> None:
        warp_word(self.probe, _ENDED).merge("or", self.bit)

    def act(self) -> None:
        absent = warp_word(self.probe, _ABSENT).get()
        with self.probe.when((absent & self.bit).differs(0)):
            self.probe.note(Finding.ABSENT, warp_word(self.probe, _MISSED).get(), absent)
            self.probe.stop()

    def operation(self, warp: ir.Warp, operands: list[Term]) -> None:
        """Follow an operation that has just been emitted."""
        probe, mask, active = self.probe, operands[0].cast(uint64), Value(uint32)
        probe.build.emit(ir.Warp("ballot", (operands[0].value, TRUE), (active,), warp.span))
        stamp = probe.stamp(warp)
        probe.stop_if((mask & self.bit).equals(0), Finding.UNNAMED, stamp, mask)
        existing = (probe.term(1) << (probe.threads - (probe.thread & ~31)).apply("min", 32)) - 1
        absent = mask & existing & ~probe.term(active).cast(uint64)
        with probe.when(absent.differs(0)):
            absent &= ~warp_word(probe, _ENDED).get()
            if warp.name.startswith("shuffle"):
                is_needed = ((absent >> self._source(warp, operands[2].cast(uint64) & 31)) & 1).differs(0)
                probe.stop_if(is_needed, Finding.ABSENT, stamp, absent)
            with probe.when(absent.differs(0)):
                warp_word(probe, _ABSENT).merge("or", absent)
                warp_word(probe, _MISSED).set(stamp)
        if warp.name == "sync":
            with probe.when((mask & ~warp_word(probe, NAMED).get()).differs(0)):
                warp_word(probe, NAMED).merge("or", mask)

    def _source(self, warp: ir.Warp, amount: Term) -> Term:
        name = ir.SHUFFLE_STEPS.get(warp.name)
        return self.lane.apply(name, amount) if name else amount
