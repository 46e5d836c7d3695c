"""Follows a function's launches and copies, to learn which memory depends on its arguments.

Both modes are built on this. Their own work goes on the default stream, which orders it with all the user's.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from lanewise._passes.gradients.activity import Refusal
from lanewise._passes.gradients.kernels import Flow, Situation
from lanewise._runtime.addresses import HostArray, address_of, overlap_groups
from lanewise._runtime.devices.cpu.device import HostBuffer
from lanewise._runtime.devices.protocol import Device, Launch
from lanewise._runtime.gradients.elementwise import can_convert, converted
from lanewise._runtime.gradients.memories import Memory, Place, State, is_own
from lanewise._runtime.gradients.programs import Derivatives, KernelCall
from lanewise._runtime.gradients.shadows import has_floats
from lanewise._runtime.launch.arguments import Bound
from lanewise._runtime.launch.matching import apply_conversions
from lanewise._runtime.launch.staging import arrays_among
from lanewise._runtime.launch.variants import TypedKernel, Variant
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.arrays import DeviceNDArray, view_of
from lanewise._runtime.memory.recorders import ACTIVE, recorders, unseen
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.dtypes import scalar_types
from lanewise.errors import UnsupportedError

_TO_HOST = (
    "this array depends on the arguments of the function that is being differentiated, so taking it {} would "
    "lose its gradient. Go on with kernels, or take `diff.stop(array)` if no gradient is meant"
)
_REINTERPRETED = Refusal(
    "an array of floats was viewed as another type, as a bitcast does, and bits have no gradient",
    None,
    "convert it in a kernel, or view `diff.stop(array)`",
)
_FAILED = Refusal(
    "a launch that wrote this array stopped with an error, so the array has no gradient",
    None,
    "fill the whole array again, or use a new one",
)
_P = ParamSpec("_P")
_T = TypeVar("_T")
_R = TypeVar("_R", bound="Recording")


def _privately(method: Callable[Concatenate[_R, _P], _T]) -> Callable[Concatenate[_R, _P], _T]:
    def locked(self: _R, /, *arguments: _P.args, **keywords: _P.kwargs) -> _T:
        with self.lock, unseen():
            return method(self, *arguments, **keywords)

    return locked


class Recording:
    def __init__(self) -> None:
        self.memories: WeakKeyDictionary[Any, Memory] = WeakKeyDictionary()  # by their buffers
        self.lock, self.thread = threading.RLock(), threading.get_ident()

    # What the two modes define.

    def _launch(
        self, call: KernelCall, situation: Situation, views: Sequence[DeviceView], places: Sequence[Place]
    ) -> None:
        """Make a launch that `_wants`, and call `_settle` before it."""
        raise NotImplementedError

    def _copy(self, target: Place, source: Place | None) -> None:
        """Deal with a copy that is about to be made. The source is None if it has no derivative."""
        raise NotImplementedError

    def _begin(self, memory: Memory) -> None:
        """Note that a memory is about to get a derivative, where it had none."""

    def _wants(self, views: Sequence[DeviceView], written: Iterable[int]) -> bool:
        return any(memory and memory.state.depends for memory in map(self.known, views))

    # What the runtime calls.

    def allocated(self, view: DeviceView) -> None:
        pass

    @_privately
    def leaving(self, view: DeviceView, is_shared: bool) -> None:
        state = self.state_of(view)
        if state.refusal:
            raise state.refusal.error()
        if state.scalars:
            raise TypeError(_TO_HOST.format("to another library" if is_shared else "to the host"))
        if is_shared and is_own(view):
            memory = self.place(view).memory
            memory.release()
            memory.is_foreign = True

    @_privately
    def copying(self, target: DeviceView, source: DeviceView | HostArray) -> None:
        self.copy(target, source)

    def converted(self, view: DeviceView, dtype: np.dtype[Any]) -> DeviceView | None:
        is_ours = self.state_of(view).depends and can_convert(view.layout.dtype, dtype)
        return converted(view, dtype) if is_ours else None

    def launching(self, variant: Variant, launch: Launch, bound: Bound) -> bool:
        typed, everyone = variant.kernel, [each for each in recorders() if isinstance(each, Recording)]
        if self is not everyone[0]:  # the first answers for all
            return False
        views = _views(bound, typed, variant.device)
        wanting = [each for each in everyone if each._is_concerned(views, typed.written)]
        if len(wanting) > 1:
            raise UnsupportedError(NESTED)
        if wanting:
            wanting[0]._intercept(variant, launch._replace(stream=0), bound)
        return bool(wanting)

    @_privately
    def _is_concerned(self, views: Sequence[DeviceView], written: Sequence[int]) -> bool:
        for number in written:
            self._changing(views[number])
        return self._wants(views, written)

    @_privately
    def _intercept(self, variant: Variant, launch: Launch, bound: Bound) -> None:
        derivatives, device = Derivatives.of(variant.kernel), variant.device
        marked, parameters = derivatives.marked, list(bound.parameters)
        apply_conversions(variant.conversions, parameters)
        views, family = _views(bound, marked, device), derivatives.family(bound, launch, device)
        if not marked.options.check:
            for written in filter(None, (views[number].written for number in marked.written)):
                written.fill()
        self.launch(
            KernelCall(family, launch, parameters + marked.captured.parameters, _overlapping(views)), views
        )

    # What the modes share.

    @contextmanager
    def watching(self) -> Iterator[None]:
        with unseen(False):
            ACTIVE.append(self)
            try:
                yield
            finally:
                ACTIVE.remove(self)

    def known(self, view: DeviceView) -> Memory | None:
        return self.memories.get(view.owner) if is_own(view) else None

    def place(self, view: DeviceView) -> Place:
        if (memory := self.known(view)) is None and is_own(view):
            buffer = cast(HostBuffer, view.owner)
            memory = self.memories[buffer] = Memory(
                view.device, buffer.address, buffer.size, is_foreign=buffer.is_shared
            )
        elif memory is None:
            low, high = view.bounds
            memory = Memory(view.device, low, high - low, is_foreign=True)
        return Place(memory, view.address - memory.address, view.layout)

    def state_of(self, view: DeviceView) -> State:
        """Return how one array depends on the arguments. Others in its buffer may hold other fields."""
        memory, types = self.known(view), scalar_types(view.layout.dtype)
        if memory is None or not view.layout.nbytes:
            return State()
        held, refusal = memory.state.scalars, memory.state.refusal
        if memory.state.is_misread(Place(memory, view.address - memory.address, view.layout)):
            return State(refusal=refusal or _REINTERPRETED)
        return State(types if held and has_floats(view.layout.dtype) else frozenset(), refusal)

    def launch(self, call: KernelCall, views: Sequence[DeviceView]) -> None:
        varied = tuple(number for number, view in enumerate(views) if self.state_of(view).scalars)
        places = list(map(self.place, views))
        try:
            self._launch(call, Situation(varied, call.overlapping), views, places)
        except Exception:  # which the function may catch
            for number in call.family.written:
                places[number].memory.state |= State(refusal=_FAILED)
            raise

    def copy(self, target: DeviceView, source: DeviceView | HostArray) -> None:
        state = self.state_of(source) if isinstance(source, DeviceView) else State()
        self._changing(target)
        if not (target.layout.nbytes and (state.depends or self.state_of(target).depends)):
            return
        place = self.place(target)
        state = state | place.varied if state.scalars else state
        if place.memory.state.is_misread(place) and not place.is_whole:  # it may overwrite half of a float
            self._spread(place, State(refusal=_REINTERPRETED))
        self._spread(place, state)
        self._copy(place, self.place(source) if isinstance(source, DeviceView) and state.scalars else None)
        if place.is_whole:
            place.memory.state = state

    def _changing(self, view: DeviceView) -> None:
        if memory := self.known(view):
            memory.changing(*view.bounds)

    def _settle(self, flow: Flow, views: Sequence[DeviceView], places: Sequence[Place]) -> None:
        """Bring the states of the arrays that a launch writes up to date."""
        refusals = [self.state_of(each).refusal for each in views]
        for number, sources in flow.sources.items():
            self._changing(views[number])
            refusal = flow.refusals.get(number) or next(
                filter(None, (refusals[each] for each in sorted(sources))), None
            )
            state = State(refusal=refusal)
            self._spread(places[number], state | places[number].varied if number in flow.varied else state)

    def _spread(self, place: Place, state: State) -> None:
        memory = place.memory
        if not (state.depends and place.layout.nbytes):
            return
        if memory.is_foreign:
            raise state.refusal.error() if state.refusal else TypeError(_INTO_FOREIGN)
        if state.scalars and not memory.state.scalars:
            self._begin(memory)
        memory.state |= state


NESTED = (
    "a function that is being differentiated cannot itself call `diff.vjp` or `diff.jvp` on the same arrays"
)
_INTO_FOREIGN = (
    "a value that depends on the arguments of the function that is being differentiated would go into memory "
    "that the host or another library can read, and lose its gradient there. Write it to a new device array"
)


def _views(bound: Bound, typed: TypedKernel, device: Device) -> list[DeviceView]:
    views = []
    for array in arrays_among((*bound.values, *typed.captured.values)):
        if isinstance(array, DeviceNDArray):
            views.append(view_of(array))
        else:
            host = np.asarray(array)
            views.append(DeviceView(device, address_of(host), ArrayLayout.of(host), (host,)))
    return views


def _overlapping(views: Sequence[DeviceView]) -> tuple[tuple[int, ...], ...]:
    """Return the groups of arrays that share memory, and those that overlap themselves."""
    groups = overlap_groups(view.bounds for view in views)
    repeats = [view.layout.nbytes and view.layout.may_overlap_itself for view in views]
    return tuple(sorted(tuple(each) for each in groups if len(each) > 1 or repeats[each[0]]))
