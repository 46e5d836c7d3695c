"""The driver's classes, its functions on bytes, and what programs ask of it before they launch."""

from lanewise._runtime import contexts as _contexts
from lanewise._runtime.contexts import Context, MemoryInfo, profile_start, profile_stop, profiling
from lanewise._runtime.contexts import DeviceInfo as Device
from lanewise._runtime.devices.selection import current_device as _current_device
from lanewise._runtime.devices.streams import Event, Stream, event_elapsed_time
from lanewise._runtime.memory.pointers import (
    MemoryPointer,
    device_ctypes_pointer,
    device_extents,
    device_memory_size,
    device_memset,
    device_pointer,
    device_to_device,
    device_to_host,
    host_memory_extents,
    host_memory_size,
    host_pointer,
    host_to_device,
    is_device_memory,
    require_device_memory,
)
from lanewise.errors import CudaAPIError, CudaSupportError

__all__ = [
    "Context",
    "CudaAPIError",
    "CudaSupportError",
    "Device",
    "Event",
    "MemoryInfo",
    "MemoryPointer",
    "Stream",
    "device_ctypes_pointer",
    "device_extents",
    "device_memory_size",
    "device_memset",
    "device_pointer",
    "device_to_device",
    "device_to_host",
    "driver",
    "event_elapsed_time",
    "get_version",
    "host_memory_extents",
    "host_memory_size",
    "host_pointer",
    "host_to_device",
    "is_device_memory",
    "profile_start",
    "profile_stop",
    "profiling",
    "require_device_memory",
]


def get_version() -> tuple[int, int]:
    """Return the major and minor version of CUDA that the current device provides."""
    return _current_device().versions()


class _Driver:
    get_version = staticmethod(get_version)
    is_supported_version = staticmethod(_contexts.is_available)
    reset = staticmethod(_contexts.close)

    @property
    def is_available(self) -> bool:
        return _contexts.is_available()

    def get_device_count(self) -> int:
        return len(_contexts.gpus)

    def list_devices(self) -> list[Device]:
        return _contexts.gpus.lst

    def get_device(self, devnum: int = 0) -> Device:
        return _contexts.gpus[devnum]


driver = _Driver()
