"""The work that is pending on the CPU device's streams.

Usually there is none, since work is done in the call that asks for it. But a kernel that may wait for the
host runs in the background, and whatever must follow it is queued. Each queue has a thread that runs it.
A GPU has queues of its own, which hold only callbacks.
"""

from __future__ import annotations

import atexit
import contextvars
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from lanewise.errors import DeviceError, LanewiseWarning

_DEFAULT, _LEGACY_DEFAULT, _PER_THREAD = 0, 1, 2  # handles; the first two name one stream
_PATIENCE = 1.0  # seconds to wait for work that may never end: after another kernel's error, and at exit
_SIGNAL_INTERVAL = 0.05  # seconds; on Windows, Ctrl-C does not end a wait for a lock

_Name: TypeAlias = Hashable  # of a queue


@dataclass(eq=False, repr=False)
class Task:
    """A launch, a copy, a callback or the recording of an event."""

    queue: _Name
    work: Callable[[Task], object] | None  # dropped once it is done, along with the arrays that it holds
    earlier: list[Task]  # on other streams
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    is_done: bool = False
    is_cancelled: bool = False
    stop: Callable[[], None] | None = None

    def stop_with(self, stop: Callable[[], None]) -> None:
        """Say how the work can be stopped while it runs. It may have been cancelled already."""
        self.stop = stop
        if self.is_cancelled:
            stop()

    def cancel(self) -> None:
        self.is_cancelled = True
        if stop := self.stop:
            stop()


