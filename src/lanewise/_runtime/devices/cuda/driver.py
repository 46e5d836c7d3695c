"""Calls into NVIDIA's driver, whose every failure becomes an exception that says what to do."""

from __future__ import annotations

import importlib
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lanewise._forks import IMPORTING
from lanewise._runtime.devices.cpu.queues import Queues
from lanewise.errors import CudaAPIError, CudaSupportError

NOT_READY, OUT_OF_MEMORY = 600, 2
_CAPTURE_IMPLICIT = 906
_OLDEST_CUDA = 12
_LAST_DEFAULT_STREAM = 2

_RESTART = "The process cannot use this GPU again until it is restarted."
_BAD_ACCESS = f"Compile the kernel with `cuda.jit(boundscheck=True)`, or run it on the CPU device. {_RESTART}"
_CAPTURE = (
    "While a CUDA graph is captured, nothing may wait for its stream or copy from ordinary host memory."
)
_UPDATE = "Install a newer NVIDIA driver."
_ADVICE = {
    "OUT_OF_MEMORY": "Drop arrays that are no longer needed, or work on the data in parts.",
    "NOT_INITIALIZED": "CUDA does not survive `fork`: start processes with the 'spawn' method.",
    "NO_DEVICE": "Check that `nvidia-smi` lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it.",
    "STUB_LIBRARY": "The libcuda on the library path is the toolkit's stub; the driver's must come first.",
    "SYSTEM_DRIVER_MISMATCH": "The driver's library and kernel module differ; a reboot usually mends that.",
    "DEVICE_UNAVAILABLE": "Another process has this GPU to itself; choose another with CUDA_VISIBLE_DEVICES.",
    "UNSUPPORTED_PTX_VERSION": _UPDATE,
    "CALL_REQUIRES_NEWER_DRIVER": _UPDATE,
    "JIT_COMPILER_NOT_FOUND": "Install the driver's libnvidia-ptxjitcompiler, or expose it to the container.",
    "INVALID_PTX": "This is a bug in lanewise; please report it with the kernel's `inspect_asm()`.",
    "INVALID_HANDLE": "A stream or event was destroyed, or belongs to another GPU.",
    "INVALID_VALUE": "Check the sizes, the launch configuration and any address from another library.",
    "LAUNCH_OUT_OF_RESOURCES": "Use fewer threads in a block, or lower `cuda.jit(max_registers=...)`.",
    "COOPERATIVE_LAUNCH_TOO_LARGE": "Launch at most `max_cooperative_grid_blocks(block)` blocks.",
    "HOST_MEMORY_ALREADY_REGISTERED": "That memory is pinned already; use it as it is.",
    "LAUNCH_TIMEOUT": f"This GPU drives a display, so split the work into shorter launches. {_RESTART}",
    **dict.fromkeys(
        (f"STREAM_CAPTURE_{kind}" for kind in ("UNSUPPORTED", "INVALIDATED", "IMPLICIT")), _CAPTURE
    ),
    **dict.fromkeys(("ILLEGAL_ADDRESS", "MISALIGNED_ADDRESS", "INVALID_ADDRESS_SPACE"), _BAD_ACCESS),
    **dict.fromkeys(("LAUNCH_FAILED", "ILLEGAL_INSTRUCTION", "HARDWARE_STACK_ERROR"), _BAD_ACCESS),
}
_OTHERWISE = "Check the GPU with `nvidia-smi`; LANEWISE_DEVICE=cpu runs without it."


class Driver:
    """`api` is the module `cuda.bindings.driver`, whose functions return a status and then their results."""

    def __init__(self, api: Any) -> None:
        self.api = api

    @classmethod
    def open(cls) -> Driver:
        try:
            with IMPORTING:
                driver = cls(importlib.import_module("cuda.bindings.driver"))
        except ImportError as error:
            raise CudaSupportError(
                "the package `cuda-bindings` is missing; install lanewise with its extra `cuda13`, "
                "or with `cuda12` if `nvidia-smi` shows CUDA 12"
            ) from error
        try:
            driver.call("cuInit", 0)
        except CudaAPIError as error:
            raise CudaSupportError(f"NVIDIA's driver did not start: {error}") from error
        except (RuntimeError, OSError) as error:
            raise CudaSupportError("NVIDIA's driver (libcuda) is not installed") from error
        found, needed = driver.call("cuDriverGetVersion") // 1000, driver.api.CUDA_VERSION // 1000
        if found < needed:
            other = f", or install lanewise with its extra `cuda{found}`" if found >= _OLDEST_CUDA else ""
            raise CudaSupportError(
                f"the driver provides CUDA {found} and `cuda-bindings` needs CUDA {needed}; "
                f"update the driver{other}"
            )
        return driver

    def call(self, name: str, *arguments: object) -> Any:
        """Return the result of a call, or a tuple if it has none or several."""
        outcome = getattr(self.api, name)(*arguments)
        if outcome[0]:
            raise self._error(name, outcome[0])
        return outcome[1] if len(outcome) == 2 else outcome[1:]

    def _error(self, call: str, status: Any) -> CudaAPIError:
        _, description = self.api.cuGetErrorString(status)
        advice = _ADVICE.get(status.name.removeprefix("CUDA_ERROR_"), _OTHERWISE)
        detail = f" ({description.decode(errors='replace')})" if description else ""
        return CudaAPIError(int(status), f"{call} failed with {status.name}{detail}. {advice}")


