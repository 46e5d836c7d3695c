"""Cut a kernel at its barriers, into regions that a gang runs from start to end.

Region 0 starts with the kernel and region `k` just after cut `k`. Each holds all the code that a thread can
reach from there before the next cut, where a `Barrier` followed by `Exit` suspends the thread. A value that
lives across a cut is computed again if that is cheap, and otherwise kept in a slot.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from lanewise._backends.cpu.pauses import WarpPause
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64, pointer

_ZERO = Constant(int64, 0)
_Path = tuple[tuple[ir.Block, int], ...]  # blocks and positions in them, from the function's body to a cut


@dataclass
class Regions:
    strides: dict[Value, int | None]  # extended to the regions' values
    trips: dict[ir.Label, int]  # likewise, for the loops that are known to be short
    bodies: list[ir.Block] = field(default_factory=list)
    cuts: dict[ir.Barrier, int] = field(default_factory=dict)  # the region that resumes each
    slots: dict[Value, Value] = field(
        default_factory=dict
    )  # from a slot's pointer to the value that it keeps
    members: dict[ir.Barrier, Value] = field(
        default_factory=dict
    )  # the mask or its slot, for each `WarpPause`


def split_at_barriers(
    function: ir.Function, strides: dict[Value, int | None], trips: dict[ir.Label, int]
) -> Regions:
    regions = Regions(strides, trips)
    if not any(isinstance(each, ir.Barrier) for each in walk.statements(function.body)):
        regions.bodies.append(function.body)
        return regions
    survey = _Survey(function.body)
    regions.cuts = {cut: number for number, cut in enumerate(survey.paths, 1)}
    slots = {value: Value(pointer) for values in survey.kept.values() for value in values}
    regions.slots = {slot: value for value, slot in slots.items()}
    regions.members = {cut: slots.get(mask, mask) for cut, mask in survey.members.items()}
    for path in ((), *survey.paths.values()):
        regions.bodies.append(_RegionBuilder(function, survey, slots, regions).build(path))
    return regions


class _Survey:
    """Finds the cuts, and what must be kept across each."""

    def __init__(self, body: ir.Block) -> None:
        self.paths: dict[ir.Barrier, _Path] = {}
        self.members: dict[ir.Barrier, Value] = {}
        self.recipes: dict[Value, ir.Operation | ir.Query] = {}
        self._costs: dict[Value, int] = {}
        self._clock = 0
        self._born: dict[Value, int] = {}
        self._last_use: dict[Value, int] = {}
        self._loops: list[
            tuple[int, list[Value]]
        ] = []  # when each open loop began, and the older values it uses
        self._visible: list[Value] = []
        self._candidates: dict[ir.Barrier, tuple[int, list[Value]]] = {}
        self._block(body, ())
        masks = set(self.members.values())
        self.kept = {
            cut: [
                v
                for v in visible
                if self._last_use.get(v, 0) > time and (v not in self.recipes or v in masks)
            ]
            for cut, (time, visible) in self._candidates.items()
        }

    def _block(self, block: ir.Block, path: _Path, carried: Sequence[Value] = ()) -> None:
        depth = len(self._visible)
        self._define(carried)
        for position, statement in enumerate(block.statements):
            here = (*path, (block, position))
            self._use(walk.operands(statement))
            if isinstance(statement, ir.Barrier):
                self.paths[statement] = here
                self._candidates[statement] = self._clock, list(self._visible)
                if isinstance(statement, WarpPause):
                    self.members[statement] = walk.operands(block.statements[position + 1])[0]
            elif isinstance(statement, ir.Loop):
                self._loops.append((self._clock, []))
                self._block(statement.body, here, statement.carried)
                self._use(self._loops.pop()[1])
            elif isinstance(statement, ir.Operation | ir.Query):
                self._price(statement)
            else:
                for inner in walk.blocks(statement):
                    self._block(inner, here)
            self._define(walk.results(statement))
        self._use(walk.operands(block.end))
        del self._visible[depth:]

    def _define(self, values: Sequence[Value]) -> None:
        self._clock += 1
        self._born.update(dict.fromkeys(values, self._clock))
        self._visible += values

    def _use(self, values: Sequence[Value]) -> None:
        self._clock += 1
        for value in values:
            if value in self._born:
                self._last_use[value] = self._clock
                if self._loops and self._born[value] <= self._loops[-1][0]:
                    self._loops[-1][1].append(value)  # the next trip needs it too

    def _price(self, statement: ir.Operation | ir.Query) -> None:
        inputs = (value for value in walk.operands(statement) if value in self._born)
        cost = 1 + sum(self._costs.get(value, LIMITS.recomputed_operations) for value in inputs)
        if cost <= LIMITS.recomputed_operations:
            self._costs[statement.result] = cost
            self.recipes[statement.result] = statement


class _RegionBuilder(Rewriter):
    def __init__(
        self, function: ir.Function, survey: _Survey, slots: dict[Value, Value], regions: Regions
    ) -> None:
        super().__init__(function)
        self.survey, self.slots, self.regions = survey, slots, regions
        self.prologue = ir.Block()
        self.restored: dict[Value, Value] = {}

    def build(self, path: _Path) -> ir.Block:
        end = self._resume(path) if path else self.inline(self.function.body)
        return ir.Block(self.prologue.statements + self.block.statements, end)

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        super().bind(old, new)
        for before, after in zip(old, new, strict=True):
            if not isinstance(after, Constant) and after not in self.function.parameters:
                self.regions.strides.setdefault(after, self.regions.strides.get(before, 0))

    def relabelled(self, old: ir.Label) -> ir.Label:
        label = super().relabelled(old)
        if old in self.regions.trips:
            self.regions.trips[label] = self.regions.trips[old]
        return label

    def value(self, old: Value) -> Value:
        return self.values.get(old) or self._restore(old)

    def _restore(self, old: Value) -> Value:
        """Return a value from before the cut, as the start of the region computes or loads it."""
        if old in self.restored:
            return self.restored[old]
        recipe = self.survey.recipes.get(old)
        if recipe is None and old not in self.slots:
            return old
        new = self.restored[old] = Value(old.type)
        statement: ir.Statement
        if recipe is None:
            statement = ir.Load(ir.Address(self.slots[old], _ZERO), (new,), None)
        elif isinstance(recipe, ir.Query):
            statement = ir.Query(recipe.quantity, recipe.axis, new, recipe.span)
        else:
            operands = tuple(map(self._restore, recipe.operands))
            statement = ir.Operation(recipe.name, operands, new, recipe.span, recipe.fuse)
        self.prologue.statements.append(statement)
        self.regions.strides[new] = self.regions.strides[old]
        return new

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not isinstance(old, ir.Barrier):
            return super().statement(old)
        for value in self.survey.kept[old]:
            if value in self.values or value in self.survey.recipes:  # or else its slot holds it already
                self.store(ir.Address(self.slots[value], _ZERO), self.value(value))
        self.emit(old)
        return ir.Exit()

    def _resume(self, path: _Path) -> ir.Terminator:
        """Copy the rest of the outermost block of `path`, starting from the cut."""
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
