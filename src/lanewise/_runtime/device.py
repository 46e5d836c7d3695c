"""What the rest of the runtime asks of a device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function, Number
from lanewise._options import Options

Dim3: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Launch:
    """A launch configuration that is within CUDA's limits."""

    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    stream: int = 0  # the device's handle


class Program(Protocol):
    """One variant of a kernel, for one device."""

    def run(self, launch: Launch, parameters: Sequence[Number]) -> None:
        """Run the kernel, given a number for each parameter of its `Function`; a pointer is an integer."""

    def assembly(self, launch: Launch | None = None) -> str:
        """Return the machine code or PTX that serves `launch`, by default the latest or a typical one."""

    def llvm_ir(self, launch: Launch | None = None) -> str:
        """Return the optimised LLVM IR behind `assembly`."""


class Device(Protocol):
    def compile(self, function: Function, assumptions: Assumptions, options: Options) -> Program:
        """Return the variant of `function` for launches that keep `assumptions`."""
