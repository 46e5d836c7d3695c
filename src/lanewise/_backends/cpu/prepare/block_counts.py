"""Expands `syncthreads_count` and its like into barriers and an atomic add, since a CPU has no such thing."""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import int32, int64


def expand_block_counts(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    counts = any(isinstance(each, ir.BlockCount) for each in walk.statements(function.body))
    return _Counter(function).run() if counts else function


class _Counter(Rewriter):
    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not isinstance(old, ir.BlockCount):
            return super().statement(old)
        self.values[old.result] = self._count(self.value(old.predicate))
        return None

    def _count(self, predicate: Value) -> Value:
        cell = ir.Address(self.allocate("shared", 4, 4, "count"), Constant(int64, 0))
        self.store(cell, Constant(int32, 0))
        self.emit(ir.Barrier("block", self.span))
        self.atomic("add", cell, self.cast(predicate, int32))
        self.emit(ir.Barrier("block", self.span))
        count = self.load(cell, int32)
        self.emit(ir.Barrier("block", self.span))  # so that no thread clears the cell before all have read
        return count
