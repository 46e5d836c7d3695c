"""The classes of device arrays, for `isinstance` and annotations."""

from typing import Any as _Any

from lanewise._runtime.devices.streams import StreamLike as _StreamLike
from lanewise._runtime.host_memory import ManagedNDArray, MappedNDArray
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord
from lanewise._runtime.memory.arrays import as_array as _as_array
from lanewise._runtime.memory.arrays import to_device as _to_device

__all__ = [
    "DeviceNDArray",
    "DeviceNDArrayBase",
    "DeviceRecord",
    "ManagedNDArray",
    "MappedNDArray",
    "auto_device",
    "from_array_like",
    "from_record_like",
    "is_cuda_ndarray",
]

DeviceNDArrayBase = DeviceNDArray


def is_cuda_ndarray(obj: object) -> bool:
    """Return whether `obj` is one of lanewise's device, mapped or managed arrays."""
    return isinstance(obj, DeviceNDArray | MappedNDArray)


def from_array_like(ary: _Any, stream: _StreamLike = 0, gpu_data: object = None) -> DeviceNDArray:
    """Return a device array with the shape, strides and dtype of `ary`: a new one, or one over `gpu_data`."""
    return DeviceNDArray(ary.shape, ary.strides, ary.dtype, stream, gpu_data)


def from_record_like(rec: _Any, stream: _StreamLike = 0, gpu_data: object = None) -> DeviceRecord:
    """As `from_array_like`, for one record."""
    return DeviceRecord(rec.dtype, stream, gpu_data)


def auto_device(obj: _Any, stream: _StreamLike = 0, copy: bool = True) -> tuple[DeviceNDArray, bool]:
    """Return `obj` as a device array, and whether that took a new one."""
    return _to_device(obj, stream, copy), not isinstance(_as_array(obj), DeviceNDArray)
