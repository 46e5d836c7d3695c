"""The places in which values wait for the backward pass. `tapes.py` gives them their addresses in the end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._passes.gradients.trips import Trips
from lanewise._span import Span
from lanewise._types.scalars import ScalarType, int64, integer_type, pointer

# The forward kernel fills a "record", and the replay a "scratch". A "count" is the most frames that any
# thread of the block has used in a loop.
SlotKind: TypeAlias = Literal["record", "scratch", "count"]
_ZERO = Constant(int64, 0)


@dataclass(eq=False, repr=False)
class TapeSlot:
    """Holds one scalar for each thread, and in a loop for each frame."""

    kind: SlotKind
    type: ScalarType
    loop: Trips | None
    pointer: Value  # stands for its memory until the tape is laid out

    def at(self, recall: Callable[[Value], Value] = lambda frame: frame) -> ir.Address:
        """Return the slot's address in the current frame, whose number may have to be recalled."""
        return ir.Address(
            self.pointer, recall(self.loop.frame) if self.loop and self.kind != "count" else _ZERO
        )

    def filled(self, value: Value, span: Span | None) -> ir.Store:
        return ir.Store(self.at(), (value,), span)


class TapeSlots:
    def __init__(self) -> None:
        self.by_key: dict[object, TapeSlot] = {}  # a value, a store that is undone, or a loop that is counted

    def of(self, key: object, kind: SlotKind, type: ScalarType, loop: Trips | None) -> TapeSlot:
        if key not in self.by_key:
            self.by_key[key] = TapeSlot(kind, type, loop, Value(pointer))
        return self.by_key[key]

    def used_in(self, body: ir.Block) -> dict[object, TapeSlot]:
        used = walk.used_values(body)
        return {key: slot for key, slot in self.by_key.items() if slot.pointer in used}


def held_type(type: ScalarType) -> ScalarType:
    """Return a type in which whatever bytes a store overwrites can be kept unchanged."""
    return type if type.itemsize >= 4 else integer_type(type.bitwidth, signed=False)
