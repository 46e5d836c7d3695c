"""Compiles one variant for one shape of block, unless the disk cache has the result."""

from __future__ import annotations

import gc
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

from lanewise._backends.cpu.abi.geometry import Geometries, Geometry
from lanewise._backends.cpu.abi.image import Image
from lanewise._backends.cpu.settings import Settings
from lanewise._depth import deep_recursion
from lanewise._dump import dump_for
from lanewise._forks import IMPORTING
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.digest import digest
from lanewise._ir.nodes import Function
from lanewise._lazy import cached_property
from lanewise._limits import LIMITS
from lanewise._options import Options
from lanewise._runtime.devices.cpu.jobs import Executable
from lanewise._runtime.devices.cpu.machine_code import machine_code, optimised, toolchain_settings
from lanewise._runtime.disk_cache import cached, installation

if TYPE_CHECKING:
    from lanewise._backends.cpu.compiler import Optimised
    from lanewise._backends.cpu.plan.plan import Plan
    from lanewise._passes.checking.interface import ArrayFacts

_T = TypeVar("_T")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Python's garbage collector would search a long kernel's IR again and again, and find little."""
    with deep_recursion():
        was_on = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_on:
                gc.enable()


class Build:
    """If the cache has all that a launch needs, the back end is not even imported. Hold `COMPILING`."""

    def __init__(
        self,
        function: Function,
        assumptions: Assumptions,
        options: Options,
        settings: Settings,
        facts: tuple[ArrayFacts, ...] | None,
    ) -> None:
        self.function, self.settings = function, settings
        self._inputs = assumptions, options, settings, facts
        self._executables: dict[Geometry, Executable] = {}
        self._plans: dict[Geometry, Plan] = {}

    @cached_property
    @_collector_paused()
    def kernel(self) -> Optimised:
        with IMPORTING:
            from lanewise._backends.cpu.compiler import Optimised

        return Optimised(self.function, *self._inputs)

    @cached_property
    def geometries(self) -> Geometries:
        return self._cached("geometries", lambda: self.kernel.geometries)

    def executable(self, geometry: Geometry) -> Executable:
        if geometry not in self._executables:
            image = self._cached(repr(geometry), partial(self._compiled, geometry))
            types = [each.type for each in (self.kernel if self.is_checked else self).function.parameters]
            self._executables[geometry] = Executable(image, types, partial(self._plan, geometry))
        return self._executables[geometry]

    @property
    def is_checked(self) -> bool:
        return self._inputs[-1] is not None

    def _plan(self, geometry: Geometry) -> Plan:
        """Messages need the plan. It comes out the same each time, but for the lines that it names."""
        if geometry not in self._plans:
            with _collector_paused():
                self._plans[geometry] = self.kernel.plan(geometry)
        return self._plans[geometry]

    @_collector_paused()
    def _compiled(self, geometry: Geometry) -> Image:
        module, target = self.kernel.module(geometry), self.settings.target
        self._plans[geometry] = module.plan
        if dump := self.kernel.dump:
            final, machine = optimised(module.text, target)
            dump.write("optimised.ll", str(final))
            dump.write("assembly.s", machine.emit_assembly(final))
        return module.image(machine_code(module.text, target))

    @cached_property
    def _key(self) -> tuple[str, ...]:
        settings = toolchain_settings(self.settings.target)
        return installation(), *settings, repr((self._inputs, LIMITS)), digest(self.function)

    def _cached(self, part: str, make: Callable[[], _T]) -> _T:
        if self.is_checked or self.settings.verify or dump_for(self.function.name):  # these need the passes
            return make()
        return cast(_T, pickle.loads(cached((*self._key, part), lambda: pickle.dumps(make()))))
