"""Launches in checking mode: chooses the checks that suit the arrays, and raises what they have found."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

from lanewise._analysis.pointers import written_parameters
from lanewise._backends.cpu import settings
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function
from lanewise._options import Options
from lanewise._passes.checking.instrument import Checks
from lanewise._passes.checking.interface import ArrayFacts, State
from lanewise._passes.checking.ownership import owning_axes
from lanewise._runtime.addresses import overlap_groups
from lanewise._runtime.devices.cpu.findings import Findings, wrap_warning
from lanewise._runtime.devices.cpu.jobs import JobTemplate
from lanewise._runtime.devices.cpu.program import CpuProgram
from lanewise._runtime.devices.cpu.queues import Task
from lanewise._runtime.devices.cpu.shadows import (
    ArrayArgument,
    ShadowMemory,
    Tables,
    array_arguments,
    is_sparse,
)
from lanewise._runtime.devices.protocol import Arguments, Launch
from lanewise._runtime.layout import ArrayLayout
from lanewise.errors import LanewiseWarning

_Places: TypeAlias = list[tuple[int, ArrayLayout]]  # the address and the layout of each array


class _WithArrays(Arguments):
    def __init__(self, plain: Arguments, arrays: Sequence[ArrayArgument], places: _Places) -> None:
        super().__init__(
            plain.parameters, plain.ranges, plain.values, plain.has_host_arrays, plain.has_mapped_arrays
        )
        self.arrays, self.places = arrays, places


class CheckedProgram:
    """One variant of a kernel, which is compiled again for each set of facts about its arrays."""

    def __init__(self, function: Function, assumptions: Assumptions, options: Options) -> None:
        self.function, self.assumptions, self.options = function, assumptions, options
        self.settings = settings.current()
        written = written_parameters(function)
        self.written = {number for number, array in enumerate(function.arrays) if array.pointer in written}
        self.owning_axes = owning_axes(function, assumptions) if written else []
        self.recorded: set[int] = set()  # the arrays that have ever come with a record of their written bytes
        self.programs: dict[tuple[ArrayFacts, ...], _Instrumented] = {}
        self.latest = tuple(ArrayFacts(number) for number in range(len(function.arrays)))
        self._known: tuple[object, tuple[ArrayFacts, ...]] = (
            None,
            (),
        )  # facts, after all that they follow from

    def run(self, launch: Launch, arguments: Arguments) -> None:
        arrays = array_arguments(self.function, arguments)
        places = [(each.address, each.layout) for each in arrays]
        long_axes = {axis for axis in range(3) if launch.grid[axis] * launch.block[axis] > 1}
        for number, array in enumerate(arrays):
            if array.written and array.written.has_gaps():
                self.recorded.add(number)
        (known, facts), given = self._known, (places, long_axes, len(self.recorded))
        if given != known:
            self._known = given, (facts := self._facts(long_axes, arrays))
        self.latest = facts
        self._program(facts).run(launch, _WithArrays(arguments, arrays, places))

    def assembly(self, launch: Launch) -> str:
        return self._program(self.latest).assembly(launch)

    def llvm_ir(self, launch: Launch) -> str:
        return self._program(self.latest).llvm_ir(launch)

    def _program(self, facts: tuple[ArrayFacts, ...]) -> _Instrumented:
        if facts not in self.programs:
            self.programs.setdefault(facts, _Instrumented(self, facts))
        return self.programs[facts]

    def _facts(self, long_axes: set[int], arrays: Sequence[ArrayArgument]) -> tuple[ArrayFacts, ...]:
        facts: dict[int, ArrayFacts] = {}
        for group in overlap_groups((each.low, each.high) for each in arrays):
            first, *others = group
            if self.written.isdisjoint(group):
                facts |= {number: ArrayFacts(number, is_private=True) for number in group}
            elif (
                not others
                and self.owning_axes[first] >= (long_axes or {0})
                and not arrays[first].layout.may_overlap_itself
            ):
                facts[first] = ArrayFacts(first, is_private=True)
            else:
                facts |= dict.fromkeys(group, ArrayFacts(first, is_sparse([arrays[each] for each in group])))
        return tuple(
            facts[number]._replace(has_record=True) if number in self.recorded else facts[number]
            for number in sorted(facts)
        )


class _Instrumented(CpuProgram):
    def __init__(self, owner: CheckedProgram, facts: tuple[ArrayFacts, ...]) -> None:
        super().__init__(owner.function, owner.assumptions, owner.options)
        self.settings, self.target, self.facts = owner.settings, owner.settings.target, facts
        self.warned: dict[str, dict[Any, Any]] = {}  # for each file, what Python's filters have let through
        self._latest: tuple[Checks, _Places, Tables] | None = None

    def execute(self, template: JobTemplate, arguments: Arguments, task: Task | None) -> None:
        launch, checks = template.launch, self.build_for(template.launch.block).kernel.checks
        assert checks
        assert isinstance(arguments, _WithArrays)
        latest = self._latest
        if not (latest and latest[0] is checks and latest[1] == arguments.places):
            latest = self._latest = checks, arguments.places, Tables(checks, arguments.arrays)
        memory = ShadowMemory(checks, launch, arguments.arrays, latest[2])
        try:
            template.run(template.executable.words(arguments.parameters + memory.inputs), task)
        except Exception:
            if not memory.state[State.FINDING]:  # or else this may be the result of an unwritten read
                raise
        finally:
            memory.free()
        if memory.state[State.FINDING]:
            raise Findings(checks, launch, memory).error()
        for span, word in checks.wraps.items():
            if memory.state[word]:
                registry = self.warned.setdefault(span.file, {})
                warnings.warn_explicit(
                    wrap_warning(span), LanewiseWarning, span.file, span.line, registry=registry
                )
