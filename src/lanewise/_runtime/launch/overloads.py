"""What users can ask of a kernel that is translated for one tuple of argument types."""

from __future__ import annotations

import math
from typing import Any
from weakref import WeakValueDictionary

from lanewise._forks import IMPORTING
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._runtime.devices.selection import CPU, current_device
from lanewise._runtime.launch.configuration import checked_launch
from lanewise._runtime.launch.variants import TypedKernel


class Overload:
    """A kernel for one tuple of argument types."""

    def __init__(self, typed: TypedKernel) -> None:
        self._typed = typed
        self.argument_types = typed.types
        self.shared_mem_per_block = typed.static_bytes("shared")
        self.local_mem_per_thread = typed.static_bytes("local")
        self.const_mem_size = typed.static_bytes("constant")

    @property
    def cooperative(self) -> bool:
        """Whether the kernel synchronises the whole grid."""
        statements = walk.statements(self._typed.function.body)
        return any(isinstance(each, ir.Barrier) and each.scope == "grid" for each in statements)

    @property
    def regs_per_thread(self) -> int:
        device = current_device()
        program, _ = self._typed.example(device)
        return device.registers(program)

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        """Return how many blocks of this size the current device can run at once."""
        device, launch = current_device(), checked_launch(1, blockdim, dynsmemsize)
        program, _ = self._typed.example(device)
        blocks = device.resident_blocks(program, math.prod(launch.block), launch.shared_bytes)
        return blocks * device.attribute("MULTIPROCESSOR_COUNT")

    def inspect_asm(self, cc: tuple[int, int] | None = None) -> str:
        """Return the PTX for a compute capability: by default the current GPU's, or 7.5."""
        typed, device = self._typed, current_device()
        if cc is None and not device.is_host:
            program, launch = typed.example(device)
            return program.assembly(launch)
        with IMPORTING:
            from lanewise._runtime.launch.ptx import ptx_for  # loads the CUDA back end

        return ptx_for(typed.function, typed.array_types, typed.options, cc)

    def inspect_cpu_asm(self) -> str:
        """Return the CPU's assembly."""
        program, launch = self._typed.example(CPU)
        return program.assembly(launch)

    def inspect_llvm(self) -> str:
        """Return the optimised LLVM IR for the current device."""
        program, launch = self._typed.example(current_device())
        return program.llvm_ir(launch)


_held_by_users: WeakValueDictionary[TypedKernel, Overload] = WeakValueDictionary()


def overload_of(typed: TypedKernel) -> Overload:
    """Return the same object for as long as anyone holds it."""
    return _held_by_users.get(typed) or _held_by_users.setdefault(typed, Overload(typed))
