"""Estimates how many values a thread holds at once, and so how many registers each may take."""

from __future__ import annotations

from itertools import accumulate

from lanewise._backends.cpu.plan.slots import team_dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk


def most_live_values(function: ir.Function) -> int:
    """Count only the values that differ between threads. Each lives from its first mention to its last."""
    varies, first, last, position = team_dependence(function), dict[ir.Value, int](), dict[ir.Value, int](), 0

    def mention(values: ir.Values) -> None:
        nonlocal position
        position += 1
        for value in values:
            if not isinstance(value, ir.Constant) and varies.shapes.get(value, True):
                first.setdefault(value, position)
                last[value] = position

    def visit(block: ir.Block) -> None:
        for statement in block.statements:
            mention(walk.operands(statement))
            mention(statement.carried if isinstance(statement, ir.Loop) else ())
            for inner in walk.blocks(statement):
                visit(inner)
            mention(walk.results(statement))
        mention(walk.operands(block.end))

    visit(function.body)
    changes = [0] * (position + 2)
    for value, start in first.items():
        changes[start] += 1
        changes[last[value] + 1] -= 1
    return max(accumulate(changes))
