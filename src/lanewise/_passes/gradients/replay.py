"""The two runs from start to end that the backward pass depends on: the real one, and its replay."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value, Values
from lanewise._passes.gradients.flatten import test_of
from lanewise._passes.gradients.memories import Memories
from lanewise._passes.gradients.slots import SlotKind, TapeSlot, TapeSlots
from lanewise._passes.gradients.trips import Numbered, Trips
from lanewise._span import Span
from lanewise._types.scalars import int64

_Change: TypeAlias = Callable[[ir.Statement], Sequence[ir.Statement]]


def recording_run(
    numbered: Numbered, slots: Mapping[object, TapeSlot], counts: Iterable[TapeSlot]
) -> ir.Block:
    """Return the kernel's body, which now also fills the records, and counts the frames of some loops."""

    by_trips = {each.loop: each for each in counts}
    body, totals = numbered.function.body, dict[ir.Statement | None, list[ir.Statement]]()
    has_warps = any(isinstance(each, ir.Warp) for each in walk.statements(body))
    for loop in walk.statements(body):
        if not (isinstance(loop, ir.Loop) and (slot := by_trips.get(trips := numbered.trips[loop.label]))):
            continue
        # A thread that others take to have ended must do nothing after the warp operation that it has missed.
        build = Builder()
        if any(isinstance(each, ir.Warp) for each in walk.statements(loop.body)):
            place, frames = test_of(loop), build.op("add", trips.frame, 1)
        else:
            place, frames = trips.end if has_warps else None, build.load(trips.total, int64)
        build.atomic("max", slot.at(), frames)
        totals.setdefault(place, []).extend(build.block.statements)

    def change(old: ir.Statement) -> Sequence[ir.Statement]:
        return old, *_fills(walk.results(old), slots, "record", old.span), *totals.get(old, ())

    return ir.Block([*_changed(body, change).statements, *totals.get(None, ())], body.end)


def replay(
    numbered: Numbered, memories: Memories, slots: TapeSlots, needed: Mapping[object, TapeSlot]
) -> ir.Block:
    """Return the kernel's body with no effects beyond its block. It fills the `needed` scratch slots."""
    body = numbered.function.body
    loops: dict[ir.Statement, Trips | None] = dict.fromkeys(walk.statements(body))
    carried: dict[ir.Statement | None, Values] = {}  # by the loop's test
    for each in walk.statements(body):
        if isinstance(each, ir.Loop):
            loops |= dict.fromkeys(walk.statements(each.body), numbered.trips[each.label])
            carried[test_of(each)] = each.carried

    def change(old: ir.Statement) -> Sequence[ir.Statement]:
        results, span = walk.results(old), old.span
        if memories.is_recorded(old):
            slot = slots.of(results[0], "record", results[0].type, loops[old])
            return [ir.Load(slot.at(), results, span)]
        if isinstance(old, ir.Print | ir.Fence | ir.Sleep):
            return []
        if isinstance(old, ir.Barrier):
            return [ir.Barrier("block", span)]
        if not isinstance(old, ir.Store):
            return old, *_fills(carried.get(old, results), needed, "scratch", span)
        if old in needed:
            before = Value(needed[old].type)
            return ir.Load(old.address, (before,), span), needed[old].filled(before, span), old
        return [old] * (old.address.base in memories.replayed)

    return _changed(body, change)


def _fills(
    values: Values, slots: Mapping[object, TapeSlot], kind: SlotKind, span: Span | None
) -> list[ir.Store]:
    return [slots[each].filled(each, span) for each in values if each in slots and slots[each].kind == kind]


def _changed(block: ir.Block, change: _Change) -> ir.Block:
    """Return a block in which each statement has become several. The values stay the same."""
    statements = [
        walk.with_blocks(new, [_changed(inner, change) for inner in walk.blocks(new)])
        for old in block.statements
        for new in change(old)
    ]
    return ir.Block(statements, block.end)
