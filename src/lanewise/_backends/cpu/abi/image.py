"""A compiled kernel as plain data, which can be stored and then launched without the compiler."""

from __future__ import annotations

from typing import NamedTuple

from lanewise._backends.cpu.abi.geometry import Geometry


class Image(NamedTuple):
    code: bytes  # an object file
    geometry: Geometry
    report_start: int  # in the job, in words
    report_words: int
    constants: list[bytes]  # the contents of its constant arrays, whose addresses go into the job
    shared_end: int  # the offset of dynamic shared memory in the arena
    frame_bytes: int  # of a gang's spill slots and local arrays
    frame_per_gang: bool  # otherwise the gangs take turns in one frame
    prints: bool
    grid_wide: bool  # whether it has a barrier for the whole grid
    may_wait: bool  # whether it has a loop that waits for another thread or for the host
    work: int | None  # what one gang does, unless it has long loops or may wait for other blocks
