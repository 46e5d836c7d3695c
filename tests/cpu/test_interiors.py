"""Away from the edges of a launch, gangs run without masks or tests, and idle threads do not run at all."""

import numpy as np
import pytest
from compiling import compiled_for, found
from numpy.testing import assert_array_equal

from lanewise import cuda, int32
from lanewise._ir import nodes as ir

ROW, PICTURE = np.zeros(500, np.int32), np.zeros((50, 70), np.int32)
SIZES = [1, 7, 16, 17, 31, 33, 64, 95, 301]


def smooth(a, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a[max(i - 1, 0)] + 2 * a[i] + 3 * a[(i + 1) % len(a)]


def test_an_interior_has_no_guard_check_clamp_or_wrap():
    compiled = compiled_for("haswell", smooth, ROW, ROW.copy())
    assert not any(compiled.usual(kind) for kind in (ir.If, "in_range", "max", "mod"))
    assert not compiled.lowered("masked_store")


def test_the_edges_are_still_clamped_and_wrapped(instruction_set, rng):
    kernel = cuda.jit(smooth)
    for size in SIZES:
        a, out = rng.integers(0, 99, size, np.int32), np.full(size + 1, -1, np.int32)
        kernel[3, 101](a, out[:-1])
        assert_array_equal(out, [*(np.append(a[0], a[:-1]) + 2 * a + 3 * np.roll(a, -1)), -1])


def numbered(out):
    i = cuda.grid(1)
    if i < out.size:
        out[i // out.shape[1], i % out.shape[1]] = i


def test_an_interior_divides_once_for_each_row_of_a_picture():
    compiled = compiled_for("haswell", numbered, PICTURE)
    assert not compiled.usual("floordiv") and not compiled.usual("mod")


def test_rows_of_any_length_are_found_by_division():
    kernel = cuda.jit(numbered)
    for width in SIZES[3:]:
        out = np.full((5, width + 1), -1)
        kernel[20, 100](out[:, :-1])
        assert_array_equal(out, np.c_[np.arange(5 * width).reshape(5, width), [-1] * 5])


def test_accesses_merge_once_the_checks_between_them_have_gone():
    def pairs(a, out):
        i = cuda.grid(1)
        out[i] = a[2 * i] + a[2 * i + 1]

    loads = compiled_for("haswell", pairs, ROW, ROW.copy()).usual(ir.Load)
    assert [len(each.results) for each in loads] == [2]


def window(out, low, high):
    i = cuda.grid(1)
    if low <= 3 * i - 5 and not high - i <= 0:
        out[i] += 1 + i % 7 * 2
    elif i == high + 40:
        out[i] = 2


def tree_sum(a, out):
    part, t = cuda.shared.array(256, int32), cuda.threadIdx.x
    part[t] = a[cuda.grid(1)]
    half = 128
    while half:
        cuda.syncthreads()
        if t < half and t + half < cuda.blockDim.x:
            part[t] += part[t + half]
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = part[0]


def test_threads_with_nothing_to_do_are_left_out():
    assert compiled_for("haswell", window, ROW, 0, 9).regions[0].active_range
    assert compiled_for("haswell", tree_sum, ROW, ROW.copy(), block=256).regions[1].active_range


def test_no_thread_is_left_out_if_it_stores_either_way():
    def kernel(out, n):
        i = cuda.grid(1)
        if i < n:
            out[i] = 1
        else:
            out[0] = 2

    assert not compiled_for("haswell", kernel, ROW, 9).regions[0].active_range


def test_every_thread_with_something_to_do_runs_once():
    kernel, i = cuda.jit(window), np.arange(300)
    limits = [-(2**63), -(2**44) - 1, -41, -6, 0, 1, 31, 43, 44, 200, 259, 260, 2**44 + 1, 2**63 - 1]
    for low in limits:
        for high in limits:
            kernel[3, 100](out := np.zeros(300, np.int32), low, high)
            inside = (low <= 3 * i - 5) & (high - i > 0)  # which wraps, as the kernel's does
            assert_array_equal(out, inside * (1 + i % 7 * 2) + 2 * (~inside & (i - 40 == high)))


@pytest.mark.parametrize("threads", [17, 200])
def test_a_tree_leaves_out_none_of_its_leaves(threads, rng):
    a, out = rng.integers(0, 99, (3, threads), np.int32), np.zeros(3, np.int32)
    cuda.jit(tree_sum)[3, threads](a.ravel(), out)
    assert_array_equal(out, a.sum(axis=1))


def copy(a, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and 2 <= x < out.shape[1]:
        out[y, x] = a[y, x] + 1


def add(a, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and 2 <= x < out.shape[1]:
        out[y, x] += a[y, x] + 1


def add_atomically(a, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and 2 <= x < out.shape[1]:
        cuda.atomic.add(out, (y, x), a[y, x] + 1)


def add_by_table(a, out):
    x, y = cuda.grid(2)
    if y < out.shape[0] and 2 <= x < out.shape[1]:
        out[y, x] += a[y, x + out[y, x]] + 1  # a second run would read far past the end


OVERLAPS = {copy: "repeats", add: "discards", add_atomically: None, add_by_table: None}


@pytest.mark.parametrize("kernel", OVERLAPS)
def test_the_last_gang_of_a_row_slides_back_where_that_is_harmless(kernel):
    compiled = compiled_for("haswell", kernel, PICTURE, PICTURE.copy(), grid=(5, 5), block=(16, 16))
    assert compiled.plan.overlap == OVERLAPS[kernel]


@pytest.mark.parametrize("kernel", OVERLAPS)
def test_threads_that_a_gang_slides_over_count_once(kernel, rng):
    kernel = cuda.jit(kernel)
    for width in SIZES[3:]:
        a, out = rng.integers(999, 9999, (3, width), np.int32), np.zeros((3, width), np.int32)
        kernel[(20, 1), (16, 4)](a, out)
        assert_array_equal(out, (a + 1) * (np.arange(width) >= 2))


def test_a_guard_leaves_no_check_even_at_the_edges():
    def kernel(a):
        i = cuda.grid(1)
        if i < len(a):
            a[i] = 1

    assert not found(compiled_for("haswell", kernel, ROW).plan.function, ir.Check)


def test_rows_of_both_parities_are_in_the_interior():
    def stripes(out):
        x, y = cuda.grid(2)
        if y < out.shape[0] and x < out.shape[1]:
            if y % 2 == 0:
                out[y, x] = x
            else:
                out[y, x] += x * x

    assert len(compiled_for("haswell", stripes, PICTURE, grid=(5, 5), block=(16, 16)).usual(ir.Store)) == 2


def test_a_launch_that_misses_the_interior_gets_code_without_one():
    @cuda.jit
    def kernel(width, out):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = i // width

    out = np.zeros(9000, np.int32)
    for width in (3, 3, 3, 3, 2900):  # at first a row is shorter than any gang
        kernel[71, 128](width, out)
        assert_array_equal(out, np.arange(9000) // width)
    assert "every thread now makes every test" in kernel[71, 128].explain(3, out)
    kernel[72, 128](2900, out)
    assert "skip the tests" in kernel[72, 128].explain(2900, out)


def test_an_index_that_stays_put_at_an_edge_is_taken_to_move():
    def kernel(a, reach, out):
        t = cuda.threadIdx.x
        x = cuda.blockIdx.x * 128 - reach + t
        tile = cuda.shared.array(128, int32)
        tile[t] = a[x]
        cuda.syncthreads()
        left, right = t - 1 if x > 0 else t, t + 1 if x < len(a) - 1 else t
        if 0 < t < 127:
            out[x] = tile[left] - tile[right]

    loads = compiled_for("haswell", kernel, ROW, 0, ROW.copy()).usual(ir.Load, 1)
    assert sorted(each.address.displacement for each in loads) == [-4, 4]


@pytest.mark.parametrize("side", [5, 17])
def test_gangs_keep_to_one_block_of_an_odd_size_if_the_kernel_asks_for_its_index(side, rng):
    def kernel(a, out):
        for k in range(cuda.blockIdx.x * 3, cuda.blockIdx.x * 3 + 3):
            out[cuda.blockIdx.x, cuda.threadIdx.x] += a[k + cuda.threadIdx.x]

    a, out = rng.integers(0, 99, 40, np.int32), np.zeros((6, side), np.int32)
    cuda.jit(kernel)[6, side](a, out)
    assert out.tolist() == [[a[3 * b + t :][:3].sum() for t in range(side)] for b in range(6)]
    assert not compiled_for("haswell", kernel, a, out, block=side).remarks


def test_a_gang_that_is_a_whole_block_does_not_slide():
    def kernel(out):
        if cuda.threadIdx.x >= 1:
            out[cuda.blockIdx.x, cuda.threadIdx.x] += 1

    geometry = compiled_for("skylake-avx512", kernel, PICTURE, block=8).plan.geometry
    assert (geometry.lanes, geometry.full_rows, geometry.slides) == (8, True, False)


def row_totals(a, width, trips, out):
    i = cuda.grid(1)
    if i < len(out):
        for k in range(trips):
            out[i] += a[i * width + k]


def test_an_interior_has_no_check_on_rows_whose_width_is_an_argument():
    assert not compiled_for("haswell", row_totals, ROW, 5, 5, ROW.copy()).usual("in_range")


def test_rows_whose_width_is_any_number():
    kernel, a = cuda.jit(row_totals)[3, 50], np.arange(700)
    for width in (7, 1, 0, -3, 2**25, 2**62):
        out = np.zeros(100 if width < 10 else 1, np.int64)
        kernel(a, width, 4, out)
        assert out.tolist() == [sum(a[i * width + k] for k in range(4)) for i in range(len(out))]
    with pytest.raises(IndexError, match="index 700 "):
        kernel(a, 7, 8, np.zeros(100, np.int64))


def test_the_ends_of_rows_in_a_flat_picture(rng):
    @cuda.jit
    def kernel(a, width, out):
        y, x = divmod(cuda.grid(1), width)
        if y < len(a) // width and x > 0:
            out[y * width + x] += a[y * width + (x + 1) % width]

    for width in SIZES:
        a, out = rng.integers(1, 99, (6, width)), np.zeros((6, width), np.int64)
        kernel[15, 128](a.ravel(), width, out.ravel())
        assert_array_equal(out, np.roll(a, -1, 1) * (np.arange(width) > 0))


def test_a_flat_picture_whose_first_hundreds_of_rows_have_no_interior():
    @cuda.jit
    def kernel(out, width, first):
        i = cuda.grid(1)
        y, x = i // width, i % width
        if x >= first - y and x < width - 1:
            out[i] = x + y

    out, (y, x) = np.zeros((4096, 64), np.int64), np.indices((4096, 64))
    kernel[1024, 256](out.ravel(), 64, 200)
    assert_array_equal(out, (x + y) * ((x >= 200 - y) & (x < 63)))


def test_arguments_that_change_sign_need_few_variants():
    @cuda.jit
    def kernel(a, first, second, third):
        a[4 + first + second + third] += 1

    a, programs = np.zeros(8, np.int64), set()
    for signs in np.ndindex(2, 2, 2):
        kernel[1, 1](a, *(1 - 2 * each for each in signs))
        programs.add(kernel.inspect_llvm(kernel.signatures[0]))
    assert a.tolist() == [0, 1, 0, 3, 0, 3, 0, 1] and len(programs) <= 4
