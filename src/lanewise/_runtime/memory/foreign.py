"""Finds the memory of other libraries' arrays, through the protocols that they offer."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.devices.protocol import Loan
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import Stream
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import dlpack
from lanewise._runtime.memory.lenders import heeds_streams, loan_of
from lanewise._runtime.memory.views import DeviceView, mapped_view
from lanewise._types.scalars import bfloat16
from lanewise._types.typeof import refuse_unusable, refuse_unusable_dtype
from lanewise.errors import TypingError, UnsupportedError

_Numbers: TypeAlias = tuple[int, ...]

_NO_ARRAYS = (np.generic, str, tuple, type)
_LAZY_FORMS = (("resolve_conj", "is_conj", "conjugated"), ("resolve_neg", "is_neg", "negated"))


def memory_of(value: Any) -> HostArray | DeviceView | None:
    """Return a NumPy array or a device's view over the memory of `value`, or None if it is no array.

    If `value` gives only copies, the result is a read-only copy, so that no store to it is lost.
    """
    if isinstance(value, np.ndarray):
        refuse_unusable(value)
        view = mapped_view(value)
        is_on_gpu = view is not None and not view.device.is_host and view.device is current_device()
        return view if is_on_gpu else np.asarray(value)
    if isinstance(value, _NO_ARRAYS):
        return None
    refuse_unusable_tensor(value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return interface_view(interface, value)
    if hasattr(value, "__array_interface__") or hasattr(value, "__array_struct__"):
        return memory_of(_numpy_view(value))
    if hasattr(value, "__dlpack__"):
        return dlpack.imported(value)
    if hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None:
        return None  # a copy would compute all of it
    try:
        array = _numpy_view(value) if hasattr(value, "__array__") else np.asarray(memoryview(value))
    except (TypeError, ValueError):
        return None
    return memory_of(array)


def _numpy_view(value: Any) -> HostArray:
    """Return what NumPy's protocols give, as a read-only view if that is a copy."""
    try:
        array: HostArray = np.array(value, copy=False, subok=True)
    except ValueError:  # it can only give a copy
        array = np.asanyarray(value)
    else:
        # Some libraries copy even when told not to. Then a second request gives another address.
        again = np.array(value, copy=False) if array.size and array.flags.writeable else array
        if address_of(again) == address_of(array):
            return array
    view = array.view()
    view.flags.writeable = False
    return view


def refuse_unusable_tensor(value: Any) -> None:
    """Raise an error for the PyTorch tensors whose memory can be exported, but should not be used."""
    if getattr(value, "requires_grad", False) is True:
        raise TypingError(
            "kernels cannot use a tensor that requires gradients, because they would not be recorded",
            hint="pass `tensor.detach()`, or make an operation with `diff.torch_function`",
        )
    for remedy, question, words in _LAZY_FORMS:
        if hasattr(value, remedy) and getattr(value, question)():
            raise TypingError(
                f"kernels cannot use a tensor that is {words} lazily, because its memory holds other values",
                hint=f"pass `tensor.{remedy}()`",
            )


def interface_view(desc: Mapping[str, Any], owner: object) -> DeviceView:
    """Return a view of the memory that a CUDA array interface describes and `owner` keeps alive."""
    layout = ArrayLayout(*interface_layout(desc, owner))
    address, readonly = desc["data"]
    device, stream = current_device(), desc.get("stream")
    if layout.nbytes:
        device = device.device_holding(address, dlpack.gpu_number(owner))
    loan = loan_of(owner, stream) if not device.is_host and heeds_streams() else Loan(owner, None)
    return DeviceView(
        device, address or 0, layout, loan, bool(readonly), 0 if stream is None else Stream(stream)
    )


def interface_layout(desc: Mapping[str, Any], owner: object) -> tuple[_Numbers, _Numbers, np.dtype[Any]]:
    """Return the shape, the strides and the dtype that a CUDA array interface describes."""
    if desc.get("mask") is not None:
        raise UnsupportedError("kernels cannot use a masked array; pass its data and its mask as two arrays")
    strides, dtype = desc.get("strides"), _interface_dtype(desc, owner)
    shape, strides = _axes(tuple(desc["shape"]), None if strides is None else tuple(strides), dtype)
    return shape, strides, dtype


@lru_cache(maxsize=1024)
def _axes(shape: _Numbers, strides: _Numbers | None, dtype: np.dtype[Any]) -> tuple[_Numbers, _Numbers]:
    """Return an interface's shape and strides as Python's integers."""
    dense = ArrayLayout.dense(tuple(map(int, shape)), dtype)
    return dense.shape, dense.strides if strides is None else tuple(map(int, strides))


def wait_for_lender(view: DeviceView) -> None:
    """Wait on the host for the stream that an array interface has named, as Numba does."""
    if view.stream and heeds_streams() and not view.device.is_capturing(view.handle()):
        view.device.synchronize(view.handle())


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
