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

    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.call_span: Span | None = None  # of the call that is being copied, with its whole chain
        self._joined: dict[int, Span] = {}  # for that call, by the `id` of the callee's span

    def respanned(self, span: Span | None) -> Span | None:
        if span is None or self.call_span is None:
            return span or self.call_span
        if id(span) not in self._joined:
            self._joined[id(span)] = span.called_from(self.call_span)
        return self._joined[id(span)]

    def inline_call(self, call: ir.Call, callee: ir.Subroutine, arguments: ir.Values) -> ir.Terminator:
        """Copy the callee into the current block, and return how it ends."""
        outer = self.call_span, self._joined
        self.call_span, self._joined = self.respanned(call.span), {}
        self.bind(callee.parameters, arguments)
        end = self.inline(callee.body)
        self.span = self.call_span
        self.call_span, self._joined = outer
        return end
