"""The driver's classes, and what programs ask of the driver before they launch."""

from lanewise._runtime.devices import contexts as _contexts
from lanewise._runtime.devices.contexts import Context
from lanewise._runtime.devices.contexts import DeviceInfo as Device
from lanewise._runtime.devices.selection import current_device as _current_device
from lanewise._runtime.devices.streams import Event, Stream
from lanewise.errors import CudaAPIError, CudaSupportError

__all__ = [
    "Context",
    "CudaAPIError",
    "CudaSupportError",
    "Device",
    "Event",
    "Stream",
    "driver",
    "get_version",
]


def get_version() -> tuple[int, int]:
    """Return the major and minor version of CUDA that the current device provides."""
    return _current_device().versions()


class _Driver:
    get_version = staticmethod(get_version)

    @property
    def is_available(self) -> bool:
        return _contexts.is_available()

    def get_device_count(self) -> int:
        return len(_contexts.gpus)

    def get_device(self, devnum: int = 0) -> Device:
        return _contexts.gpus[devnum]


driver = _Driver()
