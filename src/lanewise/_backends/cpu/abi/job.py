"""The layouts of the 64-bit words through which Python, the worker pool and a kernel talk.

Most of these enums give each field's index in one array of words. `Outcome` and `Status` are values of
fields.
"""

from __future__ import annotations

from enum import IntEnum

ENTRY = "lanewise_kernel"  # void(core, job, arena, first item, end of items)
PADDING = 1024  # bytes on each side of the shared arrays in an arena
ALIGNMENT = 64
MOST_SHARES = 8  # of a job


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


class Job(IntEnum):
    """One launch, which the cores share out as *items*: blocks, or gangs where gangs may span blocks.

    The items are cut into *shares*. A core starts with its own share, so that from one launch to the next it
    meets the data that is in its cache. Then it helps with the others.
    """

    CLAIMED = 0  # for each share, how many of its items have been claimed; alone on their cache line
    ENTRY = 8  # the kernel's function
    ITEMS = 9
    LEAST_CLAIM = 10  # the fewest items that a core takes at a time
    THREADS = 11  # how many cores may take part
    ARENA_BYTES = 12
    FRAMES = 13  # the offset of the first frame in the arena
    ARENAS = 14  # with grid-wide barriers, an arena for each block; else null
    PRINT = 15  # void(job, report), which calls the `LISTENER`
    GRID = 16  # three words, as is the next
    BLOCK = 19
    SHARED_BYTES = 22
    OUTCOME = 23
    OPEN = 24  # whether the blocks at a grid-wide barrier may go on
    PARKED = 25  # with grid-wide barriers, the `Status` of each block that has not ended, all in one word
    RESIDENT = 26  # how many waiting blocks a core may set aside; 0 if the kernel never waits
    LISTENER = 27  # a Python function of the address of a `Report`
    ERROR = 28  # the type, value and traceback of what Python raised meanwhile
    CLEARED_BYTES = 31  # how much of a new arena must be zero
    SHARES = 32
    SHARE_ITEMS = 33  # in each share; the last ones may have fewer
    MERGING = 34  # a bit for each stripe of the tallies that a core is merging with plain stores
    PIECES = 35  # a core claims what is left of a share, divided by this
    EDGES = 36  # afterwards, the launching thread's `Core.EDGES`
    PARAMETERS = 37  # then the pointers to constant arrays, then a `Report`


class Outcome(IntEnum):
    """Whether a launch is still running, or else why it has stopped early."""

    RUNNING = 0
    CHECK_FAILED = 1
    BARRIERS_DIFFER = 2
    WARP_STUCK = 3
    INTERRUPTED = 4
    NO_MEMORY = 5


class Report(IntEnum):
    """What the first thread to fail leaves behind."""

    SITE = 0  # the number of the check, in `Plan.sites`
    BLOCK = 1  # its three indices, where blocks are walked one by one
    POSITION = 4
    VALUES = 7  # of the message, or two points of suspension; then a copy of `Header.CALLERS`


class Core(IntEnum):
    """One core's part in a launch."""

    FUEL = 0  # work left until the next poll
    POLL = 1  # i64(context): new fuel, or 0 if the launch is over
    JOB = 2
    POOL = 3
    PYTHON_THREAD = 4  # null in a worker
    POLLS = 5
    OWNS_POOL = 6
    RANK = 7  # 0 in the launching thread, and counting from 1 in the workers
    EDGES = 8  # how many more threads it has run as edges than in interiors
    SIZE = 9


class Header(IntEnum):
    """The start of an arena."""

    STATUS = 0
    ITEM = 1  # this word and the next two are the pool's, for a block that it has set aside
    FOLLOWING = 2
    MEMORY = 3
    BARRIER = 4  # the point at which the team's threads wait for each other, or 0
    PENDING = 5  # whether any of them has paused, or waits for others of its warp
    HAS_COPIES = 6  # whether it has copies of tallies, which one more call of the kernel must merge
    CALLERS = 7  # for each subroutine, the site of its latest call


class Status(IntEnum):
    """Where the block in an arena has got to."""

    NEW = 0
    WAITING = 1  # its threads wait on memory, and it has given up the core
    AT_GRID_BARRIER = 2
    ENDED = 4


class Pool(IntEnum):
    """The state that all the workers share."""

    OWNED = 0  # by a launch
    JOB = 1
    GENERATION = 2  # counts the jobs
    BUSY = 3  # workers
    HELPERS = 4  # workers that may help
    WORKERS = 5
    ASLEEP = 6  # whether the launch's own thread is, until the workers have left its job
    LOCK = 7  # that it sleeps on
    SIZE = 8


class Worker(IntEnum):
    """One thread of the pool."""

    POOL = 0
    NUMBER = 1
    ASLEEP = 2
    LOCK = 3  # that it sleeps on
    SIZE = 4
