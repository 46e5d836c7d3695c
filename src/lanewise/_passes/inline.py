"""Replace calls by the bodies of their subroutines."""

from __future__ import annotations

from collections.abc import Collection

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.rewrite import Rewriter


def inline_calls(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Inline every call."""
    return _inlined(function, walk.subroutines(function.body))


def _inlined(function: ir.Function, chosen: Collection[ir.Label]) -> ir.Function:
    return _Inliner(function, chosen).run() if chosen else function


class _Inliner(Rewriter):
    def __init__(self, function: ir.Function, chosen: Collection[ir.Label]) -> None:
        super().__init__(function)
        self.chosen = {
            label: each for label, each in walk.subroutines(function.body).items() if label in chosen
        }

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Subroutine) and old.label in self.chosen:
            return None
        if isinstance(old, ir.Call) and (callee := self.chosen.get(old.callee)):
            self.bind(callee.parameters, self.mapped(old.arguments))
            return self.carry_on(self.inline(callee.body), old.results)
        return super().statement(old)
