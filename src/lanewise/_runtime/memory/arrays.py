"""Arrays in a device's memory."""

from __future__ import annotations

import ctypes
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._lazy import cached_property
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.devices.selection import CPU, current_device, require_same
from lanewise._runtime.devices.streams import StreamLike, stream_handle
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import dlpack, transfers
from lanewise._runtime.memory.flags import Flags, flags_of
from lanewise._runtime.memory.foreign import memory_of
from lanewise._runtime.memory.lenders import is_read_by_gpu_library
from lanewise._runtime.memory.pointers import MemoryPointer, device_view, pointer_to
from lanewise._runtime.memory.recorders import recorders
from lanewise._runtime.memory.requests import Extents, requested_layout
from lanewise._runtime.memory.traits import ArrayBinding, binding_of
from lanewise._runtime.memory.views import DeviceView, new_view
from lanewise._types.base import ArrayType
from lanewise._types.compounds import RecordType
from lanewise._types.constructors import from_dtype
from lanewise._types.typeof import refuse_unusable, typeof
from lanewise._values.elements import as_elements, dtype_name, shaped_element
from lanewise._values.views import scalar_layout, view_layout
from lanewise.errors import UnsupportedError

_Array = TypeVar("_Array", bound="DeviceNDArray")


class _PackedBinding:
    """The binding as `launch/shortcuts.ll` reads it, cached as a `cached_property` is.

    It is empty while some bytes have never been written, because a shortcut would not note a write to them.
    """

    def __get__(self, array: DeviceNDArray | None, owner: type) -> bytes:
        if array is None or (array._view.written and not array._view.written.is_whole):
            return b""
        packed = array._packed = array._binding.packed()
        return packed


def _on_copy(name: str) -> Callable[..., Any]:
    """Return a method that calls NumPy's on a copy of the array on the host."""

    def method(self: DeviceNDArray, *arguments: Any, **keywords: Any) -> Any:
        return getattr(fetched(self), name)(*arguments, **keywords)

    method.__name__, method.__doc__ = (
        name,
        f"Copy the array to the host, and return NumPy's `{name}` of that.",
    )
    return method


def _part_of_copy(name: str) -> property:
    """NumPy's functions compute with `real` and `imag`, so those must be its own arrays."""

    def part(self: DeviceNDArray) -> Any:
        copy = fetched(self)
        copy.flags.writeable = False  # a store would not reach the device
        return getattr(copy, name)

    return property(part)


