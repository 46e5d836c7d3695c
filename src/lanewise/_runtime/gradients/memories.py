"""What a recording knows about each buffer, and the old contents that the backward pass will need."""

from __future__ import annotations

import math
import sys
from bisect import bisect, insort
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise._passes.gradients.activity import Refusal
from lanewise._runtime.devices.protocol import ALIGNMENT, Device, Loan
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.pointers import BYTE
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.dtypes import scalar_fields, scalar_types
from lanewise._types.scalars import ScalarType


def bytes_of(view: DeviceView, low: int, high: int) -> DeviceView:
    """Return a range of addresses in the memory of a view."""
    return DeviceView(
        view.device, low, ArrayLayout((high - low,), (1,), BYTE), view.owner, written=view.written
    )


def new_bytes(device: Device, size: int, like: int = 0, is_zero: bool = False) -> DeviceView:
    """Return new memory that is aligned as the address `like` is."""
    lead = like % ALIGNMENT
    whole = DeviceView.allocate(device, ArrayLayout((lead + size,), (1,), BYTE), 0, overwritten=not is_zero)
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
    # The dtypes among those arrays that mix types of scalars, and where in the buffer such an element starts.
    records: frozenset[tuple[np.dtype[Any], int]] = frozenset()

    @property
    def depends(self) -> bool:
        return bool(self.scalars or self.refusal)

    def __or__(self, other: State) -> State:
        return State(
            self.scalars | other.scalars, self.refusal or other.refusal, self.records | other.records
        )

    def is_misread(self, place: Place) -> bool:
        """Say whether an array takes some of the floats that have a derivative for another type."""
        types = scalar_types(place.layout.dtype)
        if self.scalars and not (types <= self.scalars or self.scalars <= types):
            return True
        return any(
            _crosses_floats(dtype, (place.offset - start) % dtype.itemsize, place.layout)
            for dtype, start in self.records
        )


def _starts(offset: int, shape: Sequence[int], strides: Sequence[int], period: int) -> set[int]:
    found = {offset % period}
    for extent, stride in zip(shape, strides, strict=True):
        count = min(extent, period // math.gcd(period, stride))
        found = {(start + step * stride) % period for start in found for step in range(count)}
    return found


@lru_cache(maxsize=1024)
def _crosses_floats(record: np.dtype[Any], offset: int, layout: ArrayLayout) -> bool:
    """Say whether an array at `offset` among records has a scalar that overlaps another kind of float."""
    size = record.itemsize
    floats = {
        start + byte: (start, field.type)
        for field in scalar_fields(record)
        if field.type.is_float
        for start in _starts(field.offset, field.shape, field.strides, size)
        for byte in range(field.type.itemsize)
    }
    return any(
        floats.get((start + byte) % size, (start, field.type)) != (start, field.type)
        for field in scalar_fields(layout.dtype)
        for start in _starts(
            offset + field.offset, layout.shape + field.shape, layout.strides + field.strides, size
        )
        for byte in range(field.type.itemsize)
    )


class Memory:
    """One buffer, or some of the host's or another library's memory. It does not keep that alive."""

    def __init__(self, device: Device, address: int, size: int, is_foreign: bool) -> None:
        self.device, self.address, self.size = device, address, size
        self.is_foreign = is_foreign  # whether it may be read and changed unseen
        self.state = State()
        self.stands_for: Memory | None = None  # in the second run of a checkpoint
        # The ranges that must be copied before they change, the same in order, and the length of the longest.
        self.awaited: dict[tuple[int, int], Contents] = {}
        self._ranges, self._longest = list[tuple[int, int]](), 0
        self.copies = 0  # of those, so far

    @property
    def original(self) -> Memory:
        return self.stands_for or self

    def contents(self, part: DeviceView) -> Contents:
        if self.is_foreign:
            return Contents(duplicate(part))
        low, high = bounds = part.bounds
        if bounds not in self.awaited:
            self.awaited[bounds], self._longest = Contents(part), max(self._longest, high - low)
            insort(self._ranges, bounds)
        return self.awaited[bounds]

    def changing(self, low: int, high: int) -> None:
        near = slice(bisect(self._ranges, (low - self._longest,)), bisect(self._ranges, (high,)))
        met = [each for each in self._ranges[near] if low < each[1]]
        self._ranges[near] = [each for each in self._ranges[near] if each[1] <= low]
        for bounds in met:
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
    def varied(self) -> State:
        """The state that this array gives its memory if it has a derivative."""
        dtype = self.layout.dtype
        types = scalar_types(dtype)
        return State(
            types, None, frozenset([(dtype, self.offset % dtype.itemsize)] if len(types) > 1 else [])
        )

    @property
    def is_whole(self) -> bool:
        return self.layout.nbytes == self.memory.size and not self.layout.may_overlap_itself
