"""Arrays in a device's memory."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._lazy import cached_property
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.device import Device
from lanewise._runtime.devices.selection import current_device, require_same
from lanewise._runtime.devices.streams import StreamLike, stream_handle
from lanewise._runtime.devices.written_bytes import Coverage
from lanewise._runtime.layout import Geometry
from lanewise._runtime.memory import dlpack, transfers
from lanewise._runtime.memory.requests import Extents, requested_geometry
from lanewise._runtime.memory.traits import WIDEST_ACCESS, Form, describe
from lanewise._runtime.memory.transfers import Region
from lanewise._types.base import ArrayType
from lanewise._types.compounds import RecordType
from lanewise._types.constructors import from_dtype
from lanewise._types.typeof import refuse_unusable
from lanewise._values.elements import as_elements, shaped_element
from lanewise._values.views import Layout, scalar_layout, view_layout
from lanewise.errors import UnsupportedError


class DeviceNDArray:
    """An array in a device's memory. Make one with `cuda.to_device` or `cuda.device_array`.

    Indexing, `reshape`, `ravel`, `squeeze` and `view` give views of the same memory. Methods that take a
    `stream` use the array's own when they are given none.
    """

    __cuda_ndarray__ = True
    _is_record = False

    def __init__(
        self,
        shape: Extents,
        strides: Extents | None,
        dtype: Any,
        stream: StreamLike = 0,
        gpu_data: object = None,
    ) -> None:
        """Make an array on the current device, or one over the memory of another array's `gpu_data`."""
        geometry = requested_geometry(shape, dtype, strides, "C")
        self.stream = stream
        if gpu_data is None:
            self._region = Region.allocate(current_device(), geometry)
            return
        if not isinstance(gpu_data, Region):
            raise UnsupportedError(
                "`gpu_data` must be another array's; wrap a pointer with `cuda.from_cuda_array_interface`"
            )
        (low, high), (least, most) = geometry.bounds, gpu_data.geometry.bounds
        if low < least or high > most:
            raise ValueError("the shape and strides reach outside the memory of `gpu_data`")
        self._region = gpu_data._replace(geometry=geometry)

    @classmethod
    def _over(cls, region: Region, stream: StreamLike = 0) -> Self:
        array = object.__new__(cls)
        array._region, array.stream = region, stream
        return array

    def __repr__(self) -> str:
        element = self._array_type.dtype if self.dtype.names else self.dtype
        return f"<{type(self).__name__} of {element}, shape {self.shape}, on {self._device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        with IMPORTING:
            from lanewise._runtime.memory.allocation import to_device

        return to_device, (self.copy_to_host(),)

    @property
    def _device(self) -> Device:
        return self._region.device

    @cached_property
    def _facts(self) -> tuple[Form, tuple[int, ...], tuple[int, int, Coverage | None]]:
        """What a launch needs: the form, the kernel's parameters and the range of bytes."""
        device, address, geometry, _, readonly, coverage = self._region
        misalignment = address % WIDEST_ACCESS
        form, numbers, low, high = describe(*geometry, not readonly, misalignment, device, self._is_record)
        return form, (address, *numbers), (address + low, address + high, coverage)

    @property
    def _array_type(self) -> ArrayType:
        return self._facts[0].type

    @property
    def shape(self) -> tuple[int, ...]:
        return self._region.geometry.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self._region.geometry.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._region.geometry.dtype

    @property
    def gpu_data(self) -> object:
        """The array's memory, to hand to the constructor."""
        return self._region

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self._region.lent().address)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._region.geometry.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._region.geometry.nbytes

    alloc_size = nbytes

    @property
    def flags(self) -> dict[str, bool]:
        return {
            "C_CONTIGUOUS": self.is_c_contiguous(),
            "F_CONTIGUOUS": self.is_f_contiguous(),
            "WRITEABLE": not self._region.readonly,
        }

    def is_c_contiguous(self) -> bool:
        return self._region.geometry.is_contiguous("C")

    def is_f_contiguous(self) -> bool:
        return self._region.geometry.is_contiguous("F")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False and not self._device.is_host:
            raise ValueError("an array in a GPU's memory cannot become a NumPy array without a copy")
        host = self._region.lent().on_host() if copy is False else self._fetched(0)
        return np.asarray(host, dtype, copy=False if copy is False else None)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None if self.is_c_contiguous() else self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self._region.lent().address if self.size else 0, self._region.readonly),
            # Work may be pending on the default stream too, which the interface calls 1.
            "stream": None if self._device.is_host else self._handle(0) or 1,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.place(self._region)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the array is on {self._device}; to move it, call `copy_to_host()`")
        region = (self.copy() if copy else self)._region.lent()
        if stream != -1:  # the consumer's way to ask for no waiting
            self._device.synchronize(self._handle(0))
        return dlpack.exported(region, max_version)

    def bind(self, stream: StreamLike = 0) -> Self:
        """Return a view of this array whose own stream is `stream`."""
        return type(self)._over(self._region, stream)

    def copy_to_host(self, ary: HostArray | None = None, stream: StreamLike = 0) -> HostArray:
        """Copy into `ary`, or into a new NumPy array. Given a stream, the copy may finish later."""
        if ary is None:
            ary = transfers.empty_host_array(self._region.geometry.packed())
        elif not isinstance(ary, np.ndarray):
            raise TypeError(f"`copy_to_host` fills a NumPy array, not a `{type(ary).__name__}`")
        elif not ary.flags.writeable:
            raise ValueError("`copy_to_host` cannot fill a read-only array")
        transfers.download(np.asarray(self._matched(ary)), self._region, self._handle(stream))
        if self.stream and not stream:  # the copy went on the array's own stream
            self._device.synchronize(self._handle(stream))
        return ary

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        """Copy a host or device array of the same shape and dtype into this array."""
        self._assign(self._region, self._matched(_as_array(ary)), stream)

    def __getitem__(self, key: object) -> Any:
        return self.getitem(key)

    def getitem(self, key: object, stream: StreamLike = 0) -> Any:
        """Return `self[key]`: a view, or a single number copied to the host."""
        part = DeviceNDArray._over(self._part(key), stream or self.stream)
        if part.shape or key is Ellipsis or (isinstance(key, tuple) and Ellipsis in key):
            return part
        if part.dtype.names and isinstance(from_dtype(part.dtype), RecordType):
            return DeviceRecord._over(part._region, part.stream)
        element = part._fetched(0)
        element.flags.writeable = False  # or a store to a vector's field would be lost in this copy
        return element[()]

    def __setitem__(self, key: object, value: Any) -> None:
        self.setitem(key, value)

    def setitem(self, key: object, value: Any, stream: StreamLike = 0) -> None:
        """Do `self[key] = value`, which converts and broadcasts as in NumPy.

        In an array of vectors or matrices, the last axes of an array of numbers are the components.
        """
        target = self._part(key)
        if np.isscalar(value) and not isinstance(value, np.void):  # numbers fill far faster than vectors
            target = _as_numbers(target)
        dtype = target.geometry.dtype
        if _is_device_array(value) or hasattr(value, "__dlpack__"):
            value = _as_array(value)
        if isinstance(value, DeviceNDArray) and value.dtype != dtype:
            require_same(self._device, value._device, "the array")
            value = value._fetched(stream)
        if not isinstance(value, DeviceNDArray):
            if isinstance(value, np.ndarray):
                refuse_unusable(value)
            value = as_elements(value, dtype)
        self._assign(target, value, stream)
        if not self._handle(stream):
            self._device.synchronize(0)

    def reshape(self, *shape: Any, order: str = "C") -> DeviceNDArray:
        """Return a view with another shape."""
        extents = shape[0] if len(shape) == 1 and np.iterable(shape[0]) else shape
        geometry = self._region.geometry.reshaped(extents, self._order(order))
        if geometry is None:
            raise UnsupportedError(f"this reshape needs a copy; call `.copy(order={order!r})` first")
        return self._viewed(geometry)

    def ravel(self, order: str = "C", stream: StreamLike = 0) -> DeviceNDArray:
        """Return a view of a contiguous array with one axis."""
        if not self._region.geometry.is_contiguous(self._order(order)):
            raise UnsupportedError(f"this ravel needs a copy; call `.copy(order={order!r})` first")
        return self.reshape(-1, order=order).bind(stream or self.stream)

    def squeeze(self, axis: int | Sequence[int] | None = None, stream: StreamLike = 0) -> DeviceNDArray:
        """Return a view without the given axes of length one, by default all of them."""
        ones = [place for place, extent in enumerate(self.shape) if extent == 1]
        dropped = ones if axis is None else self._axes(axis)
        if not set(dropped) <= set(ones):
            raise ValueError(f"cannot squeeze axis {axis} of the shape {self.shape}: its length is not 1")
        kept = [place for place in range(self.ndim) if place not in dropped]
        return self._viewed(self._region.geometry.permuted(kept)).bind(stream or self.stream)

    def view(self, dtype: Any) -> DeviceNDArray:
        """Return a view of the same bytes as another type, which regroups the last axis."""
        return self._laid_out(
            view_layout(self.shape, self.strides, from_dtype(self.dtype), from_dtype(dtype))
        )

    def transpose(self, axes: Sequence[int] | None = None) -> DeviceNDArray:
        """Return the array with its axes reordered. As in Numba this is a copy, unless no axis moves."""
        order = tuple(reversed(range(self.ndim))) if axes is None else self._axes(axes)
        if len(order) != self.ndim:
            raise ValueError(f"{axes} does not name each of the array's {self.ndim} axes")
        if order == tuple(range(self.ndim)):
            return self
        return self._viewed(self._region.geometry.permuted(order)).copy()

    @property
    def T(self) -> DeviceNDArray:
        return self.transpose()

    def copy(self, order: str = "C", stream: StreamLike = 0) -> DeviceNDArray:
        """Return a contiguous copy on the same device."""
        geometry = Geometry.dense(self.shape, self.dtype, self._order(order))
        target = Region.allocate(self._device, geometry, overwritten=True)
        transfers.copy(target, self._region, self._handle(stream))
        return type(self)._over(target, stream or self.stream)

    def split(self, section: int, stream: StreamLike = 0) -> Iterator[DeviceNDArray]:
        """Yield views of `section` elements of the first axis each; the last may have fewer."""
        for start in range(0, len(self), section):
            yield self.getitem(slice(start, start + section), stream)

    def get_ipc_handle(self) -> NoReturn:
        raise UnsupportedError(
            "lanewise does not share memory between processes; pickle the array to copy it"
        )

    def _handle(self, stream: StreamLike) -> int:
        return stream_handle(stream or self.stream, self._device)

    def _fetched(self, stream: StreamLike) -> HostArray:
        """Return a copy on the host that is complete."""
        host = DeviceNDArray.copy_to_host(self, stream=stream)
        if handle := self._handle(stream):
            self._device.synchronize(handle)
        return host

    def _part(self, key: object) -> Region:
        offset, geometry = self._region.geometry.indexed(key)
        return self._region._replace(address=self._region.address + offset, geometry=geometry)

    def _viewed(self, geometry: Geometry) -> DeviceNDArray:
        return DeviceNDArray._over(self._region._replace(geometry=geometry), self.stream)

    def _laid_out(self, layout: Layout) -> DeviceNDArray:
        return self._viewed(Geometry(layout.shape, layout.strides, layout.element.dtype))

    def _order(self, order: str) -> str:
        if order == "A":
            return "F" if self.is_f_contiguous() and not self.is_c_contiguous() else "C"
        return order

    def _axes(self, axes: int | Sequence[int]) -> tuple[int, ...]:
        numbers = tuple(map(operator.index, axes)) if np.iterable(axes) else axes
        return np.lib.array_utils.normalize_axis_tuple(numbers, self.ndim)

    def _matched(self, other: Any) -> Any:
        """Return `other` with this array's shape, from which it may differ only by axes of length one."""
        if other.dtype != self.dtype:
            raise TypeError(
                f"incompatible dtype: {self.dtype} vs. {other.dtype}; convert with `astype` first"
            )
        if [extent for extent in other.shape if extent != 1] != [
            extent for extent in self.shape if extent != 1
        ]:
            raise ValueError(f"incompatible shape: {self.shape} vs. {other.shape}")
        return other if other.shape == self.shape else other.reshape(self.shape)

    def _assign(self, target: Region, source: DeviceNDArray | HostArray, stream: StreamLike) -> None:
        if target.readonly:
            raise ValueError("the device array is read-only")
        handle = self._handle(stream)
        if isinstance(source, DeviceNDArray):
            require_same(self._device, source._device, "the array")
            region = source._region
        elif source.shape == target.geometry.shape:
            return transfers.upload(target, source, handle)
        else:
            region = Region.allocate(self._device, Geometry.of(source).packed())
            transfers.upload(region, source, handle)
        transfers.copy(
            target, region._replace(geometry=region.geometry.broadcast(target.geometry.shape)), handle
        )


class DeviceRecord(DeviceNDArray):
    """One element of a structured array in a device's memory. It is indexed by field name."""

    _is_record = True

    def copy_to_host(self, ary: Any = None, stream: StreamLike = 0) -> Any:
        if ary is None:
            return self._fetched(stream)[()]
        super().copy_to_host(np.asarray(ary), stream)
        return ary

    def _part(self, key: object) -> Region:
        assert self.dtype.names
        return super()._part(self.dtype.names[key] if isinstance(key, int) else key)


def _as_numbers(region: Region) -> Region:
    """Return a region of vectors or matrices as one of their components, and any other as it is."""
    shape, strides, dtype = region.geometry
    if (element := shaped_element(dtype)) is None:
        return region
    shape, strides, base = scalar_layout(shape, strides, element)
    return region._replace(geometry=Geometry(shape, strides, base.dtype))


def _is_device_array(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__cuda_array_interface__")


def _as_array(value: object) -> Any:
    with IMPORTING:
        from lanewise._runtime.memory.foreign import as_array  # which makes device arrays

    return as_array(value)
