"""Orders a launch or a copy with the other uses of its memory, and keeps that memory alive for it.

Usually the streams do both by themselves: see `is_at_home`. Otherwise it takes events.
"""

from __future__ import annotations

import ctypes
import operator
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from lanewise._runtime.devices.cuda.driver import Entered, PrimaryContext, ProcessLock
from lanewise._runtime.devices.cuda.memory import GpuBuffer, PooledBlock
from lanewise._runtime.devices.cuda.streams import GpuEvent, GpuStream, take_event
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


@dataclass(slots=True)
class _Use:
    """Goes round one launch or copy. If it has `lenders` to hold up or things to keep, `follow` does that."""

    order: Order
    follow: Callable[[set[int], list[object], int], None]
    lenders: set[int]
    kept: list[object]

    def __enter__(self) -> Order:
        return self.order

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self.lenders or self.kept:
            self.follow(self.lenders, self.kept, self.order.stream)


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
        latest = None  # the arrays of one library have one stream, which takes long to ask for
        for owner in owners:
            if type(owner) is GpuBuffer:
                if owner.block and not self._are_ordered(owner.block.home, stream):
                    blocks.append(owner.block)
                    kept.append(owner)
            elif type(owner) is Loan:
                if not callable(theirs := owner.stream):
                    kept.append(owner.owner)
                if theirs is not None and theirs != latest:
                    latest, theirs = theirs, theirs(self._context.number) if callable(theirs) else theirs
                    if not self._are_ordered(theirs, stream):
                        lenders.add(theirs)
            elif owner is not None:
                kept.append(owner)
        if lenders or (stream > _LEGACY and (kept or not self._are_ordered(0, stream))):
            for each in (*lenders, stream):
                if each > _LEGACY and self._context.is_capturing(each):
                    self._capture(owners, each, code)
                    return _Use(Order(each, is_captured=True), self._follow, set(), [])
        if lenders or blocks:
            self._precede(lenders, blocks, stream)
        return _Use(Order(stream), self._follow, lenders, kept)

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

    def _precede(self, lenders: set[int], blocks: list[PooledBlock], stream: int) -> None:
        """Make a stream wait for what the lenders have queued, and for the blocks to be ready."""
        event = take_event(self._spare_events, self._context)
        with Entered(self._context, only_queues=True) as driver:
            for block in blocks:
                driver.call("cuStreamWaitEvent", stream, block.ready.handle, 0)
            for lender in lenders:
                driver.call("cuEventRecord", event.handle, lender)
                driver.call("cuStreamWaitEvent", stream, event.handle, 0)
        self._spare_events.append(event)

    def _follow(self, lenders: set[int], kept: list[object], stream: int) -> None:
        """Make the lenders wait for what is on a stream, and keep some things until that is done."""
        with self._lock:
            # In a loop that keeps the same things each time, one event serves, and is moved along.
            queue = self._in_flight.get(stream)
            before = queue[0][1] if queue and len(queue) == 1 and stream != _PER_THREAD else ()
            is_repeat = 0 < len(kept) == len(before) and all(map(operator.is_, kept, before))
            if is_repeat:
                event = self._in_flight.pop(stream)[0][0]
            else:
                event = take_event(self._spare_events, self._context)
            if self._context.api.cuEventRecord(event.handle, stream)[0]:
                self._context.call_again("cuEventRecord", event.handle, stream)
            if lenders:
                with Entered(self._context, only_queues=True) as driver:
                    for lender in lenders:
                        driver.call("cuStreamWaitEvent", lender, event.handle, 0)
            if kept:
                self._in_flight.setdefault(stream, deque()).append((event, kept))
            else:
                self._spare_events.append(event)
        if queue and not is_repeat:
            self.drop_finished(stream)

    def _capture(self, owners: Sequence[object], stream: int, code: object) -> None:
        """Let work go into the graph that a stream is making, and keep what is ours while that exists."""
        ours = [owner for owner in owners if type(owner) is not Loan]
        for owner in ours:
            if type(owner) is GpuBuffer and owner.block:
                owner.block.ready.synchronize()  # a graph cannot wait for an event outside it
        # The driver tells of the graph's end on a thread of its own, perhaps after Python has ended.
        # So it is given a lock to release, and no Python function.
        api, lock = self._context.api, _new_lock()
        _acquire(lock, 0)
        with self._lock, Entered(self._context) as driver:
            graph = driver.call("cuStreamGetCaptureInfo", stream)[2]
            destroy = api.CUhostFn(ctypes.cast(_release, ctypes.c_void_p).value)
            flags = int(api.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
            token = driver.call("cuUserObjectCreate", lock, destroy, 1, flags)
            self._in_graphs[lock] = ours, code
            move = int(api.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
            driver.call("cuGraphRetainUserObject", graph, token, 1, move)
