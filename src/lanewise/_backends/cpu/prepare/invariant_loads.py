"""Moves a gather out of a loop if it reads the same elements on every trip.

The early load is safe only if the first trip would reach the real one. So it is made in a copy of the start
of that trip, which gives up wherever the trip would leave the loop or fail a check.
"""

from __future__ import annotations

from dataclasses import replace

from lanewise._analysis.aliases import Aliases
from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.shapes import ShapeRules
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter

# After any of these, a load may find what another thread has written.
_MAY_SEE_OTHERS = (ir.Barrier, ir.Suspend, ir.Warp, ir.Fence, ir.Call, ir.Atomic)


def hoist_loads(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    subroutines, found = walk.subroutines(function.body), dict[ir.Loop, list[ir.Load]]()
    for region in function.regions:
        label = region.interior or region.body
        loops = (each for each in walk.statements(subroutines[label].body) if isinstance(each, ir.Loop))
        candidates = {loop: loads for loop in loops if (loads := _invariant_loads(loop))}
        if not candidates:
            continue
        rules = ShapeRules(function, Ranges(function, assumptions), geometry, geometry.lanes)
        shapes, aliases = rules.of_interior(label), Aliases(function, assumptions)
        for loop, loads in candidates.items():
            stored = {each.address.base for each in walk.statements(loop.body) if isinstance(each, ir.Store)}
            found[loop] = [
                each
                for each in loads
                if shapes[each.address.offset].stride not in (0, each.results[0].type.itemsize)
                and not any(aliases.may_share(each.address.base, base) for base in stored)
            ]
    return _Hoister(function, found).run() if any(found.values()) else function


def _is_exit(statement: ir.Statement) -> bool:
    """Say whether a statement only chooses between going on and leaving."""
    return isinstance(statement, ir.If) and not (
        statement.results or statement.then_block.statements or statement.else_block.statements
    )


def _invariant_loads(loop: ir.Loop) -> list[ir.Load]:
    """Return the loads at the start of a loop's body whose addresses are the same on every trip."""
    changing, loads = set(loop.carried), []
    for each in loop.body.statements:
        if not (isinstance(each, ir.Operation | ir.Query | ir.Load | ir.Check) or _is_exit(each)):
            break
        if isinstance(each, ir.Load) and each.caching:
            break
        if isinstance(each, ir.Load) and changing.isdisjoint(walk.operands(each)):
            loads.append(each)
        if isinstance(each, ir.Load) or not changing.isdisjoint(walk.operands(each)):
            changing.update(walk.results(each))
    goes_round = isinstance(loop.body.end, ir.Yield)
    is_alone = loads and not any(isinstance(each, _MAY_SEE_OTHERS) for each in walk.statements(loop.body))
    return loads if goes_round and is_alone else []


class _Hoister(Rewriter):
    def __init__(self, function: ir.Function, loads: dict[ir.Loop, list[ir.Load]]) -> None:
        super().__init__(function)
        self.loads = loads

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        if not (loads := self.loads.get(old)):
            return super().loop(old)
        loaded, statements = tuple(value for each in loads for value in each.results), old.body.statements
        label, so_far = ir.Label(), dict[Value, Value]((each, constant(each.type, 0)) for each in loaded)
        self.bind(old.carried, self.mapped(old.initial))
        with self.into(ir.Block()) as trial:
            for each in statements[: statements.index(loads[-1]) + 1]:
                if isinstance(each, ir.Check | ir.If):
                    # The real trip uses what was loaded before this point, on its way here.
                    giving_up = ir.Break(label, tuple(so_far.values()))
                    goes_on = [isinstance(arm.end, ir.Yield) for arm in walk.blocks(each)] or [True, False]
                    first, second = (ir.Block([], ir.Yield() if way else giving_up) for way in goes_on)
                    self.emit(ir.If(self.value(each.condition), first, second, (), each.span))
                else:
                    self.statement(each)
                    so_far |= {value: self.value(value) for value in walk.results(each) if value in so_far}
            trial.end = ir.Yield(self.mapped(loaded))
        early = tuple(Value(each.type) for each in loaded)
        self.emit(ir.Scope(label, trial, early, old.span))
        self.bind(loaded, early)
        body = ir.Block([each for each in statements if each not in loads], old.body.end)
        return super().loop(replace(old, body=body))
