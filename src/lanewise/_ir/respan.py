"""Copying code into or out of a subroutine, which changes the chain of callers in each of its spans."""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir.rewrite import Rewriter
from lanewise._span import Span


class Respanner(Rewriter):
    """Gives each statement that it copies the span that `respanned` makes of its old one."""

    def respanned(self, span: Span | None) -> Span | None:
        raise NotImplementedError

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        self.span = self.respanned(old.span)
        if self.span is not old.span and not isinstance(old, ir.Operation):  # which takes `self.span`
            old = replace(old, span=self.span)
        return super().statement(old)


class CallCopier(Respanner):
    """Copies the bodies of subroutines to the places of their calls."""

    call_span: Span | None = None  # of the call that is being copied, with its whole chain

    def respanned(self, span: Span | None) -> Span | None:
        return span.called_from(self.call_span) if span and self.call_span else span or self.call_span

    def inline_call(self, call: ir.Call, callee: ir.Subroutine, arguments: ir.Values) -> ir.Terminator:
        """Copy the callee into the current block, and return how it ends."""
        outer, self.call_span = self.call_span, self.respanned(call.span)
        self.bind(callee.parameters, arguments)
        end = self.inline(callee.body)
        self.span, self.call_span = self.call_span, outer
        return end
