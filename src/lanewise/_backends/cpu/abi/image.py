"""A compiled kernel as plain data, which can be stored and then launched without the compiler."""

from __future__ import annotations

from typing import NamedTuple

from lanewise._backends.cpu.abi.geometry import Geometry


class Image(NamedTuple):
    code: bytes  # an object file
    geometry: Geometry
    report_start: int  # in the job, in words
    report_words: int
    constants: list[bytes]  # the arrays whose addresses come before the report
    shared_end: int  # the offset of dynamic shared memory in the arena
    frame_bytes: int
    frame_per_gang: bool
    prints: bool
    grid_wide: bool  # whether it has a barrier for the whole grid
    may_wait: bool
    work: int | None  # what one gang does, unless it has long loops or may wait for other blocks
