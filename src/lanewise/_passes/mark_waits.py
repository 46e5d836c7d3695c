"""Make each wait plain to see: the loads that it waits on become volatile, and its trips end in a `Sleep`."""

from __future__ import annotations

from dataclasses import replace

from lanewise._analysis.waits import PAST_THE_CACHE, Wait, find_waits
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS
from lanewise._types.scalars import int32, uint32

_NO_TRIPS = Constant(int32, 0)


def mark_waits(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    waits = find_waits(function, assumptions)
    return _Marker(function, waits).run() if waits else function


class _Marker(Rewriter):
    def __init__(self, function: ir.Function, waits: dict[ir.Loop, Wait]) -> None:
        super().__init__(function)
        self.waits = waits
        self.reads = {read for wait in waits.values() for read in wait.reads}

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Load) and old in self.reads:
            old = replace(old, caching=old.caching if old.caching in PAST_THE_CACHE else "volatile")
        return super().statement(old)

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        """A loop that may get somewhere by itself, such as a search, sleeps only now and then."""
        if old not in self.waits or any(isinstance(each, ir.Sleep) for each in old.body.statements):
            return super().loop(old)
        label, initial, carried = (
            self.relabelled(old.label),
            self.mapped(old.initial),
            self.renewed(old.carried),
        )
        trips = Value(int32)
        with self.into(ir.Block()) as body:
            body.end = self.inline(old.body)
            self.span = old.span
            if isinstance(body.end, ir.Yield):
                is_due = TRUE if self.waits[old].is_idle else self.op("le", LIMITS.unpaused_trips - 1, trips)
                following = self.branch(is_due, self._sleep, lambda: [self.op("add", trips, 1)])
                body.end = ir.Yield((*body.end.values, *following))
        results = self.renewed(old.results)
        self.emit(ir.Loop(label, (*initial, _NO_TRIPS), (*carried, trips), body, results, old.span))
        return None if self.breaks[label] else ir.Exit()

    def _sleep(self) -> Values:
        self.emit(ir.Sleep(Constant(uint32, 0), self.span))
        return (_NO_TRIPS,)
