"""A kernel that is translated for one tuple of argument types, and the programs that are compiled from it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lanewise._analysis.usage import array_usage, steering_parameters
from lanewise._forks import IMPORTING
from lanewise._frontend.function import SourceFunction, declaration_of
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import NARROW_COUNT, Assumptions
from lanewise._language.readings import Readings
from lanewise._limits import LIMITS
from lanewise._options import checks_by_default, running_coverage, stops_at_errors
from lanewise._runtime.devices.protocol import Device, Launch, Program
from lanewise._runtime.devices.selection import CPU, require_same
from lanewise._runtime.launch.arguments import Bound, bind
from lanewise._runtime.launch.configuration import MAX_STATIC_SHARED_BYTES, typical_launch
from lanewise._runtime.launch.matching import Conversion, apply_conversions, conversions
from lanewise._runtime.launch.specialisation import (
    are_disjoint,
    assumptions_for,
    check_usage,
    declared_traits,
    generic_traits,
    natural_alignment,
)
from lanewise._runtime.memory.traits import ArrayTraits
from lanewise._types.parameters import array_types, has_pointers
from lanewise._types.ranking import Types
from lanewise._types.typeof import typeof
from lanewise.errors import TypingError

_MOST_KEYS = 512
_STATIC_LIMITS: dict[ir.Space, tuple[int, str]] = {
    "shared": (MAX_STATIC_SHARED_BYTES, "dynamic shared memory may be larger: `cuda.shared.array(0, dtype)`"),
    # The copies for all the lanes of a gang must fit 32-bit offsets. A GPU allows far less.
    "local": (32 * 2**20, "pass in an array with a row for each thread"),
}

# Each is told of the first launch of a kernel with each kind of arguments. `lanewise explain` adds one.
watchers: list[Callable[[TypedKernel, Bound, Launch], None]] = []


class TypedKernel:
    """A kernel's IR for one tuple of argument types. Users see it as an `Overload`."""

    def __init__(
        self, source: SourceFunction, types: Types, differentiates: bool = False, observer: Any = None
    ) -> None:
        with IMPORTING:
            from lanewise._frontend.kernel import translate  # loads all the builtins
            from lanewise._passes.aligned_atomics import require_aligned_atomics

        self.source, self.declaration, self.types = source, declaration_of(source), types
        self.options = options = self.declaration.options
        if checks_by_default() if options.check is None else options.check:
            self.options = replace(options, check=True, boundscheck=True)
        self.readings = Readings()
        self.function = translate(source, types, self.options, self.readings, differentiates, observer)
        if os.environ.get("LANEWISE_BOUNDSCHECK") == "0" and options.boundscheck is None:
            with IMPORTING:
                from lanewise._passes.confine import confine_accesses

            self.function = confine_accesses(self.function)
        for space, (limit, hint) in _STATIC_LIMITS.items():
            self._require_room(space, limit, hint)

        # Arrays are numbered in the order of the parameters: the arguments, and then the captured ones.
        self.captured = bind(self.function.captured, source.py_func)
        self.array_types = array_types(types) + [traits.type for traits in self.captured.traits]
        self.takes_pointers = has_pointers(*types)
        multiples = [natural_alignment(each.dtype.dtype) for each in self.array_types]
        self.function = require_aligned_atomics(self.function, multiples)
        self.usages = array_usage(self.function)
        self.written = [number for number, usage in enumerate(self.usages) if usage.is_written]
        self._steering = steering_parameters(self.function)

        self.latest: dict[Device, tuple[Program, Launch]] = {}
        self._programs: dict[Device, dict[Assumptions, Program]] = {}
        self._variants: dict[tuple[object, ...], Variant] = {}
        self.is_watched = bool(self.function.breakpoint or stops_at_errors() or running_coverage())
        self.watched: dict[object, TypedKernel] = {}  # the translations that `watching/` runs instead
        self.derivatives: Any = None  # whatever `_runtime/gradients` has made of this kernel

    def is_disjoint(self, bound: Bound) -> bool:
        """Return whether no array that the kernel writes overlaps another."""
        ranges = bound.ranges + self.captured.ranges
        return len(ranges) < 2 or are_disjoint(ranges, self.written)

    def counts(self, bound: Bound) -> tuple[int, ...]:
        """Return the positions of the integers that steer the kernel, and have always been small."""
        given = bound.parameters
        return tuple([at for at in self._steering if at < len(given) and 0 <= given[at] <= NARROW_COUNT])

    def conversions(self, bound: Bound) -> list[Conversion]:
        return conversions(tuple(map(typeof, bound.values)), self.types)

    def variant(self, bound: Bound, launch: Launch, device: Device) -> Variant:
        """Return what runs a launch with these arguments, or raise an error if nothing can."""
        # A count that was once large or negative is left out for good, or each mix would need a variant.
        counts = self._steering = self.counts(bound)
        key = bound.key, self.is_disjoint(bound), launch.is_narrow, counts, device
        variant = self._variants.get(key)
        if variant is None:
            variant = self._new_variant(bound, launch, device, counts)
            if len(self._variants) >= _MOST_KEYS:
                self._variants.clear()
            self._variants[key] = variant
            for watcher in watchers:
                watcher(self, bound, launch)
        if launch.shared_bytes > variant.shared_room:
            raise ValueError(
                f"the launch asks for {launch.shared_bytes} bytes of dynamic shared memory, and a block of "
                f"this kernel can have at most {variant.shared_room} on {device}"
            )
        return variant

    def assumptions(
        self, bound: Bound, launch: Launch, device: Device, counts: tuple[int, ...] = ()
    ) -> Assumptions:
        """Return all the facts about a launch that are worth compiling in."""
        arrays = bound.traits + self.captured.traits
        narrow = launch.is_narrow and all(traits.narrow for traits in arrays)
        # A conversion may change a number, or move those after it.
        counts = () if counts and self.conversions(bound) else counts
        facts = self._for_arrays(arrays, device)
        return replace(facts, disjoint=self.is_disjoint(bound), narrow=narrow, counts=counts)

    def choice(self, bound: Bound, launch: Launch, device: Device, counts: tuple[int, ...]) -> Assumptions:
        """Return the assumptions that a launch gets, which are fewer past the limit on variants."""
        assumptions = self.assumptions(bound, launch, device, counts)
        programs = self._programs.get(device, {})
        if assumptions not in programs and len(programs) >= LIMITS.specialised_variants:
            arrays = map(generic_traits, bound.traits + self.captured.traits, self.array_types)
            generic = assumptions_for(self.usages, list(arrays), False)
            assumptions = replace(generic, disjoint=assumptions.disjoint, narrow=assumptions.narrow)
        return assumptions

    def known_program(self, assumptions: Assumptions, device: Device) -> Program | None:
        return self._programs.get(device, {}).get(assumptions)

    def example(self, device: Device) -> tuple[Program, Launch]:
        """Return the latest launch on a device, or else a typical one for arrays of the declared types."""
        if device in self.latest:
            return self.latest[device]
        assumptions = self._for_arrays(list(map(declared_traits, self.array_types)), device)
        return self._program(assumptions, device), typical_launch(self.function)

    def static_bytes(self, space: ir.Space) -> int:
        total = 0
        for allocation in self.function.allocations:
            if allocation.space == space and allocation.size:
                total += -total % allocation.alignment + allocation.size
        return total

    def _new_variant(self, bound: Bound, launch: Launch, device: Device, counts: tuple[int, ...]) -> Variant:
        arrays = bound.traits + self.captured.traits
        for usage, traits in zip(self.usages, arrays, strict=True):
            require_same(device, traits.device or device, f"the array `{usage.array.name}`")
            check_usage(usage, traits)
        return Variant(
            self,
            device,
            self._program(self.choice(bound, launch, device, counts), device),
            self.conversions(bound),
            device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") - self.static_bytes("shared"),
            (device is CPU or not device.is_host)
            and not (self.options.check or self.readings.log or self.takes_pointers),
        )

    def _for_arrays(self, arrays: Sequence[ArrayTraits], device: Device) -> Assumptions:
        return assumptions_for(self.usages, arrays, wide_accesses=not device.is_host)

    def _program(self, assumptions: Assumptions, device: Device) -> Program:
        programs = self._programs.setdefault(device, {})
        if assumptions not in programs:
            programs.setdefault(assumptions, device.compile(self.function, assumptions, self.options))
        return programs[assumptions]

    def _require_room(self, space: ir.Space, limit: int, hint: str) -> None:
        if (total := self.static_bytes(space)) > limit:
            arrays = [allocation for allocation in self.function.allocations if allocation.space == space]
            raise TypingError(
                f"the kernel's {space} arrays take {total} bytes, and the limit is "
                f"{limit} ({limit // 1024} KiB)",
                span=max(arrays, key=lambda allocation: allocation.size or 0).span,
                hint=hint,
            )


class Variant(NamedTuple):
    """A program, and what turns one kind of arguments into its parameters."""

    kernel: TypedKernel
    device: Device
    program: Program
    conversions: list[Conversion]  # of numbers, to the types of a declared signature
    shared_room: int  # the most dynamic shared memory that a block can have
    is_repeatable: bool  # whether `shortcuts.py` may run it again

    def run(self, launch: Launch, bound: Bound) -> None:
        """Complete the parameters in `bound`, and hand them to the program."""
        kernel = self.kernel
        apply_conversions(self.conversions, bound.parameters)
        if kernel.captured.ranges:
            bound.extend(kernel.captured)
        if not kernel.options.check:  # a checked kernel notes each byte that it writes
            for number in kernel.written:
                if (written := bound.ranges[number][2]) and not written.is_whole:
                    written.fill()
        kernel.latest[self.device] = self.program, launch
        self.program.run(launch, bound)
