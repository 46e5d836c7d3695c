"""Copies that stand for host arrays during a launch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Protocol

import numpy as np

from lanewise._analysis.alignment import WIDEST
from lanewise._runtime.addresses import HostArray, address_of, bounds_of, host_array, overlap_groups
from lanewise._runtime.devices.protocol import Device
from lanewise._runtime.devices.written_bytes import WrittenBytes
from lanewise._runtime.launch.arguments import Bound, is_plain_tuple, with_items
from lanewise._runtime.launch.directions import ArgHint, In, Out
from lanewise._runtime.launch.variants import TypedKernel
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord, array_over
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.classes import built_in_value
from lanewise._types.compounds import RecordType
from lanewise._types.instances import Wrapped
from lanewise._types.typeof import typeof


def stage(
    typed: TypedKernel, given: tuple[Any, ...], bound: Bound, device: Device, stream: int
) -> Copies | None:
    """Copy the host arrays of a launch, or return None if the kernel can use them in place.

    Arrays are numbered in the order of their parameters.
    """
    arguments, separates = bound.values, typed.options.separate_host_arrays and not typed.is_disjoint(bound)
    if device.is_host and not separates and arguments is given:  # so none of them has a wrapper
        return None
    origins = list(_origins(given, arguments, None)) if separates or arguments is not given else []
    hints = [(number, hint) for number, (_, hint) in enumerate(origins) if hint is not None]
    inputs, outputs, wrapped = (
        {number for number, hint in hints if isinstance(hint, cls)} for cls in (In, Out, ArgHint)
    )
    apart = set(wrapped) if wrapped and not typed.is_disjoint(bound) else set()
    if separates:  # Numba uses mapped arrays and other libraries' arrays in place
        apart.update(number for number, (origin, _) in enumerate(origins) if _is_array(origin))
    if device.is_host:
        apart.update(inputs.intersection(typed.written))

    steps = list[_Step]()
    if apart:
        steps.append(_Separation(arguments, apart, inputs))
        arguments = steps[-1].arguments
    if not device.is_host:
        steps.append(_Upload(arguments, device, stream, set(typed.written) - inputs, outputs))
    elif outputs and typed.options.check:
        steps.append(_Unwritten(arguments, device, stream, outputs))
    return Copies(steps) if steps else None


class _Step(Protocol):
    arguments: Sequence[Any]

    def copy_back(self) -> None: ...


class Copies:
    """The arguments of a launch after each kind of copying that it needs."""

    def __init__(self, steps: Sequence[_Step]) -> None:
        self._steps = steps
        self.arguments = steps[-1].arguments  # with the copies in place of the host arrays

    def copy_back(self) -> None:
        """Wait for the kernel, and bring the host arrays up to date."""
        for step in reversed(self._steps):
            step.copy_back()


class _Upload:
    """Copies of host arrays on a device. Arrays that share memory on the host do so there."""

    def __init__(
        self, arguments: Sequence[Any], device: Device, stream: int, written: Set[int], outputs: Set[int]
    ) -> None:
        self._device, self._stream, self._written, self._outputs = device, stream, written, outputs
        self._hosts = _hosts(arguments)
        self._bounds = {number: bounds_of(host) for number, host in self._hosts.items()}
        self._copies: dict[int, DeviceView] = {}
        for group in self._overlapping():
            self._upload(group)
        self.arguments = _replaced(arguments, self._copies)

    def copy_back(self) -> None:
        try:
            for number in self._hosts.keys() & self._written:
                transfers.download(self._hosts[number], self._copies[number], self._stream, will_wait=True)
        finally:
            self._device.synchronize(self._stream)

    def _overlapping(self) -> list[list[int]]:
        """Return the numbers of the arrays, in groups that share memory."""
        numbers = list(self._hosts)
        groups = overlap_groups(self._bounds[number] for number in numbers)
        return [[numbers[at] for at in group] for group in groups]

    def _upload(self, group: list[int]) -> None:
        hosts = [self._hosts[number] for number in group]
        layout = ArrayLayout.of(hosts[0])
        if len(group) == 1 and (hosts[0].flags.forc or not layout.may_overlap_itself):
            copies = [DeviceView.allocate(self._device, layout.packed(), self._stream)]
            if group[0] not in self._outputs:
                transfers.upload(copies[0], hosts[0], self._stream, will_wait=True)
        else:
            lows, highs = zip(*(self._bounds[number] for number in group), strict=True)
            low, high = min(lows), max(highs)
            lead = low % WIDEST  # keeps each array's alignment
            whole = DeviceView.allocate(self._device, _bytes(lead + high - low), self._stream)
            used = whole._replace(address=whole.address + lead, layout=_bytes(high - low))
            transfers.upload(used, host_array(low, used.layout, hosts), self._stream, will_wait=True)
            shift = used.address - low
            copies = [
                whole._replace(address=address_of(host) + shift, layout=ArrayLayout.of(host))
                for host in hosts
            ]
        for number, host, copy in zip(group, hosts, copies, strict=True):
            self._copies[number] = copy if host.flags.writeable else copy._replace(readonly=True)


class _Separation:
    """Numba's way with NumPy arguments: each is a copy of its own, and they are copied back in order."""

    def __init__(self, arguments: Sequence[Any], apart: Set[int], inputs: Set[int]) -> None:
        hosts = {number: host for number, host in _hosts(arguments).items() if number in apart}
        copies = {number: host.copy(order="K") for number, host in hosts.items()}
        for number, copy in copies.items():
            copy.flags.writeable = hosts[number].flags.writeable
        self._pairs = [(host, copies[number]) for number, host in hosts.items() if number not in inputs]
        self.arguments = _replaced(arguments, copies)

    def copy_back(self) -> None:
        for host, copy in self._pairs:
            if host.flags.writeable:
                np.copyto(host, copy)


