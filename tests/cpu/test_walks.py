"""The orders in which the CPU goes through threads for speed change no answer."""

import numpy as np
import pytest

from lanewise import cuda, int32


@cuda.jit
def running_sums(a, out, totals):
    total = 0
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        if a[i] == 7:
            break
        total += a[i]
        out[i] = total
    totals[cuda.grid(1)] = total


@pytest.mark.parametrize(("blocks", "threads"), [(1, 1), (3, 37), (70, 64)])
def test_a_grid_stride_loop_that_threads_leave_at_different_trips(rng, blocks, threads):
    a, size = rng.integers(0, 50, 30_011), blocks * threads
    out, totals = np.full_like(a, -1), np.zeros(size, np.int64)
    running_sums[blocks, threads](a, out, totals)
    for first in range(0, size, 1 + size // 200):
        own = a[first::size]
        sums = np.cumsum(own[: np.append(np.flatnonzero(own == 7), len(own))[0]]).tolist()
        assert out[first::size].tolist() == sums + [-1] * (len(own) - len(sums))
        assert totals[first] == [0, *sums][-1]


@pytest.mark.parametrize(("stop", "leap"), [(-5, 0), (1000, 3), (2**61 - 1, 2**58), (2**62, 2**59)])
def test_a_grid_stride_loop_makes_every_trip_however_far_it_counts(stop, leap):
    @cuda.jit
    def kernel(weights, stop, leap, out):
        i, total, step = cuda.grid(1), 0, cuda.gridsize(1) + leap % 2**60
        while i < stop:
            total += weights[i % 8]
            i += step
        out[cuda.grid(1)] = total

    kernel[2, 35](np.arange(1, 9), stop, leap, out := np.ones(70, np.int64))
    assert out.tolist() == [sum(i % 8 + 1 for i in range(first, stop, 70 + leap)) for first in range(70)]


def test_an_error_in_a_late_trip_names_its_thread():
    with pytest.raises(IndexError, match=r"(?s)index 999 .*block \(3, 0, 0\), thread \(7, 0, 0\)"):
        running_sums[4, 32](np.ones(1000, np.int64), np.zeros(999, np.int64), np.zeros(128, np.int64))


@cuda.jit
def add_transposed(a, out):
    x, y, z = cuda.grid(3)
    if x < a.shape[2] and y < a.shape[1]:
        out[z, x, y] += a[z, y, x]


@pytest.mark.parametrize("block", [(8, 8, 1), (32, 3, 1), (5, 1, 1)])
@pytest.mark.parametrize("shape", [(1, 1, 70), (3, 17, 33), (2, 250, 131)])
def test_a_transpose_visits_each_element_once(rng, shape, block):
    a = rng.random(shape, np.float32)
    out = np.zeros((shape[0], shape[2], shape[1]), np.float32)
    add_transposed[[-(-n // b) for n, b in zip(shape[::-1], block, strict=True)], block](a, out)
    np.testing.assert_array_equal(out, a.transpose(0, 2, 1))


@pytest.mark.parametrize("threads", [5, 64, 100])
def test_lanes_that_count_in_one_shared_bin_all_count(rng, threads):
    @cuda.jit
    def kernel(a, out):
        bins, t = cuda.shared.array(4, int32), cuda.threadIdx.x
        bins[t % 4] = 0
        cuda.syncthreads()
        cuda.atomic.add(bins, a[t], 1)
        cuda.syncthreads()
        out[t % 4] = bins[t % 4]

    a, out = rng.integers(0, 4, threads), np.zeros(4, np.int32)
    kernel[1, threads](a, out)
    assert out.tolist() == np.bincount(a, minlength=4).tolist()


def test_atomics_carry_in_a_view_of_bytes_that_start_at_an_odd_address():
    @cuda.jit
    def count(raw):
        cuda.atomic.add(raw[3:7].view(np.uint32), 0, 1)

    words = np.array([0, 200, 0, 0], np.uint32)
    count[1, 100](words.view(np.uint8)[1:])
    assert words.tolist() == [0, 300, 0, 0]


def test_a_loop_that_makes_no_trip_still_reads_what_its_test_needs():
    @cuda.jit
    def kernel(rows, counts, values, out):
        i, k = cuda.grid(1), 0
        row = rows[i]
        while k < 2 - counts[row]:
            out[i] += values[row] + 1
            k += 1

    rows, counts, values = np.arange(64) * 5 % 7, np.arange(7) % 4, np.arange(1, 8)
    kernel[1, 64](rows, counts, values, out := np.zeros(64, np.int64))
    assert out.tolist() == (np.maximum(2 - counts, 0) * (values + 1))[rows].tolist()


def test_grid_stride_loops_whose_length_depends_on_the_block():
    @cuda.jit
    def kernel(a, b):
        for i in range(cuda.grid(1), 100 * cuda.blockIdx.x, cuda.gridsize(1)):
            a[i] += 1
        for i in range(cuda.grid(1), len(b), cuda.gridsize(1)):
            b[i] += 1

    a, b, places = np.zeros(5000), np.zeros(5000), np.arange(5000)
    kernel[50, 5](a, b)
    np.testing.assert_array_equal(a, places < places % 250 // 5 * 100)
    assert (b == 1).all()


def down_and_up(j, block, a, out):
    if j < a.shape[1]:
        total = a[0, j]
        for i in range(1, len(a)):
            total = total // 2 + a[i, j]
            a[i, j] = total
        out[j] = total
        for i in range(len(a) - 2, -1, -1):
            a[i, j] -= a[i + 1, j] // 3


def in_either_arm(j, block, a, out):
    best, row = -1, 0
    if j % 3 == 0 and j < a.shape[1]:
        for i in range(len(a)):
            if a[i, j] > best:
                best, row = a[i, j], i
    elif j < a.shape[1]:
        for i in range(2, len(a)):
            best += a[i, j]
    out[j] = best * 100 + row


def as_far_as_the_block_says(j, block, a, out):
    if j < a.shape[1]:
        for i in range(min(block, len(a))):
            a[i, j] += 1
        for i in range(len(a)):
            out[j] += a[i, j]


def endless_but_never_reached(j, block, a, out):
    out[j] = 1
    if j < a.shape[1] - 10**6:
        for i in range(-(2**62) - len(a), 2**62):
            out[j] += a[i, j]


@pytest.mark.parametrize("height", [1, 8, 43])
@pytest.mark.parametrize(
    "function", [down_and_up, in_either_arm, as_far_as_the_block_says, endless_but_never_reached]
)
def test_threads_that_go_down_columns(rng, function, height):
    @cuda.jit
    def kernel(a, out):
        j = cuda.grid(1)
        if j == 5 or j >= len(out):
            return
        function(j, cuda.blockIdx.x, a, out)

    a, out = rng.integers(0, 1000, (height, 601)), np.zeros(650, np.int64)
    expected_a, expected_out = a.copy(), out.copy()
    for j in set(range(650)) - {5}:
        function(j, j // 20, expected_a, expected_out)
    kernel[35, 20](a, out)
    np.testing.assert_array_equal(a, expected_a)
    np.testing.assert_array_equal(out, expected_out)


def test_a_walk_past_the_last_row_is_an_error():
    @cuda.jit
    def kernel(a, height):
        for i in range(height):
            a[i, cuda.grid(1)] += 1

    with pytest.raises(IndexError, match="index 20 is out of bounds for axis 0"):
        kernel[4, 256](np.zeros((20, 1024)), 21)


def test_grid_stride_loops_in_two_dimensions_with_sizes_as_arguments():
    @cuda.jit
    def kernel(width, height, out):
        (x0, y0), (across, down) = cuda.grid(2), cuda.gridsize(2)
        for y in range(y0, height, down):
            for x in range(x0 + 1, width, across):
                out[y * width + x] += x - y

    out, (y, x) = np.zeros(23 * 150, np.int32), np.indices((23, 150))
    kernel[(2, 2), (32, 3)](150, 23, out)
    assert (out.reshape(23, 150) == (x - y) * (x > 0)).all()
    assert "through the loop at line" in kernel[(2, 2), (32, 3)].explain(150, 23, out)


def along_rows(a, b, out):
    i = cuda.grid(1)
    if i < len(out):
        for j in range(i % 3, out.shape[1]):
            out[i, j] += a[i, j] * 2 - b[j]


def test_threads_that_each_go_along_a_row_take_turns(rng):
    kernel, (a, before) = cuda.jit(along_rows), rng.integers(0, 99, (2, 37, 53), np.int32)
    b, out = np.arange(53, dtype=np.int32), before.copy()
    kernel[1, 64](a, b, out)
    assert (out == before + (a * 2 - b) * (np.arange(53) >= np.arange(37)[:, None] % 3)).all()
    assert "^ sweep" in kernel[1, 64].explain(a, b, out)
    with pytest.raises(IndexError, match=r"index 20 .* `b`"):  # `a` ends in the same gang of trips, but later
        kernel[1, 1](a[:, :25].copy(), b[:20], out)


def test_a_trip_that_reads_what_the_last_one_wrote(rng):
    @cuda.jit
    def kernel(a):
        for j in range(1, a.shape[1]):
            a[cuda.grid(1), j] += a[cuda.grid(1), j - 1]

    a = rng.integers(0, 99, (16, 53), np.int32)
    expected = a.cumsum(1)
    kernel[1, 16](a)
    assert (a == expected).all()


def clamped_along(a, out):
    for j in range(a.shape[1]):
        out[cuda.grid(1), j] = a[cuda.grid(1), max(j - 1, 0)]


def smeared_along(a, out):
    for j in range(a.shape[1] - 2):
        for k in range(len(a) - 29):
            out[cuda.grid(1), j + k] = a[cuda.grid(1), j]


@pytest.mark.parametrize(
    ("kernel", "columns"), [(clamped_along, [0, *range(39)]), (smeared_along, [*range(38), 37, 37])]
)
def test_trips_along_a_row_that_share_elements(rng, kernel, columns):
    a, out = rng.random((32, 40), np.float32), np.zeros((32, 40), np.float32)
    cuda.jit(kernel)[1, 32](a, out)
    assert (out == a[:, columns]).all()


def test_a_grid_stride_loop_that_starts_far_from_zero():
    @cuda.jit
    def kernel(out, stop):
        for i in range(10**15 + cuda.grid(1), stop, cuda.gridsize(1)):
            out[i - 10**15] = i % 7

    kernel[2, 64](out := np.zeros(300, np.int64), 10**15 + 300)
    assert (out == (10**15 + np.arange(300)) % 7).all()


def test_a_grid_stride_loop_may_start_at_a_far_block():
    start = 10**15

    @cuda.jit
    def kernel(out):
        first = (cuda.blockIdx.x + start // 64) * cuda.blockDim.x + cuda.threadIdx.x
        for k in range(first, start + len(out), cuda.gridsize(1)):
            out[k - start] += 1

    out = np.zeros(1000, np.int32)
    kernel[4, 64](out)
    assert (out == 1).all()


def test_a_block_takes_each_trip_of_a_short_grid_stride_loop_once(instruction_set):
    """It takes two at a time while that many are left."""

    @cuda.jit
    def kernel(a, first, stop, sums):
        total = 0
        for i in range(first + cuda.grid(1), stop, cuda.gridsize(1)):
            total = total * 3 + a[i]
        cuda.syncthreads()
        sums[cuda.grid(1)] = total

    a, sums = np.arange(1, 2000), np.zeros(192, np.int64)
    for first in (0, 7):
        for stop in (0, 5, 192, 193, 383, 384, 391, 392, 600, 768, 1999):
            kernel[3, 64](a, first, stop, sums)
            trips = (a[first + thread : stop : 192] for thread in range(192))
            assert sums.tolist() == [each @ 3 ** np.arange(len(each))[::-1] for each in trips]
