"""Unroll the loops over the stages of a transform or a scan, so that each stage's strides are constants."""

from __future__ import annotations

from lanewise._backends.cpu.plan.slots import team_dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._limits import LIMITS
from lanewise._passes.unroll import Unroller

_SCALING = frozenset({"mul", "shl", "shr", "and", "floordiv", "mod"})


def unroll_stages(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    loops = [
        loop
        for loop in walk.statements(function.body)
        if isinstance(loop, ir.Loop) and any(isinstance(each, ir.Barrier) for each in loop.body.statements)
    ]
    if not loops:
        return function
    team = team_dependence(function)

    def scales_by_stage(loop: ir.Loop) -> bool:
        staged, following = {each for each in loop.carried if each.type.is_integer and not team[each]}, False
        for each in walk.statements(loop.body):
            if (
                isinstance(each, ir.Operation)
                and each.result.type.is_integer
                and not staged.isdisjoint(each.operands)
            ):
                following |= team[each.result] and each.name in _SCALING
                if not team[each.result]:
                    staged.add(each.result)
        return following

    chosen = set(filter(scales_by_stage, loops))
    return _StageUnroller(function, chosen).run() if chosen else function


class _StageUnroller(Unroller):
    def __init__(self, function: ir.Function, chosen: set[ir.Loop]) -> None:
        super().__init__(function)
        self.chosen = chosen

    def most_statements(self, loop: ir.Loop) -> int:
        return LIMITS.unrolled_stages_size if loop in self.chosen else 0
