"""Remove the statements, results and carried values that no effect depends on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value, Values

_PURE = (ir.Operation, ir.Query, ir.Load, ir.Reload)


def remove_dead_code(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    function = drop_unused_subroutines(function)
    live = _live_values(function.body)
    allocations = tuple(allocation for allocation in function.allocations if allocation.pointer in live)
    return replace(function, body=_Sweep(live).block(function.body, ()), allocations=allocations)


def drop_unused_subroutines(function: ir.Function) -> ir.Function:
    if not (callees := walk.subroutines(function.body)):
        return function
    own = function.body.statements[len(callees) :]
    pending = [ir.Block(own)]
    needed = {label for each in function.regions for label in each.parts.values()}
    pending += [callees[label].body for label in needed]
    while pending:
        for each in walk.statements(pending.pop()):
            if isinstance(each, ir.Call) and each.callee not in needed:
                needed.add(each.callee)
                pending.append(callees[each.callee].body)
    kept: list[ir.Statement] = [each for label, each in callees.items() if label in needed]
    return replace(function, body=ir.Block(kept + own, function.body.end))


def _live_values(body: ir.Block) -> set[Value]:
    needs: dict[Value, Sequence[Value]] = dict(walk.sources(body))
    pending: list[Value] = []
    for statement in walk.statements(body):
        if isinstance(statement, _PURE):
            needs.update(dict.fromkeys(walk.results(statement), walk.operands(statement)))
        elif isinstance(statement, ir.Subroutine):
            pending += walk.operands(statement.body.end)
        elif not isinstance(statement, ir.Loop):
            pending += walk.operands(statement)
    return walk.closure(pending, needs)


class _Sweep:
    def __init__(self, live: set[Value]) -> None:
        self.live = live
        self.targets: dict[ir.Label, Values] = {}

    def kept(self, values: Values, receivers: Values) -> Values:
        return tuple(
            value for value, receiver in zip(values, receivers, strict=True) if receiver in self.live
        )

    def block(self, old: ir.Block, receivers: Values) -> ir.Block:
        statements = [new for statement in old.statements if (new := self.statement(statement))]
        end = old.end
        if isinstance(end, ir.Yield):
            end = ir.Yield(self.kept(end.values, receivers))
        elif isinstance(end, ir.Break):
            end = ir.Break(end.label, self.kept(end.values, self.targets[end.label]))
        return ir.Block(statements, end)

    def statement(self, old: ir.Statement) -> ir.Statement | None:
        if isinstance(old, _PURE):
            return None if self.live.isdisjoint(walk.results(old)) else old
        if isinstance(old, ir.Subroutine):
            return replace(old, body=self.block(old.body, walk.operands(old.body.end)))
        if not isinstance(old, ir.If | ir.Loop | ir.Scope):
            return old
        results = self.kept(old.results, old.results)
        if isinstance(old, ir.If):
            arms = self.block(old.then_block, old.results), self.block(old.else_block, old.results)
            idle = not results and all(not arm.statements and isinstance(arm.end, ir.Yield) for arm in arms)
            return None if idle else ir.If(old.condition, *arms, results, old.span, old.odds)
        self.targets[old.label] = old.results
        if isinstance(old, ir.Scope):
            return ir.Scope(old.label, self.block(old.body, old.results), results, old.span)
        initial, carried = self.kept(old.initial, old.carried), self.kept(old.carried, old.carried)
        return ir.Loop(old.label, initial, carried, self.block(old.body, old.carried), results, old.span)
