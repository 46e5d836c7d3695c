"""Lays the slots out on two tapes: the records, and the scratch of the replay.

A *row* holds one slot for all the threads of a block, side by side. A frame is a row for each slot of a loop,
and each block has as many frames as its busiest thread needs. The launcher finds those numbers in `counts`,
by block and loop. It writes them to `places`, each with the words at which the frames start on the two tapes.
The records outside any loop come first, in one frame for each block.

If the loops are short, each scratch slot is a local array instead, which stays in a core's cache.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Literal, TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value, Values
from lanewise._ir.terms import Term
from lanewise._passes.algebra import Algebra
from lanewise._passes.gradients.signature import Extension, rank_and_count
from lanewise._passes.gradients.slots import SlotKind, TapeSlot
from lanewise._passes.gradients.trips import Trips
from lanewise._types.scalars import int64, uint32, uint64

PLACE_WORDS = 3
# With "waves", the kernel runs a range of the user's blocks, on a grid that lies along z.
Scratch: TypeAlias = Literal["local", "whole", "waves"]
_TAPES: dict[SlotKind, str] = {"record": "records", "scratch": "scratch"}


class TapeLayout:
    def __init__(self, slots: Iterable[TapeSlot], local_bytes: int) -> None:
        """Each thread may keep `local_bytes` of scratch in local memory."""
        self.slots = {each.pointer: each for each in slots}
        loops = dict.fromkeys(each.loop for each in self.slots.values() if each.loop)
        self.loops = {loop: number for number, loop in enumerate(loops)}
        self.rows: dict[TapeSlot, int] = {}  # where each starts in a frame, in bytes for each thread
        self._sizes = defaultdict[tuple[SlotKind, Trips | None], int](int)
        for slot in sorted(self.slots.values(), key=lambda each: -each.type.itemsize):
            self.rows[slot] = self._sizes[slot.kind, slot.loop]
            self._sizes[slot.kind, slot.loop] += slot.type.itemsize
        # For each kind, the size of a frame of each loop.
        self.frames = {kind: [self.frame_bytes(kind, loop) for loop in self.loops] for kind in _TAPES}
        self.first_records = self.frame_bytes("record", None)
        self.has_records = any(each.kind == "record" for each in self.rows)
        self.local_frames = local_bytes // (sum(self.frames["scratch"]) or 1)  # the most for each loop

    def frame_bytes(self, kind: SlotKind, loop: Trips | None) -> int:
        """Return the size of a frame for each thread. It is a multiple of that of its widest slot."""
        size = self._sizes.get((kind, loop), 0)
        widest = (each.type.itemsize for each in self.rows if (each.kind, each.loop) == (kind, loop))
        return size + -size % max(widest, default=1)

    def placed(self, extension: Extension, body: ir.Block, scratch: Scratch = "local") -> ir.Function:
        return _Placer(extension, body, self, scratch).run()


class _Placer(Algebra):
    def __init__(self, extension: Extension, body: ir.Block, layout: TapeLayout, scratch: Scratch) -> None:
        super().__init__(extension.with_body(body))
        self.extension, self.layout = extension, layout
        self.in_waves, self.is_local = scratch == "waves", scratch == "local"
        self.variables: dict[TapeSlot, Value] = {}
        self.places: dict[tuple[Trips, int], Term] = {}

    def inline(self, old: ir.Block, start: int = 0) -> ir.Terminator:
        if old is self.function.body:
            for loop, word in itertools.product(self.layout.loops, range(PLACE_WORDS)):
                offset = self._entry(loop) * (8 * PLACE_WORDS)
                address = ir.Address(self.extension.tables["places"], offset.value, 8 * word)
                self.places[loop, word] = Term(self, self.load(address, int64))
        return super().inline(old, start)

    def query(self, quantity: ir.Quantity, axis: int = 0) -> Value:
        if not self.in_waves or quantity not in ("block", "grid_size", "global"):
            return super().query(quantity, axis)
        sizes = [Term(self, each).cast(uint32) for each in self.extension.grid]
        if quantity == "grid_size":
            return sizes[axis].cast(int64).value
        block = self._block().cast(uint64)
        for size in sizes[:axis]:
            block = block.apply("floordiv", size.cast(uint64))
        block = block.apply("mod", sizes[axis].cast(uint64)).cast(int64)
        if quantity == "global":
            block = block * Term(self, self.query("block_size", axis)) + Term(
                self, self.query("thread", axis)
            )
        return block.value

    def _block(self) -> Term:
        if self.in_waves:
            return Term(self, self.extension.first_block) + Term(self, super().query("block", 2))
        return rank_and_count(self, "block")[0]

    def _entry(self, loop: Trips) -> Term:
        return self._block() * len(self.layout.loops) + self.layout.loops[loop]

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        slot = self.layout.slots.get(old.address.base) if isinstance(old, ir.Load | ir.Store) else None
        if slot and slot.loop and isinstance(old, ir.Load) and slot.kind == "count":
            self.bind(old.results, [self.places[slot.loop, 0].value])
        elif slot and slot.loop and isinstance(old, ir.Store):
            # The room may have been guessed, or a race may have led the replay another way.
            room = self.layout.local_frames if self._is_local(slot) else self.places[slot.loop, 0]
            fits = Term(self, self.value(old.address.offset)) < room
            self.branch(fits.value, partial(self._stored, old), tuple)
        else:
            return super().statement(old)
        return None

    def _is_local(self, slot: TapeSlot) -> bool:
        return slot.kind == "scratch" and (self.is_local or not slot.loop)

    def _stored(self, old: ir.Store) -> Values:
        with self.known.scope():
            self.store(self.address(old.address), *self.mapped(old.values))
        return ()

    def address(self, old: ir.Address) -> ir.Address:
        if (slot := self.layout.slots.get(old.base)) is None:
            return super().address(old)
        if slot.kind == "count" and slot.loop:
            return ir.Address(self.extension.tables["counts"], (self._entry(slot.loop) * 8).value)
        if self._is_local(slot):
            size, frames = slot.type.itemsize, self.layout.local_frames if slot.loop else 1
            if slot not in self.variables:
                self.variables[slot] = self.allocate("local", size * frames, size, "kept")
            return ir.Address(self.variables[slot], self.op("mul", self.value(old.offset), size))
        rank, threads = rank_and_count(self, "thread")
        frame = Term(self, self.value(old.offset)) if slot.loop else self._block()
        row = (frame * self.layout.frame_bytes(slot.kind, slot.loop) + self.layout.rows[slot]) * threads
        if slot.loop:
            row += self.places[slot.loop, 1 + (slot.kind == "scratch")] * 8
        return ir.Address(self.extension.tables[_TAPES[slot.kind]], (row + rank * slot.type.itemsize).value)
