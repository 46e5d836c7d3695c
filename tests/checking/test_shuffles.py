"""What a shuffle reads from a lane that takes no part is undefined, and is reported if it is used."""

import numpy as np
import pytest

from lanewise import cuda, int64
from lanewise.errors import BarrierError

FULL = 0xFFFFFFFF


def larger(a, b):
    if a > b:
        return a
    return b


def summed(total, other):
    return total + other


def summed_in_an_array(total, other):
    own = cuda.local.array(2, int64)
    own[0] = total
    if other > -1:
        own[0] += other
    return own[0]


@pytest.mark.parametrize(("combine", "answer"), [(summed, 120), (larger, 15), (summed_in_an_array, 120)])
@pytest.mark.parametrize("opt", [False, True])
def test_a_reduction_over_half_a_warp_leaves_junk_in_all_lanes_but_one(combine, answer, opt):
    @cuda.jit(opt=opt)
    def kernel(out, reporter):
        t = cuda.threadIdx.x
        if t < 16:
            total, step = t, len(out) * 8
            while step:
                total = combine(total, cuda.shfl_down_sync(0xFFFF, total, step))
                step //= 2
            if t == reporter:
                out[0] = total

    kernel[1, 32](out := np.zeros(1, np.int64), 0)
    assert out[0] == answer
    with pytest.raises(BarrierError, match=r"(?s)lane 16.*shfl_down_sync.*out\[0\].*thread \(1, 0, 0\)"):
        kernel[1, 32](out, 1)


def test_each_way_of_using_or_ignoring_the_value():
    @cuda.jit
    def kernel(out, count, way):
        t = cuda.threadIdx.x
        if t >= count:
            return
        other, is_there = cuda.shfl_down_sync(FULL, t, 1), t + 1 < count
        if way == 0:
            out[t] = other if is_there else 0
        elif way == 1:
            out[t] = other * is_there
        elif way == 2:
            if is_there and other > 0:
                out[t] = other
        elif way == 3:
            out[other] = 1
        elif way == 4:
            if other > 100:
                out[t] = 1
        elif way == 5:
            cuda.atomic.add(out, 0, other)
        else:
            out[t] = cuda.shfl_sync(FULL, other, count - 1)

    for threads in (20, 32):  # the missing lane does not exist, or has ended
        for way in range(3):
            kernel[1, threads](out := np.zeros(20, np.int64), 20, way)
            assert out.tolist() == [*range(1, 20), 0]
        for way in range(3, 7):
            with pytest.raises(BarrierError, match="lane 20"):
                kernel[1, threads](out, 20, way)
