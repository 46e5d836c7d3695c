"""NVIDIA GPUs as devices, through the driver API."""

from lanewise._runtime.devices.cuda.device import open_devices

__all__ = ["open_devices"]
