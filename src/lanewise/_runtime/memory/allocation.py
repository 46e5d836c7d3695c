"""Making device arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import StreamLike, stream_handle
from lanewise._runtime.devices.written_bytes import Coverage
from lanewise._runtime.layout import Geometry
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord
from lanewise._runtime.memory.foreign import as_array
from lanewise._runtime.memory.requests import Extents, requested_geometry
from lanewise._runtime.memory.transfers import Region
from lanewise._types.compounds import RecordType
from lanewise._types.typeof import typeof


def to_device(
    obj: Any, stream: StreamLike = 0, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """Copy an array to the current device, or into the device array `to`. With `copy=False`, only allocate.

    As in Numba, an array that is on the device already is returned as it is.
    """
    source = as_array(obj)
    if to is None:
        if isinstance(source, DeviceNDArray):
            if source._device is current_device():
                return source
            source = source._fetched(0)
        to = new_array(Geometry.of(source).packed(), stream, overwritten=copy)
        if isinstance(obj, np.void) and isinstance(typeof(obj), RecordType):
            to = DeviceRecord._over(to._region, stream)
    if copy:
        to.copy_to_device(source, stream)
    return to


to_device.__module__ = "lanewise.cuda"  # pickled device arrays name it


def device_array(
    shape: Extents,
    dtype: Any = np.float64,
    strides: Extents | None = None,
    order: str = "C",
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """Return a new array on the current device. It is zero on the CPU, and holds junk on a GPU."""
    return new_array(requested_geometry(shape, dtype, strides, order), stream)


def device_array_like(ary: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """Return a new array on the current device with the shape, dtype and axis order of `ary`."""
    return new_array(geometry_like(ary), stream)


def geometry_like(array: Any) -> Geometry:
    return Geometry.of(as_array(array)).packed()


def new_array(geometry: Geometry, stream: StreamLike, overwritten: bool = False) -> DeviceNDArray:
    device = current_device()
    stream_handle(stream, device)  # refuses a wrong stream now, not at the first copy
    region = Region.allocate(device, geometry, overwritten)
    if device.is_host:
        region = region._replace(coverage=Coverage(region.address, geometry))
    return DeviceNDArray._over(region, stream)
