"""Between which barriers each statement of a kernel may run."""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk

# A *phase* is the time from one barrier to the next, and goes by the first. None is the start of the kernel.
Phases: TypeAlias = frozenset[ir.Statement | None]


def find_phases(body: ir.Block) -> dict[ir.Statement, Phases]:
    """Return the phases of each statement that is not in a subroutine."""
    found: dict[ir.Statement, Phases] = {}
    exits: dict[ir.Label, Phases] = defaultdict(frozenset)

    def follow(block: ir.Block, current: Phases) -> Phases:
        """Return the phases in which the block yields."""
        for statement in block.statements:
            found[statement] = current = current | found.get(statement, frozenset())
            if isinstance(statement, ir.Barrier | ir.BlockCount):
                current = frozenset({statement})
            elif isinstance(statement, ir.If):
                then, otherwise = (follow(arm, current) for arm in walk.blocks(statement))
                current = then | otherwise
            elif isinstance(statement, ir.Scope):
                current = follow(statement.body, current) | exits[statement.label]
            elif isinstance(statement, ir.Loop):
                while not (again := follow(statement.body, current)) <= current:
                    found[statement] = current = current | again
                current = exits[statement.label]
        if isinstance(block.end, ir.Break):
            exits[block.end.label] |= current
        return current if isinstance(block.end, ir.Yield) else frozenset()

    follow(body, frozenset({None}))
    return found
