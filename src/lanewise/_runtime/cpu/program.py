"""One variant of a kernel on the CPU: compiled for each geometry that its launches call for."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu import compiler
from lanewise._backends.cpu.geometry import Geometry, Planner
from lanewise._backends.cpu.target import target_named
from lanewise._backends.llvm import toolchain
from lanewise._dump import dump_for
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function, Number
from lanewise._options import Options
from lanewise._passes.pipeline import run_passes
from lanewise._runtime.cpu import settings
from lanewise._runtime.cpu.jobs import Executable, JobTemplate
from lanewise._runtime.device import Launch

_TYPICAL = Launch((1024, 1, 1), (256, 1, 1))
_MAX_TEMPLATES = 64


class CpuProgram:
    def __init__(self, function: Function, assumptions: Assumptions, options: Options) -> None:
        chosen = settings.current()
        self.target, self.assumptions, self.dump = (
            target_named(chosen.cpu),
            assumptions,
            dump_for(function.name),
        )
        self.function = run_passes(
            function,
            compiler.PASSES,
            assumptions,
            boundscheck=options.boundscheck is not False,
            optimise=options.opt,
            verify=chosen.verify,
            dump=self.dump,
        )
        self.planner = Planner(self.function, self.target, chosen.lanes)
        self.executables: dict[Geometry, Executable] = {}
        self.templates: dict[Launch, JobTemplate] = {}
        self.latest: tuple[Launch, JobTemplate | None] = _TYPICAL, None

    def run(self, launch: Launch, parameters: Sequence[Number]) -> None:
        latest, template = self.latest
        if latest is not launch or template is None:
            template = self.templates.get(launch) or self._template(launch)
            self.latest = launch, template
        template.run(parameters)

    def _template(self, launch: Launch) -> JobTemplate:
        geometry = self.planner.choose(launch.grid, launch.block)
        with toolchain.LOCK:
            if geometry not in self.executables:
                self.executables[geometry] = Executable(self.function, self._module(launch), self.target)
                if self.dump:
                    self.dump.write("optimised.ll", self.llvm_ir(launch))
                    self.dump.write("assembly.s", self.assembly(launch))
            if len(self.templates) >= _MAX_TEMPLATES:
                self.templates.clear()
            template = self.templates[launch] = JobTemplate(self.executables[geometry], launch)
        return template

    def _module(self, launch: Launch | None) -> compiler.Module:
        launch = launch or self.latest[0]
        geometry = self.planner.choose(launch.grid, launch.block)
        return compiler.generate(self.function, self.assumptions, geometry, self.target)

    def assembly(self, launch: Launch | None = None) -> str:
        with toolchain.LOCK:
            module, machine = compiler.optimised(self._module(launch).text, self.target)
            return str(machine.emit_assembly(module))

    def llvm_ir(self, launch: Launch | None = None) -> str:
        with toolchain.LOCK:
            return str(compiler.optimised(self._module(launch).text, self.target)[0])
