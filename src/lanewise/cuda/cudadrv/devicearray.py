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
    "is_cuda_ndarray",
]

DeviceNDArrayBase = DeviceNDArray


def is_cuda_ndarray(obj: object) -> bool:
    """Return whether `obj` is one of lanewise's device, mapped or managed arrays."""
    return isinstance(obj, DeviceNDArray | MappedNDArray)


def auto_device(obj: _Any, stream: _StreamLike = 0, copy: bool = True) -> tuple[DeviceNDArray, bool]:
    """Return `obj` as a device array, and whether that took a new one."""
    return _to_device(obj, stream, copy), not isinstance(_as_array(obj), DeviceNDArray)
