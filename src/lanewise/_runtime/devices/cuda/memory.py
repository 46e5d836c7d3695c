"""Allocates memory on a GPU, and frees it with no wait.

A device array comes from a pool, in the order of one stream: its *home*. It goes back in that order too.
The driver frees other things only by waiting for the whole GPU, so those are put off until the program
waits anyway, or until there are many.
"""

from __future__ import annotations

import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from lanewise._runtime.devices.cuda.driver import (
    Entered,
    PrimaryContext,
    ProcessLock,
    is_capturing,
    when_dropped,
)
from lanewise._runtime.devices.cuda.streams import GpuEvent, GpuStream, take_event
from lanewise._runtime.devices.protocol import MemoryKind
from lanewise.errors import CudaAPIError

_KEPT_BYTES = 2**28  # that the pool holds on to when the program waits, to make later arrays quickly
_MOST_LEFTOVERS, _MOST_LEFTOVER_BYTES = 256, 2**28


class _Leftover(NamedTuple):
    call: str  # which frees it
    handle: object
    size: int = 0


@dataclass(eq=False, slots=True)
class PooledBlock:
    address: int
    size: int
    stream: GpuStream | None  # its home, unless that is the default stream
    ready: GpuEvent  # until this is reached, an earlier array may still be using the memory
    is_shared: bool = False  # with another library

    @property
    def home(self) -> int:
        return self.stream.handle if self.stream else 0


class GpuBuffer:
    """Memory that is freed some time after this object is dropped."""

    is_shared = False  # whether another library has been given it

    def __init__(
        self, address: int, size: int, host_address: int = 0, block: PooledBlock | None = None
    ) -> None:
        self.address, self.size, self.host_address, self.block = address, size, host_address, block


class Registration:
    """Pinned memory of the user's. Its owner may free it at any time after this, so `release` waits."""

    def __init__(self, context: PrimaryContext, address: int, size: int) -> None:
        flags = context.api.CU_MEMHOSTREGISTER_PORTABLE | context.api.CU_MEMHOSTREGISTER_DEVICEMAP
        context.call("cuMemHostRegister", address, size, flags)
        self.release = when_dropped(self, _unregister, context, address)
        self.host_address, self.address = address, int(context.call("cuMemHostGetDevicePointer", address, 0))


def _unregister(context: PrimaryContext, address: int) -> None:
    context.call("cuCtxSynchronize")
    context.call("cuMemHostUnregister", address)


