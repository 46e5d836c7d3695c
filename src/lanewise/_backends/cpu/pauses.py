"""Let a thread that may be waiting for another step aside, since a lane that spins holds up its block."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter


@dataclass(frozen=True, slots=True, eq=False)
class Pause(ir.Barrier):
    """A cut at which a thread waits for nobody, but lets the block's other threads run."""


@dataclass(frozen=True, slots=True, eq=False)
class WarpPause(Pause):
    """Stands before a warp operation, and gathers again the threads that a `Pause` has drawn apart."""


def insert_pauses(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    loops = [each for each in walk.statements(function.body) if isinstance(each, ir.Loop) and awaited(each)]
    return _Pauser(function, loops).run() if loops else function


def awaited(loop: ir.Loop) -> list[ir.Statement]:
    """Return the reads by which leaving the loop may depend on what another thread writes meanwhile."""
    inside = list(walk.statements(loop.body))
    if not isinstance(loop.body.end, ir.Yield) or not any(isinstance(s, ir.Atomic | ir.Load) for s in inside):
        return []
    if any(type(each) is ir.Barrier for each in loop.body.statements):
        return []  # every trip lets the others run already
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
    if atomics or any(isinstance(each, ir.Fence) for each in inside):
        return atomics + loads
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


class _Pauser(Rewriter):
    def __init__(self, function: ir.Function, loops: list[ir.Loop]) -> None:
        super().__init__(function)
        self.spinning = {loop.body: loop.span for loop in loops}

    def nested(self, old: ir.Block) -> ir.Block:
        block = super().nested(old)
        if old in self.spinning:
            block.statements.append(Pause("block", self.spinning[old]))
        return block

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Warp) and old.name != "active":
            self.emit(WarpPause("block", old.span))
        return super().statement(old)
