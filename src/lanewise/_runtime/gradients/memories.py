"""What a recording knows about each buffer, and the old contents that the backward pass will need."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lanewise._passes.gradients.activity import Refusal
from lanewise._runtime.devices.protocol import ALIGNMENT, Device, Loan
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.scalars import ScalarType

_BYTE = np.dtype(np.uint8)


def bytes_of(view: DeviceView, low: int, high: int) -> DeviceView:
    """Return a range of addresses in the memory of a view."""
    return DeviceView(
        view.device, low, ArrayLayout((high - low,), (1,), _BYTE), view.owner, written=view.written
    )


def new_bytes(device: Device, size: int, like: int = 0, is_zero: bool = False) -> DeviceView:
    """Return new memory that is aligned as the address `like` is."""
    lead = like % ALIGNMENT
    whole = DeviceView.allocate(device, ArrayLayout((lead + size,), (1,), _BYTE), 0, overwritten=not is_zero)
    if is_zero and not device.is_host:
        word = np.dtype(f"u{math.gcd(lead + size, 8)}")
        words = whole._replace(layout=ArrayLayout.dense([(lead + size) // word.itemsize], word))
        transfers.assign(words, np.zeros((), word), 0)
    return bytes_of(whole, whole.address + lead, whole.address + lead + size)


def duplicate(part: DeviceView) -> DeviceView:
    """Return a copy of a range of bytes."""
    copy = new_bytes(part.device, part.layout.nbytes, part.address)
    transfers.copy(copy, part, 0)
    return copy


def is_own(view: DeviceView) -> bool:
    """Say whether a view's memory changes only by launches and copies, unless it has been exported."""
    return not (view.is_mapped or view.owner is None or isinstance(view.owner, tuple | Loan))


class Contents:
    """What a range of bytes held at some time. It is the memory itself until that is about to change."""

    __slots__ = ("bytes",)

    def __init__(self, part: DeviceView) -> None:
        self.bytes = part


@dataclass(eq=False, repr=False)
class State:
    """How a buffer depends on the arguments of the function that is differentiated."""

    scalars: frozenset[ScalarType] = frozenset()  # the types in the arrays that got a derivative, if any did
    refusal: Refusal | None = None  # why some of it has none

    @property
    def depends(self) -> bool:
        return bool(self.scalars or self.refusal)


class Memory:
    """One buffer, or some of the host's or another library's memory. It does not keep that alive."""

    def __init__(self, device: Device, address: int, size: int, is_foreign: bool) -> None:
        self.device, self.address, self.size = device, address, size
        self.is_foreign = is_foreign  # whether it may be read and changed unseen
        self.state = State()
        self.original = self  # or else the memory that this stands for, in the second run of a checkpoint
        self.awaited: dict[
            tuple[int, int], Contents
        ] = {}  # the ranges that must be copied before they change
        self.copies = 0  # of those, so far

    def contents(self, part: DeviceView) -> Contents:
        if self.is_foreign:
            return Contents(duplicate(part))
        return self.awaited.setdefault(part.bounds, Contents(part))

    def changing(self, low: int, high: int) -> None:
        for bounds in [each for each in self.awaited if each[0] < high and low < each[1]]:
            contents = self.awaited.pop(bounds)
            contents.bytes = duplicate(contents.bytes)
            self.copies += 1

    def release(self) -> None:
        """Get ready for changes that will not be seen."""
        self.changing(self.address, self.address + self.size)

    def is_held_elsewhere(self) -> bool:
        """Say whether anything but the awaited contents refers to the buffer, and so could change it."""
        views = [each.bytes for each in self.awaited.values()]
        alone = views[0]._replace(owner=object())
        return sys.getrefcount(views[0].owner) - sys.getrefcount(alone.owner) >= len(views)


class Place(NamedTuple):
    """An array, with no hold on its memory."""

    memory: Memory
    offset: int  # of its first element
    layout: ArrayLayout

    def within(self, whole: DeviceView) -> DeviceView:
        """Return the same array in other bytes that stand for all of its memory."""
        return whole._replace(address=whole.address + self.offset, layout=self.layout)

    @property
    def is_whole(self) -> bool:
        return self.layout.nbytes == self.memory.size and not self.layout.may_overlap_itself
