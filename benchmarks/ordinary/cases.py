"""What a workload is, and the helpers that workloads are written with."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from lanewise import cuda
from numba import njit, prange

FULL_WARP = 0xFFFFFFFF
WORKLOADS = {}
parallel = njit(parallel=True, error_model="numpy")
serial = njit(error_model="numpy")
inlined = njit(error_model="numpy", inline="always")  # or else each call counts references to its arrays


class Case(NamedTuple):
    """Two functions that do the same work. Each is called with the inputs and then the outputs."""

    gpu: Callable
    cpu: Callable
    inputs: tuple
    outputs: tuple  # arrays that are restored before every run, and on which the two sides must agree
    tolerance: float = 0  # of an element, relative to its size plus the mean size; 0 asks for equality
    canonical: Callable = lambda *outputs: outputs  # makes the outputs comparable, where their order is free


class Workload(NamedTuple):
    family: str
    group: str
    make: Callable  # takes `tiny`, and returns a `Case`


def workload(group):
    """Register a function that makes a case. Its family is the name of its module, or of the package of a long one."""

    def register(make):
        path = make.__module__.removeprefix(f"{__package__}.").split(".")
        family = path[path[0] in ("styles", "fields")]
        WORKLOADS[make.__name__] = Workload(family, group, make)
        return make

    return register


def floats(seed, *shape):
    return np.random.default_rng(seed).random(shape, np.float32)


def integers(seed, limit, shape, dtype=np.int32):
    return np.random.default_rng(seed).integers(0, limit, shape, dtype)


def cover(extents, block):
    """Return the grid and the block that give a thread to each element."""
    if isinstance(block, int):
        return math.ceil(extents / block), block
    return tuple(math.ceil(extent / size) for extent, size in zip(extents, block, strict=True)), block


def per_thread(body, inputs, result, tolerance=0):
    """Return a case in which both sides call `body(i, a, b, c, out)` for each element `i` of `out`.

    The inputs come last among `a`, `b` and `c`, and any before them are zero.
    """
    on_gpu, on_cpu = cuda.jit(body, device=True), inlined(body)

    @cuda.jit
    def kernel(a, b, c, out):
        i = cuda.grid(1)
        if i < len(out):
            on_gpu(i, a, b, c, out)

    @parallel
    def cpu(a, b, c, out):
        for i in prange(len(out)):
            on_cpu(np.int64(i), a, b, c, out)

    return Case(kernel[cover(len(result), 128)], cpu, (0,) * (3 - len(inputs)) + inputs, (result,), tolerance)