class ProcessLock:
    """A re-entrant lock that is free in a forked child, which then gets the driver's error, not a hang."""

    def __init__(self) -> None:
        self._locks = {os.getpid(): threading.RLock()}

    def __enter__(self) -> None:
        process = os.getpid()
        (self._locks.get(process) or self._locks.setdefault(process, threading.RLock())).acquire()

    def __exit__(self, *exception: object) -> None:
        self._locks[os.getpid()].release()


class PrimaryContext:
    """A GPU's primary context, which other libraries share. It is retained at its first use, for good."""

    def __init__(self, driver: Driver, device: object, number: int) -> None:
        self.driver, self.api, self.number = driver, driver.api, number
        self.callbacks = Queues()  # later work on their streams waits for these before it goes to the driver
        self._device = device
        self._handle: object = None
        self.address = 0  # the handle as a number, once there is one
        self._lock = ProcessLock()
        self.relaxed = self.api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED

    def call(self, name: str, *arguments: object) -> Any:
        with Entered(self) as driver:
            return driver.call(name, *arguments)

    def handle(self) -> object:
        if not self.address:
            with self._lock:
                if not self.address:
                    self._handle = handle = self.driver.call("cuDevicePrimaryCtxRetain", self._device)
                    self.address = int(handle)
        return self._handle

    def call_again(self, name: str, *arguments: object) -> None:
        """Repeat a call that has failed outside `Entered`, as it does unless this context is current."""
        self.call(name, *arguments)
        # Every library takes a thread without a context to be on the first GPU, so this changes no choice.
        if self.number == 0 and not int(self.driver.call("cuCtxGetCurrent")):
            self.driver.call("cuCtxSetCurrent", self._handle)

    def is_capturing(self, stream: int) -> bool:
        if stream > _LAST_DEFAULT_STREAM:  # so it names its own context
            failed, capture = self.api.cuStreamIsCapturing(stream)
            if not failed:
                return bool(int(capture))
        with Entered(self, only_queues=True) as driver:
            return is_capturing(driver, stream)


class Entered:
    """Makes a context current for a `with` block, and then restores whichever another library had chosen.

    While any stream is captured, the driver refuses calls that a graph could not repeat, such as an
    allocation. None of ours needs repeating, so this switches that refusal off. A block that `only_queues`
    events and kernels has no need of that.
    """

    __slots__ = ("_context", "_has_pushed", "_mode")

    def __init__(self, context: PrimaryContext, only_queues: bool = False) -> None:
        self._context, self._mode = context, None if only_queues else context.relaxed

    def __enter__(self) -> Driver:
        context = self._context
        failed, current = context.api.cuCtxGetCurrent()
        self._has_pushed = failed or not 0 < context.address == int(current)
        if self._has_pushed:
            context.driver.call("cuCtxPushCurrent", context.handle())
        if self._mode is not None:
            self._mode = context.api.cuThreadExchangeStreamCaptureMode(self._mode)[1]
        return context.driver

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._mode is not None:
            self._context.api.cuThreadExchangeStreamCaptureMode(self._mode)
        if self._has_pushed:
            self._context.api.cuCtxPopCurrent()


def is_capturing(driver: Driver, stream: int) -> bool:
    """Return whether work on a stream would go into a CUDA graph, or would spoil one that is being made."""
    status, capture = driver.api.cuStreamIsCapturing(stream)
    return bool(status == _CAPTURE_IMPLICIT if status else int(capture))


def when_dropped(owner: object, action: Callable[..., object], *arguments: object) -> Callable[[], object]:
    """Clean up after `owner`, unless the process is ending. Return a function that does it early instead."""

    def clean_up() -> None:
        with suppress(CudaAPIError):  # a context that has failed says so again at the next call
            action(*arguments)

    finalizer = weakref.finalize(owner, clean_up)
    finalizer.atexit = False
    return finalizer