class Queues:
    """As in CUDA, the default stream waits for all the others, and they wait for it."""

    def __init__(self) -> None:
        self._reset()
        self._this_thread = threading.local()
        atexit.register(self._finish_at_exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)  # the child has none of the queues' threads

    def _reset(self) -> None:
        self.is_active = False  # whether any work is pending, or any error has yet to be raised
        self._changed = threading.Condition()
        self._queues: dict[_Name, deque[Task]] = {}  # a task stays at the front while it runs
        self._errors: list[tuple[_Name, BaseException]] = []

    @property
    def is_in_callback(self) -> bool:
        """A callback's own work is done at once, since it would otherwise wait for the callback to end."""
        return hasattr(self._this_thread, "runs_a_queue")

    def is_pending(self, stream: int) -> bool:
        """Return whether new work on a stream would have to wait."""
        return self.is_active and bool(self._last_tasks(_name(stream)))

    def run_in_order(self, stream: int, work: Callable[[], object]) -> Task | None:
        """Do some work now, or else queue it and return its task."""
        if self.is_pending(stream):
            return self.submit(stream, lambda task: work())
        work()
        return None

    def submit(self, stream: int, work: Callable[[Task], object], after: Iterable[Task] = ()) -> Task:
        """Queue some work, even if nothing is before it."""
        name = _name(stream)
        with self._changed:
            task = Task(name, work, [*self._last_tasks(name), *after])
            if name not in self._queues:
                threading.Thread(target=self._run, args=[name], name="lanewise stream", daemon=True).start()
            self.is_active = True
            self._queues.setdefault(name, deque()).append(task)
        return task

    def synchronize(self, stream: int) -> None:
        """Wait for a stream, and raise the first error among the work that was waited for."""
        name = _name(stream)
        self._wait(self._last_tasks(name), name)

    def wait_for_turn(self, stream: int) -> None:
        """Wait until new work on a stream may start, and leave any error for a later `synchronize`."""
        if self.is_active:
            tasks = self._last_tasks(_name(stream))
            self._wait_until(lambda: _are_done(tasks))

    def wait_for(self, task: Task | None, stream: int) -> None:
        """As `synchronize`, but only as far as one task. With none, just raise an earlier error."""
        if self.is_active:
            self._wait([task] if task else [], task.queue if task else _name(stream))

    def _last_tasks(self, name: _Name) -> list[Task]:
        """Return the last task of each queue that comes before new work on this one."""
        if self.is_in_callback:
            return []
        with self._changed:
            return [queue[-1] for other, queue in self._queues.items() if _are_ordered(name, other)]

    def _wait(self, tasks: list[Task], name: _Name) -> None:
        if self.is_in_callback:
            return
        unfinished = [task for task in tasks if not task.is_done]
        try:
            self._wait_until(lambda: _are_done(unfinished) or bool(self._errors))
            # A kernel may be waiting for the one that has failed, and then it never ends.
            is_stuck = not self._wait_until(lambda: _are_done(unfinished), _PATIENCE)
        except BaseException:  # Ctrl-C, or whatever another signal's handler raises
            self._cancel_all()
            raise
        if error := self._take_error(_DEFAULT if is_stuck else name):
            raise error
        if is_stuck:  # another thread has raised the error
            self._wait(unfinished, name)
        elif any(task.is_cancelled for task in unfinished):
            raise DeviceError("the work on this stream was stopped, because another thread was interrupted")

    def _wait_until(self, is_over: Callable[[], bool], seconds: float = float("inf")) -> bool:
        deadline = time.monotonic() + seconds
        with self._changed:
            while not is_over() and time.monotonic() < deadline:
                self._changed.wait(_SIGNAL_INTERVAL)
            return is_over()

    def _take_error(self, name: _Name) -> BaseException | None:
        """Return the first error that a wait for this queue must raise. Later ones may follow from it."""
        with self._changed:
            errors = [error for other, error in self._errors if _are_ordered(name, other)]
            self._errors = [each for each in self._errors if not _are_ordered(name, each[0])]
            self.is_active = bool(self._queues or self._errors)
        return errors[0] if errors else None

    def _cancel_all(self) -> None:
        with self._changed:
            tasks = [task for queue in self._queues.values() for task in queue]
            for task in tasks:
                task.cancel()
        self._wait_until(lambda: _are_done(tasks), _PATIENCE)  # a callback cannot be stopped

    def _run(self, name: _Name) -> None:
        self._this_thread.runs_a_queue = True
        with self._changed:
            queue = self._queues.get(name)
        while queue and self._run_first(queue):
            pass

    def _run_first(self, queue: deque[Task]) -> bool:
        """Return whether there is more. Once a queue is empty, later work gets a new queue and thread."""
        task, failure = queue[0], None
        self._wait_until(lambda: _are_done(task.earlier))
        try:
            if task.work and not task.is_cancelled:
                task.context.run(task.work, task)
        except BaseException as error:
            failure = error
        task.work, task.stop, task.earlier = None, None, []
        with self._changed:
            if failure and not task.is_cancelled:
                self._errors.append((task.queue, failure))
            task.is_done = True
            queue.popleft()
            if not queue:
                del self._queues[task.queue]
            self.is_active = bool(self._queues or self._errors)
            self._changed.notify_all()
            return bool(queue)

    def _finish_at_exit(self) -> None:
        """A kernel must not outlive its memory, and one that waits for the host would never end."""
        if not self._wait_until(lambda: not self._queues, _PATIENCE):
            self._cancel_all()
            message = "work on a stream was stopped at exit; call `cuda.synchronize()` to let it finish"
            warnings.warn(message, LanewiseWarning, stacklevel=1)
        if error := self._take_error(_DEFAULT):
            raise error


def is_default(stream: int) -> bool:
    return stream in (_DEFAULT, _LEGACY_DEFAULT)


def _name(stream: int) -> _Name:
    if stream == _PER_THREAD:
        return threading.current_thread()
    return _DEFAULT if is_default(stream) else stream


def _are_ordered(first: _Name, second: _Name) -> bool:
    return first == second or _DEFAULT in (first, second)


def _are_done(tasks: Iterable[Task]) -> bool:
    return all(task.is_done for task in tasks)


QUEUES = Queues()
