"""Launch configurations, held to CUDA's limits on every device so that what runs here runs there."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import NARROW_COUNT
from lanewise._options import Options
from lanewise._runtime.devices.protocol import Dim3, Launch

MAX_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_STATIC_SHARED_BYTES = 48 * 1024
FORALL_THREADS = 256
_TYPICAL_SHAPES = (1024, 256), ((64, 64), (16, 16)), ((16, 16, 16), (16, 8, 8))  # for 1, 2 and 3 axes

USAGE = "`kernel[blocks, threads](...)`, or `kernel[blocks, threads, stream, shared_bytes](...)`"


def checked_launch(grid: Any, block: Any, shared_bytes: Any = 0, stream: int = 0) -> Launch:
    """Return a launch, or raise an error that names the limit which is broken."""
    grid = _dimensions(grid, "grid", "blocks", MAX_GRID)
    block = _dimensions(block, "block", "threads", MAX_BLOCK)
    if math.prod(block) > MAX_THREADS:
        raise ValueError(
            f"a block has at most {MAX_THREADS} threads, and the block {block} has {math.prod(block)}; "
            "use smaller blocks and more of them"
        )
    if not _is_integer(shared_bytes):
        raise TypeError(f"the bytes of dynamic shared memory must be an integer, not {shared_bytes!r}")
    if shared_bytes < 0:
        raise ValueError(f"the bytes of dynamic shared memory cannot be negative, and are {shared_bytes}")
    is_narrow = max(map(operator.mul, grid, block)) <= NARROW_COUNT
    return Launch(grid, block, operator.index(shared_bytes), stream, is_narrow)


def read_launch_bounds(given: Any) -> tuple[int, ...]:
    bounds = tuple(given) if isinstance(given, tuple | list) else (given,)
    if len(bounds) > 3:
        raise ValueError(f"`launch_bounds` has at most three numbers, and {given} has {len(bounds)}")
    if not all(map(_is_integer, bounds)):
        raise TypeError(f"`launch_bounds` must be an integer or a tuple of integers, not {given!r}")
    if bounds and not (1 <= bounds[0] <= MAX_THREADS and 1 <= min(bounds) <= max(bounds) < 2**31):
        raise ValueError(
            f"`launch_bounds` must be positive, and the first at most {MAX_THREADS}, not {given}"
        )
    return tuple(map(operator.index, bounds))


def most_threads(options: Options) -> int:
    """Return how many threads a block of a kernel may have."""
    return options.launch_bounds[0] if options.launch_bounds else MAX_THREADS


def covering(counts: Any, block: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return a grid and a block with a thread for each task. `block` is a shape, a count of threads, or 0."""
    if type(counts) is type(block) is int and counts >= 0 and 0 <= block <= MAX_BLOCK[0]:
        threads = block or FORALL_THREADS  # the usual call, for which the rest takes longer than a launch
        return (-(-counts // threads),), (threads,)
    extents = tuple(map(operator.index, counts if np.ndim(counts) else [counts]))
    if min(extents, default=0) < 0:
        raise ValueError(f"`forall` needs a task count of 0 or more, not {counts}")
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"`forall` takes 1, 2 or 3 task counts, and {counts!r} has {len(extents)}")
    if isinstance(block, tuple | list):
        sizes = list(block)
    else:
        sizes = [block or FORALL_THREADS] if len(extents) == 1 else _fitted(extents, block or FORALL_THREADS)
    if len(sizes) != len(extents):
        raise ValueError(f"`forall` needs a block with as many axes as {counts!r}, not {block!r}")
    _dimensions(tuple(sizes), "block", "threads", MAX_BLOCK)
    return tuple(-(-extent // int(size)) for extent, size in zip(extents, sizes, strict=True)), tuple(sizes)


def _fitted(extents: tuple[int, ...], threads: int) -> list[int]:
    """Return a block of up to so many threads, by doubling the axis that needs the most blocks."""
    sizes = [1] * len(extents)
    while 2 * math.prod(sizes) <= threads:
        axes = (axis for axis in range(len(sizes)) if sizes[axis] < MAX_BLOCK[axis])
        sizes[max(axes, key=lambda axis: extents[axis] / sizes[axis])] *= 2
    return sizes


def typical_launch(function: ir.Function) -> Launch:
    """Return a launch with as many axes as the kernel asks about, for looking at code that has not run."""
    axes = (each.axis for each in walk.statements(function.body) if isinstance(each, ir.Query))
    return checked_launch(*_TYPICAL_SHAPES[max(axes, default=0)])


def _dimensions(given: Any, what: str, unit: str, limits: Dim3) -> Dim3:
    x, y, z = (*given, 1, 1)[:3] if type(given) is tuple and 0 < len(given) <= 3 else (given, 1, 1)
    if (
        type(x) is type(y) is type(z) is int
        and 0 < x <= limits[0]
        and 0 < y <= limits[1]
        and 0 < z <= limits[2]
    ):
        return x, y, z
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
    for axis, size, limit in zip("xyz", (x, y, z), limits, strict=True):
        if size > limit:
            raise ValueError(f"a {what} has at most {limit} {unit} along {axis}, and {x, y, z} has {size}")
    return x, y, z


def _is_integer(value: Any) -> bool:
    try:
        operator.index(value)
    except TypeError:
        return False
    return True
