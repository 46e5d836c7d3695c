"""Copies to, from and within a device's memory, with any strides on either side.

A copy on the default stream is waited for here, unless the caller says that it `will_wait` itself. Either
way, the device need not keep the host array alive.
"""

from __future__ import annotations

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.devices.cpu.device import CpuDevice
from lanewise._runtime.devices.protocol import Device, Order
from lanewise._runtime.devices.selection import require_same
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.recorders import recorders
from lanewise._runtime.memory.views import DeviceView
from lanewise._values.elements import copy_elements
from lanewise.errors import DeviceError


def assign(target: DeviceView, source: DeviceView | HostArray, stream: int) -> None:
    """Copy an array of the same dtype into `target`, broadcasting it as NumPy does."""
    if target.readonly:
        raise ValueError("the device array is read-only")
    if isinstance(source, DeviceView):
        require_same(target.device, source.device, "the array")
    elif source.shape == target.layout.shape:
        return upload(target, source, stream)
    else:
        host, source = source, DeviceView.allocate(target.device, ArrayLayout.of(source).packed(), stream)
        upload(source, host, stream)
    copy(target, source._replace(layout=source.layout.broadcast(target.layout.shape)), stream)


def fetch(source: DeviceView, stream: int) -> HostArray:
    """Return a copy on the host, and wait until it is complete."""
    host = empty_host_array(source.layout.packed())
    download(host, source, stream)
    if stream:
        source.device.synchronize(stream)
    return host


def upload(target: DeviceView, source: HostArray, stream: int, will_wait: bool = False) -> None:
    """Copy a host array into a view of the same shape and dtype. On the default stream, wait for it."""
    device, layout = target.device, target.layout
    is_direct, size = device.is_host or layout.is_packed, layout.nbytes
    if is_direct:  # or else it takes two copies
        for recorder in recorders():
            recorder.copying(target, source)
    if device.is_host:
        target.note_written()
        _copy_on_host(device, target.on_host(), source, stream, waits=stream == 0)
    elif not is_direct:
        packed = DeviceView.allocate(device, layout.packed(), stream)
        upload(packed, source, stream)
        copy(target, packed, stream)
    elif size:
        if not layout.lies_like(source):
            original, source = source, empty_host_array(layout)
            copy_elements(source, original)
        with device.using((target.owner, source if stream and not will_wait else None), stream) as order:
            refuse_capture(order, "a copy from the host", None if will_wait else stream)
            device.upload(target.address, address_of(source), size, order.stream)
        if not (stream or will_wait):  # a pinned source is read later, and the caller may refill it at once
            device.synchronize(stream)


def download(target: HostArray, source: DeviceView, stream: int, will_wait: bool = False) -> None:
    """Copy a view into a host array of the same shape and dtype. On the default stream, wait for it."""
    device, layout = source.device, source.layout
    for recorder in recorders():
        recorder.leaving(source, is_shared=False)
    if device.is_host:
        _copy_on_host(device, target, source.on_host(), stream, waits=stream == 0)
    elif not layout.is_packed:
        packed = DeviceView.allocate(device, layout.packed(), stream)
        copy(packed, source, stream)
        download(target, packed, stream)
    elif layout.nbytes:
        landing = target if layout.lies_like(target) else empty_host_array(layout)
        with device.using((landing if stream and not will_wait else None, source.owner), stream) as order:
            refuse_capture(order, "a copy to the host", stream)
            device.download(address_of(landing), source.address, layout.nbytes, order.stream)
        if not (stream or will_wait) or landing is not target:
            device.synchronize(stream)
        if landing is not target:
            copy_elements(target, landing)


def copy(target: DeviceView, source: DeviceView, stream: int) -> None:
    """Copy between two views of one device, shape and dtype, which may overlap."""
    device, layout = target.device, target.layout
    (target_low, target_high), (source_low, source_high) = target.bounds, source.bounds
    if not device.is_host and target_low < source_high and source_low < target_high:
        spare = DeviceView.allocate(device, layout.packed(), stream)
        copy(spare, source, stream)
        return copy(target, spare, stream)
    for recorder in recorders():
        recorder.copying(target, source)
    if device.is_host:
        target.note_copied(source, stream)
        _copy_on_host(device, target.on_host(), source.on_host(), stream, waits=False)
    elif layout.nbytes and layout.lies_like(source.layout) and layout.is_packed:
        with device.using((target.owner, source.owner), stream) as order:
            device.copy(target.address, source.address, layout.nbytes, order.stream)
    elif layout.nbytes:
        with IMPORTING:
            from lanewise._runtime.memory.strided_copy import copy_strided  # loads the compiler

        copy_strided(target, source, stream)


def refuse_capture(order: Order, what: str, stream: int | None = None) -> None:
    """Raise an error if work that the caller expects to be done soon would go into a CUDA graph.

    A caller that has itself named the captured `stream` expects no such thing.
    """
    if order.is_captured and order.stream != stream:
        raise DeviceError(f"{what} cannot be part of a CUDA graph; copy before or after the capture")


def _copy_on_host(device: Device, target: HostArray, source: HostArray, stream: int, waits: bool) -> None:
    assert isinstance(device, CpuDevice)
    device.copy_array(target, source, stream)
    if waits:
        device.synchronize(stream)


def empty_host_array(layout: ArrayLayout) -> HostArray:
    """Return a new NumPy array with a layout that has no gaps."""
    if layout.is_contiguous("C"):
        return np.empty(layout.shape, layout.dtype)
    slowest_first = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    array = np.empty(layout.permuted(slowest_first).shape, layout.dtype)
    return array.transpose([slowest_first.index(axis) for axis in range(array.ndim)])
