"""The 64-bit words through which Python, the worker pool and a kernel talk during one launch."""

from __future__ import annotations

from enum import IntEnum


class Job(IntEnum):
    """One launch. An item is a block, or a gang where gangs span blocks."""

    NEXT = 0  # the first item that nobody has claimed; alone on its cache line
    ENTRY = 8  # the kernel: void(context, job, arena, first item, end of items)
    ITEMS = 9
    LEAST_CLAIM = 10
    THREADS = 11
    ARENA_BYTES = 12
    FRAMES = 13  # the offset of the first frame in the arena
    ARENAS = 14  # with grid-wide barriers, an arena for each block; else null
    PRINT = 15  # void(job, report), which calls the `LISTENER`
    GRID = 16
    BLOCK = 19
    SHARED_BYTES = 22
    STATE = 23
    RESUMING = 24  # whether blocks go on from a grid-wide barrier
    SUSPENDED = 25  # whether any block has stopped at one
    LISTENER = 26  # a Python function of the address of a `Report`
    ERROR = 27  # the type, value and traceback of what Python raised meanwhile
    PARAMETERS = 30  # then the pointers to constant arrays, then a `Report`


class State(IntEnum):
    RUNNING = 0
    CHECK_FAILED = 1
    BARRIERS_DIFFER = 2
    INTERRUPTED = 3
    NO_MEMORY = 4


class Report(IntEnum):
    """What the first thread to fail leaves behind."""

    SITE = 0
    LANE = 1
    BLOCK = 2  # its number in the grid, where blocks are walked one by one
    POSITION = 3  # of lane 0: in the block, or else in the grid
    VALUES = 6


class Context(IntEnum):
    """One thread's part in a launch."""

    FUEL = 0  # work left until the next poll
    POLL = 1  # i64(context): new fuel, or 0 if the launch is over
    JOB = 2
    POOL = 3
    PYTHON_THREAD = 4  # null in a worker
    POLLS = 5
    OWNS_POOL = 6
    SIZE = 7
