"""Streams and events on a GPU, each destroyed when its object is dropped."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from lanewise._runtime.devices.cuda.driver import NOT_READY, PrimaryContext, when_dropped
from lanewise._runtime.devices.protocol import DeviceEvent
from lanewise.errors import CudaAPIError


class GpuStream:
    """A stream. One that is `blocking` waits for the default stream, which waits for it."""

    def __init__(self, context: PrimaryContext, blocking: bool = True) -> None:
        flags = context.api.CUstream_flags
        chosen = flags.CU_STREAM_DEFAULT if blocking else flags.CU_STREAM_NON_BLOCKING
        self.handle = int(context.call("cuStreamCreate", int(chosen)))
        when_dropped(self, context.call, "cuStreamDestroy", self.handle)  # its queued work still runs


class GpuEvent:
    """An event. `after_waiting` reports what kernels have sent, once the host has waited for it."""

    def __init__(
        self, context: PrimaryContext, timing: bool, after_waiting: Callable[[], None] | None = None
    ) -> None:
        flags = context.api.CUevent_flags
        self._context, self._after_waiting = context, after_waiting
        self.handle = context.call(
            "cuEventCreate", int(flags.CU_EVENT_DEFAULT if timing else flags.CU_EVENT_DISABLE_TIMING)
        )
        when_dropped(self, context.call, "cuEventDestroy", self.handle)

    def record(self, stream: int) -> None:
        self._context.callbacks.wait_for_turn(stream)
        self._context.call("cuEventRecord", self.handle, stream)

    def is_reached(self) -> bool:
        try:
            self._context.call("cuEventQuery", self.handle)
        except CudaAPIError as error:
            if error.code != NOT_READY:
                raise
            return False
        return True

    def synchronize(self) -> None:
        self._context.call("cuEventSynchronize", self.handle)
        if self._after_waiting:
            self._after_waiting()

    def delay(self, stream: int) -> None:
        self._context.call("cuStreamWaitEvent", stream, self.handle, 0)

    def milliseconds_until(self, later: DeviceEvent) -> float:
        assert isinstance(later, GpuEvent)
        return float(self._context.call("cuEventElapsedTime", self.handle, later.handle))


def take_event(spare: deque[GpuEvent], context: PrimaryContext) -> GpuEvent:
    """Return one of the spare events, or a new one without timing if there is none."""
    try:
        return spare.pop()
    except IndexError:
        return GpuEvent(context, timing=False)
