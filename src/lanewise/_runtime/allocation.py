"""Making device arrays."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise._runtime.arrays import DeviceNDArray, DeviceRecord
from lanewise._runtime.foreign import as_array
from lanewise._runtime.geometry import Geometry
from lanewise._runtime.regions import Region
from lanewise._runtime.selection import current_device
from lanewise._runtime.streams import StreamLike, stream_handle
from lanewise._types.base import declared_type
from lanewise._types.compounds import RecordType
from lanewise._types.constructors import as_dtype
from lanewise._types.dtypes import element_named
from lanewise._types.numba import from_numba
from lanewise._types.typeof import refuse_unusable_dtype, typeof

Extents: TypeAlias = int | Sequence[int]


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
        to = _allocated(Geometry.of(source).packed(), stream)
        if isinstance(obj, np.void) and isinstance(typeof(obj), RecordType):
            to = DeviceRecord(to._region, stream)
    if copy:
        to.copy_to_device(source, stream)
    return to


def device_array(
    shape: Extents,
    dtype: Any = np.float64,
    strides: Extents | None = None,
    order: str = "C",
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """Return a new array on the current device. As with `np.empty`, its contents are not set."""
    return _allocated(requested_geometry(shape, dtype, strides, order), stream)


def device_array_like(ary: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """Return a new array on the current device with the shape, dtype and axis order of `ary`."""
    return _allocated(geometry_like(ary), stream)


def requested_geometry(shape: Extents, dtype: Any, strides: Extents | None, order: str) -> Geometry:
    extents = _integers(shape, "shape")
    if min(extents, default=0) < 0:
        raise ValueError(f"an array cannot have the shape {extents}")
    is_ours = declared_type(dtype) or from_numba(dtype) or (isinstance(dtype, str) and element_named(dtype))
    element = as_dtype(dtype) if is_ours else np.dtype(dtype)
    refuse_unusable_dtype(element)
    geometry = Geometry.dense(extents + element.shape, element.base, order)
    if strides is not None:
        geometry = geometry._replace(strides=_integers(strides, "strides"))
        if len(geometry.strides) != len(geometry.shape):
            raise ValueError(f"the shape {geometry.shape} needs one stride for each axis, not {strides}")
    low, high = geometry.bounds
    if high - low > sys.maxsize // 2:
        raise MemoryError(f"an array of shape {extents} is larger than any memory")
    return geometry


def geometry_like(array: Any) -> Geometry:
    return Geometry.of(as_array(array)).packed()


def _allocated(geometry: Geometry, stream: StreamLike) -> DeviceNDArray:
    device = current_device()
    stream_handle(stream, device)  # refuses a wrong stream now, not at the first copy
    return DeviceNDArray(Region.allocate(device, geometry), stream)


def _integers(numbers: Any, what: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, numbers if np.iterable(numbers) else [numbers]))
    except TypeError:
        raise TypeError(f"an array's {what} must be integers, not {numbers!r}") from None
