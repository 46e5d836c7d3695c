"""One variant of a kernel on the CPU: compiled for each geometry that its launches call for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lanewise._backends.cpu import compiler
from lanewise._backends.cpu.geometry import Geometry, Planner, cooperates
from lanewise._backends.cpu.target import target_named
from lanewise._dump import dump_for
from lanewise._forks import COMPILING
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function, Number
from lanewise._limits import LIMITS
from lanewise._options import Options
from lanewise._passes.pipeline import Pass, run_passes
from lanewise._runtime.cpu import settings
from lanewise._runtime.cpu.jobs import Executable, JobTemplate
from lanewise._runtime.device import Dim3, Launch

_TYPICAL = Launch((1024, 1, 1), (256, 1, 1))
_MAX_TEMPLATES = 64


@dataclass
class _Optimised:
    """The kernel after the passes, for one shape of block or for any."""

    function: Function
    assumptions: Assumptions
    planner: Planner
    executables: dict[Geometry, Executable] = field(default_factory=dict)


class CpuProgram:
    max_threads: int | None = None

    def __init__(self, function: Function, assumptions: Assumptions, options: Options) -> None:
        self.function, self.assumptions, self.options = function, assumptions, options
        self.settings = settings.current()
        self.target, self.dump = target_named(self.settings.cpu), dump_for(function.name)
        self.optimised: dict[Dim3 | None, _Optimised] = {}
        self.templates: dict[Launch, JobTemplate] = {}
        self.latest: tuple[Launch, JobTemplate | None] = _TYPICAL, None

    def run(self, launch: Launch, parameters: Sequence[Number]) -> None:
        latest, template = self.latest
        if latest is not launch or template is None:
            template = self.template(launch)
            self.latest = launch, template
        template.run(parameters)

    def assembly(self, launch: Launch | None = None) -> str:
        with COMPILING:
            module, machine = compiler.optimised(self.module(launch or self.latest[0]).text, self.target)
            return str(machine.emit_assembly(module))

    def llvm_ir(self, launch: Launch | None = None) -> str:
        with COMPILING:
            return str(compiler.optimised(self.module(launch or self.latest[0]).text, self.target)[0])

    def _optimised_for(self, block: Dim3) -> _Optimised:
        """Threads that cooperate index by their place in the block, so they gain from knowing its shape."""
        if (found := self.optimised.get(block) or self.optimised.get(None)) is not None:
            return found
        worth_it = (
            self.options.opt and len(self.optimised) < LIMITS.block_shapes and cooperates(self.function)
        )
        assumptions = replace(self.assumptions, block=block if worth_it else None)
        function = run_passes(
            self.function,
            (*self.passes(), compiler.math_pass(self.target)),
            assumptions,
            boundscheck=self.options.boundscheck is not False,
            optimise=self.options.opt,
            verify=self.settings.verify,
            dump=self.dump,
        )
        planner = Planner(function, self.target, self.settings.lanes)
        return self.optimised.setdefault(assumptions.block, _Optimised(function, assumptions, planner))

    def module(self, launch: Launch) -> compiler.Module:
        kernel = self._optimised_for(launch.block)
        geometry = kernel.planner.choose(launch.grid, launch.block)
        return compiler.generate(kernel.function, kernel.assumptions, geometry, self.target)

    def passes(self) -> Sequence[Pass]:
        return compiler.passes(self.target)

    def template(self, launch: Launch) -> JobTemplate:
        if known := self.templates.get(launch):
            return known
        with COMPILING:
            kernel = self._optimised_for(launch.block)
            geometry = kernel.planner.choose(launch.grid, launch.block)
            if geometry not in kernel.executables:
                kernel.executables[geometry] = Executable(kernel.function, self.module(launch), self.target)
                if self.dump:
                    self.dump.write("optimised.ll", self.llvm_ir(launch))
                    self.dump.write("assembly.s", self.assembly(launch))
            if len(self.templates) >= _MAX_TEMPLATES:
                self.templates.clear()
            template = self.templates[launch] = JobTemplate(
                kernel.executables[geometry], launch, self.max_threads
            )
        return template
