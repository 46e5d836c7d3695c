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
        (reading_an_absent_lane, r"(?s)from lane 16.*thread \(15, 0, 0\)"),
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


def branch_round_it(t, count):
    if t < count:
        cuda.syncthreads()


def return_from_a_callee(t, count):
    if t >= count:
        return
    cuda.syncthreads_count(t)


def leave_its_loop_early(t, count):
    for _ in range(t, cuda.blockDim.x + count, cuda.blockDim.x):
        cuda.syncthreads()


@pytest.mark.parametrize("threads", [8, 70])
@pytest.mark.parametrize("body", [branch_round_it, return_from_a_callee, leave_its_loop_early])
def test_a_thread_goes_round_the_last_barrier(body, threads):
    @cuda.jit
    def kernel(out, count):
        body(cuda.threadIdx.x, count)
        out[cuda.grid(1)] = 1

    with pytest.raises(BarrierError, match=r"(?s)syncthreads.*waits here.*out\[.*has gone on"):
        kernel[2, threads](np.zeros(2 * threads), 5)
    kernel[2, threads](out := np.zeros(2 * threads), threads)
    assert out.all()


def test_threads_may_work_and_then_return_while_others_wait():
    @cuda.jit
    def kernel(out, first):
        t = cuda.threadIdx.x
        for trip in range(5):
            if trip >= first:
                cuda.syncthreads()
            out[cuda.grid(1)] += 1
            if trip == t % 7:
                return
        out[cuda.grid(1)] += 10

    kernel[2, 70](out := np.zeros(140), 2)
    assert out.tolist() == [1, 2, 3, 4, 5, 15, 15] * 20


def test_lanes_meet_at_different_calls():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        if t % 2:
            out[t] = cuda.shfl_xor_sync(FULL, t, 1)
        else:
            out[t] = cuda.shfl_xor_sync(FULL, -t, 1)

    kernel[1, 32](out := np.zeros(32))
    assert out.tolist() == [-(t ^ 1) if t % 2 else t ^ 1 for t in range(32)]


def test_lanes_that_store_on_their_way_to_a_later_call_have_gone_round_nothing():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        if t % 2:
            out[t] = cuda.shfl_xor_sync(FULL, t, 1)
        if t % 2 == 0:
            out[t] = 100
            out[t] += cuda.shfl_xor_sync(FULL, t, 1)

    kernel[1, 32](out := np.zeros(32))
    assert out.tolist() == [(t ^ 1) + 100 * (t % 2 == 0) for t in range(32)]


def test_a_thread_goes_round_any_of_many_barriers():
    lines = [f"    if out[0] == {k} and t > 0:\n        cuda.syncthreads()" for k in range(8)]
    source = "\n".join(["def kernel(out, marks):", "    t = cuda.threadIdx.x", *lines, "    marks[t] = 1"])
    exec(source, names := {"cuda": cuda})
    kernel = cuda.jit(names["kernel"], opt=False)
    for which in (0, 7):
        with pytest.raises(BarrierError, match="goes round a barrier"):
            kernel[1, 4](np.array([which]), np.zeros(4))