class _Unwritten:
    """Shows `cuda.Out` arrays to checking mode as new memory, which is what they are on a GPU."""

    def __init__(self, arguments: Sequence[Any], device: Device, stream: int, outputs: Set[int]) -> None:
        self._device, self._stream, views = device, stream, {}
        for number, host in _hosts(arguments).items():
            if number in outputs:
                view = DeviceView.register(device, host)
                views[number] = view._replace(written=WrittenBytes(view.address, view.layout))
        self.arguments = _replaced(arguments, views)

    def copy_back(self) -> None:
        self._device.synchronize(self._stream)


def _origins(given: Any, adopted: Any, hint: ArgHint | None) -> Iterator[tuple[Any, ArgHint | None]]:
    """Yield what the caller gave for each array, and the wrapper round it."""
    if isinstance(given, ArgHint):
        yield from _origins(given.value, adopted, given)
    elif isinstance(adopted, Wrapped):
        yield from _origins(built_in_value(given), adopted[0], hint)
    elif isinstance(adopted, list) or (is_plain_tuple(given) and is_plain_tuple(adopted)):
        for item, adopted_item in zip(given, adopted, strict=True):
            yield from _origins(item, adopted_item, hint)
    else:
        yield from ((given, hint) for _ in arrays_among([adopted]))


def _hosts(arguments: Sequence[Any]) -> dict[int, HostArray]:
    arrays = enumerate(arrays_among(arguments))
    return {number: np.asarray(array) for number, array in arrays if not isinstance(array, DeviceNDArray)}


def _replaced(arguments: Sequence[Any], copies: Mapping[int, HostArray | DeviceView]) -> Any:
    return _with_copies(tuple(arguments), map(copies.get, itertools.count()))


def _with_copies(value: Any, copies: Iterator[HostArray | DeviceView | None]) -> Any:
    """This is no inner function, whose reference to itself would keep the copies until a collection."""
    if is_plain_tuple(value):
        return with_items(value, [_with_copies(item, copies) for item in value])
    if not _is_array(value) or (copy := next(copies)) is None:
        return value
    if isinstance(copy, DeviceView):
        return array_over(copy, DeviceRecord if isinstance(value, np.void) else DeviceNDArray)
    return copy[()] if isinstance(value, np.void) else copy


def _bytes(count: int) -> ArrayLayout:
    return ArrayLayout.dense([count], np.dtype(np.uint8))


def _is_array(value: object) -> bool:
    if isinstance(value, np.void):
        return isinstance(typeof(value), RecordType)
    return isinstance(value, (np.ndarray, DeviceNDArray))


def arrays_among(values: Iterable[Any]) -> Iterator[HostArray | DeviceNDArray]:
    """Yield the arrays of some adopted arguments, in the order of their parameters."""
    for value in values:
        if is_plain_tuple(value):
            yield from arrays_among(value)
        elif _is_array(value):
            yield value
