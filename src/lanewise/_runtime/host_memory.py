"""Arrays that the host reads and writes in place, and that a device copies quickly or reaches directly.

Pickles of mapped and managed arrays name their classes in this module.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from lanewise._runtime.addresses import HostArray
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import StreamLike
from lanewise._runtime.memory.allocation import layout_like
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over
from lanewise._runtime.memory.pointers import MemoryPointer, device_view, pointer_to
from lanewise._runtime.memory.requests import Extents, requested_layout
from lanewise._runtime.memory.views import BufferArray, DeviceView, mapped_view, new_buffer_array
from lanewise._values.elements import as_elements, shaped_element


class MappedNDArray(BufferArray):
    """A NumPy array that kernels use in place on any device. Synchronize before reading what they wrote."""

    def __setitem__(self, key: Any, value: Any) -> None:
        """Store vectors and matrices as a device array does."""
        if self.dtype.names and shaped_element(dtype := self[key].dtype):
            value = as_elements(value, dtype)
        super().__setitem__(key, value)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return array_over(device_view(self.gpu_data)).__cuda_array_interface__

    @property
    def gpu_data(self) -> MemoryPointer:
        if (view := mapped_view(self)) is None:
            raise AttributeError("a copy of a mapped array is in ordinary host memory")
        return pointer_to(view)

    @property
    def device_ctypes_pointer(self) -> ctypes.c_size_t:
        return self.gpu_data.device_ctypes_pointer

    def is_c_contiguous(self) -> bool:
        return self.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self.flags.f_contiguous

    def split(self, section: int, stream: StreamLike = 0) -> Iterator[DeviceNDArray]:
        return self._device_array().split(section, stream)

    def copy_to_host(self, ary: HostArray | None = None, stream: StreamLike = 0) -> HostArray:
        return self._device_array().copy_to_host(ary, stream)

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        self._device_array().copy_to_device(ary, stream)

    def _device_array(self) -> DeviceNDArray:
        view = mapped_view(self)
        if view is None:
            raise ValueError("this array is in ordinary host memory; use NumPy's own ways to copy it")
        return array_over(view)


class ManagedNDArray(MappedNDArray):
    """A NumPy array whose pages move to whichever processor uses them."""


def pinned_array(
    shape: Extents, dtype: Any = np.float64, strides: Extents | None = None, order: str = "C"
) -> HostArray:
    """Return a new NumPy array in page-locked memory, which a GPU copies faster and in the background."""
    return np.asarray(
        new_buffer_array(BufferArray, requested_layout(shape, dtype, strides, order), "pinned", 0)
    )


def pinned_array_like(ary: Any) -> HostArray:
    """Return a new pinned array with the shape, dtype and axis order of `ary`."""
    return np.asarray(new_buffer_array(BufferArray, layout_like(ary), "pinned", 0))


def mapped_array(
    shape: Extents,
    dtype: Any = np.float64,
    strides: Extents | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    portable: bool = False,
    wc: bool = False,
) -> MappedNDArray:
    """Return a new pinned array that kernels use in place. `portable` and `wc` are hints, and unused."""
    return new_buffer_array(MappedNDArray, requested_layout(shape, dtype, strides, order), "mapped", stream)


def mapped_array_like(
    ary: Any, stream: StreamLike = 0, portable: bool = False, wc: bool = False
) -> MappedNDArray:
    """Return a new mapped array with the shape, dtype and axis order of `ary`."""
    return new_buffer_array(MappedNDArray, layout_like(ary), "mapped", stream)


def managed_array(
    shape: Extents,
    dtype: Any = np.float64,
    strides: Extents | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    attach_global: bool = True,
) -> ManagedNDArray:
    """Return a new array in managed memory, which every stream can reach whatever `attach_global` is."""
    return new_buffer_array(ManagedNDArray, requested_layout(shape, dtype, strides, order), "managed", stream)


@contextmanager
def pinned(*arylist: HostArray) -> Iterator[None]:
    """Page-lock NumPy arrays for the length of a `with` block."""
    with mapped(*arylist):
        yield


@contextmanager
def mapped(*arylist: HostArray, stream: StreamLike = 0) -> Iterator[Any]:
    """Give device arrays over the memory of NumPy arrays: one, or a list if there are several.

    They are valid until the `with` block ends.
    """
    device, arrays = current_device(), list[DeviceNDArray]()
    with ExitStack() as at_end:
        for array in arylist:
            if not isinstance(array, np.ndarray):
                raise TypeError(f"only a NumPy array can be pinned or mapped, not a `{type(array).__name__}`")
            view = DeviceView.register(device, array, is_mapped=True)._replace(stream=stream)
            at_end.callback(view.unregister)  # the user's variable keeps the array alive after the block
            arrays.append(array_over(view))
        at_end.callback(device.synchronize)
        yield arrays[0] if len(arrays) == 1 else arrays
