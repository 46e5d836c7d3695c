"""Strided regions of a device's memory, and copies to, from and between them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.device import Device
from lanewise._runtime.devices.written_bytes import Coverage
from lanewise._runtime.layout import Geometry
from lanewise._values.elements import copy_elements


class Region(NamedTuple):
    device: Device
    address: int  # of the element whose indices are all zero
    geometry: Geometry
    owner: object  # keeps the memory alive
    readonly: bool = False
    coverage: Coverage | None = None  # if it was made without contents

    @classmethod
    def allocate(cls, device: Device, geometry: Geometry, overwritten: bool = False) -> Region:
        """Return new memory. With `overwritten`, the caller sets every element before any is read."""
        low, high = geometry.bounds
        if low == high:
            return cls(device, 0, geometry, None)
        # Setting a record skips the padding between its fields.
        memory = device.allocate(high - low, overwritten=overwritten and not geometry.dtype.names)
        return cls(device, memory.address - low, geometry, memory)

    @classmethod
    def register(cls, device: Device, array: HostArray) -> Region:
        """Return the region through which a device reaches a host array's own memory."""
        geometry = Geometry.of(array)
        low, high = geometry.bounds
        if low == high:
            return cls(device, 0, geometry, None, not array.flags.writeable)
        memory = device.register(address_of(array) + low, high - low)
        return cls(device, memory.address - low, geometry, (memory, array), not array.flags.writeable)

    def unregister(self) -> None:
        """Undo `register` now, though arrays over this region may live on."""
        if isinstance(self.owner, tuple):  # an empty array was never registered
            self.device.unregister(self.owner[0])

    @property
    def span(self) -> tuple[int, int]:
        low, high = self.geometry.bounds
        return self.address + low, self.address + high

    def note_written(self) -> None:
        if self.coverage:
            self.coverage.add(self.address, self.geometry)

    def lent(self) -> Region:
        """Return the region for another library, which may write to it unseen."""
        if self.coverage:
            self.coverage.fill()
        return self

    def on_host(self) -> HostArray:
        """Return a NumPy view, which only a device that uses the host's memory allows."""
        assert self.device.is_host
        return host_array(self.address, self.geometry, self.owner, self.readonly)


def upload(target: Region, source: HostArray, stream: int) -> None:
    """Copy a host array into a region of the same shape and dtype. On the default stream, wait for it."""
    device, geometry = target.device, target.geometry
    if device.is_host:
        copy_elements(target.on_host(), source)
        target.note_written()
    elif geometry.nbytes and not geometry.lies_like(geometry.packed()):
        packed = Region.allocate(device, geometry.packed())
        upload(packed, source, stream)
        copy(target, packed, stream)
    elif geometry.nbytes:
        if not geometry.lies_like(Geometry.of(source)):
            original, source = source, empty_host_array(geometry)
            copy_elements(source, original)
        device.upload(target.address, address_of(source), geometry.nbytes, stream)
        device.retain((target, source), stream)
        if stream == 0:  # a pinned source is read later, and the caller may refill it at once
            device.synchronize(stream)


def download(target: HostArray, source: Region, stream: int) -> None:
    """Copy a region into a host array of the same shape and dtype. On the default stream, wait for it."""
    device, geometry = source.device, source.geometry
    if device.is_host:
        copy_elements(target, source.on_host())
    elif geometry.nbytes and not geometry.lies_like(geometry.packed()):
        packed = Region.allocate(device, geometry.packed())
        copy(packed, source, stream)
        download(target, packed, stream)
    elif geometry.nbytes:
        landing = target if geometry.lies_like(Geometry.of(target)) else empty_host_array(geometry)
        device.download(address_of(landing), source.address, geometry.nbytes, stream)
        device.retain((landing, source), stream)
        if stream == 0 or landing is not target:
            device.synchronize(stream)
        if landing is not target:
            copy_elements(target, landing)


def copy(target: Region, source: Region, stream: int) -> None:
    """Copy between two regions of one device, shape and dtype, which may overlap."""
    device, geometry = target.device, target.geometry
    (target_low, target_high), (source_low, source_high) = target.span, source.span
    if device.is_host:
        copy_elements(target.on_host(), source.on_host())
        target.note_written()
    elif target_low < source_high and source_low < target_high:
        spare = Region.allocate(device, geometry.packed())
        copy(spare, source, stream)
        copy(target, spare, stream)
    elif geometry.nbytes and geometry.lies_like(source.geometry) and geometry.lies_like(geometry.packed()):
        device.copy(target.address, source.address, geometry.nbytes, stream)
        device.retain((target, source), stream)
    elif geometry.nbytes:
        with IMPORTING:
            from lanewise._runtime.memory.strided_copy import (
                copy_strided,
            )  # a kernel, so it needs all of the runtime

        copy_strided(target, source, stream)


def empty_host_array(geometry: Geometry) -> HostArray:
    """Return a new NumPy array with a geometry that has no gaps."""
    if geometry.is_contiguous("C"):
        return np.empty(geometry.shape, geometry.dtype)
    slowest_first = sorted(range(len(geometry.shape)), key=lambda axis: -geometry.strides[axis])
    array = np.empty(geometry.permuted(slowest_first).shape, geometry.dtype)
    return array.transpose([slowest_first.index(axis) for axis in range(array.ndim)])
