"""Cut a grid-stride loop at each trip, so that neighbouring gangs can make the same trip in turn.

A gang that ran the whole loop alone would touch a line or two of memory and then leap far ahead. Gangs that
take each trip together read memory in order, as a GPU's do.
"""

from __future__ import annotations

from dataclasses import dataclass

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS


@dataclass(frozen=True, slots=True, eq=False)
class Lap(ir.Barrier):
    """A cut at the start of each trip, at which a thread waits for nobody."""


def insert_lap(function: ir.Function, axis: int) -> ir.Function:
    """Cut the kernel's only loop, if it strides over the grid along `axis`. The kernel has no barrier."""
    loops = [each for each in walk.statements(function.body) if isinstance(each, ir.Loop)]
    if len(loops) != 1 or any(each.space == "local" for each in function.allocations):
        return function
    return _Cutter(function).run() if _strides_over_grid(function.body, loops[0], axis) else function


def _strides_over_grid(body: ir.Block, loop: ir.Loop, axis: int) -> bool:
    """Say whether some access in a short loop moves by a multiple of the grid's size from trip to trip."""
    inside = list(walk.statements(loop.body))
    if not isinstance(loop.body.end, ir.Yield) or len(inside) > LIMITS.team_loop_statements:
        return False
    sizes = {
        each.result
        for each in walk.statements(body)
        if isinstance(each, ir.Query) and (each.quantity, each.axis) == ("grid_size", axis)
    }
    steps = _computed_from(sizes, body)
    counters = {
        value
        for value, following in zip(loop.carried, loop.body.end.values, strict=True)
        if following in steps
    }
    moving = _computed_from(counters, loop.body)
    return any(isinstance(each, ir.Load | ir.Store) and each.address.offset in moving for each in inside)


def _computed_from(values: set[ir.Value], block: ir.Block) -> set[ir.Value]:
    found = set(values)
    for each in walk.statements(block):
        if isinstance(each, ir.Operation) and not found.isdisjoint(each.operands):
            found.add(each.result)
    return found


class _Cutter(Rewriter):
    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        body = ir.Block([Lap("block", old.span), *old.body.statements], old.body.end)
        return super().loop(ir.Loop(old.label, old.initial, old.carried, body, old.results, old.span))
