"""The kernels that are derived from a user's, kept with it, and the way to launch one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from lanewise._backends.cpu import settings
from lanewise._depth import deep_recursion
from lanewise._ir.assumptions import NARROW_BYTES, Assumptions
from lanewise._ir.nodes import Number
from lanewise._passes.gradients.kernels import Differentiable
from lanewise._passes.gradients.signature import TABLES, DerivedKernel, further_numbers
from lanewise._runtime.devices.protocol import Arguments, Device, Launch, Program
from lanewise._runtime.devices.selection import CPU
from lanewise._runtime.launch.arguments import Bound
from lanewise._runtime.launch.variants import TypedKernel
from lanewise._runtime.memory.transfers import refuse_capture
from lanewise._runtime.memory.views import DeviceView
from lanewise.errors import TypingError

_MOST_KEYS = 512
_K = TypeVar("_K")
_V = TypeVar("_V")


def _remembered(table: dict[_K, _V], key: _K, make: Callable[[], _V]) -> _V:
    if (found := table.get(key)) is None:
        with deep_recursion():
            try:
                found = make()
            except RecursionError:
                raise TypingError(
                    "this kernel is nested too deeply to differentiate", hint="split it up"
                ) from None
        if len(table) >= _MOST_KEYS:
            table.clear()
        table[key] = found
    return found


class Derivatives:
    """All that has been derived from one translation of a kernel."""

    def __init__(self, typed: TypedKernel) -> None:
        self.marked = TypedKernel(typed.source, typed.types, differentiates=True)
        self._families: dict[tuple[Assumptions, Device], Family] = {}
        self._by_key: dict[tuple[object, ...], Family] = {}

    @classmethod
    def of(cls, typed: TypedKernel) -> Derivatives:
        if typed.derivatives is None:
            typed.derivatives = cls(typed)
        return cast(Derivatives, typed.derivatives)

    def family(self, bound: Bound, launch: Launch, device: Device) -> Family:
        def chosen() -> Family:
            assumptions = self.marked.assumptions(bound, launch, device)
            return _remembered(
                self._families, (assumptions, device), lambda: Family(self.marked, assumptions, device)
            )

        return _remembered(
            self._by_key, (bound.key, self.marked.is_disjoint(bound), launch.is_narrow, device), chosen
        )


class Family:
    """The derived kernels for one device and one variant."""

    def __init__(self, marked: TypedKernel, assumptions: Assumptions, device: Device) -> None:
        self.assumptions, self.device, self.options = assumptions, device, marked.options
        self.written = marked.written
        fuses = device is not CPU or settings.current().target.has_fma
        general = Assumptions(disjoint=assumptions.disjoint, narrow=assumptions.narrow)
        self.kernel = Differentiable(marked.function, general, fuses)
        self._made: dict[tuple[object, ...], Any] = {}
        self._programs: dict[tuple[object, ...], Program] = {}

    def derived(self, method: Callable[..., _V], *arguments: object) -> _V:
        """Return `method(kernel, *arguments)`, which is worked out only once."""
        return cast(
            _V, _remembered(self._made, (method, *arguments), lambda: method(self.kernel, *arguments))
        )

    def program(
        self, derived: DerivedKernel, summed: tuple[int, ...], is_disjoint: bool, is_narrow: bool
    ) -> Program:
        def compiled() -> Program:
            arrays, multiples = derived.function.arrays, dict(self.assumptions.multiples)
            shadows, tables = arrays[len(self.kernel.roots) : -len(TABLES)], arrays[-len(TABLES) :]
            for (number, is_wide), shadow in zip(derived.shadowed, shadows, strict=True):
                multiple = multiples.get(arrays[number].pointer, 1)
                multiples[shadow.pointer] = 4 if is_wide and multiple == 2 else multiple
            multiples |= {each.pointer: 8 for each in tables}
            assumptions = Assumptions(
                (*self.assumptions.constants, *((each.strides[0], 8) for each in tables)),
                tuple(multiples.items()),
                is_disjoint,
                is_narrow and self.assumptions.narrow,
                # A recording makes one launch at a time, and only it can use a shadow or what is varied.
                exclusive=tuple(each.pointer for each in (*shadows, *map(arrays.__getitem__, summed))),
                block_private=derived.block_private,
            )
            return self.device.compile(derived.function, assumptions, self.options)

        return _remembered(self._programs, (derived.function, summed, is_disjoint, is_narrow), compiled)


class KernelCall(NamedTuple):
    """A launch, apart from where its arrays lie."""

    family: Family
    launch: Launch
    parameters: Sequence[Number]
    overlapping: tuple[tuple[int, ...], ...]
    summed: tuple[int, ...] = ()  # the arrays that get a derivative from atomics

    def run(
        self,
        derived: DerivedKernel,
        arrays: Sequence[DeviceView | None],
        shadows: Sequence[DeviceView] = (),
        tables: Mapping[str, DeviceView] | None = None,
        blocks: range | None = None,
    ) -> None:
        """Launch a derived kernel, or only some of its `blocks`. An array that it ignores may be None."""
        family, launch, device = self.family, self.launch, self.family.device
        given = [(tables or {}).get(name) for name in TABLES]
        parameters = list(self.parameters)
        for array, view in zip(derived.function.arrays, arrays, strict=False):
            parameters[array.pointer] = view.address if view else 0
        sizes = [(each.address, each.layout.nbytes) if each else (0, 0) for each in given]
        first = blocks.start if blocks else 0
        wide = [each for each, (_, is_wide) in zip(shadows, derived.shadowed, strict=True) if is_wide]
        numbers = (
            (each.address, *each.layout.strides * is_wide)
            for each, (_, is_wide) in zip(shadows, derived.shadowed, strict=True)
        )
        parameters += further_numbers(numbers, sizes, first, launch.grid, launch.shared_bytes)
        views = [*arrays, *shadows, *given]
        ranges = [(*each.bounds, each.written) if each else (0, 0, None) for each in views]
        lengths = *(size for _, size in sizes), *(each.bounds[1] - each.bounds[0] for each in wide)
        is_narrow = max(lengths) <= NARROW_BYTES
        is_disjoint = all(len(group) == 1 for group in self.overlapping)
        program = family.program(derived, self.summed, is_disjoint, is_narrow)
        shared = derived.shared_bytes(launch.shared_bytes)
        if shared > launch.shared_bytes and not device.is_host:
            _require_room(derived, shared, device)
        launch = launch._replace(grid=(1, 1, len(blocks)) if blocks else launch.grid, shared_bytes=shared)
        with device.using([each.owner for each in views if each], 0, program) as order:
            refuse_capture(order, "a launch that is being differentiated")
            program.run(launch, Arguments(parameters, ranges, views, True, False))


def _require_room(derived: DerivedKernel, dynamic: int, device: Device) -> None:
    total = dynamic + sum(each.size or 0 for each in derived.function.allocations if each.space == "shared")
    if total > (limit := device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")):
        raise TypingError(
            f"with their gradients, the shared arrays take {total} bytes, and {device} allows {limit}",
            span=derived.function.span,
            hint="use smaller tiles",
        )
