"""NVIDIA GPUs as devices, through the driver API."""

from lanewise._runtime.cuda.device import open_devices

__all__ = ["open_devices"]
