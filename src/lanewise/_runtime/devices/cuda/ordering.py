"""Orders a launch or a copy with the other uses of its memory, and keeps that memory alive for it.

Usually the streams do both by themselves: see `is_at_home`. Otherwise it takes events.
"""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from weakref import WeakValueDictionary

from lanewise._runtime.devices.cuda.driver import PrimaryContext, ProcessLock
from lanewise._runtime.devices.cuda.memory import GpuBuffer, PooledBlock
from lanewise._runtime.devices.cuda.streams import GpuEvent, GpuStream
from lanewise._runtime.devices.protocol import Loan, Order

_LEGACY, _PER_THREAD = 1, 2  # CUDA's default streams. 0 is another name for the first.
_ANYWHERE, _FOREIGN = -1, -2  # the homes of our memory that is not pooled, and of all other memory

_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
_release, _free_lock = (
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)((f"PyThread_{verb}_lock", ctypes.pythonapi))
    for verb in ("release", "free")
)


def home_of(owner: object) -> int:
    if type(owner) is GpuBuffer:
        return owner.block.home if owner.block else _ANYWHERE
    return _ANYWHERE if owner is None else _FOREIGN


def _identities(owners: list[object]) -> list[int]:
    return [id(owner.owner if type(owner) is Loan else owner) for owner in owners]


class Ordering:
    def __init__(self, context: PrimaryContext) -> None:
        self._context = context
        self.own_streams: WeakValueDictionary[int, GpuStream] = WeakValueDictionary()
        self._in_flight: dict[int, deque[tuple[GpuEvent, list[object]]]] = {}  # by stream
        self._in_graphs: dict[int, object] = {}  # by a lock, which is held while the graph exists
        self._spare_events: deque[GpuEvent] = deque(maxlen=256)
        self._lock = ProcessLock()

    def is_at_home(self, owners: Sequence[object], stream: int) -> bool:
        """Return whether all the memory is ours, and each array's home is in order with the stream."""
        for home in map(home_of, owners):
            if home == _FOREIGN or not self._are_ordered(0 if home == _ANYWHERE else home, stream):
                return False
        return self._are_ordered(0, stream)  # another library's stream may be captured at any time

    def using(self, owners: Sequence[object], stream: int, code: object) -> AbstractContextManager[Order]:
        lenders: set[int] = set()  # the streams of other libraries that are not in order with ours
        blocks: list[PooledBlock] = []  # those that are away from home
        kept: list[object] = []
        for owner in owners:
            if type(owner) is GpuBuffer:
                if owner.block and not self._are_ordered(owner.block.home, stream):
                    blocks.append(owner.block)
                    kept.append(owner)
            elif type(owner) is Loan:
                if (theirs := owner.stream()) is not None and not self._are_ordered(theirs, stream):
                    lenders.add(theirs)
                if theirs is None or owner.must_be_kept:
                    kept.append(owner)
            elif owner is not None:
                kept.append(owner)
        if not (lenders or kept) and self._are_ordered(0, stream):
            return nullcontext(Order(stream))
        for each in (*lenders, stream):
            if each > _LEGACY and self._context.is_capturing(each):
                return self._captured(owners, each, code)
        if lenders or blocks:
            return self._with_events(lenders, blocks, kept, stream)
        return self._keeping(kept, stream) if kept else nullcontext(Order(stream))

    def drop_finished(self, only: int | None = None) -> None:
        """Let go of what was kept for work that is done: on one stream, or on all and in graphs."""
        if not (self._in_flight or self._in_graphs):
            return
        finished: list[object] = []  # kept until this returns, so that their finalizers run outside the lock
        with self._lock:
            for stream in tuple(self._in_flight) if only is None else self._in_flight.keys() & {only}:
                queue = self._in_flight[stream]
                while queue and queue[0][0].is_reached():
                    event, objects = queue.popleft()
                    finished.append(objects)
                    self._spare_events.append(event)
                if not queue:
                    del self._in_flight[stream]
            for lock in tuple(self._in_graphs) if only is None else ():
                if _acquire(lock, 0):
                    finished.append(self._in_graphs.pop(lock))
                    _release(lock)
                    _free_lock(lock)

    def _are_ordered(self, first: int, second: int) -> bool:
        """Return whether the work on two streams runs in the order in which it is queued."""
        if first == second:
            return True
        low, high = (first, second) if first < second else (second, first)
        return low <= _LEGACY and (high <= _PER_THREAD or high in self.own_streams)

    @contextmanager
    def _with_events(
        self, lenders: set[int], blocks: list[PooledBlock], kept: list[object], stream: int
    ) -> Iterator[Order]:
        event = self._event_for(kept, stream)
        with self._context.entered() as driver:
            for block in blocks:
                driver.call("cuStreamWaitEvent", stream, block.ready.handle, 0)
            for lender in lenders:
                driver.call("cuEventRecord", event.handle, lender)
                driver.call("cuStreamWaitEvent", stream, event.handle, 0)
            try:
                yield Order(stream)
            finally:
                driver.call("cuEventRecord", event.handle, stream)
                for lender in lenders:
                    driver.call("cuStreamWaitEvent", lender, event.handle, 0)
                self._keep_until(event, kept, stream)

    @contextmanager
    def _keeping(self, kept: list[object], stream: int) -> Iterator[Order]:
        event = self._event_for(kept, stream)
        try:
            yield Order(stream)
        finally:
            if self._context.api.cuEventRecord(event.handle, stream)[0]:
                self._context.call_again("cuEventRecord", event.handle, stream)
            self._keep_until(event, kept, stream)

    def _keep_until(self, event: GpuEvent, kept: list[object], stream: int) -> None:
        with self._lock:
            if kept:
                self._in_flight.setdefault(stream, deque()).append((event, kept))
            else:
                self._spare_events.append(event)

    def _event_for(self, kept: list[object], stream: int) -> GpuEvent:
        """In a loop that keeps the same things each time, one event serves, and is moved along."""
        with self._lock:
            queue = self._in_flight.get(stream) if stream != _PER_THREAD else None
            if queue and len(queue) == 1 and _identities(queue[0][1]) == _identities(kept):
                return self._in_flight.pop(stream)[0][0]
        self.drop_finished(stream)
        with self._lock:
            return self._spare_events.pop() if self._spare_events else GpuEvent(self._context, timing=False)

    def _captured(self, owners: Sequence[object], stream: int, code: object) -> AbstractContextManager[Order]:
        """Let work go into the graph that a stream is making, and keep what is ours while that exists."""
        ours = [owner for owner in owners if type(owner) is not Loan]
        for owner in ours:
            if type(owner) is GpuBuffer and owner.block:
                owner.block.ready.synchronize()  # a graph cannot wait for an event outside it
        # The driver tells of the graph's end on a thread of its own, perhaps after Python has ended.
        # So it is given a lock to release, and no Python function.
        api, lock = self._context.api, _new_lock()
        _acquire(lock, 0)
        with self._lock, self._context.entered() as driver:
            graph = driver.call("cuStreamGetCaptureInfo", stream)[2]
            destroy = api.CUhostFn(ctypes.cast(_release, ctypes.c_void_p).value)
            flags = int(api.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
            token = driver.call("cuUserObjectCreate", lock, destroy, 1, flags)
            self._in_graphs[lock] = ours, code
            move = int(api.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
            driver.call("cuGraphRetainUserObject", graph, token, 1, move)
        return nullcontext(Order(stream, is_captured=True))
