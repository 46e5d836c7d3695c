"""Devices as Numba programs see them: listed, chosen by number, and asked about their limits."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

from lanewise._runtime.addresses import HostArray, host_array
from lanewise._runtime.devices import streams
from lanewise._runtime.devices.protocol import Device
from lanewise._runtime.devices.selection import chosen, current_device, device_numbered, peers, using
from lanewise._runtime.host_memory import ManagedNDArray, managed_array, mapped_array, pinned_array
from lanewise._runtime.memory.pointers import BYTE, MemoryPointer, pointer_to
from lanewise._runtime.memory.requests import requested_layout
from lanewise._runtime.memory.views import DeviceView, new_view
from lanewise.errors import CudaSupportError, DeviceError, LanewiseWarning

_Function = TypeVar("_Function", bound=Callable[..., Any])

# From Numba's names of a device's attributes to the driver's.
_SPELLINGS = (
    ("MULTI_PROCESSOR", "MULTIPROCESSOR"),
    ("^IS_MULTI_GPU", "MULTI_GPU"),
    ("^(?:MAX_)+(TEXTURE|SURFACE)_", r"MAXIMUM_\1"),
    ("_ALT$", "_ALTERNATE"),
)

_outer_choices: ContextVar[tuple[Device | None, ...]] = ContextVar("lanewise.outer_devices", default=())


class ComputeCapability(NamedTuple):
    major: int
    minor: int


class MemoryInfo(NamedTuple):
    free: int
    total: int


class _Name(str):
    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        """Serve the programs that were written when Numba gave the name as bytes."""
        return str(self)


class DeviceInfo:
    """A device. Its upper-case attributes are the driver's, such as `WARP_SIZE`; `with` makes it current."""

    supports_float16 = True
    supports_bfloat16 = True
    supports_fp8 = False

    def __init__(self, device: Device) -> None:
        self._device = device
        self.id = device.id

    def __repr__(self) -> str:
        return f"<device {self._device}: {self.name}>"

    def __getattr__(self, name: str) -> int:
        if not name.isupper():
            raise AttributeError(f"a device has no attribute {name!r}")
        for numbas, drivers in _SPELLINGS:
            name = re.sub(numbas, drivers, name)
        return self._device.attribute(name)

    def __enter__(self) -> Self:
        _outer_choices.set((*_outer_choices.get(), chosen.get()))
        chosen.set(self._device)
        return self

    def __exit__(self, *exception: object) -> None:
        *rest, outer = _outer_choices.get()
        _outer_choices.set(tuple(rest))
        chosen.set(outer)

    @property
    def name(self) -> str:
        return _Name(self._device.name)

    @property
    def uuid(self) -> str:
        return self._device.uuid

    @property
    def compute_capability(self) -> ComputeCapability:
        return ComputeCapability(self.COMPUTE_CAPABILITY_MAJOR, self.COMPUTE_CAPABILITY_MINOR)

    def get_primary_context(self) -> Context:
        return _context_of(self)

    primary_context = property(get_primary_context)

    def get_device_identity(self) -> dict[str, int]:
        """Return the device's place on the PCI bus."""
        return {
            name: getattr(self, name.upper()) for name in ("pci_domain_id", "pci_bus_id", "pci_device_id")
        }

    def reset(self) -> None:
        """Wait for the device. Arrays stay valid, and each is freed when it is dropped."""
        self._device.synchronize()


