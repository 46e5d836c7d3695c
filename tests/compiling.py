"""The one way for tests to see what the CPU back end makes of a kernel, without running it."""

from dataclasses import dataclass, replace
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

    @property
    def regions(self):
        return self.plan.function.regions

    @property
    def remarks(self):
        """The kinds of slow thing on the usual path."""
        return {kind for kind, _ in self.module.remarks()}

    def usual(self, kind, point=0):
        """Return the statements of one kind that most gangs run in a region, before they are lowered."""
        region = self.regions[point]
        return found(self.plan.subroutines[region.interior or region.body], kind)

    def lowered(self, kind):
        """Return the lowered statements of one kind, apart from those for the edges of a launch."""
        body = self.module.lowered.body
        inner = [each for each in body.statements if not getattr(each, "name", "").endswith(" edge")]
        return found(replace(self.module.lowered, body=ir.Block(inner)), kind)


def found(owner, kind):
    """Return the statements in a function, a subroutine or a loop that have a class, or that have a name."""
    statements = walk.statements(owner.body)
    if isinstance(kind, str):
        return [each for each in statements if getattr(each, "name", None) == kind]
    return [each for each in statements if isinstance(each, kind)]


def compiled_for(target, function, *arguments, grid=4, block=128, **options):
    """`target` is a `Target`, the name of an x86 processor, or None for the host."""
    programs = []

    def capture(program, launch, *_):
        programs.append(Compiled(program, launch))

    with lanewise.device("cpu"), settings.overridden(target), mock.patch.object(CpuProgram, "run", capture):
        cuda.jit(function, **options)[grid, block](*arguments)
    return programs[0]
