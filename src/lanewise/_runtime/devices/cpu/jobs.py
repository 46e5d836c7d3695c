"""Fills in the job for a launch, and runs it."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from lanewise._backends.cpu.abi import loader
from lanewise._backends.cpu.abi.image import Image
from lanewise._backends.cpu.abi.job import (
    ALIGNMENT,
    ENTRY,
    MOST_SHARES,
    PADDING,
    Job,
    Outcome,
    Status,
    aligned,
)
from lanewise._backends.cpu.abi.pool import FIRST_FUEL
from lanewise._ir.nodes import Print
from lanewise._limits import LIMITS
from lanewise._runtime.devices.cpu import workers
from lanewise._runtime.devices.cpu.queues import Task
from lanewise._runtime.devices.cpu.reports import Output, failure
from lanewise._runtime.devices.cpu.threads import thread_count
from lanewise._runtime.devices.protocol import Launch
from lanewise._runtime.devices.words import WordPacker
from lanewise._types.scalars import ScalarType

if TYPE_CHECKING:
    from lanewise._backends.cpu.plan.plan import Plan
    from lanewise._passes.checking.instrument import Checks

_MAX_THREADS = 2**62
_WORD = struct.Struct("q")
# The waiting blocks that a core may set aside: at least as many as the device says that it holds at once.
_LEAST_RESIDENT, _RESIDENT_PER_CORE = 1024, 32


def _aligned_bytes(size: int) -> np.ndarray[Any, np.dtype[np.uint8]]:
    space = np.zeros(size + ALIGNMENT, np.uint8)
    return space[-space.ctypes.data % ALIGNMENT :][:size]


class Executable:
    """A kernel's machine code and constant arrays, which stay loaded while this lives."""

    def __init__(self, image: Image, types: Sequence[ScalarType], plan: Callable[[], Plan]) -> None:
        self.image, self.plan = image, plan
        self.library = loader.load(image.code, (ENTRY,))
        self.constants = [_aligned_bytes(aligned(len(each))) for each in image.constants]
        for array, data in zip(self.constants, image.constants, strict=True):
            array[: len(data)] = np.frombuffer(data, np.uint8)
        self.words = WordPacker(types).words
        self.job_type = ctypes.c_uint64 * (image.report_start + image.report_words)
        self.blank = job = self.job_type()
        job[Job.ENTRY], job[Job.PRINT] = self.library[ENTRY], workers.print_address()
        job[Job.PARAMETERS + len(types) : image.report_start] = [each.ctypes.data for each in self.constants]


class JobTemplate:
    """All of a job but its arguments."""

    def __init__(self, executable: Executable, launch: Launch, checks: Checks | None) -> None:
        self.executable, self.launch, image = executable, launch, executable.image
        extents = [blocks * threads for blocks, threads in zip(launch.grid, launch.block, strict=True)]
        if math.prod(extents) > _MAX_THREADS:
            raise ValueError(
                f"a launch on the CPU can have at most 2**62 threads, not {math.prod(extents):,}"
            )
        geometry = image.geometry
        items = math.prod(launch.grid) if geometry.by_block else geometry.items(extents)
        gangs = geometry.items(launch.block) if geometry.by_block else geometry.band  # in one item
        job = executable.job_type.from_buffer_copy(executable.blank)
        job[Job.ITEMS] = items
        job[Job.LEAST_CLAIM] = max(FIRST_FUEL // 2 // (image.work * gangs), 1) if image.work else 1
        is_probed = image.prints and any(
            isinstance(each, Print) and each.text.probe for each in executable.plan().sites
        )
        # No finding of the checker, and no stop in the debugger, may depend on timing.
        job[Job.THREADS] = 1 if checks or is_probed else min(thread_count(), items)
        if image.frame_per_gang and not geometry.by_block:  # a small team would leap about in memory
            gangs = min(LIMITS.team_gangs, items)
            job[Job.LEAST_CLAIM] = max(min(LIMITS.team_gangs // 2, items // (4 * job[Job.THREADS])), 1)
        if image.may_wait and not image.grid_wide:
            job[Job.RESIDENT] = max(_LEAST_RESIDENT, _RESIDENT_PER_CORE * thread_count())
        # Blocks that may wait start in order, since they mostly wait for earlier ones.
        is_shared = not image.may_wait and items > job[Job.LEAST_CLAIM] * 2
        job[Job.SHARES] = min(job[Job.THREADS], MOST_SHARES) if is_shared else 1
        job[Job.SHARE_ITEMS] = -(-items // job[Job.SHARES])
        # Each claim takes a cache line from another core, so they are few if all items have the same work.
        job[Job.PIECES] = (2 if image.work else 8) * job[Job.THREADS] // job[Job.SHARES]
        dynamic_bytes = aligned(launch.shared_bytes) * (checks.dynamic_copies if checks else 1)
        job[Job.FRAMES] = aligned(image.shared_end + dynamic_bytes) + PADDING
        job[Job.CLEARED_BYTES] = job[Job.FRAMES] if checks else 0  # the shadows of shared memory
        job[Job.ARENA_BYTES] = job[Job.FRAMES] + image.frame_bytes * (gangs if image.frame_per_gang else 1)
        job[Job.GRID : Job.SHARED_BYTES + 1] = [*launch.grid, *launch.block, launch.shared_bytes]
        first_constant = image.report_start - len(executable.constants)
        blank = bytearray(job)
        self.before, self.after = blank[: 8 * Job.PARAMETERS], blank[8 * first_constant :]
        self.edges = 0  # `Job.EDGES` after the latest job that Python ran
        self.plain = not (image.prints or image.grid_wide)

    def run(self, words: bytes, task: Task | None = None) -> None:
        """Run a job with these parameters. If it is the work of a `task`, cancelling that stops it."""
        job = self.before + words + self.after
        state = workers.launch(job) if self.plain and not task else self._run_with_extras(job, task)
        if state and state != Outcome.INTERRUPTED:
            self.fail(state, job)
        (self.edges,) = _WORD.unpack_from(job, 8 * Job.EDGES)

    def fail(self, state: int, job: bytearray) -> NoReturn:
        executable = self.executable
        raise failure(executable.plan(), self.launch, Outcome(state), executable.job_type.from_buffer(job))

    def _run_with_extras(self, memory: bytearray, task: Task | None) -> int:
        job = self.executable.job_type.from_buffer(memory)
        if task:
            task.stop_with(partial(job.__setitem__, Job.OUTCOME, Outcome.INTERRUPTED))
        output = Output(self.executable.plan()) if self.executable.image.prints else None
        job[Job.LISTENER] = id(output)
        arenas = _aligned_bytes(job[Job.ARENA_BYTES] * job[Job.ITEMS] * self.executable.image.grid_wide)
        job[Job.ARENAS] = arenas.ctypes.data
        try:
            while not (state := workers.launch(memory)) and job[Job.PARKED]:
                job[Job.OPEN] = not job[Job.PARKED] & Status.WAITING  # all are at the barrier, or have ended
                job[Job.CLAIMED : Job.CLAIMED + MOST_SHARES], job[Job.PARKED] = [0] * MOST_SHARES, 0
        finally:
            if output:
                output.flush()
        return state
