"""Memory, streams and events on a GPU, each freed when its object is dropped."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from lanewise._runtime.devices.cuda.driver import NOT_READY, PrimaryContext, ProcessLock, when_dropped
from lanewise._runtime.devices.protocol import DeviceEvent, MemoryKind
from lanewise.errors import CudaAPIError


class GpuBuffer:
    def __init__(self, context: PrimaryContext, address: int, release: str) -> None:
        self.address = self.host_address = address
        self.release = when_dropped(self, context.release, release, address)

    @classmethod
    def allocate(cls, context: PrimaryContext, size: int, kind: MemoryKind) -> GpuBuffer:
        api = context.api
        if kind == "device":
            return cls(context, int(context.call("cuMemAlloc", size)), "cuMemFree")
        if kind == "managed":
            flags = int(api.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
            return cls(context, int(context.call("cuMemAllocManaged", size, flags)), "cuMemFree")
        flags = api.CU_MEMHOSTALLOC_PORTABLE | api.CU_MEMHOSTALLOC_DEVICEMAP
        return cls(context, context.call("cuMemHostAlloc", size, flags), "cuMemFreeHost")._mapped(context)

    @classmethod
    def register(cls, context: PrimaryContext, address: int, size: int) -> GpuBuffer:
        flags = context.api.CU_MEMHOSTREGISTER_PORTABLE | context.api.CU_MEMHOSTREGISTER_DEVICEMAP
        context.call("cuMemHostRegister", address, size, flags)
        return cls(context, address, "cuMemHostUnregister")._mapped(context)

    def _mapped(self, context: PrimaryContext) -> GpuBuffer:
        self.address = int(context.call("cuMemHostGetDevicePointer", self.host_address, 0))
        return self


class GpuStream:
    def __init__(self, context: PrimaryContext) -> None:
        self.handle = int(context.call("cuStreamCreate", int(context.api.CUstream_flags.CU_STREAM_DEFAULT)))
        when_dropped(self, context.call, "cuStreamDestroy", self.handle)  # its queued work still runs


class GpuEvent:
    """An event. `after_waiting` reports what kernels have sent, once the host has waited for it."""

    def __init__(
        self, context: PrimaryContext, timing: bool, after_waiting: Callable[[], None] | None = None
    ) -> None:
        flags = context.api.CUevent_flags
        self._context, self._after_waiting = context, after_waiting
        self._handle = context.call(
            "cuEventCreate", int(flags.CU_EVENT_DEFAULT if timing else flags.CU_EVENT_DISABLE_TIMING)
        )
        when_dropped(self, context.call, "cuEventDestroy", self._handle)

    def record(self, stream: int) -> None:
        self._context.call("cuEventRecord", self._handle, stream)

    def is_reached(self) -> bool:
        try:
            self._context.call("cuEventQuery", self._handle)
        except CudaAPIError as error:
            if error.code != NOT_READY:
                raise
            return False
        return True

    def synchronize(self) -> None:
        self._context.call("cuEventSynchronize", self._handle)
        if self._after_waiting:
            self._after_waiting()

    def delay(self, stream: int) -> None:
        self._context.call("cuStreamWaitEvent", stream, self._handle, 0)

    def milliseconds_until(self, later: DeviceEvent) -> float:
        assert isinstance(later, GpuEvent)
        return float(self._context.call("cuEventElapsedTime", self._handle, later._handle))


class InFlight:
    """Keeps objects alive until the work that uses them is done."""

    def __init__(self, context: PrimaryContext) -> None:
        self._context = context
        self._streams: dict[int, deque[tuple[GpuEvent, object]]] = {}
        self._spare_events: deque[GpuEvent] = deque(maxlen=256)
        self._lock = ProcessLock()

    def keep(self, objects: object, stream: int) -> None:
        self.drop_finished()
        with self._lock:
            event = self._spare_events.pop() if self._spare_events else GpuEvent(self._context, False)
            event.record(stream)
            self._streams.setdefault(stream, deque()).append((event, objects))

    def drop_finished(self) -> None:
        finished = []  # kept until this returns, so that their finalizers run outside the lock
        with self._lock:
            for stream, queue in tuple(self._streams.items()):
                while queue and queue[0][0].is_reached():
                    finished.append(queue.popleft())
                    self._spare_events.append(finished[-1][0])
                if not queue:
                    self._streams.pop(stream, None)
