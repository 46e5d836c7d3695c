"""Adjoints of floats of 16 bits are summed in 32, where a sum of ones does not stop at 256 or 2,048."""

import numpy as np
import pytest
from gradients.support import gradient, randoms, zeros

from lanewise import bfloat16, cuda, diff, float16

COUNT = 4096


@pytest.mark.parametrize("type", [float16, bfloat16])
def test_many_threads_trips_and_launches(type):
    @cuda.jit
    def kernel(w, out):
        i, t = cuda.grid(1), cuda.threadIdx.x
        tile, spare, mine = cuda.shared.array(1, type), cuda.shared.array(0, type), cuda.local.array(2, type)
        if t == 0:
            tile[0], spare[1] = w[1], w[2]
        cuda.syncthreads()
        held, total = w[3], float(w[0])
        mine[0], mine[1] = w[4], w[4]
        for _ in range(len(out) // 64 if i < 64 else 0):
            total += float(held)
        for k in range(len(out) if i == 0 else 0):
            total += float(tile[0]) + float(spare[1]) + float(mine[k & 1]) + float(w[5])
        out[i] = total

    def function(w):
        kernel[COUNT // 128, 128, 0, 4](w[::-1].copy()[::-1], out := zeros(COUNT))
        return out

    found = gradient(function, np.ones(6, type.dtype))
    assert found.dtype == type.dtype
    assert found.tolist() == [COUNT] * 6


def test_a_record_of_two_widths_through_many_launches():
    @cuda.jit
    def kernel(p, wide, out):
        out[0] += float(p[1].half) * p[1].single + wide[0]

    def function(p):
        out = zeros(1)
        for _ in range(600):
            kernel[1, 1](p, p["single"], out)
        return out

    p = np.array([(0, 0), (2, 3)], np.dtype([("half", bfloat16.dtype), ("single", "f4")], align=True))
    assert gradient(function, p).tolist() == [(0, 600), (1800, 1200)]


def test_check_is_neither_blind_nor_fussy_in_16_bits():
    def launching(slope):
        twice = diff.custom(lambda x: x + x)
        twice.derivative(lambda x: slope)
        kernel = cuda.jit(lambda x: x.fill(twice(x[0])))
        return lambda x: [kernel[1, 1](x), x][1]

    x = randoms(1).astype(np.float16)
    assert diff.check(launching(2.0), x)
    assert not diff.check(launching(3.0), x)
