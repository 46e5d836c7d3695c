"""Brings back the kernel's values where the backward pass needs them.

A value is computed again if that is possible, and otherwise comes from a slot. Asking is cheap, since
`prune.py` later removes what nothing has used.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.slopes import is_rule
from lanewise._passes.gradients.flatten import is_pure, steps_of
from lanewise._passes.gradients.memories import Memories
from lanewise._passes.gradients.slots import TapeSlot, TapeSlots
from lanewise._passes.gradients.trips import Numbered, Trips


@dataclass(eq=False, repr=False)
class _Level:
    """One of the kernel's blocks, while its mirror image is being written."""

    target: ir.Block
    place: int  # all after this has been undone
    known: dict[Value, Value]


class Recall:
    def __init__(self, build: Builder, numbered: Numbered, memories: Memories, slots: TapeSlots) -> None:
        self.build, self.memories, self.slots, self.top = build, memories, slots, numbered.function.body
        self.shuffled = numbered.shuffled
        self.levels: dict[ir.Block, _Level] = {}
        self.origins: dict[Value, tuple[ir.Statement, ir.Block]] = {}
        self.loops: dict[ir.Block, Trips | None] = {self.top: None}  # the innermost around each block
        self.steps: dict[Value, tuple[Value, Value]] = {}  # the start and the step of each counter
        for block in walk.all_blocks(self.top):
            for each in block.statements:
                self.origins |= dict.fromkeys(walk.results(each), (each, block))
                self.loops |= dict.fromkeys(walk.blocks(each), self.loops[block])
                if isinstance(each, ir.Loop):
                    self.origins |= dict.fromkeys(each.carried, (each, each.body))
                    self.loops[each.body] = numbered.trips[each.label]
                    starts = dict(zip(each.carried, each.initial, strict=True))
                    self.steps |= {value: (starts[value], step) for value, step in steps_of(each).items()}

    @contextmanager
    def mirroring(self, block: ir.Block, place: int, known: Mapping[Value, Value]) -> Iterator[_Level]:
        """Say that the builder's current block is where the values of `block` are to be brought back."""
        outer = self.levels.get(block)
        self.levels[block] = level = _Level(self.build.block, place, dict(known))
        yield level
        del self.levels[block]
        if outer:
            self.levels[block] = outer

    def address(self, old: ir.Address, base: Value) -> ir.Address:
        return ir.Address(base, self(old.offset), old.displacement)

    def read(self, slot: TapeSlot) -> Value:
        return self.build.load(slot.at(self), slot.type)

    def __call__(self, wanted: Value) -> Value:
        pending, build = [wanted], self.build  # a chain of operations can be too long for recursion
        while pending:
            if self._known(value := pending[-1]):
                pending.pop()
                continue
            statement, block = self.origins[value]
            level = self.levels[block]
            inputs = self._inputs(value, statement, level)
            if missing := [each for each in inputs or () if not self._known(each)]:
                pending += missing
                continue
            span, build.span = build.span, statement.span
            with build.into(level.target):
                level.known |= (
                    self._kept(value, statement, block)
                    if inputs is None
                    else self._again(value, statement, level)
                )
            build.span = span
        return self._known(wanted) or wanted

    def _known(self, value: Value) -> Value | None:
        if isinstance(value, Constant) or value not in self.origins:
            return value
        return self.levels[self.origins[value][1]].known.get(value)

    def _inputs(self, value: Value, statement: ir.Statement, level: _Level) -> Sequence[Value] | None:
        """Return what it takes to compute a value again, or None if it cannot be."""
        if value in self.steps:
            return self.steps[value]
        if self.memories.is_recorded(statement) or value in self.shuffled:
            return None
        if is_rule(statement):
            return [statement.operands[statement.results.index(value)]]
        if isinstance(statement, ir.If):
            return [statement.condition, *itertools.chain(*map(walk.free_values, walk.blocks(statement)))]
        if is_pure(statement) or (
            isinstance(statement, ir.Load) and self.memories.can_reload(statement, level.place)
        ):
            return walk.operands(statement)
        return None

    def _kept(self, value: Value, statement: ir.Statement, block: ir.Block) -> dict[Value, Value]:
        # One record for each thread is cheaper than a replay of the loop that has summed it up.
        is_sum = isinstance(statement, ir.Loop) and value.type.is_float and not self.loops[block]
        is_recorded = is_sum or self.memories.is_recorded(statement)
        if block is self.top and not is_recorded:
            return {value: value}  # the replay's own is still there
        slot = self.slots.of(value, "record" if is_recorded else "scratch", value.type, self.loops[block])
        return {value: self.read(slot)}

    def _again(self, value: Value, statement: ir.Statement, level: _Level) -> dict[Value, Value]:
        build, results = self.build, walk.results(statement)
        if isinstance(statement, ir.Loop):
            trips, (start, step) = self.loops[statement.body], map(self, self.steps[value])
            assert trips
            return {
                value: build.op("add", start, build.op("mul", build.cast(self(trips.trip), value.type), step))
            }
        if is_rule(statement):
            return {value: self(statement.operands[results.index(value)])}
        if isinstance(statement, ir.If):
            arms = (partial(self._yielded, arm, level.place) for arm in walk.blocks(statement))
            return dict(
                zip(results, build.branch(self(statement.condition), next(arms), next(arms)), strict=True)
            )
        new = Value(value.type)
        if isinstance(statement, ir.Load):
            build.emit(
                ir.Load(self.address(statement.address, statement.address.base), (new,), statement.span)
            )
        elif isinstance(statement, ir.Operation):
            build.emit(replace(statement, operands=tuple(map(self, statement.operands)), result=new))
        else:
            assert isinstance(statement, ir.Query)
            build.emit(replace(statement, result=new))
        return {value: new}

    def _yielded(self, arm: ir.Block, place: int) -> Values:
        with self.mirroring(arm, place, {}):
            return tuple(map(self, walk.operands(arm.end)))
