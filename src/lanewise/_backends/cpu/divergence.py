"""Where the lanes of a gang can part ways."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from lanewise._backends.cpu.pauses import Pause
from lanewise._ir import nodes as ir
from lanewise._ir import walk

# Each place that lanes can go to from inside a statement, and whether only some of them might.
_Jumps: TypeAlias = dict[ir.Label | Literal["exit", "barrier", "pause"], bool]


class Divergence:
    def __init__(self, body: ir.Block, varies: Callable[[ir.Value], bool]) -> None:
        self.divergent: set[ir.Statement] = set()  # lanes take different arms, or finish at different times
        self.leaky: set[ir.Statement] = set()  # some lanes may jump out of it while others go on after it
        self.out_of_step: set[ir.Statement] = set()  # loops in whose different trips threads can be suspended
        self._varies = varies
        self._some_have_ended = False
        self._barrier_after_exit = False
        jumps = self._block(body)
        # Whether a gang that reaches a barrier always does so with all the lanes that it started with.
        self.stays_whole = not (jumps.get("barrier") or "pause" in jumps or self._barrier_after_exit)

    def _block(self, block: ir.Block) -> _Jumps:
        jumps: _Jumps = {}
        for statement in block.statements:
            if isinstance(statement, ir.If | ir.Loop | ir.Scope):
                _add(jumps, self._construct(statement))
            elif isinstance(statement, ir.Barrier):
                self._barrier_after_exit |= self._some_have_ended
                jumps.setdefault("pause" if isinstance(statement, Pause) else "barrier", False)
        if not isinstance(block.end, ir.Yield):
            jumps.setdefault(block.end.label if isinstance(block.end, ir.Break) else "exit", False)
        return jumps

    def _construct(self, statement: ir.If | ir.Loop | ir.Scope) -> _Jumps:
        jumps: _Jumps = {}
        for block in walk.blocks(statement):
            _add(jumps, self._block(block))
        if isinstance(statement, ir.Loop) and (jumps.get("barrier") or "pause" in jumps):
            self.out_of_step.add(statement)
        if (
            self._varies(statement.condition)
            if isinstance(statement, ir.If)
            else jumps.pop(statement.label, False)
        ):
            self.divergent.add(statement)
            jumps = dict.fromkeys(jumps, True)
        if any(partial for place, partial in jumps.items() if place not in ("barrier", "pause")):
            self.leaky.add(statement)
        if jumps.get("exit"):
            self._some_have_ended = True
            self._barrier_after_exit |= isinstance(statement, ir.Loop) and "barrier" in jumps
        return jumps


def _add(jumps: _Jumps, more: _Jumps) -> None:
    for place, partial in more.items():
        jumps[place] = partial or jumps.get(place, False)
