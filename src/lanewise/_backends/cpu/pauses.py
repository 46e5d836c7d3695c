"""Let a thread that may be waiting for another step aside, since a lane that spins holds up its block."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise._analysis.waits import is_wait
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.rewrite import Rewriter


@dataclass(frozen=True, slots=True, eq=False)
class Pause(ir.Barrier):
    """A cut at which a thread waits for nobody, but lets the block's other threads run."""


@dataclass(frozen=True, slots=True, eq=False)
class WarpPause(Pause):
    """Stands before a warp operation, and gathers again the threads that a `Pause` has drawn apart."""


def insert_pauses(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    loops = [each for each in walk.statements(function.body) if is_wait(each)]
    return _Pauser(function, loops).run() if loops else function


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
