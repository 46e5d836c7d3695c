"""Launch configurations, held to CUDA's limits on every device so that what runs here runs there."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lanewise._runtime.device import Dim3, Launch

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED_BYTES = 48 * 1024

USAGE = "`kernel[blocks, threads](...)`, or `kernel[blocks, threads, stream, shared_bytes](...)`"


def checked_launch(grid: Any, block: Any, shared_bytes: Any) -> Launch:
    """Return a launch on the default stream, or raise an error that names the limit which is broken."""
    grid, block = _dimensions(grid, "grid", "blocks"), _dimensions(block, "block", "threads")
    if math.prod(block) > MAX_THREADS:
        raise ValueError(
            f"a block has at most {MAX_THREADS} threads, and the block {block} has {math.prod(block)}; "
            "use smaller blocks and more of them"
        )
    for what, unit, sizes, limits in (
        ("block", "threads", block, MAX_BLOCK),
        ("grid", "blocks", grid, MAX_GRID),
    ):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if size > limit:
                raise ValueError(f"a {what} has at most {limit} {unit} along {axis}, and {sizes} has {size}")
    if not _is_integer(shared_bytes):
        raise TypeError(f"the bytes of dynamic shared memory must be an integer, not {shared_bytes!r}")
    if shared_bytes < 0:
        raise ValueError(f"the bytes of dynamic shared memory cannot be negative, and are {shared_bytes}")
    return Launch(grid, block, operator.index(shared_bytes))


def _dimensions(given: Any, what: str, unit: str) -> Dim3:
    is_sequence = isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim == 1)
    sizes = list(given) if is_sequence else [given]
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"a {what} has 1, 2 or 3 dimensions, and {given!r} has {len(sizes)}")
    if not all(map(_is_integer, sizes)):
        hint = "; to divide and round up, write `(n + threads - 1) // threads`" * (what == "grid")
        raise TypeError(f"the {what} must be an integer or a tuple of integers, not {given!r}{hint}")
    sizes = list(map(operator.index, sizes))
    if min(sizes) < 1:
        hint = "; skip the launch when there is no work" * (min(sizes) == 0)
        raise ValueError(
            f"a {what} needs 1 or more {unit} along each axis, and {given!r} has {min(sizes)}{hint}"
        )
    x, y, z, *_ = (*sizes, 1, 1)
    return x, y, z


def _is_integer(value: Any) -> bool:
    try:
        operator.index(value)
    except TypeError:
        return False
    return True
