"""A kernel translated for one tuple of argument types, and its variants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lanewise._analysis.usage import array_usage
from lanewise._forks import IMPORTING
from lanewise._frontend.function import SourceFunction
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._language.readings import Readings
from lanewise._limits import LIMITS
from lanewise._options import checks_by_default
from lanewise._runtime.arguments import Span, adopted, marshal
from lanewise._runtime.device import Device, Program
from lanewise._runtime.devices.selection import CPU, current_device, using
from lanewise._runtime.launch.configuration import MAX_STATIC_SHARED_BYTES, checked_launch
from lanewise._runtime.launch.matching import Types
from lanewise._runtime.launch.specialisation import are_disjoint, assumptions_for, declared_form, generic_form
from lanewise._runtime.memory.traits import Form
from lanewise._types.parameters import array_types
from lanewise.errors import TypingError

_LIMITS: dict[ir.Space, tuple[int, str]] = {
    "shared": (MAX_STATIC_SHARED_BYTES, "dynamic shared memory may be larger: `cuda.shared.array(0, dtype)`"),
    # A gang's copies must fit 32-bit offsets. A GPU allows far less.
    "local": (32 * 2**20, "pass in an array with a row for each thread"),
}


class Overload:
    """A kernel for one tuple of argument types."""

    def __init__(self, kernel: SourceFunction, argument_types: Types) -> None:
        with IMPORTING:
            from lanewise._frontend.kernel import translate  # loads all the builtins

        self.argument_types = argument_types
        self._options = kernel._options
        if checks_by_default() if kernel._options.check is None else kernel._options.check:
            self._options = replace(kernel._options, check=True, boundscheck=True)
        self._readings = Readings()
        self._function = translate(kernel, argument_types, self._options, self._readings)
        self._usages = array_usage(self._function)
        self._written = [index for index, usage in enumerate(self._usages) if usage.is_written]
        self._variants: dict[Device, dict[Assumptions, Program]] = {}
        self._latest: dict[Device, Program] = {}

        self._captured = tuple(map(adopted, self._function.captured))
        key: list[object] = []
        self._captured_parameters: list[ir.Number] = []
        self._captured_spans: list[Span] = []
        marshal(self._captured, key, self._captured_parameters, self._captured_spans)
        self._captured_forms = [form for form in key if isinstance(form, Form)]
        self._array_types = array_types(argument_types) + [form.type for form in self._captured_forms]

        self.shared_mem_per_block = self._static_bytes("shared")
        self.local_mem_per_thread = self._static_bytes("local")
        self.const_mem_size = self._static_bytes("constant")
        for space, (limit, hint) in _LIMITS.items():
            if (total := self._static_bytes(space)) > limit:
                arrays = [
                    allocation for allocation in self._function.allocations if allocation.space == space
                ]
                raise TypingError(
                    f"the kernel's {space} arrays take {total} bytes, and the limit is "
                    f"{limit} ({limit // 1024} KiB)",
                    span=max(arrays, key=lambda allocation: allocation.size or 0).span,
                    hint=hint,
                )

    @property
    def cooperative(self) -> bool:
        """Whether the kernel synchronises the whole grid."""
        statements = walk.statements(self._function.body)
        return any(
            isinstance(statement, ir.Barrier) and statement.scope == "grid" for statement in statements
        )

    @property
    def regs_per_thread(self) -> int:
        return current_device().registers(self._representative())

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        """Return how many blocks of this size the current device can run at once."""
        device, launch = current_device(), checked_launch(1, blockdim, dynsmemsize)
        blocks = device.resident_blocks(self._representative(), math.prod(launch.block), launch.shared_bytes)
        return blocks * device.attribute("MULTIPROCESSOR_COUNT")

    def inspect_asm(self, cc: tuple[int, int] | None = None) -> str:
        """Return the PTX for a compute capability: by default the current GPU's, or 7.5."""
        if cc is None and not current_device().is_host:
            return self._representative().assembly()
        with IMPORTING:
            from lanewise._runtime.launch.ptx import ptx_for  # loads the CUDA back end

        return ptx_for(self._function, self._array_types, self._options, cc)

    def inspect_cpu_asm(self) -> str:
        """Return the CPU's assembly."""
        with using(CPU):
            return self._representative().assembly()

    def inspect_llvm(self) -> str:
        """Return the optimised LLVM IR for the current device."""
        return self._representative().llvm_ir()

    def _is_disjoint(self, spans: list[Span]) -> bool:
        """Return whether no array that the kernel writes overlaps another, given the arguments' places."""
        return are_disjoint(spans + self._captured_spans, self._written)

    def _variant(self, device: Device, forms: Sequence[Form], disjoint: bool, narrow: bool) -> Program:
        """Return the program for arrays of these forms, the captured ones included."""
        assume = partial(assumptions_for, self._usages, disjoint=disjoint, narrow=narrow)
        assumptions = assume(forms, wide=not device.is_host)
        variants = self._variants.setdefault(device, {})
        if assumptions not in variants and len(variants) >= LIMITS.specialised_variants:
            assumptions = assume(list(map(generic_form, forms, self._array_types)), wide=False)
        if assumptions not in variants:
            variants.setdefault(assumptions, device.compile(self._function, assumptions, self._options))
        return variants[assumptions]

    def _representative(self) -> Program:
        """Return the variant of the latest launch, or else the one that the types alone allow."""
        device = current_device()
        forms = list(map(declared_form, self._array_types))
        return self._latest.get(device) or self._variant(device, forms, False, False)

    def _static_bytes(self, space: ir.Space) -> int:
        total = 0
        for allocation in self._function.allocations:
            if allocation.space == space and allocation.size:
                total += -total % allocation.alignment + allocation.size
        return total
