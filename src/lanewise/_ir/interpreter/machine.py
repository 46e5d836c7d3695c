"""What all the threads of a launch share in the reference interpreter."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import from_bits, to_bits
from lanewise._ir.nodes import Number
from lanewise._types.scalars import ScalarType

UNINITIALISED = 0xA5  # every byte of shared and local memory, until the kernel writes it

Dim3: TypeAlias = tuple[int, int, int]


class Observer(Protocol):
    """Is told all that bears on the order between threads. They are numbered from 0, block by block."""

    def access(self, thread: int, statement: ir.Load | ir.Store | ir.Atomic, address: int) -> None:
        """A thread has just read or written memory."""

    def fence(self, thread: int, statement: ir.Fence) -> None:
        """A thread has passed a fence."""

    def barrier(self, threads: Sequence[int]) -> None:
        """Some threads have met at a barrier or a `syncwarp`."""


@dataclass(slots=True)
class Machine:
    grid: Dim3
    block: Dim3
    shared_bytes: int
    stack_bytes: int
    subroutines: dict[ir.Label, ir.Subroutine]
    observer: Observer | None
    changes: int = 0  # counts the writes that changed memory

    def read(self, address: int, type: ScalarType) -> Number:
        return from_bits(int.from_bytes(ctypes.string_at(address, type.itemsize), "little"), type)

    def write(self, address: int, type: ScalarType, number: Number) -> None:
        data = to_bits(number, type).to_bytes(type.itemsize, "little")
        if ctypes.string_at(address, len(data)) != data:
            ctypes.memmove(address, data, len(data))
            self.changes += 1


class Allocations:
    """One copy of a kernel's allocations in one space. The pointers are valid for as long as it lives."""

    def __init__(self, function: ir.Function, space: ir.Space, dynamic_bytes: int = 0) -> None:
        allocations = [allocation for allocation in function.allocations if allocation.space == space]
        alignment = max((allocation.alignment for allocation in allocations), default=1)
        self._buffers: list[ctypes.Array[ctypes.c_char]] = []
        self.pointers: dict[ir.Value, Number] = {}
        dynamic = None
        for allocation in allocations:
            if allocation.size is None:
                address = dynamic = dynamic or self._reserve(dynamic_bytes, alignment)
            else:
                address = self._reserve(allocation.size, alignment)
                ctypes.memmove(address, allocation.data, len(allocation.data))
            self.pointers[allocation.pointer] = address

    def _reserve(self, size: int, alignment: int) -> int:
        buffer = ctypes.create_string_buffer(bytes([UNINITIALISED]) * (size + alignment))
        self._buffers.append(buffer)
        return -(-ctypes.addressof(buffer) // alignment) * alignment