class Memory:
    """One GPU's allocator. Finalizers add to its queues, so those have no lock."""

    def __init__(self, context: PrimaryContext, has_pools: Callable[[], bool]) -> None:
        self._context, self._has_pools = context, cache(has_pools)
        self._pool: object = None
        self._lock = ProcessLock()
        self._spare_events: deque[GpuEvent] = deque(maxlen=256)
        self._leftovers: deque[_Leftover] = deque()
        self._holds: list[None] = []  # one for each `holding` block that is open
        self._held: deque[PooledBlock] = deque()
        self._in_use: dict[weakref.ref[GpuBuffer], PooledBlock] = {}

    def allocate(self, size: int, kind: MemoryKind, stream: GpuStream | None = None) -> GpuBuffer:
        if self._leftovers:
            self.limit_leftovers()
        api = self._context.api
        with Entered(self._context) as driver:
            home = stream.handle if stream else 0
            if kind == "device" and self._has_pools() and not is_capturing(driver, home):
                ready, pool = take_event(self._spare_events, self._context), self._opened_pool()
                address = int(driver.call("cuMemAllocFromPoolAsync", size, pool, home))
                block = PooledBlock(address, size, stream, ready)
                buffer = GpuBuffer(address, size, 0, block)
                self._in_use[weakref.ref(buffer, self._dropped)] = block
                driver.call("cuEventRecord", ready.handle, home)
                return buffer
            if kind == "device":
                call, address = "cuMemFree", int(driver.call("cuMemAlloc", size))
            elif kind == "managed":
                flags = int(api.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
                call, address = "cuMemFree", int(driver.call("cuMemAllocManaged", size, flags))
            else:
                flags = api.CU_MEMHOSTALLOC_PORTABLE | api.CU_MEMHOSTALLOC_DEVICEMAP
                call, address = "cuMemFreeHost", driver.call("cuMemHostAlloc", size, flags)
            self.free_after(buffer := GpuBuffer(address, size, address), call, address, size)
            if call == "cuMemFreeHost":
                buffer.address = int(driver.call("cuMemHostGetDevicePointer", address, 0))
            return buffer

    def free_after(self, owner: object, call: str, handle: object, size: int = 0) -> None:
        """Have a driver function free something, once `owner` is dropped and the GPU has been idle."""
        when_dropped(owner, self._leftovers.append, _Leftover(call, handle, size))

    def limit_leftovers(self) -> None:
        """Wait for the GPU if that is the only way to keep what is put off within bounds."""
        waiting = self._leftovers.copy()
        is_much = len(waiting) > _MOST_LEFTOVERS or sum(each.size for each in waiting) > _MOST_LEFTOVER_BYTES
        if is_much and not self._holds:
            self.synchronize()

    def synchronize(self) -> None:
        """Wait for the whole GPU, and free what was waiting for that."""
        due = [] if self._holds else list(_drained(self._leftovers))
        with Entered(self._context) as driver:
            try:
                driver.call("cuCtxSynchronize")
                while due:
                    driver.call(*due.pop()[:2])
            finally:
                self._leftovers.extend(due)

    def idle_bytes(self) -> int:
        """Return how much memory the pool has that no array uses."""
        if self._pool is None:
            return 0
        reserved, used = (
            int(self._context.call("cuMemPoolGetAttribute", self._pool, self._attribute(name)))
            for name in ("RESERVED_MEM_CURRENT", "USED_MEM_CURRENT")
        )
        return reserved - used

    def trim(self) -> None:
        if self._pool is not None:
            self._context.call("cuMemPoolTrimTo", self._pool, 0)

    @contextmanager
    def holding(self) -> Iterator[None]:
        self._holds.append(None)
        try:
            yield
        finally:
            self._holds.pop()
            for block in list(_drained(self._held)):
                self._give_back(block)

    def _dropped(
        self, buffer: weakref.ref[GpuBuffer], is_ending: Callable[[], bool] = sys.is_finalizing
    ) -> None:
        """A quicker `when_dropped`. `is_ending` is bound early, as a process that ends loses its globals."""
        if not is_ending():
            self._give_back(self._in_use.pop(buffer))

    def _give_back(self, block: PooledBlock) -> None:
        if self._holds:
            return self._held.append(block)
        try:
            with Entered(self._context) as driver:
                if not (block.is_shared or is_capturing(driver, home := block.home)):
                    driver.call("cuMemFreeAsync", block.address, home)
                    return self._spare_events.append(block.ready)
        except CudaAPIError:  # a context that has failed says so again at the next call
            pass
        self._leftovers.append(_Leftover("cuMemFree", block.address, block.size))

    def _attribute(self, name: str) -> object:
        return getattr(self._context.api.CUmemPool_attribute, f"CU_MEMPOOL_ATTR_{name}")

    def _opened_pool(self) -> object:
        """Return a pool of our own, since the settings of the device's are other libraries' too."""
        if self._pool is None:
            context, api = self._context, self._context.api
            settings = api.CUmemPoolProps()
            settings.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
            settings.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
            settings.location.id = context.number
            with self._lock:
                if self._pool is None:
                    pool = context.call("cuMemPoolCreate", settings)
                    kept = api.cuuint64_t(_KEPT_BYTES)
                    context.call("cuMemPoolSetAttribute", pool, self._attribute("RELEASE_THRESHOLD"), kept)
                    self._pool = pool
        return self._pool


def _drained(queue: deque[Any]) -> Iterator[Any]:
    """Take items from a queue that other threads may be emptying too."""
    with suppress(IndexError):
        while True:
            yield queue.popleft()
