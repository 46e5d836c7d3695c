"""Moves the adjoints of operations and loads into the one arm of an `If` that gives them anything.

Threads that take the other arm then skip that work, where they would have added zeros.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._passes.gradients.flatten import is_pure, is_test


def sunk(
    statements: Sequence[ir.Statement],
    end: ir.Terminator,
    active: Container[Value],
    steady: Callable[[Value], bool],
) -> tuple[list[ir.Statement], dict[ir.Block, list[ir.Statement]]]:
    """Return the statements that stay, and those that go to the start of each arm.

    A load can move only if its memory is `steady`, which means that the kernel never writes it.
    """
    users: dict[Value, ir.Block | None] = dict.fromkeys(walk.operands(end))  # None for here, or for several
    staying, moved = list[ir.Statement](), defaultdict[ir.Block, list[ir.Statement]](list)

    def note(values: Iterable[Value], arm: ir.Block | None) -> None:
        for value in values:
            users[value] = arm if users.get(value, arm) is arm else None

    for statement in reversed(statements):
        arm = None
        if is_pure(statement) or (isinstance(statement, ir.Load) and steady(statement.address.base)):
            arms = {users.get(each) for each in walk.results(statement) if each in active}
            arm = next(iter(arms)) if len(arms) == 1 else None
            note(walk.operands(statement) if arms else (), arm)
        else:
            note(walk.operands(statement), None)
            for block in walk.blocks(statement):
                note(
                    walk.used_values(block),
                    block if isinstance(statement, ir.If) and not is_test(statement) else None,
                )
        (moved[arm] if arm else staying).append(statement)
    return staying[::-1], {arm: each[::-1] for arm, each in moved.items()}
