"""A device that runs kernels in the reference interpreter, as an oracle for tests."""

from __future__ import annotations

from dataclasses import dataclass

from lanewise._ir.assumptions import Assumptions
from lanewise._ir.interpreter.scheduler import interpret
from lanewise._ir.nodes import Function
from lanewise._options import Options
from lanewise._passes.fuse import fuse_multiplies
from lanewise._passes.specialise import drop_checker_notes
from lanewise._runtime.devices.cpu.device import CpuDevice
from lanewise._runtime.devices.protocol import Arguments, Launch, Program
from lanewise.errors import DeviceError


@dataclass(frozen=True)
class _InterpretedProgram:
    function: Function

    def run(self, launch: Launch, arguments: Arguments) -> None:
        interpret(self.function, arguments.parameters, launch.grid, launch.block, launch.shared_bytes)

    def assembly(self, launch: Launch) -> str:
        raise DeviceError("the interpreter makes no machine code")

    llvm_ir = assembly


class InterpreterDevice(CpuDevice):
    def __str__(self) -> str:
        return "_interpreter"

    def compile(self, function: Function, assumptions: Assumptions, options: Options) -> Program:
        function = drop_checker_notes(function) if options.check else function
        return _InterpretedProgram(fuse_multiplies(function, assumptions))