class DeviceNDArray:
    """An array in a device's memory. Make one with `cuda.to_device` or `cuda.device_array`.

    Indexing, `reshape`, `ravel`, `squeeze` and `view` give views of the same memory. Methods that take a
    `stream` use the array's own when they are given none.
    """

    __cuda_ndarray__ = __cuda_memory__ = True
    _is_record = False
    _packed = _PackedBinding()

    item, tolist, tobytes = map(_on_copy, ("item", "tolist", "tobytes"))
    sum, prod, mean, std, var = map(_on_copy, ("sum", "prod", "mean", "std", "var"))
    min, max, argmin, argmax, any, all = map(_on_copy, ("min", "max", "argmin", "argmax", "any", "all"))
    __int__, __float__, __complex__ = map(_on_copy, ("__int__", "__float__", "__complex__"))
    real, imag = map(_part_of_copy, ("real", "imag"))

    def __init__(
        self,
        shape: Extents,
        strides: Extents | None,
        dtype: Any,
        stream: StreamLike = 0,
        gpu_data: object = None,
    ) -> None:
        """Make an array on the current device, or one over a pointer such as another's `gpu_data`."""
        layout = requested_layout(shape, dtype, strides, "C")
        if gpu_data is None:
            device = current_device()
            self._view = DeviceView.allocate(device, layout, stream_handle(stream, device))._replace(
                stream=stream
            )
            return
        memory = device_view(gpu_data)
        (low, high), (least, most) = layout.bounds, memory.layout.bounds
        if low < least or high > most:
            raise ValueError("the shape and strides reach outside the memory of `gpu_data`")
        self._view = memory._replace(layout=layout, stream=stream)

    def __repr__(self) -> str:
        element = self._array_type.dtype if self.dtype.names else self.dtype
        return f"<{type(self).__name__} of {element}, shape {self.shape}, on {self._view.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.copy_to_host(),)

    def __copy__(self, memo: object = None) -> DeviceNDArray:
        return self.copy("A")

    __deepcopy__ = __copy__

    @cached_property
    def _binding(self) -> ArrayBinding:
        """What a launch needs of this array. Launches read it directly, as a call would slow them."""
        return binding_of(self._view, self._is_record)

    @property
    def _array_type(self) -> ArrayType:
        """`typeof` lies below this module, and knows a device array by this attribute."""
        return self._binding.traits.type

    @property
    def _numba_type_(self) -> Any:
        """What `numba.typeof` gives. The real Numba, if it is loaded, needs a type of its own."""
        if "numba.core.typing" not in sys.modules:
            return typeof(self)
        with IMPORTING:
            from lanewise._types.to_numba import to_numba

        return to_numba(typeof(self))

    @property
    def stream(self) -> StreamLike:
        return self._view.stream

    @stream.setter
    def stream(self, stream: StreamLike) -> None:
        self._view = self._view._replace(stream=stream)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self._view.layout.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._view.layout.dtype

    @property
    def gpu_data(self) -> MemoryPointer:
        """The array's memory."""
        return pointer_to(self._view)

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self._view.exported().address)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._view.layout.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self._view.layout.nbytes

    alloc_size = nbytes

    @property
    def flags(self) -> Flags:
        return flags_of(self._view)

    def is_c_contiguous(self) -> bool:
        return self._view.layout.is_contiguous("C")

    def is_f_contiguous(self) -> bool:
        return self._view.layout.is_contiguous("F")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False and not self._view.device.is_host:
            raise ValueError("an array in a GPU's memory cannot become a NumPy array without a copy")
        if copy is not False:
            return np.asarray(fetched(self), dtype)
        self._view.device.synchronize(self._view.handle())
        return np.asarray(self._view.exported().on_host(), dtype, copy=False)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._view.device.is_host and is_read_by_gpu_library():
            raise AttributeError("an array on the CPU device shows no CUDA array interface to GPU libraries")
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None if self.is_c_contiguous() else self.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "data": (self._view.exported().address if self.size else 0, self._view.readonly),
            # A GPU may have work pending on the default stream too, which the interface calls 1.
            "stream": self._view.handle(0) or (None if self._view.device.is_host else 1),
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.place(self._view)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != dlpack.HOST or copy is False:
                raise BufferError(
                    f"the array is on {self._view.device}, and can go only to the host, as a copy"
                )
            return dlpack.exported(DeviceView.register(CPU, fetched(self)), max_version, is_copy=True)
        view = (self.copy() if copy else self)._view.exported()
        if stream != -1:  # the consumer's way to ask for no waiting
            self._view.device.synchronize(self._view.handle(0))
        return dlpack.exported(view, max_version, bool(copy))

    def bind(self, stream: StreamLike = 0) -> Self:
        """Return a view of this array whose own stream is `stream`."""
        return array_over(self._view._replace(stream=stream), type(self))

    def copy_to_host(self, ary: HostArray | None = None, stream: StreamLike = 0) -> HostArray:
        """Copy into `ary`, or into a new NumPy array. Given a stream, the copy may finish later."""
        if ary is None:
            ary = transfers.empty_host_array(self._view.layout.packed())
        elif not isinstance(ary, np.ndarray):
            raise TypeError(f"`copy_to_host` fills a NumPy array, not a `{type(ary).__name__}`")
        elif not ary.flags.writeable:
            raise ValueError("`copy_to_host` cannot fill a read-only array")
        transfers.download(np.asarray(self._matched(ary)), self._view, self._view.handle(stream))
        if self.stream and not stream:  # the copy went on the array's own stream
            self._view.device.synchronize(self._view.handle(stream))
        return ary

    def copy_to_device(self, ary: Any, stream: StreamLike = 0) -> None:
        """Copy a host or device array of the same shape and dtype into this array."""
        transfers.assign(self._view, _memory(self._matched(as_array(ary))), self._view.handle(stream))

    def __getitem__(self, key: object) -> Any:
        return self.getitem(key)

    def getitem(self, key: object, stream: StreamLike = 0) -> Any:
        """Return `self[key]`: a view, or a single number copied to the host."""
        part = self._part(key)._replace(stream=stream) if stream else self._part(key)
        shape, _, dtype = part.layout
        if shape or key is Ellipsis or (isinstance(key, tuple) and Ellipsis in key):
            return array_over(part)
        if dtype.names and isinstance(from_dtype(dtype), RecordType):
            return array_over(part, DeviceRecord)
        element = transfers.fetch(part, part.handle())
        element.flags.writeable = False  # a store to a vector's field would change only this copy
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
        dtype = target.layout.dtype
        if hasattr(value, "__dlpack__") or _is_device_array(value):
            value = as_array(value)
        if isinstance(value, DeviceNDArray) and value.dtype != dtype:
            require_same(self._view.device, value._view.device, "the array")
            kept = next(filter(None, (each.converted(value._view, dtype) for each in recorders())), None)
            value = array_over(kept) if kept else fetched(value, stream)
        if not isinstance(value, DeviceNDArray):
            if isinstance(value, np.ndarray):
                refuse_unusable(value)
            value = as_elements(value, dtype)
        transfers.assign(target, _memory(value), self._view.handle(stream))
        if not self._view.handle(stream):
            self._view.device.synchronize(0)

    def fill(self, value: Any, stream: StreamLike = 0) -> None:
        """Set every element to one value."""
        if not (np.isscalar(value) or isinstance(value, DeviceNDArray) or _is_device_array(value)):
            value = as_elements(value, self.dtype)
        if getattr(value, "shape", ()):
            raise ValueError("`fill` takes one element; to broadcast an array, write `a[...] = value`")
        self.setitem(..., value, stream)

    def reshape(self, *shape: Any, order: str = "C") -> DeviceNDArray:
        """Return a view with another shape."""
        extents = shape[0] if len(shape) == 1 and np.iterable(shape[0]) else shape
        layout = self._view.layout.reshaped(extents, self._order(order))
        if layout is None:
            raise UnsupportedError(f"this reshape needs a copy; call `.copy(order={order!r})` first")
        return self._viewed(layout)

    def ravel(self, order: str = "C", stream: StreamLike = 0) -> DeviceNDArray:
        """Return a view of a contiguous array with one axis."""
        if not self._view.layout.is_contiguous(self._order(order)):
            raise UnsupportedError(f"this ravel needs a copy; call `.copy(order={order!r})` first")
        return self.reshape(-1, order=order).bind(stream or self.stream)

    def flatten(self, order: str = "C", stream: StreamLike = 0) -> DeviceNDArray:
        """Return a copy with one axis."""
        return self.copy(order, stream).ravel(self._order(order))

    def squeeze(self, axis: int | Sequence[int] | None = None, stream: StreamLike = 0) -> DeviceNDArray:
        """Return a view without the given axes of length one, by default all of them."""
        ones = [place for place, extent in enumerate(self.shape) if extent == 1]
        dropped = ones if axis is None else self._axes(axis)
        if not set(dropped) <= set(ones):
            raise ValueError(f"cannot squeeze axis {axis} of the shape {self.shape}: its length is not 1")
        kept = [place for place in range(self.ndim) if place not in dropped]
        return self._viewed(self._view.layout.permuted(kept)).bind(stream or self.stream)

    def view(self, dtype: Any) -> DeviceNDArray:
        """Return a view of the same bytes as another type, which regroups the last axis."""
        shape, strides, element = view_layout(
            self.shape, self.strides, from_dtype(self.dtype), from_dtype(dtype)
        )
        return self._viewed(ArrayLayout(shape, strides, element.dtype))

    def swapaxes(self, axis1: int, axis2: int) -> DeviceNDArray:
        """Return a view with two axes exchanged."""
        order, (first,), (second,) = list(range(self.ndim)), self._axes(axis1), self._axes(axis2)
        order[first], order[second] = second, first
        return self._viewed(self._view.layout.permuted(order))

    def transpose(self, axes: int | Sequence[int] | None = None, *more: int) -> DeviceNDArray:
        """Return the array with its axes reordered. As in Numba this is a copy, unless no axis moves."""
        axes = (*self._axes(axes), *more) if more and axes is not None else axes
        order = tuple(reversed(range(self.ndim))) if axes is None else self._axes(axes)
        if len(order) != self.ndim:
            raise ValueError(f"{axes} does not name each of the array's {self.ndim} axes")
        if order == tuple(range(self.ndim)):
            return self
        return self._viewed(self._view.layout.permuted(order)).copy()

    @property
    def T(self) -> DeviceNDArray:
        return self.transpose()

    def copy(self, order: str = "C", stream: StreamLike = 0) -> DeviceNDArray:
        """Return a contiguous copy on the same device."""
        target = self._like(self.dtype, order, stream)
        transfers.copy(target._view, self._view, self._view.handle(stream))
        return target

    def astype(
        self, dtype: Any, order: str = "K", *, copy: bool = True, stream: StreamLike = 0
    ) -> DeviceNDArray:
        """Return a copy on the same device with another dtype, converted as in an assignment."""
        axes, _, dtype = requested_layout((), dtype, None, "C")
        if axes or bool(shaped_element(dtype)) != bool(shaped_element(self.dtype)):
            raise TypeError("`astype` converts each element to one element; regroup them with `view`")
        if dtype.kind in "SUMm":  # whose length or unit may be left open
            dtype = np.empty(0, self.dtype).astype(dtype).dtype
        if dtype == self.dtype and not copy and (order in "KA" or self._view.layout.is_contiguous(order)):
            return self
        target = self._like(dtype, order, stream)
        target.setitem(..., self, stream)
        return target

    def split(self, section: int, stream: StreamLike = 0) -> Iterator[DeviceNDArray]:
        """Yield views of `section` elements of the first axis each; the last may have fewer."""
        for start in range(0, len(self), section):
            yield self.getitem(slice(start, start + section), stream)

    def get_ipc_handle(self) -> NoReturn:
        raise UnsupportedError(
            "lanewise does not share memory between processes; pickle the array to copy it"
        )

    def _part(self, key: object) -> DeviceView:
        return self._view.indexed(key)

    def _viewed(self, layout: ArrayLayout) -> DeviceNDArray:
        return array_over(self._view._replace(layout=layout))

    def _like(self, dtype: np.dtype[Any], order: str, stream: StreamLike = 0) -> Self:
        """Return a new array of this shape on the same device, which the caller must fill."""
        layout = ArrayLayout.dense(self.shape, dtype, self._order(order))
        view = DeviceView.allocate(self._view.device, layout, self._view.handle(stream), overwritten=True)
        return array_over(view._replace(stream=stream or self.stream), type(self))

    def _order(self, order: str) -> str:
        if order in ("A", "K"):
            return "F" if self.is_f_contiguous() and not self.is_c_contiguous() else "C"
        return order

    def _axes(self, axes: int | Sequence[int]) -> tuple[int, ...]:
        numbers = tuple(map(operator.index, axes)) if np.iterable(axes) else axes
        return np.lib.array_utils.normalize_axis_tuple(numbers, self.ndim)

    def _matched(self, other: Any) -> Any:
        """Return `other` with this array's shape, from which it may differ only by axes of length one."""
        if other.dtype != self.dtype:
            differ = bool(shaped_element(self.dtype)) != bool(shaped_element(other.dtype))
            fix = "view the vectors with `cuda.as_scalars`" if differ else "convert with `astype`"
            raise TypeError(
                f"incompatible dtype: {dtype_name(self.dtype)} vs. {dtype_name(other.dtype)}; {fix} first"
            )
        if [extent for extent in other.shape if extent != 1] != [
            extent for extent in self.shape if extent != 1
        ]:
            raise ValueError(f"incompatible shape: {self.shape} vs. {other.shape}")
        return other if other.shape == self.shape else other.reshape(self.shape)


