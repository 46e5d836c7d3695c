"""Which device is current."""

from __future__ import annotations

import ctypes
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache

from lanewise._forks import IMPORTING
from lanewise._options import checks_by_default
from lanewise._runtime.devices.cpu import thread_control
from lanewise._runtime.devices.cpu.device import CpuDevice
from lanewise._runtime.devices.protocol import Device
from lanewise.errors import CudaSupportError, DeviceError, LanewiseWarning

CPU = CpuDevice()
thread_control.register()

# Each thread and each asynchronous task has its own choice, and starts with the default.
chosen: ContextVar[Device | None] = ContextVar("lanewise.device", default=None)

_opened: dict[str, Sequence[Device]] = {"cpu": (CPU,)}


def current_device() -> Device:
    return chosen.get() or default_device()


def device(name: str) -> AbstractContextManager[None]:
    """Use a device, in this thread, for the length of a `with` block: "cpu", "cuda" or "cuda:1"."""
    return using(device_named(name))


@contextmanager
def using(device: Device) -> Iterator[None]:
    token = chosen.set(device)
    try:
        yield
    finally:
        chosen.reset(token)


@cache
def default_device() -> Device:
    """Return the device that `LANEWISE_DEVICE` names, or else a GPU if one is usable, or else the CPU."""
    if name := os.environ.get("LANEWISE_DEVICE"):
        return device_named(name)
    if checks_by_default() or _gpus_are_hidden() or not _has_driver():
        return CPU
    try:
        return device_named("cuda")
    except CudaSupportError as error:
        advice = "Set LANEWISE_DEVICE=cpu to silence this warning."
        warnings.warn(f"kernels will run on the CPU: {error}\n{advice}", LanewiseWarning, stacklevel=2)
        return CPU


def gpus() -> Sequence[Device]:
    """Return the usable GPUs, or raise `CudaSupportError` with the first thing that is missing."""
    if _gpus_are_hidden():
        raise CudaSupportError("CUDA_VISIBLE_DEVICES hides every GPU")
    if not _has_driver():
        raise CudaSupportError("NVIDIA's driver is not installed")
    return _devices_of("cuda")


def device_named(name: str) -> Device:
    kind, _, number = str(name).strip().lower().partition(":")
    if kind not in ("cpu", "cuda", "_interpreter") or (number and not number.isdecimal()):
        raise ValueError(f"there is no device called {name!r}; the choices are 'cpu', 'cuda' and 'cuda:N'")
    return device_numbered(_devices_of(kind), int(number or 0))


def device_numbered(devices: Sequence[Device], number: int) -> Device:
    if not 0 <= number < len(devices):
        raise DeviceError(f"there is no device {number}, only {', '.join(map(str, devices))}")
    return devices[number]


def peers(device: Device) -> Sequence[Device]:
    """Return the devices of the same kind as `device`, itself included."""
    return next((devices for devices in tuple(_opened.values()) if device in devices), (device,))


def require_same(expected: Device, found: Device, what: str) -> None:
    if found is not expected:
        raise DeviceError(
            f"{what} belongs to the device {found}, but is used on {expected}. Work inside "
            f"`with lanewise.device('{found}'):`, or move data with `cuda.to_device(a.copy_to_host())`"
        )


def _devices_of(kind: str) -> Sequence[Device]:
    if kind in _opened:
        return _opened[kind]
    if kind == "cuda":
        # Returns every usable GPU in the driver's order, or raises `CudaSupportError` with what is missing.
        with IMPORTING:
            from lanewise._runtime.devices.cuda import open_devices

        return _opened.setdefault(kind, open_devices())
    with IMPORTING:
        from lanewise._runtime.devices.interpreter import InterpreterDevice

    return _opened.setdefault(kind, (InterpreterDevice(),))


def _gpus_are_hidden() -> bool:
    """The driver reads `CUDA_VISIBLE_DEVICES` up to its first entry that names no GPU."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    return not (first.isdecimal() or first.startswith(("GPU-", "MIG-")))


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
