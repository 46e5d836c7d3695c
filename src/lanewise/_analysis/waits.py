"""Which loops may be waiting for another thread, and which reads they wait on."""

from __future__ import annotations

from typing import TypeGuard

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value

_PAST_THE_CACHE = ("cg", "cv", "volatile")  # reads that see what other blocks write


def is_wait(statement: ir.Statement) -> TypeGuard[ir.Loop]:
    """A loop with a barrier on every trip does not count, since it lets the others run already."""
    return (
        isinstance(statement, ir.Loop)
        and not any(type(each) is ir.Barrier for each in statement.body.statements)
        and bool(awaited(statement))
    )


def awaited(loop: ir.Loop) -> list[ir.Statement]:
    """Return the reads by which leaving the loop may depend on what another thread writes meanwhile."""
    inside = list(walk.statements(loop.body))
    if not isinstance(loop.body.end, ir.Yield) or not any(isinstance(s, ir.Atomic | ir.Load) for s in inside):
        return []
    needs = _dependencies(loop, inside)
    labels = {each.label for each in inside if isinstance(each, ir.Loop | ir.Scope)}
    exits = [
        each.condition
        for each in inside
        if isinstance(each, ir.If)
        and any(_leaves(block, labels) for arm in walk.blocks(each) for block in walk.all_blocks(arm))
    ]
    deciding = walk.closure(exits, needs)
    reads = [each for each in inside if not deciding.isdisjoint(walk.results(each))]
    loads: list[ir.Statement] = [each for each in reads if isinstance(each, ir.Load)]
    atomics: list[ir.Statement] = [each for each in reads if isinstance(each, ir.Atomic)]
    if any(isinstance(each, ir.Sleep) for each in inside):  # the value may pass through memory
        return atomics + [each for each in inside if isinstance(each, ir.Load)]
    looks_afresh = any(isinstance(each, ir.Load) and each.caching in _PAST_THE_CACHE for each in reads)
    if atomics or looks_afresh or any(isinstance(each, ir.Fence) for each in inside):
        return atomics + loads
    if any(type(each) is ir.Barrier for each in loop.body.statements):
        return []  # a barrier makes every trip read again
    # With no fence it is a race, but `while flag[0] == 0: pass` can mean nothing else.
    only_waits = not any(isinstance(each, ir.Store) for each in inside) and deciding.isdisjoint(loop.carried)
    return loads if only_waits else []


def _leaves(block: ir.Block, inner_labels: set[ir.Label]) -> bool:
    return isinstance(block.end, ir.Exit) or (
        isinstance(block.end, ir.Break) and block.end.label not in inner_labels
    )


def _dependencies(loop: ir.Loop, inside: list[ir.Statement]) -> dict[Value, list[Value]]:
    """Map each value that the loop defines to those that decide it, conditions included."""
    needs = walk.sources(ir.Block([loop]))
    for statement in inside:
        if not (results := walk.results(statement)):
            continue
        nested = (each for block in walk.blocks(statement) for each in walk.statements(block))
        deciders = [
            *walk.operands(statement),
            *(each.condition for each in nested if isinstance(each, ir.If)),
        ]
        for result in results:
            needs.setdefault(result, []).extend(deciders)
    return needs
