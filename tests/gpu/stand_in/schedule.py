"""CUDA's rules of stream order, kept by the laziest schedule that they allow."""

from __future__ import annotations

import threading
from dataclasses import dataclass

_POLLS = 50  # how often the host must ask about some work before it gets done by itself


class Work:
    def __init__(self, action, after):
        self.action, self.after = action, [work for work in after if work and not work.done]
        self.done, self.result, self.polls = False, None, 0
        if action is None and not self.after:
            self.done = True

    def finish(self):
        """Run this and all that it waits for, and nothing else."""
        pending = [self]
        while pending:
            work = pending[-1]
            if waiting := [earlier for earlier in work.after if not earlier.done]:
                pending += waiting
                continue
            pending.pop()
            action, work.action, work.after, work.done = work.action, None, [], True
            if action:
                work.result = action()

    def poll(self):
        self.polls += 1
        if self.polls > _POLLS or not any(not work.done for work in self.after):
            self.finish()
        return self.done


class Stream:
    """A stream that is `blocking` waits for the legacy default stream, which waits for it."""

    def __init__(self, schedule, blocking):
        self.schedule, self.blocking, self.last = schedule, blocking, None

    def add(self, action=None, after=None):
        schedule = self.schedule
        schedule.busy = {stream: None for stream in schedule.busy if not stream.last.done}
        others = [schedule.legacy] * self.blocking
        if self is schedule.legacy:
            others = [stream for stream in schedule.busy if stream.blocking]
        self.last = Work(action, [after, self.last, *(stream.last for stream in others)])
        schedule.busy[self] = None
        return self.last


class Schedule:
    """The streams of one context."""

    def __init__(self):
        self.legacy = Stream(self, blocking=True)
        self.busy = {}
        self._local = threading.local()

    def default(self, per_thread):
        return self._local.__dict__.setdefault("stream", Stream(self, True)) if per_thread else self.legacy

    def finish(self):
        for stream in reversed(tuple(self.busy)):  # the newest first, to show up a missing dependency
            stream.last.finish()


@dataclass(eq=False)
class Event:
    schedule: Schedule
    timing: bool
    work: Work | None = None
    is_captured: bool = False