class Context:
    """The context of a device, which for a GPU is the primary one that other libraries share."""

    get_default_stream = staticmethod(streams.default_stream)
    get_legacy_default_stream = staticmethod(streams.legacy_default_stream)
    get_per_thread_default_stream = staticmethod(streams.per_thread_default_stream)
    create_external_stream = staticmethod(streams.external_stream)

    def __init__(self, device: DeviceInfo) -> None:
        self.device, self._device = device, device._device

    def __repr__(self) -> str:
        return f"<context of the device {self._device}>"

    def get_memory_info(self) -> MemoryInfo:
        return MemoryInfo(*self._device.memory_info())

    def synchronize(self) -> None:
        self._device.synchronize()

    reset = synchronize

    def push(self) -> None:
        """Make the device current in this thread, until `pop`."""
        self.device.__enter__()

    def pop(self) -> None:
        if not _outer_choices.get() or current_device() is not self._device:
            raise DeviceError("only the context that was pushed last can be popped")
        self.device.__exit__()

    @property
    def deallocations(self) -> list[object]:
        """Always empty, because memory is freed when its array goes. Programs call `.clear()` on it."""
        return []

    @property
    def memory_manager(self) -> Self:
        """The context manages its own memory."""
        return self

    def defer_cleanup(self) -> AbstractContextManager[object]:
        return self._device.holding_frees()

    def create_stream(self) -> streams.Stream:
        with using(self._device):
            return streams.stream()

    def create_event(self, timing: bool = True) -> streams.Event:
        with using(self._device):
            return streams.event(timing)

    def memalloc(self, bytesize: int) -> MemoryPointer:
        """Return new memory on the device."""
        with using(self._device):
            return pointer_to(new_view(requested_layout(bytesize, BYTE, None, "C"), 0))

    def memallocmanaged(self, bytesize: int, attach_global: bool = True) -> ManagedNDArray:
        """Return a managed array of bytes."""
        with using(self._device):
            return managed_array(bytesize, BYTE)

    def memhostalloc(
        self, bytesize: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> HostArray:
        """Return a pinned or a mapped array of bytes."""
        with using(self._device):
            return mapped_array(bytesize, BYTE) if mapped else pinned_array(bytesize, BYTE)

    def mempin(self, owner: object, pointer: int, size: int, mapped: bool = False) -> MemoryPointer:
        """Pin and map host memory that `owner` keeps alive, for as long as the result is in use."""
        array = host_array(pointer, requested_layout(size, BYTE, None, "C"), owner)
        return pointer_to(DeviceView.register(self._device, array)._replace(is_mapped=True))


class DeviceList:
    """The devices of the current kind. The CPU is a list of one."""

    @property
    def lst(self) -> list[DeviceInfo]:
        return [_described(device) for device in peers(current_device())]

    @property
    def current(self) -> DeviceInfo:
        return get_current_device()

    def __getitem__(self, number: int) -> DeviceInfo:
        return self.lst[number]

    def __len__(self) -> int:
        return len(self.lst)

    def __iter__(self) -> Iterator[DeviceInfo]:
        return iter(self.lst)

    def __repr__(self) -> str:
        return ", ".join(map(repr, self.lst))


gpus = DeviceList()
_described = cache(DeviceInfo)
_context_of = cache(Context)


def get_current_device() -> DeviceInfo:
    """Return the device on which kernels run and arrays are made."""
    return _described(current_device())


def list_devices() -> DeviceList:
    """Return `cuda.gpus`."""
    return gpus


def select_device(device_id: int) -> DeviceInfo:
    """Make `cuda.gpus[device_id]` this thread's current device."""
    chosen.set(device_numbered(peers(current_device()), device_id))
    return get_current_device()


def current_context(devnum: int | None = None) -> Context:
    """Return the context of the current device, or of `cuda.gpus[devnum]`."""
    return _context_of(get_current_device() if devnum is None else gpus[devnum])


def close() -> None:
    """Wait for the current device. Unlike in Numba, arrays and kernels stay usable."""
    current_device().synchronize()


def cuda_error() -> str | None:
    """Return why the device that `LANEWISE_DEVICE` asks for is not usable, or None if it is."""
    try:
        current_device()
    except CudaSupportError as error:
        return str(error)
    return None


def is_available() -> bool:
    """Return whether kernels can run, as they always can on the CPU."""
    return cuda_error() is None


def is_float16_supported() -> bool:
    """Return True: every device has float16 and bfloat16."""
    return True


def is_fp8_supported() -> bool:
    """Return False: kernels have no floats of 8 bits."""
    return False


def detect() -> bool:
    """Print the number of devices and a line about each, and return whether there are any."""
    if problem := cuda_error():
        print(problem)
        return False
    print(f"Found {len(gpus)} CUDA devices")
    for device in gpus:
        major, minor = device.compute_capability
        print(f"{device.id}: {device.name}, compute capability {major}.{minor}")
    return True


def require_context(function: _Function) -> _Function:
    """Return the function as it is: a context is made whenever one is needed."""
    return function


@contextmanager
def defer_cleanup() -> Iterator[None]:
    """Free none of the current GPU's memory until the end of a `with` block."""
    with current_device().holding_frees():
        yield


def profile_start() -> None:
    """Accept Numba's call to mark a range for a profiler. No range is marked, and on a GPU it warns so."""
    if not current_device().is_host:
        warnings.warn(
            "lanewise marks no profiler ranges; profile the whole run", LanewiseWarning, stacklevel=2
        )


def profile_stop() -> None:
    """Wait for the device, so that a profiler has seen all the work."""
    current_device().synchronize()


@contextmanager
def profiling() -> Iterator[None]:
    """Call `profile_start` and `profile_stop` around a `with` block."""
    profile_start()
    yield
    profile_stop()
