import functools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda, int32

ALL = 0xFFFFFFFF


def test_indices():
    @cuda.jit
    def kernel(out):
        x, y, z = cuda.grid(3)
        place = cuda.threadIdx.y, cuda.blockIdx.z, cuda.blockDim.x, cuda.gridDim.x, cuda.laneid, cuda.warpsize
        out[x, y, z] = *place, *cuda.gridsize(2), isinstance(cuda.threadIdx.x, int32)

    out = np.zeros((10, 8, 2, 9), int)
    kernel[(2, 1, 2), (5, 8)](out)
    for x, y, z in np.ndindex(out.shape[:3]):
        assert out[x, y, z].tolist() == [y, z, 5, 2, (y * 5 + x % 5) % 32, 32, 10, 8, 1]


def test_intrinsics_refuse_the_host():
    with pytest.raises(RuntimeError, match=r"`cuda\.atomic\.add` works only inside a kernel"):
        cuda.atomic.add(np.zeros(1), 0, 1)


def test_integer_atomics():
    @cuda.jit
    def kernel(cells, values, tickets):
        i = cuda.grid(1)
        value = values[i]
        tickets[i] = cuda.atomic.add(cells, (0, 0), 1)
        cuda.atomic.sub(cells, (0, 1), value)
        cuda.atomic.and_(cells, (0, 2), value | 12)
        cuda.atomic.or_(cells, (0, 3), value)
        cuda.atomic.xor(cells, (0, -1), value)
        cuda.atomic.min(cells[1], 0, value)
        cuda.atomic.nanmax(cells[1], 1, value)
        cuda.atomic.inc(cells[1], 2, 6)
        cuda.atomic.dec(cells[1], 3, 6)
        cuda.atomic.cas(cells[1], 4, 0, 77)

    values = np.arange(3, 83, dtype=np.uint32) * 5
    cells, tickets = np.uint32([[0, 10**6, ALL, 0, 0], [999, 0, 0, 0, 0]]), np.zeros(80, int)
    kernel[2, 40](cells, values, tickets)
    bits = [functools.reduce(combine, values.tolist()) for combine in (operator.or_, operator.xor)]
    assert cells.tolist() == [[80, 10**6 - values.sum(), 12, *bits], [15, 410, 80 % 7, -80 % 7, 77]]
    assert sorted(tickets) == list(range(80))


def test_float_atomics_and_nan():
    @cuda.jit
    def kernel(cells, values):
        value = values[cuda.grid(1)]
        cuda.atomic.max(cells, 0, value)
        cuda.atomic.max(cells, 1, value)
        cuda.atomic.nanmin(cells, 2, value)
        cuda.atomic.sub(cells, 3, 0.5)
        cuda.atomic.exch(cells, 4, 6)

    cells = np.float32([0, np.nan, np.nan, 0, 0])
    kernel[1, 3](cells, np.float32([2, np.nan, 5]))
    assert_array_equal(cells, [5, np.nan, 2, -1.5, 6])


def test_shuffles_move_every_type():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        wide = cuda.shfl_sync(ALL, t * 2**40, 3), cuda.shfl_up_sync(ALL, t / 4, 1)
        narrow = cuda.shfl_down_sync(ALL, np.int8(-t), 2), cuda.shfl_xor_sync(ALL, np.float16(t), 1)
        out[t] = *wide, *narrow, cuda.shfl_xor_sync(ALL, t % 2 == 0, 1)

    out = np.zeros((32, 5))
    kernel[1, 32](out)
    assert out.tolist() == [
        [3 * 2**40, max(t - 1, 0) / 4, -(t + 2 * (t < 30)), t ^ 1, t % 2] for t in range(32)
    ]


def test_votes_and_matches():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        cuda.syncwarp()
        votes = cuda.all_sync(ALL, t < 40), cuda.any_sync(ALL, t == 40), cuda.eq_sync(ALL, t > 40)
        masks = cuda.ballot_sync(ALL, t % 2), cuda.match_any_sync(ALL, t // 16), cuda.lanemask_lt()
        counts = cuda.syncthreads_count(t < 9), cuda.syncthreads_and(t < 63), cuda.syncthreads_or(t == 63)
        out[t] = (
            *votes,
            *masks,
            *counts,
            *cuda.match_all_sync(ALL, max(t, 31)),
            cuda.activemask() >> t % 32 & 1,
        )

    out = np.zeros((64, 12), int)
    kernel[1, 64](out)
    odd = 0xAAAAAAAA - 2**32
    assert out[3].tolist() == [1, 0, 1, odd, 0xFFFF, 7, 9, 0, 1, -1, 1, 1]
    assert out[48].tolist() == [0, 1, 0, odd, -(2**16), 0xFFFF, 9, 0, 1, 0, 0, 1]


def test_a_grid_wide_barrier():
    @cuda.jit
    def kernel(rows):
        i, group = cuda.grid(1), cuda.cg.this_grid()
        for step in range(1, len(rows)):
            rows[step, i] = rows[step - 1, -1 - i] + i
            cuda.threadfence()
            group.sync()

    rows = np.zeros((4, 24), int)
    kernel[3, 8](rows)
    assert rows[-1].tolist() == [23 + i for i in range(24)]
