"""Copies that stand for host arrays during a launch."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.arguments import with_items
from lanewise._runtime.device import Device
from lanewise._runtime.layout import Geometry
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord
from lanewise._runtime.memory.host_arrays import MappedNDArray
from lanewise._runtime.memory.traits import WIDEST_ACCESS
from lanewise._runtime.memory.transfers import Region
from lanewise._types.classes import built_in_value
from lanewise._types.compounds import RecordType
from lanewise._types.instances import Wrapped
from lanewise._types.typeof import typeof


class Staging:
    """Copies of a launch's host arrays on the device. Arrays that share memory on the host do so there."""

    def __init__(self, arguments: tuple[Any, ...], device: Device, stream: int) -> None:
        self._device = device
        self._stream = stream
        self._hosts = {
            number: np.asarray(array)
            for number, array in enumerate(_arrays(arguments))
            if not isinstance(array, DeviceNDArray)
        }
        self._copies: dict[int, Region] = {}
        for group in self._overlapping():
            self._upload(group)
        self.arguments = self._replaced(arguments, itertools.count())

    def copy_back(self, written: Collection[int]) -> None:
        """Wait for the kernel, and fetch the host arrays among those it may have written."""
        for number in self._hosts.keys() & written:
            transfers.download(self._hosts[number], self._copies[number], self._stream)
        self._device.synchronize(self._stream)

    def _span(self, number: int) -> tuple[int, int]:
        address, (low, high) = address_of(self._hosts[number]), Geometry.of(self._hosts[number]).bounds
        return address + low, address + high

    def _overlapping(self) -> list[list[int]]:
        groups: list[list[int]] = []
        end = 0
        for number in sorted(self._hosts, key=self._span):
            low, high = self._span(number)
            if low >= end:
                groups.append([])
            groups[-1].append(number)
            end = max(end, high)
        return groups

    def _upload(self, group: list[int]) -> None:
        hosts = [self._hosts[number] for number in group]
        geometry = Geometry.of(hosts[0])
        if len(group) == 1 and not geometry.may_overlap_itself:
            copies = [Region.allocate(self._device, geometry.packed())]
            transfers.upload(copies[0], hosts[0], self._stream)
        else:
            low, high = self._span(group[0])[0], max(self._span(number)[1] for number in group)
            lead = low % WIDEST_ACCESS  # keeps each array's alignment
            whole = Region.allocate(self._device, _bytes(lead + high - low))
            used = whole._replace(address=whole.address + lead, geometry=_bytes(high - low))
            transfers.upload(used, host_array(low, used.geometry, hosts), self._stream)
            shift = used.address - low
            copies = [
                whole._replace(address=address_of(host) + shift, geometry=Geometry.of(host)) for host in hosts
            ]
        for number, host, copy in zip(group, hosts, copies, strict=True):
            self._copies[number] = copy._replace(readonly=not host.flags.writeable)

    def _replaced(self, value: Any, numbers: Iterator[int]) -> Any:
        if _is_plain_tuple(value):
            return with_items(value, [self._replaced(item, numbers) for item in value])
        if not _is_array(value) or (number := next(numbers)) not in self._copies:
            return value
        return (DeviceRecord if isinstance(value, np.void) else DeviceNDArray)._over(self._copies[number])


class Separation:
    """Numba's way with NumPy arguments: each is a copy of its own, and all are copied back in order.

    Mapped arrays and other libraries' arrays are used in place in Numba, so they are here too.
    """

    def __init__(self, given: tuple[Any, ...], adopted: tuple[Any, ...]) -> None:
        self._pairs: list[tuple[HostArray, HostArray]] = []
        self.arguments = self._replaced(given, adopted)

    def copy_back(self) -> None:
        for host, copy in self._pairs:
            if host.flags.writeable:
                np.copyto(host, copy)

    def _replaced(self, given: Any, adopted: Any) -> Any:
        if isinstance(adopted, Wrapped):
            return with_items(adopted, [self._replaced(built_in_value(given), adopted[0])])
        if _is_plain_tuple(given):
            return with_items(given, map(self._replaced, given, adopted))
        is_mapped = isinstance(given, MappedNDArray) and given._on_device() is not None
        if is_mapped or isinstance(given, DeviceNDArray) or not _is_array(given):
            return adopted
        host = np.asarray(adopted)
        copy = host.copy(order="K")
        copy.flags.writeable = host.flags.writeable
        self._pairs.append((host, copy))
        return copy[()] if isinstance(given, np.void) else copy


def _bytes(count: int) -> Geometry:
    return Geometry.dense([count], np.dtype(np.uint8))


def _is_plain_tuple(value: object) -> bool:
    return isinstance(value, tuple) and not hasattr(value, "_lanewise_type")


def _is_array(value: object) -> bool:
    if isinstance(value, np.void):
        return isinstance(typeof(value), RecordType)
    return isinstance(value, np.ndarray | DeviceNDArray)


def _arrays(values: Iterable[Any]) -> Iterator[HostArray | DeviceNDArray]:
    for value in values:
        if _is_plain_tuple(value):
            yield from _arrays(value)
        elif _is_array(value):
            yield value
