"""All that is worked out once for the launches of a kernel whose arguments look alike."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._runtime.arguments import Span
from lanewise._runtime.device import Device, Program
from lanewise._runtime.devices.selection import require_same
from lanewise._runtime.launch.matching import Types, conversions
from lanewise._runtime.launch.overloads import Overload
from lanewise._runtime.launch.specialisation import are_disjoint, check_usage
from lanewise._runtime.memory.traits import Form


class Plan:
    def __init__(
        self,
        overload: Overload,
        given: Types,
        forms: Sequence[Form],
        device: Device,
        narrow_grid: bool,
        separates: bool,
    ) -> None:
        self.overload = overload
        self._separates = separates
        self.device = device
        self.conversions = conversions(given, overload.argument_types)
        self.captured_parameters = overload._captured_parameters
        self.readings = overload._readings if overload._readings.log else None
        self.latest = overload._latest
        self._forms = [*forms, *overload._captured_forms]
        self._narrow = narrow_grid and all(form.narrow for form in self._forms)
        self._programs: dict[bool, Program] = {}
        for usage, form in zip(overload._usages, self._forms, strict=True):
            require_same(device, form.device or device, f"the array `{usage.array.name}`")
            check_usage(usage, form)
        self.shared_room = (
            device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - overload.shared_mem_per_block
        )
        # The arrays' places at the latest launch, and its program. One tuple, so that threads never mix two.
        self.recent: tuple[list[Span] | None, Program | None] = None, None

    def program_for(self, spans: list[Span]) -> Program | None:
        """Return the variant for arrays at these places, or None if host arrays must be separated first."""
        overload = self.overload
        everything = spans + overload._captured_spans
        disjoint = are_disjoint(everything, overload._written)
        if self._separates and not disjoint:
            return None
        program = self._programs.get(disjoint)
        if program is None:
            program = overload._variant(self.device, self._forms, disjoint, self._narrow)
            self._programs[disjoint] = program
        if overload._options.check and hasattr(program, "over"):
            program = program.over(everything)
        else:
            for index in overload._written:
                if coverage := everything[index][2]:
                    coverage.fill()
        self.recent = spans, program
        return program
