"""Device memory as plain bytes, and the driver's functions that set and copy them."""

from __future__ import annotations

import ctypes
import math
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of, bounds_of, host_array
from lanewise._runtime.devices.selection import current_device, using
from lanewise._runtime.devices.streams import StreamLike, stream_handle
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.foreign import interface_view, memory_of
from lanewise._runtime.memory.recorders import recorders
from lanewise._runtime.memory.views import DeviceView, mapped_view
from lanewise._types.dtypes import scalar_fields

BYTE = np.dtype(np.uint8)


class _Lender:
    """Lives for as long as a pointer to another library's memory, or any array over it."""

    def __init__(self, owner: object) -> None:
        self.owner = owner


class MemoryPointer:
    """Some bytes in a device's memory. An array over them is `DeviceNDArray(..., gpu_data=pointer)`."""

    __cuda_memory__ = True
    _finalizer: Callable[[], object] | None = None
    _known: DeviceView | None = None

    def __init__(
        self, context: Any, pointer: Any, size: int, owner: object = None, finalizer: Any = None
    ) -> None:
        """Wrap another library's memory. `finalizer` is called when nothing here uses it any more."""
        self._address = int(getattr(pointer, "value", pointer) or 0)
        self._device = current_device() if context is None else context.device._device
        self._lender, self.size = _Lender(owner), operator.index(size)
        if finalizer:
            self._finalizer = weakref.finalize(self._lender, finalizer)

    def __repr__(self) -> str:
        return f"<{self.size} bytes at {self._address:#x} on {self._device}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MemoryPointer) and self._place == other._place

    def __hash__(self) -> int:
        return hash(self._place)

    @property
    def _place(self) -> tuple[object, int, int]:
        return self._device, self._address, self.size

    @property
    def _view(self) -> DeviceView:
        if self._known is None:
            desc = {"shape": (self.size,), "typestr": BYTE.str, "data": (self._address, False)}
            with using(self._device):
                self._known = interface_view(desc, self._lender)
        return self._known

    @property
    def owner(self) -> object:
        """What keeps the memory alive."""
        return self._view.owner

    @property
    def device_pointer(self) -> int:
        return self._address if self._known is None else self._known.exported().address

    handle = device_pointer_value = device_pointer

    @property
    def device_ctypes_pointer(self) -> ctypes.c_size_t:
        return ctypes.c_size_t(self.device_pointer)

    def view(self, start: int, stop: int | None = None) -> MemoryPointer:
        """Return a pointer to a range of these bytes."""
        stop = self.size if stop is None else stop
        if not 0 <= start <= stop <= self.size:
            raise ValueError(
                f"the bytes from {start} to {stop} are not within the {self.size} of this memory"
            )
        return pointer_to(_flat(self._view, self.size, BYTE).indexed(slice(start, stop)))

    def memset(self, byte: int, count: int | None = None, stream: StreamLike = 0) -> None:
        """Set the first `count` bytes, by default all."""
        device_memset(self, byte, self.size if count is None else count, stream)

    def free(self) -> None:
        """Call the finalizer now, if there is one. Our own memory is freed when its last user goes."""
        if self._finalizer:
            self._device.synchronize()
            self._finalizer()


def pointer_to(view: DeviceView) -> MemoryPointer:
    """Return a pointer to the bytes from a view's first element up to its highest."""
    pointer = object.__new__(MemoryPointer)
    pointer._known, pointer._device, pointer._address = view, view.device, view.address
    pointer.size = view.layout.bounds[1]
    return pointer


def device_view(memory: object) -> DeviceView:
    """Return the view behind a pointer or behind any array that is on a device."""
    view = _found_view(memory)
    if view is None:
        raise TypeError(f"a `{type(memory).__name__}` is not in a device's memory; pass a device array")
    return view


def _found_view(memory: Any) -> DeviceView | None:
    if isinstance(memory, np.ndarray):
        return mapped_view(memory)
    if isinstance(view := getattr(memory, "_view", None), DeviceView):
        return view
    view = memory_of(memory) if hasattr(memory, "__cuda_array_interface__") else None
    return view if isinstance(view, DeviceView) else None


def is_device_memory(obj: object) -> bool:
    """Return whether the functions here take `obj` as memory on a device."""
    return _found_view(obj) is not None


def require_device_memory(obj: object) -> None:
    """Raise `TypeError` unless `obj` is memory on a device."""
    device_view(obj)


