"""Cuts a kernel wherever its threads are suspended, into regions that a gang runs from start to end.

Region 0 starts with the kernel, and region `k` just after the suspension whose point is `k`. Each holds all
the code that a thread can reach from there before it is suspended again. A value that lives across a
suspension is computed again if that is cheap, and otherwise spilled to a slot.
"""

from __future__ import annotations

from dataclasses import replace

from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.liveness import LiveValues, Path
from lanewise._backends.cpu.plan.slots import Slots
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import TRUE, Builder
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.rewrite import Rewriter


def split_regions(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    callees = list(walk.subroutines(function.body).values())
    own = ir.Block(function.body.statements[len(callees) :], function.body.end)
    bodies: dict[ir.Suspend | None, ir.Block] = {None: own}
    in_lockstep = True
    if any(isinstance(each, ir.Suspend) for each in walk.statements(own)):
        slots = Slots(function, assumptions, geometry, own)
        liveness, in_lockstep = slots.liveness, slots.in_lockstep
        bodies = {
            after: _RegionBuilder(function, liveness, slots, after).build(own)
            for after in (None, *liveness.paths)
        }
    subroutines = [
        ir.Subroutine(ir.Label(), f"region {point}", (), body, function.span)
        for point, body in enumerate(bodies.values())
    ]
    regions = tuple(ir.Region(after, each.label) for after, each in zip(bodies, subroutines, strict=True))
    return replace(
        function, body=ir.Block([*callees, *subroutines]), regions=regions, in_lockstep=in_lockstep
    )


class _RegionBuilder(Rewriter):
    """Copies the region that starts `after` a suspension, or if that is None, at the start of the kernel."""

    def __init__(
        self, function: ir.Function, liveness: LiveValues, slots: Slots, after: ir.Suspend | None
    ) -> None:
        super().__init__(function)
        self.liveness, self.slots, self.after = liveness, slots, after
        self.prologue = Builder()
        self.restored: dict[Value, Value] = {}

    def build(self, body: ir.Block) -> ir.Block:
        end = self._resume(self.liveness.paths[self.after]) if self.after else self.inline(body)
        return ir.Block(self.prologue.block.statements + self.block.statements, end)

    def value(self, old: Value) -> Value:
        return self.values.get(old) or self._restore(old)

    def _restore(self, old: Value) -> Value:
        """Return a value from before the suspension, as the start of the region computes or reloads it."""
        if old in self.restored or not self.liveness.is_defined(old):
            return self.restored.get(old, old)
        assert self.after
        recipe, build = self.liveness.recipes.get(old), self.prologue
        if recipe is None:
            slot = self.slots.of(old, self.after)
            build.emit(ir.Reload(slot, held := Value(slot.type), None))
            new = build.cast(held, old.type)
        elif isinstance(recipe, ir.Query):
            new = build.query(recipe.quantity, recipe.axis)
        else:
            new = Value(old.type)
            build.emit(replace(recipe, operands=tuple(map(self._restore, recipe.operands)), result=new))
        self.restored[old] = new
        return new

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if (
            isinstance(old, ir.Warp)
            and old.name == "absent"
            and self.after
            and self.after.reason in ("warp", "pause")
        ):
            # After one such suspension, every later warp operation suspends too. Otherwise each region would
            # hold a copy of all the rest of the kernel.
            self.values[old.results[0]] = Constant(old.results[0].type, 1)
            return None
        if not isinstance(old, ir.Suspend):
            return super().statement(old)
        for value in self.liveness.kept[old]:
            slot = self.slots.of(value, old)
            is_there = value not in self.values and self.after and slot is self.slots.of(value, self.after)
            if not is_there:
                self.emit(ir.Spill(slot, self.cast(self.value(value), slot.type), old.span))
        self.emit(old)
        return ir.Exit()

    def conditional(self, old: ir.If) -> ir.Terminator | None:
        if isinstance(condition := self.value(old.condition), Constant):
            return self.carry_on(
                self.inline(old.then_block if condition == TRUE else old.else_block), old.results
            )
        return super().conditional(old)

    def _resume(self, path: Path) -> ir.Terminator:
        """Copy the rest of the outermost block of `path`, starting from the suspension."""
        (block, position), inner = path[0], path[1:]
        statement = block.statements[position]
        end = None
        if isinstance(statement, ir.If):
            end = self.carry_on(self._resume(inner), statement.results)
        elif isinstance(statement, ir.Loop | ir.Scope):
            label = self.relabelled(statement.label)
            with self.into(ir.Block()) as body:
                body.end = self._resume(inner)
                if isinstance(statement, ir.Loop) and isinstance(body.end, ir.Yield):
                    body.end = self.copy_loop(statement, body.end.values) or ir.Yield(
                        self.mapped(statement.results)
                    )
            end = self.close_scope(label, body, statement.results)
        return end or self.inline(block, position + 1)