class DeviceRecord(DeviceNDArray):
    """One element of a structured array in a device's memory. It is indexed by field name."""

    _is_record = True

    def __init__(self, dtype: Any, stream: StreamLike = 0, gpu_data: object = None) -> None:
        super().__init__((), None, dtype, stream, gpu_data)

    def copy_to_host(self, ary: Any = None, stream: StreamLike = 0) -> Any:
        if ary is None:
            return fetched(self, stream)[()]
        super().copy_to_host(np.asarray(ary), stream)
        return ary

    def _part(self, key: object) -> DeviceView:
        assert self.dtype.names
        return super()._part(self.dtype.names[key] if isinstance(key, int) else key)


def to_device(
    obj: Any, stream: StreamLike = 0, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """Copy an array to the current device, or into the device array `to`. With `copy=False`, only allocate.

    As in Numba, an array that is on the device already is returned as it is.
    """
    source = as_array(obj)
    if to is None:
        if isinstance(source, DeviceNDArray):
            if source._view.device is current_device():
                return source
            source = fetched(source)
        is_record = isinstance(obj, np.void) and isinstance(typeof(obj), RecordType)
        view = new_view(ArrayLayout.of(source).packed(), stream, overwritten=copy)
        to = array_over(view, DeviceRecord if is_record else DeviceNDArray)
    if copy:
        to.copy_to_device(source, stream)
    return to


to_device.__module__ = "lanewise.cuda"  # pickled device arrays name it


def array_over(view: DeviceView, cls: type[_Array] = DeviceNDArray) -> _Array:  # type: ignore[assignment]
    array = object.__new__(cls)
    array._view = view
    return array


def view_of(array: DeviceNDArray) -> DeviceView:
    return array._view


def fetched(array: DeviceNDArray, stream: StreamLike = 0) -> HostArray:
    """Return a copy on the host that is complete, even if it was made on a stream."""
    return transfers.fetch(array._view, array._view.handle(stream))


def find_array(value: Any) -> HostArray | DeviceNDArray | None:
    """Return a NumPy or device array over the memory of `value`, or None if it is no array."""
    found = value if isinstance(value, DeviceNDArray) else memory_of(value)
    return array_over(found) if isinstance(found, DeviceView) else found


def as_array(value: Any) -> HostArray | DeviceNDArray:
    """Return `value` as a NumPy or device array, with no copy if it is an array already."""
    found = find_array(value)
    if found is None:
        found = np.asarray(value)
        refuse_unusable(found)
    return found


def _memory(array: HostArray | DeviceNDArray) -> HostArray | DeviceView:
    return array._view if isinstance(array, DeviceNDArray) else array


def _as_numbers(view: DeviceView) -> DeviceView:
    """Return a view of vectors or matrices as one of their components, and any other as it is."""
    shape, strides, dtype = view.layout
    if (element := shaped_element(dtype)) is None:
        return view
    shape, strides, base = scalar_layout(shape, strides, element)
    return view._replace(layout=ArrayLayout(shape, strides, base.dtype))


def _is_device_array(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__cuda_array_interface__")
