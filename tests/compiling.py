"""The one way for tests to see what the CPU back end makes of a kernel, without running it."""

from dataclasses import dataclass
from unittest import mock

import lanewise
from lanewise import cuda
from lanewise._backends.cpu import settings
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._runtime.devices.cpu.program import CpuProgram


@dataclass
class Compiled:
    program: CpuProgram
    launch: object

    def __post_init__(self):
        self.module = self.program.module(self.launch)
        self.plan = self.module.plan

    @property
    def assembly(self):
        return self.program.assembly(self.launch)

    def usual(self, kind, point=0):
        """Return the statements of one kind that most gangs run in a region."""
        region = self.plan.function.regions[point]
        body = self.plan.subroutines[region.interior or region.body].body
        return [each for each in walk.statements(body) if isinstance(each, kind)]

    def instructions(self, name):
        """Return the instructions of this name in the whole lowered kernel."""
        statements = walk.statements(self.module.lowered.body)
        return [each for each in statements if isinstance(each, ir.Instruction) and each.name == name]


def compiled_for(target, function, *arguments, grid=4, block=128, **options):
    """`target` is a `Target`, the name of an x86 processor, or None for the host."""
    found = []

    def capture(program, launch, *_):
        found.append(Compiled(program, launch))

    with lanewise.device("cpu"), settings.overridden(target), mock.patch.object(CpuProgram, "run", capture):
        cuda.jit(function, **options)[grid, block](*arguments)
    return found[0]
