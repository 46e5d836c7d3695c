"""Arrays that the host reads and writes in place, and that a device copies quickly or reaches directly."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.device import Device, Memory, MemoryKind
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import StreamLike
from lanewise._runtime.layout import Geometry
from lanewise._runtime.memory.allocation import geometry_like
from lanewise._runtime.memory.arrays import DeviceNDArray
from lanewise._runtime.memory.requests import Extents, requested_geometry
from lanewise._runtime.memory.transfers import Region
from lanewise._values.elements import as_elements, shaped_element


class MappedNDArray(np.ndarray[Any, Any]):
    """A NumPy array that kernels use in place on any device. Synchronize before reading what they wrote."""

    _mapping: tuple[Device, Memory, int] | None  # the last is the size in bytes
    stream: StreamLike

    def __array_finalize__(self, source: object) -> None:
        self._mapping = getattr(source, "_mapping", None)
        self.stream = getattr(source, "stream", 0)

    def __setitem__(self, key: Any, value: Any) -> None:
        """Store vectors and matrices as a device array does."""
        if self.dtype.names and shaped_element(dtype := self[key].dtype):
            value = as_elements(value, dtype)
        super().__setitem__(key, value)

    def _on_device(self) -> DeviceNDArray | None:
        """Return the device's view, unless this is a copy or a result that only inherited the class."""
        if self._mapping is None:
            return None
        device, memory, size = self._mapping
        offset = address_of(self) - memory.host_address
        if not 0 <= offset < size:
            return None
        region = Region(device, memory.address + offset, Geometry.of(self), memory, not self.flags.writeable)
        return DeviceNDArray._over(region, self.stream)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if (view := self._on_device()) is None:
            raise AttributeError("a copy of a mapped array is in ordinary host memory")
        return view.__cuda_array_interface__

    def copy_to_host(self, ary: HostArray | None = None, stream: StreamLike = 0) -> HostArray:
        return self._reachable().copy_to_host(ary, stream)

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        self._reachable().copy_to_device(ary, stream)

    def _reachable(self) -> DeviceNDArray:
        view = self._on_device()
        if view is None:
            raise ValueError("this array is in ordinary host memory; use NumPy's own ways to copy it")
        return view


class ManagedNDArray(MappedNDArray):
    """A NumPy array whose pages move to whichever processor uses them."""


_Mapped = TypeVar("_Mapped", bound=MappedNDArray)


def pinned_array(
    shape: Extents, dtype: Any = np.float64, strides: Extents | None = None, order: str = "C"
) -> HostArray:
    """Return a new NumPy array in page-locked memory, which a GPU copies faster and in the background."""
    return np.asarray(
        _allocated(MappedNDArray, requested_geometry(shape, dtype, strides, order), "pinned", 0)
    )


def pinned_array_like(ary: Any) -> HostArray:
    """Return a new pinned array with the shape, dtype and axis order of `ary`."""
    return np.asarray(_allocated(MappedNDArray, geometry_like(ary), "pinned", 0))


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
    return _allocated(MappedNDArray, requested_geometry(shape, dtype, strides, order), "mapped", stream)


def mapped_array_like(
    ary: Any, stream: StreamLike = 0, portable: bool = False, wc: bool = False
) -> MappedNDArray:
    """Return a new mapped array with the shape, dtype and axis order of `ary`."""
    return _allocated(MappedNDArray, geometry_like(ary), "mapped", stream)


def managed_array(
    shape: Extents,
    dtype: Any = np.float64,
    strides: Extents | None = None,
    order: str = "C",
    stream: StreamLike = 0,
    attach_global: bool = True,
) -> ManagedNDArray:
    """Return a new array in managed memory, which every stream can reach whatever `attach_global` is."""
    return _allocated(ManagedNDArray, requested_geometry(shape, dtype, strides, order), "managed", stream)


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
    device, views = current_device(), []
    with ExitStack() as at_end:
        for array in arylist:
            if not isinstance(array, np.ndarray):
                raise TypeError(f"only a NumPy array can be pinned or mapped, not a `{type(array).__name__}`")
            region = Region.register(device, array)
            at_end.callback(region.unregister)  # the name after `as` outlives the block
            views.append(DeviceNDArray._over(region, stream))
        at_end.callback(device.synchronize)
        yield views[0] if len(views) == 1 else views


def _allocated(cls: type[_Mapped], geometry: Geometry, kind: MemoryKind, stream: StreamLike) -> _Mapped:
    device = current_device()
    low, high = geometry.bounds
    memory = device.allocate(max(high - low, 1), kind)
    array = host_array(memory.host_address - low, geometry, memory).view(cls)
    array._mapping, array.stream = (device, memory, high - low), stream
    return array
