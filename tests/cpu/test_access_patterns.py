"""Lanes are laid along memory, and accesses that follow a pattern take a few wide moves and no gather."""

import numpy as np
import pytest
from compiling import compiled_for, found
from numpy.testing import assert_array_equal

from lanewise import cuda, int32

ROW, PICTURE = np.zeros(500, np.int32), np.zeros((99, 99), np.int32)


def in_two_dimensions(kernel, *arrays):
    return compiled_for("haswell", kernel, *arrays, grid=(7, 7), block=(16, 16))


def copy(a, out):
    x, y = cuda.grid(2)
    out[x, y] = a[x, y]


@pytest.mark.parametrize(("order", "axis"), [("C", 1), ("F", 0)])
def test_lanes_lie_along_the_axis_that_is_adjacent_in_memory(order, axis):
    compiled = in_two_dimensions(copy, PICTURE.copy(order), PICTURE.copy(order))
    assert compiled.plan.geometry.axis == axis
    assert not compiled.remarks


@pytest.mark.parametrize(("order", "band"), [("F", 16), ("C", 1)])
def test_only_a_transpose_is_walked_in_bands(order, band):
    assert in_two_dimensions(copy, PICTURE.copy(order), PICTURE).plan.geometry.band == band


def test_gangs_span_blocks_that_do_not_cooperate():
    def kernel(a):
        a[cuda.blockIdx.x] = 1

    compiled = compiled_for("haswell", kernel, ROW, grid=500, block=1)
    assert not compiled.plan.geometry.by_block
    assert max(each.operands[1].lanes for each in compiled.lowered("store")) >= 8


def test_only_adjacent_accesses_are_prefetched():
    def kernel(a, places, out):
        out[places[cuda.grid(1)]] = a[0]

    compiled = compiled_for("haswell", kernel, ROW, ROW, ROW.copy())
    assert len(compiled.lowered("prefetch")) == compiled.plan.geometry.lanes * 4 // 64


def permuting(index):
    """Return a kernel that loads from a shared array at some index, and stores there too."""

    def kernel(a, out, j, active):
        old, new, t = cuda.shared.array(512, int32), cuda.shared.array(512, int32), cuda.threadIdx.x
        for k in range(4):
            old[t + 128 * k], new[t + 128 * k] = a[t + 128 * k], -1
        cuda.syncthreads()
        if t < active:
            new[index(t, j & 127)] = old[index(t, j & 127)] + t
        cuda.syncthreads()
        for k in range(4):
            out[t + 128 * k] = new[t + 128 * k]

    return kernel


