"""The host's processor as a device. It does its work at once, unless `queues.py` has earlier work pending."""

from __future__ import annotations

import ctypes
import itertools
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function
from lanewise._options import Options
from lanewise._runtime.addresses import HostArray, address_of, bounds_of
from lanewise._runtime.devices.cpu.attributes import ATTRIBUTES, attribute_named
from lanewise._runtime.devices.cpu.queues import QUEUES, Task
from lanewise._runtime.devices.cpu.system_memory import free_and_total
from lanewise._runtime.devices.cpu.threads import thread_count
from lanewise._runtime.devices.protocol import (
    ALIGNMENT,
    Buffer,
    Device,
    DeviceEvent,
    MemoryKind,
    Order,
    Program,
)
from lanewise._runtime.devices.written_bytes import WrittenBytes
from lanewise._values.elements import copy_elements
from lanewise.errors import DeviceError

_handles = itertools.count(3)  # of streams, after the default ones


class HostBuffer:
    """A range of the host's memory, kept alive by `owner`."""

    is_shared = False  # whether another library has been given it

    def __init__(self, address: int, size: int, owner: object = None) -> None:
        self.address = self.host_address = address
        self.size = size
        self.owner = owner
        self.is_readonly = self.is_mapped = False
        self.written: WrittenBytes | None = None  # as in the views of it


class _CpuStream(NamedTuple):
    handle: int


class _CpuEvent:
    def __init__(self) -> None:
        self._times: list[float] = []  # each recording has a list of its own, as an earlier one may end later
        self._task: Task | None = None
        self._stream = 0

    def record(self, stream: int) -> None:
        times: list[float] = []
        self._times, self._stream = times, stream
        self._task = QUEUES.run_in_order(stream, lambda: times.append(time.perf_counter()))

    def is_reached(self) -> bool:
        return self._task is None or self._task.is_done

    def synchronize(self) -> None:
        QUEUES.wait_for(self._task, self._stream)

    def delay(self, stream: int) -> None:
        if self._task and not self._task.is_done:
            QUEUES.submit(stream, lambda task: None, after=[self._task])

    def milliseconds_until(self, later: DeviceEvent) -> float:
        assert isinstance(later, _CpuEvent)
        if not (self._times and later._times):
            raise DeviceError("the event has no time, because the work before it was interrupted")
        return (later._times[0] - self._times[0]) * 1000


class CpuDevice:
    id = 0
    is_host = True
    uuid = "GPU-00000000-0000-0000-0000-000000000000"

    def __init__(self) -> None:
        self._buffers: weakref.WeakValueDictionary[int, HostBuffer] = weakref.WeakValueDictionary()

    def __str__(self) -> str:
        return "cpu"

    @property
    def name(self) -> str:
        with IMPORTING:
            import platform

        return f"lanewise CPU ({platform.machine()})"

    def attribute(self, name: str) -> int:
        return thread_count() if name == "MULTIPROCESSOR_COUNT" else attribute_named(name)

    def versions(self) -> tuple[int, int]:
        return 12, 0

    def compile(self, function: Function, assumptions: Assumptions, options: Options) -> Program:
        with IMPORTING:
            from lanewise._runtime.devices.cpu.program import CpuProgram  # loads LLVM

        if options.check:
            with IMPORTING:
                from lanewise._runtime.devices.cpu.checked import CheckedProgram

            return CheckedProgram(function, assumptions, options)
        return CpuProgram(function, assumptions, options)

    def resident_blocks(self, program: Program, threads: int, shared_bytes: int) -> int:
        return min(
            ATTRIBUTES["MAX_BLOCKS_PER_MULTIPROCESSOR"],
            ATTRIBUTES["MAX_THREADS_PER_MULTIPROCESSOR"] // threads,
            ATTRIBUTES["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"] // max(shared_bytes, 1),
        )

    def registers(self, program: Program) -> int:
        return 0

    def memory_info(self) -> tuple[int, int]:
        return free_and_total()

    def allocate(
        self, size: int, kind: MemoryKind = "device", overwritten: bool = False, stream: int = 0
    ) -> HostBuffer:
        # Large blocks come from the system as zero pages, which cost nothing until they are touched.
        storage = (np.empty if overwritten else np.zeros)(size + ALIGNMENT, np.uint8)
        start = address_of(storage)
        memory = self.register(start + -start % ALIGNMENT, size)
        memory.owner, memory.is_mapped = storage, kind != "device"
        return memory

    def register(self, host_address: int, size: int) -> HostBuffer:
        memory = HostBuffer(host_address, size)
        self._buffers[id(memory)] = memory
        return memory

    def unregister(self, buffer: Buffer) -> None:
        pass

    def share(self, owner: object) -> None:
        if isinstance(owner, HostBuffer):
            owner.is_shared = True

    def holding_frees(self) -> AbstractContextManager[object]:
        return nullcontext()

    def device_holding(self, address: int, number: int | None = None) -> Device:
        # A real GPU address would crash the process, so only memory that this device knows of is taken.
        if self._has_any_of(address, address + 1):
            return self
        raise DeviceError(
            "the array is in a GPU's memory, and the current device is the CPU. "
            "Move it to the host first, as with `tensor.cpu()` in PyTorch or `array.get()` in CuPy"
        )

    def buffer_holding(self, address: int) -> HostBuffer | None:
        """Return the largest buffer that has an address, or else one that ends there."""
        buffers = filter(None, (reference() for reference in self._buffers.valuerefs()))
        return max(
            (each for each in buffers if 0 <= address - each.address <= each.size),
            key=lambda each: (address < each.address + each.size, not each.is_readonly, each.size),
            default=None,
        )

    def _has_any_of(self, low: int, high: int) -> bool:
        buffers = (reference() for reference in reversed(self._buffers.valuerefs()))
        return any(each and low < each.address + each.size and each.address < high for each in buffers)

    def copy_array(self, target: HostArray, source: HostArray, stream: int) -> None:
        """Copy in a stream's order. As on a GPU, a source that is not pinned is read at once."""
        if not QUEUES.is_pending(stream):
            return copy_elements(target, source)
        if not self._has_any_of(*bounds_of(source)):
            source = source.copy(order="K")
        # The target counts as pinned meanwhile, so that a later copy from it waits for its new contents.
        low, high = bounds_of(target)
        pinned = self.register(low, high - low)

        def copy(task: Task, kept: HostBuffer = pinned) -> None:
            copy_elements(target, source)

        QUEUES.submit(stream, copy)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self.synchronize(stream)
        ctypes.memmove(target, source, size)

    upload = download = copy

    def using(
        self, owners: Sequence[object], stream: int, code: object = None
    ) -> AbstractContextManager[Order]:
        return nullcontext(Order(stream))  # queued work holds what it needs

    def home_of(self, owner: object) -> int:
        return 0

    def is_at_home(self, owners: Sequence[object], stream: int) -> bool:
        return True

    def is_capturing(self, stream: int) -> bool:
        return False

    def call_in_order(self, function: Callable[[], object], stream: int) -> None:
        QUEUES.run_in_order(stream, function)

    def create_stream(self) -> _CpuStream:
        return _CpuStream(next(_handles))

    def create_event(self, timing: bool) -> _CpuEvent:
        return _CpuEvent()

    def synchronize(self, stream: int | None = None) -> None:
        if QUEUES.is_active:
            QUEUES.synchronize(stream or 0)
