"""What a checked kernel and its launcher expect of each other."""

from __future__ import annotations

from enum import Enum, IntEnum, auto
from typing import NamedTuple

# A *stamp* is an int64 that says who made an access, where and when. From the lowest bit up it holds a zero,
# the *site* (the number of the statement), the thread's rank in its block, the block's number, and the time.
# Sites count from 1, so no stamp is 0. Where blocks make no difference, the thread's number in the whole
# grid stands for the rank and the block.
RANK_BITS = 10


class ArrayFacts(NamedTuple):
    """What the launcher has found out about one array argument. The checks are compiled for these."""

    group: int  # arrays whose ranges of addresses overlap have the same number
    is_sparse: bool = False  # the group's elements are so far apart that a hash table must locate them
    is_private: bool = False  # no element is used by two threads
    has_record: bool = False  # it may come with a record of the bytes that have been written


class Input(Enum):
    """A parameter that the launcher adds to the kernel's own. Tables start as zeros, but for `STAMPS`."""

    STATE = auto()  # the words of `State`, and then those that the checks have asked for
    TICK = auto()  # the lowest bit of a stamp's time
    START = auto()  # the time at which the launch starts
    CALLOC = auto()  # the address of C's function
    LATEST_SIGNALS = auto()  # a table with a word for each block
    COVERED_BLOCKS = auto()  # a table with the words of `Cover` for each block
    DYNAMIC_BYTES = auto()  # the size of dynamic shared memory, rounded up to whole cache lines
    # For each group of arrays:
    SHADOW = auto()  # a table with a word for each cell; there are several, which have names
    STAMPS = auto()  # likewise, but it may hold stamps from before the start
    LINES = auto()  # the keys of a sparse group's hash table
    LINE_BITS = auto()  # a key is an address without this many low bits
    SLOT_BITS = auto()  # the hash table has 2 to this power slots
    # For each array:
    ORIGIN = auto()  # the place of its first element in its group; in a sparse group, that is its address
    RECORD = auto()  # a byte for each of its bytes, which is 255 once that has been written
    HAS_RECORD = auto()


class State(IntEnum):
    """The words that the launcher reads afterwards."""

    FINDING = 0
    STAMP = 1  # of the statement that shows it
    DETAIL = 2  # as `Finding` says
    MEMORY = 3  # the number of the `WatchedMemory`
    PLACE = 4  # the offset in that
    CHUNKS = 5  # the latest block from `calloc`, whose first word points to the one before
    LATEST_TIME = 6  # of any block's clock; the launcher sets it to the start


class Cover(IntEnum):
    """What a search has found out about one block: who knows of all that it did before a barrier."""

    NEWS = 0  # threads of other blocks do, if they have this node and the next
    HEARD = 1
    TIME = 2  # of the barrier


class Finding(IntEnum):
    RACE = 1  # the detail is the stamp of the earlier access
    UNWRITTEN = 2
    BYPASSED_BARRIER = 3  # the detail is the stamp of what a thread did beyond it
    BYPASSED_WARP_OPERATION = 4  # the detail is the mask of the lanes that did so
    NOT_IN_OWN_MASK = 5  # the detail is the mask
    UNDEFINED_VALUE = 6  # the detail is the site of the shuffle times 32, plus the lane that it read
    OUT_OF_TIME = 7
    OUT_OF_MEMORY = 8


class Stop(Exception):
    """Ends the launch. The finding is in the state."""
