"""Which memory each pointer may refer to."""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._types.scalars import pointer


def roots(function: ir.Function) -> dict[ir.Value, frozenset[ir.Value]]:
    """Map each pointer to the parameters and allocation pointers that it may equal."""
    choices = {value: among for value, among in walk.sources(function.body).items() if value.type is pointer}
    for statement in walk.statements(function.body):
        if isinstance(statement, ir.Operation) and statement.result.type is pointer:
            choices[statement.result] = list(statement.operands[1:])
    given = (*function.parameters, *(allocation.pointer for allocation in function.allocations))
    found = {value: frozenset({value}) for value in given if value.type is pointer}
    found |= dict.fromkeys(choices, frozenset[ir.Value]())
    changed = True
    while changed:
        changed = False
        for value, among in choices.items():
            merged = found[value].union(*(found.get(choice, ()) for choice in among))
            changed |= merged != found[value]
            found[value] = merged
    return found


def written_parameters(function: ir.Function) -> frozenset[int]:
    """Return the positions of the pointer parameters that the kernel may write through."""
    found = roots(function)
    written: set[ir.Value] = set()
    for statement in walk.statements(function.body):
        if isinstance(statement, ir.Store | ir.Atomic):
            written |= found.get(statement.address.base, frozenset())
    return frozenset(index for index, value in enumerate(function.parameters) if value in written)
