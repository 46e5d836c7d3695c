"""DLPack, for what NumPy's own support leaves out: bfloat16, and memory on a GPU."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from lanewise._runtime.addresses import HostArray, host_array
from lanewise._runtime.devices.protocol import Loan
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.dtypes import element_named
from lanewise.errors import TypingError

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
HOST = _CPU, 0
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_BFLOAT = 4
_READ_ONLY, _IS_COPIED = 1, 2  # flags
_VERSIONED = b"dltensor_versioned"
_DENSE = "pass an ordinary dense tensor; a sparse one has `to_dense()`"
_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),  # in elements
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def imported(source: Any) -> HostArray | DeviceView:
    """Return a view of a tensor: a NumPy array if it is on the host.

    The view is read-only unless the source lends its own memory and says that it may be written.
    """
    try:
        capsule, tensor, writable = _borrowed(source)
    except (BufferError, RuntimeError) as error:
        raise TypingError(
            f"kernels cannot use this `{type(source).__name__}`, which does not share its memory: {error}",
            hint=_DENSE,
        ) from error
    kind = _KINDS.get(tensor.code, "an unknown type of width ")
    element = element_named(kind if kind == "bool" else f"{kind}{tensor.bits}")
    if element is None or tensor.lanes != 1:
        raise TypingError(
            f"kernels cannot use a tensor of {getattr(source, 'dtype', f'{kind}{tensor.bits}')}",
            hint=f"convert it to {'complex64' if kind == 'complex' else 'float32'}",
        )
    shape, dtype = tuple(tensor.shape[: tensor.ndim]), element.dtype
    if tensor.strides:
        layout = ArrayLayout(shape, tuple(dtype.itemsize * s for s in tensor.strides[: tensor.ndim]), dtype)
    else:
        layout = ArrayLayout.dense(shape, dtype)
    # PyTorch adds a view's offset to the null pointer of storage that has been freed.
    is_freed = _is_pytorch(source) and tensor.data and not source.untyped_storage().nbytes()
    if layout.nbytes and (not tensor.data or is_freed):
        raise TypingError(
            f"kernels cannot use this `{type(source).__name__}`, which has no memory", hint=_DENSE
        )
    address = (tensor.data or 0) + tensor.byte_offset
    if tensor.device_type in (_CPU, _PINNED):
        return host_array(address, layout, capsule, not writable)
    if tensor.device_type not in (_CUDA, _MANAGED):
        raise TypingError(
            "the tensor is neither on the host nor on an NVIDIA GPU", hint="move it to the host"
        )
    device = current_device().device_holding(address, tensor.device_id) if layout.nbytes else current_device()
    # The producer has ordered its work before the default stream. What it does later is unknown.
    return DeviceView(device, address, layout, Loan(capsule, 1), not writable)


def _borrowed(source: Any) -> tuple[object, _Tensor, bool]:
    """Return a capsule, its tensor, and whether a store to that is allowed and reaches the source.

    The capsule stays unconsumed, so it frees the tensor itself when the view lets go of it.
    """
    try:
        capsule, is_copy = _requested(source, copy=False), False
    except (BufferError, RuntimeError, ValueError):
        capsule, is_copy = _requested(source), True
    tensor, writable = _opened(capsule)
    if _is_pytorch(source):  # PyTorch never copies, and its older releases cannot say "writable"
        return capsule, tensor, writable is not False
    if is_copy or not writable:
        return capsule, tensor, False
    # Some libraries copy even when told not to. Then a second request gives another address.
    again = _requested(source, copy=False)
    return capsule, tensor, tensor.data == _opened(again)[0].data


def _requested(source: Any, **options: bool) -> object:
    """Call `__dlpack__` with as many of the arguments of DLPack 1.0 as it takes."""
    try:
        return source.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return _requested(source) if options else source.__dlpack__()


def _is_pytorch(source: object) -> bool:
    return hasattr(source, "untyped_storage")


def gpu_number(source: Any) -> int | None:
    """Return the number of the GPU that an array says it is on."""
    kind, number = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else HOST
    return number if kind == _CUDA else None


def place(view: DeviceView) -> tuple[int, int]:
    """Return DLPack's type and number for the device of a view."""
    return HOST if view.device.is_host else (_CUDA, view.device.id)


def exported(view: DeviceView, max_version: tuple[int, int] | None, is_copy: bool) -> object:
    """Return a capsule for a view. NumPy makes it from an array at the same address, which it never reads."""
    dtype = view.layout.dtype
    if dtype.names:
        raise BufferError("DLPack carries only scalars; export `cuda.as_scalars(a)`, or a record's fields")
    # DLPack allows these, but PyTorch aborts the process when it is given one.
    shape, strides = view.layout.shape, view.layout.strides
    if view.layout.size and any(s < 0 and n > 1 for n, s in zip(shape, strides, strict=True)):
        raise BufferError("a reversed view is not exported; export its `copy()`")
    is_bfloat = dtype.name == "bfloat16"
    layout = view.layout._replace(
        strides=tuple(map(abs, strides)), dtype=np.dtype(np.uint16) if is_bfloat else dtype
    )
    stand_in = host_array(view.address, layout, view, view.readonly)
    capsule = stand_in.__dlpack__(max_version=max_version) if _HAS_VERSIONS else stand_in.__dlpack__()
    tensor, _ = _opened(capsule)
    tensor.device_type, tensor.device_id = place(view)
    if is_bfloat:
        tensor.code = _BFLOAT
    if is_copy and _capsule_name(capsule) == _VERSIONED:
        _VersionedTensor.from_address(_capsule_pointer(capsule, _VERSIONED)).flags |= _IS_COPIED
    return capsule


def _opened(capsule: object) -> tuple[_Tensor, bool | None]:
    """Return the tensor in a capsule, and whether it is writable and no copy: None if it cannot say."""
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _Tensor.from_address(address), None
    if name != _VERSIONED:
        raise BufferError("the DLPack capsule has been consumed already")
    versioned = _VersionedTensor.from_address(address)
    if versioned.version[0] != 1:  # all the other fields may have moved
        raise BufferError(f"it gives version {versioned.version[0]} of DLPack, and lanewise reads version 1")
    return versioned.tensor, not versioned.flags & (_READ_ONLY | _IS_COPIED)
