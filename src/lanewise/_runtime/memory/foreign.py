"""Taking other libraries' arrays, without a copy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.device import Device
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import Stream
from lanewise._runtime.layout import Geometry
from lanewise._runtime.memory import dlpack
from lanewise._runtime.memory.arrays import DeviceNDArray
from lanewise._runtime.memory.transfers import Region
from lanewise._types.scalars import bfloat16
from lanewise._types.typeof import refuse_unusable, refuse_unusable_dtype
from lanewise.errors import DeviceError, TypingError, UnsupportedError


def find_array(value: Any) -> HostArray | DeviceNDArray | None:
    """Return a NumPy or device array over the memory of `value`, or None if it is no array.

    If `value` gives only copies, the result is a read-only copy, so that no store to it is lost.
    """
    if isinstance(value, DeviceNDArray):
        return value
    if isinstance(value, np.ndarray):
        refuse_unusable(value)
        mapped: DeviceNDArray | None = value._on_device() if hasattr(value, "_on_device") else None
        is_on_gpu = mapped is not None and not mapped._device.is_host and mapped._device is current_device()
        return mapped if is_on_gpu else np.asarray(value)
    if isinstance(value, np.generic | str | tuple | type):
        return None
    _refuse_unusable_tensor(value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return from_cuda_array_interface(interface, value)
    if hasattr(value, "__array_interface__") or hasattr(value, "__array_struct__"):
        return find_array(_lent_array(value))
    if hasattr(value, "__dlpack__"):
        imported = dlpack.imported(value)
        return DeviceNDArray._over(imported) if isinstance(imported, Region) else imported
    if hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None:
        return None  # a copy would compute all of it
    try:
        view = _lent_array(value) if hasattr(value, "__array__") else np.asarray(memoryview(value))
    except (TypeError, ValueError):
        return None
    return find_array(view)


def _lent_array(value: Any) -> HostArray:
    """Return what NumPy's protocols give, as a read-only view if that is a copy."""
    try:
        array: HostArray = np.array(value, copy=False, subok=True)
    except ValueError:  # it can only give a copy
        array = np.asanyarray(value)
    else:
        # Some libraries copy even when told not to, which shows as two addresses.
        again = np.array(value, copy=False) if array.size and array.flags.writeable else array
        if address_of(again) == address_of(array):
            return array
    view = array.view()
    view.flags.writeable = False
    return view


def _refuse_unusable_tensor(value: Any) -> None:
    """Raise an error for the PyTorch tensors that export their memory although it is not the whole story."""
    if getattr(value, "requires_grad", False) is True:
        raise TypingError(
            "kernels cannot use a tensor that requires gradients, because they would not be recorded",
            hint="pass `tensor.detach()`, inside a `torch.autograd.Function` if you need the gradients",
        )
    for kind, words in (("conj", "conjugated"), ("neg", "negated")):
        if hasattr(value, f"resolve_{kind}") and getattr(value, f"is_{kind}")():
            raise TypingError(
                f"kernels cannot use a tensor that is {words} lazily, because its memory holds other values",
                hint=f"pass `tensor.resolve_{kind}()`",
            )


def as_array(value: Any) -> HostArray | DeviceNDArray:
    """Return `value` as a NumPy or device array, with no copy if it is an array already."""
    found = find_array(value)
    if found is None:
        found = np.asarray(value)
        refuse_unusable(found)
    return found


def from_cuda_array_interface(
    desc: Mapping[str, Any], owner: object = None, sync: bool = True
) -> DeviceNDArray:
    """Return a view of the memory that a CUDA array interface describes and `owner` keeps alive.

    With `sync`, first wait for the stream that the interface names.
    """
    if desc.get("mask") is not None:
        raise UnsupportedError("kernels cannot use a masked array; pass its data and its mask as two arrays")
    geometry = Geometry.dense(tuple(map(int, desc["shape"])), _interface_dtype(desc, owner))
    if desc.get("strides") is not None:
        geometry = geometry._replace(strides=tuple(map(int, desc["strides"])))
    address, readonly = desc["data"]
    device = current_device().holder(address) if geometry.nbytes else current_device()
    stream = desc.get("stream")
    if stream is not None and sync:
        device.synchronize(stream)
    region = Region(device, address or 0, geometry, owner, bool(readonly))
    return DeviceNDArray._over(region, 0 if stream is None else Stream(stream))


def hold_foreign_streams(arguments: tuple[Any, ...], device: Device, stream: int) -> None:
    """Make the streams of other libraries' arrays wait for the launch on `stream`, as the interface asks."""
    for argument in arguments:
        if isinstance(argument, tuple):
            hold_foreign_streams(argument, device, stream)
        theirs = argument.stream if isinstance(argument, DeviceNDArray) else None
        # Both 0 and 1 name the legacy default stream.
        if isinstance(theirs, Stream) and theirs._device is None and max(theirs.handle, 1) != max(stream, 1):
            marker = device.create_event(timing=False)
            marker.record(stream)
            marker.hold(theirs.handle)


def as_cuda_array(obj: Any, sync: bool = True) -> DeviceNDArray:
    """Return a device array over the memory of another library's array. On the CPU that is a host array."""
    if not isinstance(obj, DeviceNDArray | np.ndarray) and not sync and is_cuda_array(obj):
        return from_cuda_array_interface(obj.__cuda_array_interface__, obj, sync)
    array = find_array(obj)
    if array is None:
        raise TypeError(
            f"a `{type(obj).__name__}` is no array that can be viewed; copy it with `cuda.to_device`"
        )
    if isinstance(array, DeviceNDArray):
        return array
    device = current_device()
    if not device.is_host:
        raise DeviceError(f"the array is in the host's memory; copy it to {device} with `cuda.to_device`")
    return DeviceNDArray._over(Region.register(device, array))


def is_cuda_array(obj: object) -> bool:
    """Return whether `obj` has the CUDA array interface."""
    return hasattr(obj, "__cuda_array_interface__")


def _interface_dtype(interface: Mapping[str, Any], owner: object) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(interface["typestr"])
    if dtype.kind == "V":  # bare bytes: a record, a vector or a bfloat16
        own = getattr(owner, "dtype", None)
        if isinstance(own, np.dtype) and own.itemsize == dtype.itemsize:
            dtype = own
        elif str(own).endswith("bfloat16"):
            dtype = bfloat16.dtype
        elif any(field[0] for field in interface.get("descr", ())):
            dtype = np.lib.format.descr_to_dtype(interface["descr"])
    refuse_unusable_dtype(dtype)
    return dtype
