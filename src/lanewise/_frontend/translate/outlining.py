"""Makes the body of a subroutine out of code that was translated for one call."""

from __future__ import annotations

from collections.abc import Iterable

from lanewise._ir import nodes as ir
from lanewise._ir.respan import Respanner
from lanewise._language.tracing import Traced, fixed, replay
from lanewise._span import Span


def outlined(
    body: ir.Block,
    call: Span | None,
    arithmetic: Iterable[Traced] = (),
    parameters: dict[int, ir.Value] | None = None,
) -> ir.Block:
    """Return a copy that serves any call, since its spans leave out `call` and that call's callers.

    `parameters` stand for the traced arguments, by `id`. The `arithmetic` on those is done at the start.
    """
    outliner = _Outliner(body, call, dict(parameters or {}))
    replay(outliner, arithmetic, outliner.traced)
    outliner.block.end = outliner.inline(body)
    return outliner.block


class _Outliner(Respanner):
    def __init__(self, body: ir.Block, call: Span | None, traced: dict[int, ir.Value]) -> None:
        super().__init__(ir.Function("", (), (), (), body, None))
        self.traced = traced
        self.spans: dict[int, Span | None] = {id(call): None}  # by the `id` of the old one

    def value(self, old: ir.Value) -> ir.Value:
        if isinstance(old, Traced):
            return self.traced.get(id(old)) or fixed(old)
        return old if isinstance(old, ir.Constant) else self.values.get(old, old)

    def respanned(self, span: Span | None) -> Span | None:
        if span is not None and id(span) not in self.spans:
            self.spans[id(span)] = span.with_caller(self.respanned(span.caller))
        return span and self.spans[id(span)]
