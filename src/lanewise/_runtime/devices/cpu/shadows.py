"""The memory in which a checked kernel keeps its notes during one launch."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise._backends.cpu.abi.job import aligned
from lanewise._backends.cpu.abi.loader import c_library
from lanewise._ir.nodes import Function, Number
from lanewise._passes.checking.instrument import Checks
from lanewise._passes.checking.interface import RANK_BITS, Cover, Input, State
from lanewise._passes.checking.survey import WatchedMemory
from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.devices.cpu.stamp_store import StampStore, hand_on, take_store
from lanewise._runtime.devices.protocol import Arguments, Launch
from lanewise._runtime.devices.written_bytes import WrittenBytes
from lanewise._runtime.layout import ArrayLayout

_LEAST_TIME_BITS = 8
# Arrays are sparse if they span more than so many bytes, and more than so many for each that they hold.
_SMALL_SPAN, _SPARSENESS = 2**16, 8
_LONGEST_LINE = 4096  # bytes


class ArrayArgument(NamedTuple):
    name: str
    address: int
    layout: ArrayLayout
    low: int
    high: int
    written: WrittenBytes | None


def array_arguments(function: Function, arguments: Arguments) -> list[ArrayArgument]:
    number, arrays = arguments.parameters.__getitem__, []
    for array, (low, high, written) in zip(function.arrays, arguments.ranges, strict=True):
        layout = _layout(tuple(map(number, array.shape)), tuple(map(number, array.strides)), array.itemsize)
        arrays.append(ArrayArgument(array.name, int(number(array.pointer)), layout, low, high, written))
    return arrays


@lru_cache(maxsize=64)
def _layout(shape: tuple[Number, ...], strides: tuple[Number, ...], itemsize: int) -> ArrayLayout:
    return ArrayLayout(tuple(map(int, shape)), tuple(map(int, strides)), np.dtype((np.void, itemsize)))


def is_sparse(arrays: Sequence[ArrayArgument]) -> bool:
    span = max(each.high for each in arrays) - min(each.low for each in arrays)
    return span > _SMALL_SPAN and span > _SPARSENESS * sum(math.prod(_runs(each.layout)) for each in arrays)


def _runs(layout: ArrayLayout) -> tuple[int, int]:
    """Return into how many stretches without gaps an array falls, and the bytes of each."""
    count, length = 1, layout.dtype.itemsize
    for stride, extent in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if stride <= length:
            length += stride * max(extent - 1, 0)
        else:
            count *= extent
    return count, length


class _Extent(NamedTuple):
    """How the cells of a `WatchedMemory` are laid out in its tables."""

    start: int  # the address that the place 0 stands for
    size: int  # in bytes of that memory, without the gaps if it is sparse
    line_bits: int = 0
    slot_bits: int = 0


def _measure(memory: WatchedMemory, arrays: Sequence[ArrayArgument]) -> _Extent:
    if not memory.is_sparse:
        start = min(each.low for each in arrays) & -8
        return _Extent(start, max(each.high for each in arrays) - start)
    runs, cell = [_runs(each.layout) for each in arrays], memory.cell_bytes
    line_bits = max(min(_LONGEST_LINE, *(length for _, length in runs)), cell).bit_length() - 1
    lines = sum(count * (-((cell - max(length, cell)) >> line_bits) + 1) for count, length in runs)
    slot_bits = (lines + lines // 2).bit_length()  # so a third of the hash table stays empty
    return _Extent(0, 1 << slot_bits + line_bits, line_bits, slot_bits)


@cache
def _calloc_address() -> int:
    return ctypes.cast(c_library().calloc, ctypes.c_void_p).value or 0


class Tables:
    """Where the notes on some arrays go. That is the same in each launch with arrays at these addresses."""

    def __init__(self, checks: Checks, arrays: Sequence[ArrayArgument]) -> None:
        function, self.memories = checks.survey.function, checks.survey.memories
        self.roots = [function.parameters[each.pointer] for each in function.arrays]
        by_root = dict(zip(self.roots, arrays, strict=True))
        extents = {
            memory: _measure(memory, [by_root[root] for root in memory.roots])
            for memory in map(self.memories.__getitem__, self.roots)
        }
        # The place of each array's first element.
        self.origins = {root: by_root[root].address - extents[self.memories[root]].start for root in by_root}
        self.stamp_words = 0
        # For each input, its kind, and its value or else the size, offset or array that it follows from.
        self.inputs = [(each[0], self._describe(extents, *each)) for each in checks.inputs]

    def _describe(
        self, extents: dict[WatchedMemory, _Extent], kind: Any, subject: Any = None, name: Any = None
    ) -> int:
        match kind:
            case Input.SHADOW:
                return extents[subject].size // int(subject.cell_bytes) + 1
            case Input.STAMPS:
                offset = 8 * self.stamp_words
                self.stamp_words += aligned(8 * self._describe(extents, Input.SHADOW, subject)) // 8
                return offset
            case Input.LINES:
                return 1 << extents[subject].slot_bits
            case Input.LINE_BITS:
                return extents[subject].line_bits
            case Input.SLOT_BITS:
                return extents[subject].slot_bits
            case Input.ORIGIN:
                return self.origins[subject]
            case Input.RECORD | Input.HAS_RECORD:
                return self.roots.index(subject)
            case Input.CALLOC:
                return _calloc_address()
        return 0


class ShadowMemory:
    """`inputs` are the kernel's further parameters. Pages that it never touches cost nothing."""

    def __init__(
        self, checks: Checks, launch: Launch, arrays: Sequence[ArrayArgument], tables: Tables
    ) -> None:
        self.arrays, self.tables, blocks = arrays, tables, math.prod(launch.grid)
        self.time_shift = checks.rank_shift + RANK_BITS + (blocks - 1).bit_length()
        if self.time_shift > 63 - _LEAST_TIME_BITS or blocks >= 2**32:
            raise ValueError(f"checking mode cannot tell {blocks:,} blocks apart; check a smaller launch")
        self.state, self._kept = np.zeros(checks.state_words, np.int64), list[HostArray]()
        self._store = store = take_store(tables.stamp_words + 8) if tables.stamp_words else None
        tick, stamps = 1 << self.time_shift, aligned(address_of(store.words)) if store else 0
        start = self.state[State.LATEST_TIME] = -(-store.end // tick) * tick if store else 0
        self.inputs: list[Number] = []
        for kind, number in tables.inputs:
            match kind:
                case Input.STAMPS:
                    number += stamps
                case Input.STATE:
                    number = address_of(self.state)
                case Input.TICK:
                    number = tick
                case Input.START:
                    number = start
                case Input.SHADOW | Input.LINES:
                    number = self._words(number)
                case Input.LATEST_SIGNALS:
                    number = self._words(blocks)
                case Input.COVERED_BLOCKS:
                    number = self._words(blocks * len(Cover))
                case Input.DYNAMIC_BYTES:
                    number = aligned(launch.shared_bytes)
                case Input.RECORD:
                    number = self._record(arrays[number])
                case Input.HAS_RECORD:
                    number = int(self._record(arrays[number]) != 0)
            self.inputs.append(number)

    def free(self) -> None:
        """Free what the kernel has allocated. If that is nothing, no table can point to it."""
        chunk = self.state.item(State.CHUNKS)
        if self._store and not chunk:
            hand_on(
                StampStore(self._store.words, self.state.item(State.LATEST_TIME) + (1 << self.time_shift))
            )
        while chunk:
            freed, chunk = chunk, ctypes.c_int64.from_address(chunk).value
            c_library().free(ctypes.c_void_p(freed))

    def _record(self, array: ArrayArgument) -> int:
        if array.written is None or array.written.is_whole:
            return 0
        self._kept.append(record := array.written.record())
        return address_of(record) + array.address - array.written.start

    def _words(self, count: int) -> int:
        """Return the address of so many zeros, at the start of a cache line."""
        self._kept.append(np.zeros(count + 8, np.int64))
        return aligned(address_of(self._kept[-1]))