def device_pointer(obj: object) -> int:
    """Return the address of the first element."""
    return device_view(obj).exported().address


def device_ctypes_pointer(obj: object) -> ctypes.c_void_p:
    """Return that address for ctypes. It is null for `None`."""
    return ctypes.c_void_p(0 if obj is None else device_pointer(obj))


def device_extents(devmem: object) -> tuple[int, int]:
    """Return the address of the lowest byte, and that of the byte after the highest."""
    return device_view(devmem).exported().bounds


def device_memory_size(devmem: object) -> int:
    """Return the number of bytes from the lowest to the highest."""
    low, high = device_view(devmem).bounds
    return high - low


def host_pointer(obj: object, readonly: bool = False) -> int:
    """Return the address of the first element of an array or a buffer on the host."""
    return address_of(_on_host(obj, is_written=not readonly))


def host_memory_extents(obj: object) -> tuple[int, int]:
    """As `device_extents`, on the host."""
    return bounds_of(_on_host(obj))


def host_memory_size(obj: object) -> int:
    """As `device_memory_size`, on the host."""
    low, high = host_memory_extents(obj)
    return high - low


def device_memset(dst: object, val: int, size: int, stream: StreamLike = 0) -> None:
    """Set `size` bytes to the low byte of `val`."""
    target = _first(device_view(dst), size)
    dtype = target.layout.dtype
    _assign(target, np.full(dtype.itemsize, operator.index(val) % 256, BYTE).view(dtype), stream)


def host_to_device(dst: object, src: object, size: int, stream: StreamLike = 0) -> None:
    """Copy `size` bytes from an array or a buffer on the host."""
    target = _first(device_view(dst), size)
    _assign(target, _host_like(_on_host(src), target), stream)


def device_to_host(dst: object, src: object, size: int, stream: StreamLike = 0) -> None:
    """Copy `size` bytes into an array or a buffer on the host."""
    source = _first(device_view(src), size)
    target = _host_like(_on_host(dst, is_written=True), source)
    transfers.download(target, source, stream_handle(stream, source.device))


def device_to_device(dst: object, src: object, size: int, stream: StreamLike = 0) -> None:
    """Copy `size` bytes within a device."""
    target, source = _first(device_view(dst), size), _first(device_view(src), size)
    if target.layout.dtype != source.layout.dtype:
        target, source = _flat(target, size, BYTE), _flat(source, size, BYTE)
    _assign(target, source, stream)


def _assign(target: DeviceView, source: DeviceView | HostArray, stream: StreamLike) -> None:
    if target.layout.dtype == BYTE:  # refuses to change some bytes of floats that have a gradient
        for recorder in recorders():
            recorder.leaving(target, is_shared=False)
    transfers.assign(target, source, handle := stream_handle(stream, target.device))
    if not handle:
        target.device.synchronize(0)


def _first(view: DeviceView, size: int) -> DeviceView:
    """Return a view's first bytes: as its own elements if that covers them all, which keeps gradients."""
    _require_room(view.layout, size, "device")
    dtype = view.layout.dtype
    used = sum(field.type.itemsize * math.prod(field.shape) for field in scalar_fields(dtype))
    return _flat(view, size, dtype if 0 < used == dtype.itemsize and size % used == 0 else BYTE)


def _flat(view: DeviceView, size: int, dtype: np.dtype[Any]) -> DeviceView:
    return view._replace(layout=ArrayLayout.dense([size // dtype.itemsize], dtype))


def _on_host(buffer: Any, is_written: bool = False) -> HostArray:
    array = np.asarray(buffer) if isinstance(buffer, np.ndarray | np.generic) else np.frombuffer(buffer, BYTE)
    if array.dtype.hasobject:
        raise TypeError("an array of Python objects has no bytes to copy")
    if is_written and not array.flags.writeable:
        raise ValueError("the host's memory is read-only")
    return array


def _host_like(array: HostArray, view: DeviceView) -> HostArray:
    _require_room(ArrayLayout.of(array), view.layout.nbytes, "host")
    return host_array(address_of(array), view.layout, array)


def _require_room(layout: ArrayLayout, size: int, where: str) -> None:
    if not 0 <= operator.index(size) <= layout.bounds[1]:
        raise ValueError(f"{size} bytes were asked for, and the memory on the {where} has {layout.bounds[1]}")
