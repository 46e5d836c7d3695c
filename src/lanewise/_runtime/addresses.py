"""Between NumPy arrays and the addresses of their memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lanewise._runtime.layout import ArrayLayout

HostArray: TypeAlias = np.ndarray[Any, Any]


def _documented_address(array: HostArray) -> int:
    return array.ctypes.data


def _fastest_reader() -> Callable[[HostArray], int]:
    """Return a function that reads an array's `data` field in place, which is ten times as fast.

    NumPy's binary interface puts that field right after the object header. Two arrays confirm it.
    """
    if sys.implementation.name != "cpython" or sys.maxsize != 2**63 - 1:
        return _documented_address
    everything = (ctypes.c_char * 2**62).from_address(object.__basicsize__)
    words = memoryview(everything).cast("B").cast("Q")

    def read(array: HostArray) -> int:
        return words[id(array) >> 3]

    samples = np.empty(2), np.empty(9, np.uint8)[3:]
    if all(id(sample) < 2**62 and read(sample) == _documented_address(sample) for sample in samples):
        return read
    return _documented_address


address_of = _fastest_reader()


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
