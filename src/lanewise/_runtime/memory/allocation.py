"""Making device arrays: new ones, and ones over the memory of other libraries' arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import StreamLike
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over, as_array, find_array, view_of
from lanewise._runtime.memory.foreign import interface_view, wait_for_lender
from lanewise._runtime.memory.requests import Extents, requested_layout
from lanewise._runtime.memory.views import DeviceView, mapped_view, new_view
from lanewise.errors import DeviceError


def device_array(
    shape: Extents,
    dtype: Any = np.float64,
    strides: Extents | None = None,
    order: str = "C",
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """Return a new array on the current device. It is zero on the CPU, and holds junk on a GPU."""
    return array_over(new_view(requested_layout(shape, dtype, strides, order), stream))


def device_array_like(ary: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """Return a new array on the current device with the shape, dtype and axis order of `ary`."""
    return array_over(new_view(layout_like(ary), stream))


def layout_like(array: Any) -> ArrayLayout:
    return ArrayLayout.of(as_array(array)).packed()


def from_cuda_array_interface(
    desc: Mapping[str, Any], owner: object = None, sync: bool = True
) -> DeviceNDArray:
    """Return a view of the memory that a CUDA array interface describes and `owner` keeps alive.

    With `sync`, first wait for the stream that the interface names.
    """
    view = interface_view(desc, owner)
    if sync:
        wait_for_lender(view)
    return array_over(view)


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """Return a device array over the memory of another library's array. On the CPU that is a host array."""
    array = find_array(obj)
    if array is None:
        raise TypeError(
            f"a `{type(obj).__name__}` is no array that can be viewed; copy it with `cuda.to_device`"
        )
    if isinstance(array, DeviceNDArray):
        if sync and not isinstance(obj, DeviceNDArray | np.ndarray):
            wait_for_lender(view_of(array))
        return array
    device = current_device()
    if not device.is_host:
        raise DeviceError(f"the array is in the host's memory; copy it to {device} with `cuda.to_device`")
    return array_over(DeviceView.register(device, array, is_mapped=mapped_view(obj) is not None))


def is_cuda_array(obj: object) -> bool:
    """Return whether `obj` has the CUDA array interface."""
    return isinstance(obj, DeviceNDArray) or hasattr(obj, "__cuda_array_interface__")