PATTERNS = {
    "stride": lambda t, j: 3 * t + 1,
    "backwards": lambda t, j: 200 - t,
    "lattice": lambda t, j: (t >> 2) * 8 + (t & 3) + j,
    "lattice by xor": lambda t, j: t ^ 5,
    "butterfly": lambda t, j: t ^ j,
    "two rows": lambda t, j: t // 34 * 40 + t % 34,
    "guess": lambda t, j: (t + 1) % 128,
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_needs_no_gather_or_scatter(pattern):
    assert not compiled_for("haswell", permuting(PATTERNS[pattern]), ROW, ROW.copy(), 1, 1).remarks


def test_the_rows_of_a_halo_are_two_runs_with_nothing_to_fall_back_on():
    def kernel(a):
        tile, t = cuda.shared.array(512, int32), cuda.threadIdx.x
        tile[t] = a[t]
        cuda.syncthreads()
        a[t] = tile[t // 34 * 40 + t % 34]

    compiled = compiled_for("haswell", kernel, ROW)
    (second,) = compiled.lowered("region 1")
    loads = [each for each in found(second, "load") if str(each.details[0]).startswith("shared")]
    assert [each.results[0].lanes for each in loads] == [compiled.plan.geometry.lanes] * 2


def test_an_index_with_no_pattern_needs_both():
    compiled = compiled_for("haswell", permuting(lambda t, j: t * t % 509), ROW, ROW.copy(), 1, 1)
    assert compiled.remarks >= {"gather", "scatter"}


@pytest.mark.parametrize("pattern", list(PATTERNS)[2:])
def test_a_pattern_moves_the_right_elements_with_any_lanes_on(pattern, rng):
    kernel, a = cuda.jit(permuting(PATTERNS[pattern])), rng.integers(0, 9999, 512, np.int32)
    for j, active in [(0, 128), (3, 128), (9, 1), (21, 37), (64, 70), (127, 127)]:
        kernel[1, 128](a, out := np.zeros(512, np.int32), j, active)
        expected, places = np.full(512, -1), PATTERNS[pattern](np.arange(active), j)
        expected[places] = a[places] + np.arange(active)
        assert_array_equal(out, expected)


def by_table(a, places, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a[places[i]]


def test_indices_from_a_table_are_tried_as_runs():
    loads = compiled_for("haswell", by_table, ROW.astype(np.float32), ROW, ROW.astype(np.float32)).lowered(
        "load"
    )
    assert any(each.results[0].lanes and each.details[0] == "array 0" for each in loads)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_table_of_one_run_two_runs_and_more(instruction_set, dtype, rng):
    kernel, a = cuda.jit(by_table), rng.integers(0, 256, 2000).astype(dtype)
    for length in (1, 5, 19, 40, 300):
        places = (rng.integers(-300, 1700, (300, 1)) + np.arange(length)).ravel()[:299].astype(np.int32)
        kernel[3, 128](a, places, out := np.zeros(299, dtype))
        assert_array_equal(out, a[places])


def test_a_small_local_array_lies_on_the_stack_with_its_lanes_side_by_side():
    def kernel(a, n):
        own, i = cuda.local.array(40, int32), cuda.grid(1)
        for k in range(n):
            own[k] = a[i] + k
        a[i] = own[n // 2]

    compiled = compiled_for("haswell", kernel, ROW, 9)
    assert compiled.plan.arena.stack
    assert not compiled.remarks


def rows_kernel(read, written):
    def kernel(a, picks, out):
        i = cuda.grid(1)
        if i < len(out):
            for k in range(written):
                total = a.dtype.type(0)
                for j in range(k % read, read, written):
                    total += a[i, j] - 2 * a[picks[i], j]
                out[i, k] = total

    return kernel


@pytest.mark.parametrize(
    ("dtype", "width", "read", "written"),
    [("f4", 3, 3, 4), ("f4", 4, 4, 3), ("f8", 2, 2, 2), ("i4", 4, 3, 3), ("f4", 9, 9, 4), ("f8", 5, 4, 2)],
)
@pytest.mark.sampled(2)
def test_short_rows_are_taken_apart_and_put_together(dtype, width, read, written, instruction_set, rng):
    a, picks = rng.integers(0, 99, (83, width)).astype(dtype), rng.permutation(83)
    out = np.zeros((83, written), dtype)
    cuda.jit(rows_kernel(read, written))[3, 32](a, picks, out)
    terms = a - 2 * a[picks]
    assert_array_equal(out.T, [terms[:, k % read : read : written].sum(1) for k in range(written)])


def small_products(a, b, out):
    m, i, j = cuda.blockIdx.x, cuda.threadIdx.x, cuda.threadIdx.y
    for k in range(a.shape[2]):
        out[m, i, j] += a[m, i, k] * b[m, k, j]


def test_a_gang_takes_several_rows_of_a_small_block(rng):
    kernel = cuda.jit(small_products)
    for side in (4, 3, 2):
        (a, b), out = rng.integers(0, 9, (2, 11, side, side)), np.zeros((11, side, side), np.int64)
        geometry = compiled_for("haswell", small_products, a, b, out, block=(side, side)).plan.geometry
        assert geometry.by_block == (side > 2)
        kernel[11, (side, side)](a, b, out)
        assert_array_equal(out, a @ b)
