"""Between NumPy arrays and the addresses of their memory."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from lanewise._runtime.layout import ArrayLayout

HostArray: TypeAlias = np.ndarray[Any, Any]


# All of memory as words, shifted so that word `id(x) // 8` is the first one after the header of an object.
_AFTER_HEADER = memoryview((ctypes.c_char * 2**62).from_address(object.__basicsize__)).cast("B").cast("Q")


def address_of(array: HostArray) -> int:
    """Return `array.ctypes.data`, ten times as fast. NumPy's C interface puts it right after the header."""
    return _AFTER_HEADER[id(array) >> 3]


def bounds_of(array: HostArray) -> tuple[int, int]:
    """Return the address of an array's lowest byte, and that of the byte after its highest."""
    address, (low, high) = address_of(array), ArrayLayout.of(array).bounds
    return address + low, address + high


class _Bytes:
    def __init__(self, address: int, size: int, readonly: bool, owner: object) -> None:
        self.__array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, readonly),
            "version": 3,
        }
        self.owner = owner


def host_array(address: int, layout: ArrayLayout, owner: object, readonly: bool = False) -> HostArray:
    """Return an array over host memory that `owner` keeps alive."""
    low, high = layout.bounds
    if low == high:
        array = np.empty(layout.shape, layout.dtype)
        array.flags.writeable = not readonly
        return array
    memory = np.asarray(_Bytes(address + low, high - low, readonly, owner))
    return np.ndarray(layout.shape, layout.dtype, memory, -low, layout.strides)


def overlap_groups(ranges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Sort the numbers of some ranges of addresses into groups that have no byte in common."""
    groups, end = list[list[int]](), 0
    for number, (low, high) in sorted(enumerate(ranges), key=lambda pair: pair[1][0]):
        if low == high:
            groups.insert(0, [number])
            continue
        if low >= end:
            groups.append([])
        groups[-1].append(number)
        end = max(end, high)
    return list(map(sorted, groups))
