"""A warp that is together runs in step, so textbook code that leaves out `syncwarp` is right."""

import itertools

import numpy as np
import pytest

from lanewise import cuda, int32
from lanewise._backends.cpu import settings
from lanewise.errors import RaceError

DTYPES = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8"]
WIDTHS = [None, 1, 2, 4, 8, 16, 32]


def fold_warp(part, t):
    part[t] += part[t + 32]
    part[t] += part[t + 16]
    part[t] += part[t + 8]
    part[t] += part[t + 4]
    part[t] += part[t + 2]
    part[t] += part[t + 1]


def sum_and_scan(a, sums, scans):
    """Add up each block of 128, and take the running sums of each warp."""
    part, running = cuda.shared.array(128, a.dtype), cuda.shared.array(128, a.dtype)
    t = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x
    part[t] = running[t] = a[cuda.blockIdx.x, t]
    cuda.syncthreads()
    step = 1
    while step < cuda.warpsize:
        if t % 32 >= step:
            running[t] += running[t - step]
        step *= 2
    scans[cuda.blockIdx.x, t] = running[t]
    if t < 64:
        part[t] += part[t + 64]
    cuda.syncthreads()
    if t < 32:
        fold_warp(part, t)
    if t == 0:
        sums[cuda.blockIdx.x] = part[0]


def check_sums(dtype, block, rng, **options):
    a = (rng.random((3, 128)) < 0.02 if dtype == "?" else rng.integers(0, 4, (3, 128))).astype(dtype)
    sums, scans = np.zeros(3, dtype), np.zeros_like(a)
    cuda.jit(sum_and_scan, **options)[3, block](a, sums, scans)
    assert sums.tolist() == a.sum(axis=1, dtype=dtype).tolist()
    assert scans.tolist() == a.reshape(3, 4, 32).cumsum(axis=2, dtype=dtype).reshape(3, 128).tolist()


@pytest.mark.parametrize(("dtype", "lanes"), list(zip(DTYPES, itertools.cycle(WIDTHS), strict=False)))
@pytest.mark.sampled(4)
def test_reductions_and_scans(instruction_set, dtype, lanes, rng):
    with settings.overridden(instruction_set, lanes, verify=False):
        check_sums(dtype, 128, rng)


@pytest.mark.parametrize("block", [(16, 8), (4, 32)])
def test_a_warp_may_span_the_rows_of_a_block(block, rng):
    check_sums("f4", block, rng)


def test_a_read_that_is_repeated_sees_what_a_neighbour_has_stored_meanwhile():
    @cuda.jit
    def kernel(out):
        row, t = cuda.shared.array(33, int32), cuda.threadIdx.x
        row[t] = row[32] = 0
        row[t] = row[t + 1] + t
        row[t] = row[t + 1] + 100
        out[t] = row[t] + row[t + 1]

    kernel[1, 32](out := np.zeros(32, np.int32))
    assert out.tolist() == [2 * t + 203 for t in range(30)] + [231, 100]


def test_a_warp_clears_an_array_and_then_fills_other_lanes_elements():
    @cuda.jit
    def kernel(out):
        row, t = cuda.shared.array(48, np.float64), cuda.threadIdx.x
        row[t] = 0
        row[t + 16] = t + 1
        cuda.syncthreads()
        out[t] = row[t + 15]

    with settings.overridden(lanes=8):
        kernel[1, 32](out := np.zeros(32))
    assert out.tolist() == list(range(32))


def test_checking_mode_calls_it_a_race(rng):
    with pytest.raises(RaceError):
        check_sums("i4", 128, rng, check=True)
