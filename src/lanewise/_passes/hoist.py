"""Move the operations that are the same on every trip out of their loops."""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value


def hoist_invariants(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Only integers move, which shows the bounds and steps of loops. LLVM moves the rest if that pays."""
    return replace(function, body=_hoisted(function.body))


def _hoisted(block: ir.Block) -> ir.Block:
    statements: list[ir.Statement] = []
    for old in block.statements:
        new = walk.with_blocks(old, [_hoisted(inner) for inner in walk.blocks(old)])
        if isinstance(new, ir.Loop):
            changing, staying = set(new.carried), []
            for each in new.body.statements:
                if _may_move(each, changing):
                    statements.append(each)
                else:
                    changing.update(walk.results(each))
                    staying.append(each)
            new = replace(new, body=ir.Block(staying, new.body.end))
        statements.append(new)
    return ir.Block(statements, block.end)


def _may_move(statement: ir.Statement, changing: set[Value]) -> bool:
    if isinstance(statement, ir.Operation):
        return statement.result.type.is_integer and changing.isdisjoint(statement.operands)
    return isinstance(statement, ir.Query)
