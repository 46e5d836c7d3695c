"""Barriers and warp operations cost no more than they must, and long code is compiled in parts."""

import math

import numpy as np
import pytest
from compiling import compiled_for, found
from numpy.testing import assert_array_equal

from lanewise import cuda, int32
from lanewise._ir import nodes as ir
from lanewise._limits import LIMITS

ROW = np.zeros(500, np.int32)


def all_arrive(a):
    t = cuda.threadIdx.x
    for _ in range(len(a)):
        a[t] += 1
        cuda.syncthreads()


def some_end_early(a):
    t = cuda.threadIdx.x
    if a[t] == 0:
        return
    cuda.syncthreads()
    a[t] += 1


@pytest.mark.parametrize(("kernel", "in_lockstep"), [(all_arrive, True), (some_end_early, False)])
def test_threads_keep_no_state_if_all_reach_each_barrier(kernel, in_lockstep):
    compiled = compiled_for("haswell", kernel, ROW)
    assert compiled.plan.function.in_lockstep == in_lockstep
    assert (compiled.plan.arena.frame_bytes == 0) == in_lockstep


@pytest.mark.parametrize(("threads", "regions"), [(8, 1), (128, 2)])
def test_a_block_that_is_one_gang_does_not_wait_at_a_barrier(threads, regions):
    assert len(compiled_for("haswell", all_arrive, ROW, block=threads).regions) == regions


@pytest.mark.parametrize("threads", [8, 16])
def test_a_small_block_reads_again_after_a_barrier(threads):
    @cuda.jit
    def kernel(a, out):
        t = cuda.threadIdx.x
        before = a[t + 1]
        cuda.syncthreads()
        a[t] = before * 2
        cuda.syncthreads()
        out[t] = a[t + 1]

    kernel[1, threads](np.arange(threads + 1), out := np.zeros(threads, int))
    assert_array_equal(out, [*range(4, 2 * threads + 1, 2), threads])


@pytest.mark.parametrize("threads", [8, 16])
def test_the_threads_of_a_small_block_do_not_take_turns_at_a_loop_with_a_barrier(threads):
    @cuda.jit
    def kernel(rows, out):
        t = cuda.threadIdx.x
        for k in range(rows.shape[1]):
            rows[t, k] = t + k
            cuda.syncthreads()
            out[t, k] = rows[(t + 1) % cuda.blockDim.x, k]

    kernel[1, threads](rows := np.zeros((threads, 40), int), out := np.zeros_like(rows))
    assert_array_equal(out, np.roll(np.arange(threads)[:, None] + np.arange(40), -1, axis=0))


def test_a_small_block_that_gathers_between_barriers_is_no_scalar_code():
    @cuda.jit
    def kernel(links, cells, trips):
        t, tile = cuda.threadIdx.x, cuda.shared.array(8, np.int64)
        tile[t] = cells[t]
        cuda.syncthreads()
        for k in range(trips):
            total = tile[links[t, k % 4]] + tile[links[links[t, 1], 2]]
            cuda.syncthreads()
            tile[links[t, 0]] = total % 1009
            cuda.syncthreads()
        cells[t] = tile[t]

    links = np.random.default_rng(0).permuted(np.tile(np.arange(8), (4, 1)), axis=1).T.copy()
    kernel[1, 8](links, cells := np.arange(8), 9)
    expected = np.arange(8)
    for k in range(9):
        expected[links[:, 0]] = (expected[links[:, k % 4]] + expected[links[links[:, 1], 2]]) % 1009
    assert_array_equal(cells, expected)


def spills(kernel):
    return [
        (each.slot.owner, each.slot.type) for each in compiled_for("haswell", kernel, ROW).usual(ir.Spill)
    ]


def test_an_index_is_computed_again_after_a_barrier_and_data_is_spilled():
    def kernel(a):
        i = cuda.grid(1) * 3 + 1
        x = a[i]
        cuda.syncthreads()
        a[i + 1] = x

    assert spills(kernel) == [("thread", int32)]


def test_a_counter_that_the_block_shares_is_kept_once():
    assert [owner for owner, _ in spills(all_arrive)] == ["team"]


def test_an_index_that_counts_along_the_lanes_is_kept_once_for_each_gang():
    def kernel(a):
        i = cuda.threadIdx.x
        for _ in range(len(a)):
            cuda.syncthreads()
            a[i] = 1
            i += cuda.blockDim.x

    assert sorted(owner for owner, _ in spills(kernel)) == ["gang", "team"]


def whole_warp(a):
    t = cuda.threadIdx.x
    if t < 32:
        a[t] += cuda.shfl_down_sync(-1, a[t], 1)


def half_warps(a):
    t = cuda.threadIdx.x
    a[t] += cuda.shfl_xor_sync(0xFFFF << (t & 16), a[t], 1)


def from_both_arms(a):
    t = cuda.threadIdx.x
    if a[t] > 0:
        a[t] = cuda.shfl_xor_sync(-1, t, 1)
    else:
        a[t] = cuda.shfl_xor_sync(-1, -t, 1)


@pytest.mark.parametrize(
    ("kernel", "reasons"), [(whole_warp, set()), (half_warps, set()), (from_both_arms, {"warp"})]
)
def test_a_warp_that_is_sure_to_be_together_is_never_suspended(kernel, reasons):
    assert compiled_for("haswell", kernel, ROW).plan.reasons == reasons


def stirring(rounds):
    """Return a function that is so many lines long."""
    lines = "".join(f"    x = (x ^ {k + 1}) * 3 + (x >> 1)\n" for k in range(rounds))
    exec(f"def stir(x):\n{lines}    return x", names := {})
    return names["stir"]


def test_a_large_function_is_compiled_once_for_each_shape_of_its_arguments(monkeypatch):
    monkeypatch.setattr(LIMITS, "subroutine_statements", 50)
    monkeypatch.setattr(LIMITS, "inlined_statements", 50)
    stir = stirring(20)

    def kernel(a):
        t = cuda.threadIdx.x
        a[t] = stir(stir(stir(stir(a[t])))) + stir(stir(a[0]))

    # Its argument is uniform or varying, and it runs in the interior or at an edge.
    assert len(found(compiled_for("haswell", kernel, ROW.astype(np.int64)).module.lowered, "stir")) == 4


def test_a_long_kernel_is_cut_into_functions(monkeypatch, rng):
    monkeypatch.setattr(LIMITS, "function_statements", 40)
    stir = stirring(40)

    def kernel(a):
        a[cuda.grid(1)] = stir(a[cuda.grid(1)])

    a = rng.integers(0, 99, 37)
    lowered, expected = compiled_for("haswell", kernel, a).module.lowered, stir(a)
    assert 0 < max(len(found(each, "xor")) for each in found(lowered, ir.Subroutine)) < 20
    cuda.jit(kernel)[1, 37](a)
    assert_array_equal(a, expected)


@pytest.mark.parametrize(("function", "remarks"), [(math.exp, set()), (math.lgamma, {"library call"})])
def test_the_common_functions_run_on_whole_registers(function, remarks):
    def kernel(a):
        a[cuda.grid(1)] = function(a[cuda.grid(1)])

    assert compiled_for("haswell", kernel, ROW.astype(np.float32)).remarks == remarks
