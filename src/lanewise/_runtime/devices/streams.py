"""Streams, which order a device's work, and events, which mark a place in a stream."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from lanewise._forks import IMPORTING
from lanewise._runtime.devices.cpu.queues import QUEUES
from lanewise._runtime.devices.protocol import Device
from lanewise._runtime.devices.selection import CPU, chosen, current_device, default_device, require_same
from lanewise.errors import DeviceError

if TYPE_CHECKING:
    from asyncio import Future

_DEFAULT_NAMES = ("Default", "Legacy default", "Per-thread default")


class Stream:
    """A queue of work that runs in order. Make one with `cuda.stream()`."""

    def __init__(self, handle: int, device: Device | None = None, owner: object = None) -> None:
        self.handle = handle
        self._device = device  # None for default and external streams, which serve the current device
        self._owner = owner

    def __repr__(self) -> str:
        if self.handle < len(_DEFAULT_NAMES):
            return f"<{_DEFAULT_NAMES[self.handle]} CUDA stream>"
        return f"<{'External CUDA' if self.external else 'CUDA'} stream {self.handle}>"

    @property
    def external(self) -> bool:
        """Whether this wraps a handle that came from elsewhere."""
        return self._device is None and self.handle >= len(_DEFAULT_NAMES)

    def __int__(self) -> int:
        return self.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def synchronize(self) -> None:
        """Wait until all the work on this stream is done."""
        (self._device or current_device()).synchronize(self.handle)

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        """Synchronize at the end of a `with` block."""
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[[Stream, int, Any], object], arg: Any = None) -> None:
        """Call `callback(stream, status, arg)` after the work queued so far, and before any later work.

        The status is 0, or the driver's error code if the GPU has faulted.
        """
        device = self._device or current_device()
        device.call_in_order(lambda status=0: callback(self, status, arg), self.handle)

    def async_done(self) -> Future[Stream]:
        """Return an awaitable that gives this stream once the work queued so far is done."""
        with IMPORTING:
            import asyncio
            import concurrent.futures

        event = (self._device or current_device()).create_event(timing=False)
        event.record(self.handle)

        done = concurrent.futures.Future[Stream]()
        done.set_running_or_notify_cancel()

        def wait() -> None:
            try:
                event.synchronize()
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(self)

        # A program cannot end while one of the loop's own threads waits, so this takes a daemon thread.
        future = asyncio.wrap_future(done, loop=asyncio.get_running_loop())
        threading.Thread(target=wait, daemon=True).start()
        return future


StreamLike: TypeAlias = Stream | int | None


def stream_handle(stream: object, device: Device) -> int:
    """Return the handle of what was given as a stream, which must serve `device`."""
    require_same(device, device_of(stream) or device, "the stream")
    return handle_of(stream)


def device_of(stream: object) -> Device | None:
    """Return the device that made a stream. Default streams and other libraries' streams serve any."""
    return stream._device if isinstance(stream, Stream) else None


def handle_of(stream: object) -> int:
    if isinstance(stream, Stream):
        return stream.handle
    if stream is None or (hasattr(stream, "__index__") and operator.index(stream) == 0):
        return 0
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(
        f"a stream is 0 or comes from `cuda.stream()`, and {stream!r} is neither; "
        "for another library's handle, use `cuda.external_stream(handle)`"
    )


def stream() -> Stream:
    """Return a new stream on the current device."""
    device = current_device()
    queue = device.create_stream()
    return Stream(queue.handle, device, queue)


def default_stream() -> Stream:
    """Return the stream that is used when none is given."""
    return Stream(0)


def legacy_default_stream() -> Stream:
    """Return CUDA's legacy default stream."""
    return Stream(1)


def per_thread_default_stream() -> Stream:
    """Return CUDA's per-thread default stream."""
    return Stream(2)


def external_stream(ptr: int) -> Stream:
    """Wrap the handle of a stream that another library made, and must keep alive."""
    return Stream(operator.index(ptr))


def synchronize() -> None:
    """Wait until all the work on the current device is done."""
    device = chosen.get() or default_device()
    # Programs call this after each small launch, so an idle CPU is not even asked.
    if device is not CPU or QUEUES.is_active:
        device.synchronize()


class Event:
    """A place in a stream, to wait for or to take the time of. Make one with `cuda.event()`."""

    def __init__(self, timing: bool = True) -> None:
        self._device = current_device()
        self._event = self._device.create_event(timing)
        self._timing = timing
        self._recorded = False

    def record(self, stream: StreamLike = 0) -> None:
        """Mark the end of the work that is on `stream` now."""
        self._event.record(stream_handle(stream, self._device))
        self._recorded = True

    def query(self) -> bool:
        """Return whether the marked work is done."""
        return self._event.is_reached()

    def synchronize(self) -> None:
        """Wait until the marked work is done."""
        self._event.synchronize()

    def wait(self, stream: StreamLike = 0) -> None:
        """Make later work on `stream`, which may be another GPU's, wait for the marked work."""
        owner = device_of(stream)
        if owner is None or owner.is_host != self._device.is_host:
            owner = self._device
        self._event.delay(stream_handle(stream, owner))

    def elapsed_time(self, evtend: Event) -> float:
        """Return the milliseconds from this event to `evtend`."""
        require_same(self._device, evtend._device, "the event")
        for event in (self, evtend):
            if not event._timing:
                raise DeviceError("an event made with `timing=False` keeps no time")
            if not event._recorded:
                raise DeviceError("an event has no time until its `record()` is called")
            event.synchronize()
        return self._event.milliseconds_until(evtend._event)


def event(timing: bool = True) -> Event:
    """Return a new event on the current device."""
    return Event(timing)


def event_elapsed_time(evtstart: Event, evtend: Event) -> float:
    """Return the milliseconds between two events."""
    return evtstart.elapsed_time(evtend)
