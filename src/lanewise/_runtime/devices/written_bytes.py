"""Which bytes of a new device array have been written, for checking mode to tell reads of the others."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.layout import ArrayLayout

_MAX_PENDING = 1024
_BYTE = np.dtype(np.uint8)


class WrittenBytes:
    """It takes no memory until a checked kernel asks. A write that it cannot follow covers all bytes."""

    def __init__(self, address: int, layout: ArrayLayout) -> None:
        low, high = layout.bounds
        self.start, self.size = address + low, high - low
        self.is_whole = False
        self._record: np.ndarray[Any, np.dtype[np.uint8]] | None = None
        self._pending: list[tuple[int, ArrayLayout]] = []
        self._first_gap = 0  # all the bytes before this one have been written

    def fill(self) -> None:
        self.is_whole, self._record, self._pending = True, None, []

    def add(self, address: int, layout: ArrayLayout) -> None:
        """Note that the host has written a view."""
        if self.is_whole or not layout.nbytes:
            return
        self._pending.append((address, layout))
        if layout.nbytes >= self.size or (self._record is None and len(self._pending) > _MAX_PENDING):
            self.fill()
        elif self._record is not None:
            self.record()

    def has_gaps(self) -> bool:
        """Say whether some byte is unwritten. If checked kernels have written them all, drop the record."""
        if self._record is not None:
            rest = self.record()[self._first_gap :].view(np.bool_)
            self._first_gap += (skipped := int(rest.argmin()))
            if rest[skipped]:
                self.fill()
        return not self.is_whole

    def record(self) -> np.ndarray[Any, np.dtype[np.uint8]]:
        """Return a byte for each byte, which is 255 once that has been written."""
        record = self._record = np.zeros(self.size, _BYTE) if self._record is None else self._record
        pending, self._pending = self._pending, []
        for address, layout in pending:
            self._part(record, address, layout).fill(255)
        return record

    def _part(self, record: HostArray, address: int, layout: ArrayLayout) -> HostArray:
        in_bytes = ArrayLayout((*layout.shape, layout.dtype.itemsize), (*layout.strides, 1), _BYTE)
        return host_array(address_of(record) + address - self.start, in_bytes, record, False)

    def part(self, address: int, layout: ArrayLayout) -> HostArray:
        """Return the record of a view, with a last axis for the bytes of each element."""
        return self._part(self.record(), address, layout)

    @property
    def has_record(self) -> bool:
        return self._record is not None
