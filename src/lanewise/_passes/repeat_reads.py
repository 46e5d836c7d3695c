"""Keep the reads that a wait depends on inside its loop."""

from __future__ import annotations

from dataclasses import replace

from lanewise._analysis.waits import awaited
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.rewrite import Rewriter


def repeat_awaited_reads(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Mark the loads that waits depend on as volatile, so that nothing lifts them out of their loops."""
    loops = (each for each in walk.statements(function.body) if isinstance(each, ir.Loop))
    reads = {read for loop in loops for read in awaited(loop)}
    return _Marker(function, reads).run() if reads else function


class _Marker(Rewriter):
    def __init__(self, function: ir.Function, reads: set[ir.Statement]) -> None:
        super().__init__(function)
        self.reads = reads
        self.own = {each.pointer for each in function.allocations if each.space in ("local", "constant")}

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Load) and old in self.reads and old.address.base not in self.own:
            old = replace(old, caching=old.caching or "volatile")
        return super().statement(old)
