"""Barriers and warp operations that only some of their threads reach."""

import numpy as np
import pytest

from lanewise import cuda
from lanewise.errors import BarrierError

FULL = 0xFFFFFFFF


def half_at_a_barrier(t, out):
    if t < 16:
        cuda.syncthreads()
    cuda.syncthreads_count(t)


def half_at_a_vote(t, out):
    vote = 0
    if t % 32 < 16:
        vote = cuda.ballot_sync(FULL, True)
    out[t] = vote


def reading_an_absent_lane(t, out):
    if t < 16:
        out[t] = cuda.shfl_down_sync(FULL, t, 1)


def left_out_of_its_own_mask(t, out):
    out[t] = cuda.shfl_sync(0xFFFF, t, 0)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (half_at_a_barrier, "different barriers"),
        (half_at_a_vote, "(?s)0xffff0000.*ballot_sync"),
        (reading_an_absent_lane, r"(?s)0xffff0000.*thread \(15, 0, 0\)"),
        (left_out_of_its_own_mask, r"(?s)leaves it out.*thread \(16, 0, 0\)"),
    ],
)
def test_missing_threads_are_reported(body, words):
    with pytest.raises(BarrierError, match=words):
        cuda.jit(lambda out: body(cuda.threadIdx.x, out))[2, 64](np.zeros(64))


@pytest.mark.parametrize("threads", [40, 64])
def test_threads_that_have_ended_or_do_not_exist_are_not_missed(threads):
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        if t >= len(out):
            return
        cuda.syncthreads()
        cuda.syncwarp()
        mask = cuda.ballot_sync(FULL, t % 2 == 1)
        below = cuda.shfl_down_sync(FULL, t, 1)
        out[t] = below if t % 32 < 3 else 0
        if t % 2:
            out[t] = cuda.shfl_sync(mask, t, 1)
            cuda.syncwarp()

    kernel[1, threads](out := np.zeros(37, np.int64))
    assert out.tolist() == [t // 32 * 32 + 1 if t % 2 else (t + 1) * (t % 32 < 3) for t in range(37)]
