"""One variant of a kernel on the CPU: compiled for each geometry that its launches call for."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from lanewise._backends.cpu import settings
from lanewise._backends.cpu.abi.geometry import Geometry, cooperates
from lanewise._depth import deep_recursion
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function
from lanewise._limits import LIMITS
from lanewise._options import Options
from lanewise._runtime.devices.cpu.builds import Build
from lanewise._runtime.devices.cpu.jobs import JobTemplate
from lanewise._runtime.devices.cpu.machine_code import optimised
from lanewise._runtime.devices.cpu.queues import QUEUES, Task, is_default
from lanewise._runtime.devices.protocol import Arguments, Dim3, Launch

if TYPE_CHECKING:
    from lanewise._backends.cpu.compiler import Module
    from lanewise._passes.checking.interface import ArrayFacts

_MAX_TEMPLATES = 2048


def may_wait_for_host(launch: Launch, arguments: Arguments) -> bool:
    """Return whether a kernel that waits could be waiting for what its caller does next.

    As on a GPU, a launch with host arrays returns only when they are up to date. Work on the default stream
    holds up every other stream, so there only mapped memory lets the caller reach the kernel.
    """
    return not arguments.has_host_arrays and (arguments.has_mapped_arrays or not is_default(launch.stream))


def _geometry(build: Build, launch: Launch, has_interiors: bool) -> Geometry:
    return build.geometries.choose(launch.grid, launch.block)._replace(has_interiors=has_interiors)


class CpuProgram:
    facts: tuple[ArrayFacts, ...] | None = None  # for checking mode

    def __init__(self, function: Function, assumptions: Assumptions, options: Options) -> None:
        self.function, self.assumptions, self.options = function, assumptions, options
        self.settings = settings.current()
        self.target = self.settings.target
        self.builds: dict[Dim3 | None, Build] = {}  # for one shape of block, or for any
        self.templates: dict[Launch, JobTemplate] = {}

    def run(self, launch: Launch, arguments: Arguments) -> None:
        template = self.template(launch)
        in_background = template.executable.image.may_wait and may_wait_for_host(launch, arguments)
        if QUEUES.is_active and arguments.has_host_arrays:
            QUEUES.synchronize(launch.stream)
        elif (in_background and not QUEUES.is_in_callback) or QUEUES.is_pending(launch.stream):
            QUEUES.submit(launch.stream, partial(self.execute, template, arguments))
            return
        self.execute(template, arguments, None)

    def execute(self, template: JobTemplate, arguments: Arguments, task: Task | None) -> None:
        template.run(template.executable.words(arguments.parameters), task)

    def assembly(self, launch: Launch) -> str:
        with deep_recursion():
            module, machine = optimised(self.module(launch).text, self.target)
            return str(machine.emit_assembly(module))

    def llvm_ir(self, launch: Launch) -> str:
        with deep_recursion():
            return str(optimised(self.module(launch).text, self.target)[0])

    def build_for(self, block: Dim3) -> Build:
        """Threads that index by their place in the block may gain from knowing its shape."""
        if (found := self.builds.get(block) or self.builds.get(None)) is not None:
            return found
        generic = self._build(None)  # which does nothing until it is asked
        may_specialise = self.options.opt and len(self.builds) < LIMITS.block_shapes
        if may_specialise and (cooperates(self.function) or generic.geometries.packs_rows(block)):
            return self.builds.setdefault(block, self._build(block))
        return self.builds.setdefault(None, generic)

    def _build(self, block: Dim3 | None) -> Build:
        assumptions = replace(self.assumptions, block=block)
        return Build(self.function, assumptions, self.options, self.settings, self.facts)

    def has_interiors(self, launch: Launch) -> bool:
        """If most threads of a launch have missed the interiors, code with none will be quicker next time."""
        known = self.templates.get(launch)
        if known and not known.executable.image.geometry.has_interiors:
            return False
        return (known.edges if known else 0) < LIMITS.excess_edge_threads

    def adopt_history(self, other: CpuProgram) -> None:
        """Make a new program choose its code as `other` would. It is then for `module`, and must not run."""
        self.builds = {block: self._build(block) for block in list(other.builds)}
        self.templates = other.templates.copy()

    def module(self, launch: Launch) -> Module:
        """Compile as the earlier launches dictate."""
        with deep_recursion():
            build = self.build_for(launch.block)
            return build.kernel.module(_geometry(build, launch, self.has_interiors(launch)))

    def template(self, launch: Launch) -> JobTemplate:
        known, has_interiors = self.templates.get(launch), self.has_interiors(launch)
        if known and known.executable.image.geometry.has_interiors == has_interiors:
            return known
        with deep_recursion():
            build = self.build_for(launch.block)
            executable = build.executable(_geometry(build, launch, has_interiors))
            if len(self.templates) >= _MAX_TEMPLATES:
                self.templates.clear()
            checks = build.kernel.checks if build.is_checked else None
            template = self.templates[launch] = JobTemplate(executable, launch, checks)
        return template
