"""Lanes that call `syncwarp` in different arms of a branch."""

import numpy as np
import pytest

from lanewise import cuda, int64


@pytest.mark.parametrize("check", [False, True])
def test_they_meet(check):
    @cuda.jit(check=check)
    def kernel(out):
        tile, t = cuda.shared.array(64, int64), cuda.threadIdx.x
        if t % 3 == 0:
            tile[t] = own = out[t] + t
            cuda.syncwarp()
            found = tile[t ^ 1] + own
            cuda.syncwarp()
        elif t % 3 == 1:
            tile[t] = t
            cuda.syncwarp()
            found = 2 * tile[t ^ 1]
            cuda.syncwarp()
        else:
            tile[t] = t
            cuda.syncwarp()
            found = -tile[t ^ 1]
            cuda.syncwarp()
        tile[t] = 0
        out[t] = found

    kernel[1, 64](out := np.zeros(64, np.int64))
    assert out.tolist() == [((t ^ 1) + t, 2 * (t ^ 1), -(t ^ 1))[t % 3] for t in range(64)]


def test_calls_in_two_loops_meet():
    @cuda.jit
    def kernel(out, split):
        t = cuda.threadIdx.x
        if t < split:
            for _ in range(len(out)):
                cuda.syncwarp()
                out[t] += 1
        else:
            for _ in range(len(out)):
                out[t] += 2
                cuda.syncwarp()

    kernel[1, 64](out := np.zeros(64, np.int64), 32)
    assert out.tolist() == [64] * 32 + [128] * 32
    kernel[1, 64](out := np.zeros(64, np.int64), 5)
    assert out.tolist() == [64] * 5 + [128] * 59
