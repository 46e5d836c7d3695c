"""Copies that stand for host arrays during a launch."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lanewise._analysis.alignment import WIDEST
from lanewise._runtime.addresses import HostArray, address_of, bounds_of, host_array
from lanewise._runtime.devices.protocol import Device
from lanewise._runtime.launch.arguments import Bound, with_items
from lanewise._runtime.launch.variants import TypedKernel
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord, array_over
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.classes import built_in_value
from lanewise._types.compounds import RecordType
from lanewise._types.instances import Wrapped
from lanewise._types.typeof import typeof
from lanewise._values.base import HostValue


def stage(
    typed: TypedKernel, given: tuple[Any, ...], bound: Bound, device: Device, stream: int
) -> Copies | None:
    """Copy the host arrays of a launch, or return None if the kernel can use them in place."""
    separates = typed.options.separate_host_arrays and not typed.is_disjoint(bound)
    if device.is_host and not separates:
        return None
    arguments, steps = bound.values, list[_Separation | _Upload]()
    if separates:
        steps.append(_Separation(given, arguments))
        arguments = steps[-1].arguments
    if not device.is_host:
        steps.append(_Upload(arguments, device, stream, typed.written))
    return Copies(steps)


class Copies:
    """The arguments of a launch after one or both kinds of copying."""

    def __init__(self, steps: Sequence[_Separation | _Upload]) -> None:
        self._steps = steps
        self.arguments = steps[-1].arguments  # with the copies in place of the host arrays

    def copy_back(self) -> None:
        """Wait for the kernel, and bring the host arrays up to date."""
        for step in reversed(self._steps):
            step.copy_back()


class _Upload:
    """Copies of host arrays on a device. Arrays that share memory on the host do so there."""

    def __init__(
        self, arguments: Sequence[Any], device: Device, stream: int, written: Collection[int]
    ) -> None:
        self._device, self._stream, self._written = device, stream, written
        self._hosts = {
            number: np.asarray(array)
            for number, array in enumerate(arrays_among(arguments))
            if not isinstance(array, DeviceNDArray)
        }
        self._bounds = {number: bounds_of(host) for number, host in self._hosts.items()}
        self._copies: dict[int, DeviceView] = {}
        for group in self._overlapping():
            self._upload(group)
        self.arguments: Sequence[Any] = self._replaced(tuple(arguments), itertools.count())

    def copy_back(self) -> None:
        for number in self._hosts.keys() & self._written:
            transfers.download(self._hosts[number], self._copies[number], self._stream)
        self._device.synchronize(self._stream)

    def _overlapping(self) -> list[list[int]]:
        """Return the numbers of the arrays, in groups that share memory."""
        groups: list[list[int]] = []
        end = 0
        for number in sorted(self._hosts, key=self._bounds.__getitem__):
            low, high = self._bounds[number]
            if low >= end:
                groups.append([])
            groups[-1].append(number)
            end = max(end, high)
        return groups

    def _upload(self, group: list[int]) -> None:
        hosts = [self._hosts[number] for number in group]
        layout = ArrayLayout.of(hosts[0])
        if len(group) == 1 and not layout.may_overlap_itself:
            copies = [DeviceView.allocate(self._device, layout.packed(), self._stream)]
            transfers.upload(copies[0], hosts[0], self._stream)
        else:
            low, high = self._bounds[group[0]][0], max(self._bounds[number][1] for number in group)
            lead = low % WIDEST  # keeps each array's alignment
            whole = DeviceView.allocate(self._device, _bytes(lead + high - low), self._stream)
            used = whole._replace(address=whole.address + lead, layout=_bytes(high - low))
            transfers.upload(used, host_array(low, used.layout, hosts), self._stream)
            shift = used.address - low
            copies = [
                whole._replace(address=address_of(host) + shift, layout=ArrayLayout.of(host))
                for host in hosts
            ]
        for number, host, copy in zip(group, hosts, copies, strict=True):
            self._copies[number] = copy._replace(readonly=not host.flags.writeable)

    def _replaced(self, value: Any, numbers: Iterator[int]) -> Any:
        if _is_plain_tuple(value):
            return with_items(value, [self._replaced(item, numbers) for item in value])
        if not _is_array(value) or (number := next(numbers)) not in self._copies:
            return value
        return array_over(self._copies[number], DeviceRecord if isinstance(value, np.void) else DeviceNDArray)


class _Separation:
    """Numba's way with NumPy arguments: each is a copy of its own, and all are copied back in order.

    Numba uses mapped arrays and other libraries' arrays in place, and so does this.
    """

    def __init__(self, given: tuple[Any, ...], adopted: Sequence[Any]) -> None:
        self._pairs: list[tuple[HostArray, HostArray]] = []
        self.arguments: Sequence[Any] = self._replaced(given, adopted)

    def copy_back(self) -> None:
        for host, copy in self._pairs:
            if host.flags.writeable:
                np.copyto(host, copy)

    def _replaced(self, given: Any, adopted: Any) -> Any:
        if isinstance(adopted, Wrapped):
            return with_items(adopted, [self._replaced(built_in_value(given), adopted[0])])
        if _is_plain_tuple(given):
            return with_items(given, map(self._replaced, given, adopted))
        if isinstance(adopted, DeviceNDArray) or not _is_array(given):
            return adopted
        host = np.asarray(adopted)
        copy = host.copy(order="K")
        copy.flags.writeable = host.flags.writeable
        self._pairs.append((host, copy))
        return copy[()] if isinstance(given, np.void) else copy


def _bytes(count: int) -> ArrayLayout:
    return ArrayLayout.dense([count], np.dtype(np.uint8))


def _is_plain_tuple(value: object) -> bool:
    return isinstance(value, tuple) and not isinstance(value, HostValue)


def _is_array(value: object) -> bool:
    if isinstance(value, np.void):
        return isinstance(typeof(value), RecordType)
    return isinstance(value, np.ndarray | DeviceNDArray)


def arrays_among(values: Iterable[Any]) -> Iterator[HostArray | DeviceNDArray]:
    """Yield the arrays of some adopted arguments, in the order of their parameters."""
    for value in values:
        if _is_plain_tuple(value):
            yield from arrays_among(value)
        elif _is_array(value):
            yield value
