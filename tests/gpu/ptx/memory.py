"""Memory as a kernel sees it. A bad access raises `Fault`, as it would end the launch on a GPU."""

from __future__ import annotations

import bisect
import ctypes

import numpy as np

JUNK = 0xCD  # fills whatever nothing has written
WINDOW_SIZE = 2**32
WINDOWS = {
    "shared": 0x61 << 48,
    "local": 0x62 << 48,
    "const": 0x63 << 48,
}  # where generic addresses find them


class Fault(Exception):
    """A kernel did something that the driver would report under the name `error`."""

    def __init__(self, error, detail):
        super().__init__(f"{error}: {detail}")
        self.error = error


class BrokenRule(AssertionError):
    """Something happened that CUDA leaves undefined, and that a GPU need not report."""


def junk(size):
    # Past a few megabytes the pages stay untouched, so that a huge array costs only what is used of it.
    return np.full(size, JUNK, np.uint8) if size < 2**24 else np.zeros(size, np.uint8)


def host_bytes(address, size):
    return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)


class Region:
    """The bytes `data`, at the address `start`."""

    def __init__(self, start, data, kind="device", owner=None):
        self.start, self.end, self.data = start, start + len(data), data
        self.kind, self.owner = kind, owner
        self._views = {}

    def elements(self, dtype):
        """Return an array whose entry `i` is the element that starts at byte `i`."""
        if dtype not in self._views:
            count = len(self.data) - dtype.itemsize + 1
            self._views[dtype] = np.ndarray((count,), dtype, self.data, strides=(1,))
        return self._views[dtype]


class GlobalMemory:
    """The regions that a kernel may touch. Device addresses are never reused, and never valid on the host."""

    def __init__(self):
        self.regions = []
        self._next_address = 0x51 << 48

    def allocate(self, size, owner=None):
        self._next_address += 256  # the documented alignment, and usually no more
        region = self.add(Region(self._next_address, junk(size), owner=owner))
        self._next_address += size + -size % 512 + 4096 - self._next_address % 512
        return region

    def add(self, region):
        bisect.insort(self.regions, region, key=lambda region: region.start)
        return region

    def find(self, address, size=1):
        index = bisect.bisect(self.regions, address, key=lambda region: region.start) - 1
        return self.regions[index] if index >= 0 and address + size <= self.regions[index].end else None
