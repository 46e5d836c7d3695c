"""Reverse mode: reads a flat function from its end to its start, and writes the adjoint of each statement."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE, Builder, fresh, zeros
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.slopes import is_rule, rule_parts
from lanewise._ir.terms import Term
from lanewise._passes.gradients.flatten import is_test
from lanewise._passes.gradients.marks import is_shuffle
from lanewise._passes.gradients.memories import Memories
from lanewise._passes.gradients.ownership import Owned
from lanewise._passes.gradients.partials import scaling, sloped_places
from lanewise._passes.gradients.recall import Recall
from lanewise._passes.gradients.signature import Extension, summed_type, untyped_memories
from lanewise._passes.gradients.sinking import sunk
from lanewise._passes.gradients.slots import TapeSlots, held_type
from lanewise._passes.gradients.trips import Numbered, source_lane, takes_part
from lanewise._types.scalars import ScalarType, int64, uint32

_Adjoints: TypeAlias = dict[Value, Value]  # what is missing is zero
_WARP = 32
_OPPOSITES: dict[str, ir.WarpName] = {
    "shuffle_up": "shuffle_down",
    "shuffle_down": "shuffle_up",
    "shuffle_xor": "shuffle_xor",
}


class ReverseMode(Builder):
    def __init__(
        self,
        numbered: Numbered,
        active: Container[Value],
        extension: Extension,
        memories: Memories,
        owned: Owned,
    ) -> None:
        super().__init__()
        self.numbered, self.active, self.extension = numbered, active, extension
        self.memories, self.owned = memories, owned
        self._untyped = untyped_memories(numbered.function)
        self.slots, self.fuse = TapeSlots(), True
        self.sunk: dict[ir.Block, list[ir.Statement]] = {}  # whose adjoints are written in that arm's mirror
        self.recall = Recall(self, numbered, memories, self.slots)

    def run(self) -> ir.Block:
        self._mirror(self.numbered.function.body, (), {})
        return ir.Block(self.block.statements, ir.Yield())

    def _term(self, old: Value) -> Term:
        return Term(self, self.recall(old)).cast(summed_type(old.type))

    def _add(self, adjoints: _Adjoints, old: Value, share: Value) -> None:
        if old in self.active and not (isinstance(share, Constant) and not share.value):
            share = self.cast(share, summed_type(old.type))
            adjoints[old] = self.op("add", adjoints[old], share) if old in adjoints else share

    def _mirror(
        self, old: ir.Block, seeds: Sequence[Value | None], known: Mapping[Value, Value]
    ) -> _Adjoints:
        """Given the adjoints of what a block yields, return those of the values from outside it."""
        adjoints: _Adjoints = {}
        for value, seed in zip(walk.operands(old.end), seeds, strict=False):
            if seed:
                self._add(adjoints, value, seed)
        given = *self.sunk.pop(old, ()), *old.statements
        statements, moved = sunk(given, old.end, self.active, self.memories.is_steady)
        self.sunk |= moved
        # Adjacent loads keep their order, in which a back end can update their shadows together.
        runs = [
            list(run)[:: 1 if are_loads else -1] for are_loads, run in itertools.groupby(statements, _is_load)
        ]
        last = self.memories.ends[old.statements[-1]] if old.statements else 0
        with self.recall.mirroring(old, last, known) as level:
            for statement in itertools.chain(*reversed(runs)):
                self.span, level.place = statement.span, self.memories.ends[statement]
                self._statement(statement, old, adjoints)
        return adjoints

    def _statement(self, old: ir.Statement, block: ir.Block, adjoints: _Adjoints) -> None:
        seeds = [adjoints.pop(each, None) for each in walk.results(old)]
        match old:
            case ir.Operation() if seeds[0]:
                for place in sloped_places(old):
                    if (operand := old.operands[place]) in self.active:
                        share = scaling(old, place, self._term, nests=False)(Term(self, seeds[0]))
                        self._add(adjoints, operand, share.cast(summed_type(operand.type)).value)
            case ir.Instruction() if is_rule(old):
                for value, seed in zip(rule_parts(old)[1], seeds, strict=False):
                    if seed:
                        self._add(adjoints, value, seed)
            case ir.Load() if seeds[0]:
                self._load(old, seeds[0])
            case ir.Store():
                self._store(old, block, adjoints)
            case ir.Atomic("add", address, (value,)) if value in self.active and address.base in self.active:
                self._add(adjoints, value, self.load(*self._shadow(address, value.type)))
            case ir.Barrier():
                self.emit(replace(old))
            case ir.BlockCount():
                self.emit(ir.Barrier("block", old.span))
            case ir.Warp("sync", (mask,)):
                self.emit(replace(old, operands=(self.recall(mask),)))
            case ir.Warp() if is_shuffle(old) and old.results[0] in self.active:
                seed = seeds[0] or _zero(old.results[0])
                self._add(adjoints, old.operands[1], self._shuffled_back(old, seed))
            case ir.If() if not is_test(old):
                self._choice(old, seeds, adjoints)
            case ir.Loop():
                self._loop(old, seeds, adjoints)

    def _shadow(self, old: ir.Address, type: ScalarType) -> tuple[ir.Address, ScalarType]:
        """Return where the adjoint of a scalar in memory lies, and its type there."""
        plain, wide = self.extension.shadows.get(old.base), self.extension.wide_shadows.get(old.base)
        if plain and not (wide and summed_type(type) is not type):
            return self.recall.address(old, plain), type
        assert wide
        at = self.recall.address(old, wide)
        return ir.Address(wide, self.op("mul", at.offset, 2), 2 * at.displacement), summed_type(type)

    def _load(self, old: ir.Load, seed: Value) -> None:
        address, type = self._shadow(old.address, old.results[0].type)
        seed = self.cast(seed, type)
        if old.address.base in self.owned.loads:
            self.store(address, self.op("add", self.load(address, seed.type), seed))
        else:
            self.atomic("add", address, seed)

    def _store(self, old: ir.Store, block: ir.Block, adjoints: _Adjoints) -> None:
        root, (value,) = old.address.base, old.values
        if root in self.active and value.type.is_float:
            address, type = self._shadow(old.address, value.type)
            zero = constant(type, 0)
            if root in self.owned.stores or value not in self.active:
                self._add(adjoints, value, self.load(address, type))
                self.store(address, zero)
            else:  # if several threads have stored the same value, one of them gets its adjoint
                self._add(adjoints, value, self.atomic("exch", address, zero))
        elif root in self.active and root in self._untyped:
            address, _ = self._shadow(old.address, value.type)
            for half in range(1 + (root in self.extension.wide_shadows)):
                at = replace(address, displacement=address.displacement + half * value.type.itemsize)
                self.store(at, constant(value.type, 0))
        if self.memories.is_undone(old):
            slot = self.slots.of(old, "scratch", held_type(value.type), self.recall.loops[block])
            self.store(self.recall.address(old.address, root), self.recall.read(slot))

    def _choice(self, old: ir.If, seeds: Sequence[Value | None], adjoints: _Adjoints) -> None:
        condition, arms, found = self.recall(old.condition), (ir.Block(), ir.Block()), []
        for arm, block in zip(walk.blocks(old), arms, strict=True):
            with self.into(block):
                found.append(self._mirror(arm, seeds, {}))
        changed = tuple(found[0] | found[1])
        for block, shares in zip(arms, found, strict=True):
            block.end = ir.Yield(tuple(shares.get(each) or _zero(each) for each in changed))
        self.span = old.span
        self.emit(ir.If(condition, *arms, results := fresh(list(map(_zero, changed))), old.span, old.odds))
        for value, share in zip(changed, results, strict=True):
            self._add(adjoints, value, share)

    def _loop(self, old: ir.Loop, seeds: Sequence[Value | None], adjoints: _Adjoints) -> None:
        trips = self.numbered.trips[old.label]
        places = [place for place, each in enumerate(old.carried) if each in self.active]
        outer = [
            each for each in walk.free_values(old.body) if each in self.active and each not in old.carried
        ]
        outer = [each for each in outer if each.type.is_float]
        start = own = self.recall(trips.count)
        if not (trips.is_nested or (trips.is_computed and trips.is_uniform)):
            # Threads that start from the same trip stay side by side in memory.
            start = self.load(self.slots.of(trips, "count", int64, trips).at(), int64)
        waits = any(isinstance(each, ir.Barrier | ir.BlockCount) for each in walk.statements(old.body))

        def undo(trip: Value, state: Values) -> Values:
            given = dict(zip(places, state, strict=False))
            found = self._mirror(old.body, list(map(given.get, range(len(old.carried)))), {trips.trip: trip})
            self.span = old.span
            totals = dict(zip(outer, state[len(places) :], strict=True))
            for value in outer:
                self._add(totals, value, found.get(value) or _zero(value))
            carried = [old.carried[place] for place in places]
            return *(found.get(each) or _zero(each) for each in carried), *totals.values()

        def step(trip: Value, *state: Value) -> Values:
            is_made = TRUE if waits or start is own else self.op("lt", trip, own)
            following = self.branch(is_made, partial(undo, trip, state), lambda: state)
            return self.op("add", trip, -1), *following

        first = *(seeds[place] or _zero(old.carried[place]) for place in places), *map(_zero, outer)
        _, *last = self.loop_while(
            (self.op("add", start, -1), *first), lambda trip, *_: self.op("lt", -1, trip), step
        )
        for value, share in zip([*(old.initial[place] for place in places), *outer], last, strict=True):
            self._add(adjoints, value, share)

    def _exchange(self, name: ir.WarpName, type: ScalarType, *operands: Value) -> Term:
        self.emit(ir.Warp(name, operands, (result := Value(type),), self.span))
        return Term(self, result)

    def _shuffled_back(self, old: ir.Warp, seed: Value) -> Value:
        """Give each thread the adjoints of all those that have read its value."""
        mask, distance = self.recall(old.operands[0]), self._term(old.operands[2])
        members = self._exchange("ballot", uint32, mask, TRUE)
        if old.name in _OPPOSITES and old.results[0] in self.numbered.uniform:
            theirs = self._exchange(_OPPOSITES[old.name], seed.type, mask, seed, distance.value)
            return takes_part(members, source_lane(_OPPOSITES[old.name], distance)).choose(theirs, 0).value
        source, lane = source_lane(old.name, distance), Term(self, self.query("lane")).cast(uint32)

        def collect(other: Value, total: Value) -> Values:
            theirs = self._exchange("shuffle", seed.type, mask, seed, other)
            is_mine = self._exchange("shuffle", uint32, mask, source.value, other).equals(lane)
            share = (is_mine & takes_part(members, Term(self, other))).choose(theirs, 0)
            return self.op("add", other, 1), (Term(self, total) + share).value

        return self.loop_while(zeros([mask, seed]), lambda other, _: self.op("lt", other, _WARP), collect)[1]


def _zero(old: Value) -> Value:
    return constant(summed_type(old.type), 0)


def _is_load(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Load)
