"""Masks, memory access and barriers give each thread its own answer, on every instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lanewise import cuda, float32, int32, int64
from lanewise._backends.cpu import settings
from lanewise.errors import BarrierError


def collatz(n):
    steps = 0
    while n != 1:
        if steps >= 60:
            return -1
        steps += 1
        if n % 2 == 0:
            n //= 2
            continue
        n = 3 * n + 1
        for k in range(n % 4):
            if k == 2:
                break
            steps += k
    return steps


def test_nested_divergent_control_flow(instruction_set):
    @cuda.jit
    def kernel(out):
        i = cuda.grid(1)
        if i >= len(out) or i % 7 == 3:
            return
        out[i] = collatz(i + 1)

    out = np.full(300, -5)
    kernel[7, 50](out)
    assert out.tolist() == [-5 if i % 7 == 3 else collatz(i + 1) for i in range(300)]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.sampled(2)
def test_each_pattern_of_index(instruction_set, dtype):
    @cuda.jit
    def kernel(a, order, width, out):
        i, n = cuda.grid(1), len(a)
        if i < n:
            out[0, i] = a[i - 1]
            out[1, i] = a[min(i + 3, n - 1)]
            out[2, i] = a[(i + 40) % n]
            out[3, n - 1 - i] = a[i // width]
            out[4, order[i]] = a[order[n - 1 - i]]
            if i > 0 and i % 3:
                out[5, i] = a[i - 1]
            if 2 * i < n:
                out[6, 2 * i] = a[2 * i]

    rng, n = np.random.default_rng(0), 211
    a, order, i = rng.integers(1, 200, n).astype(dtype), rng.permutation(n), np.arange(n)
    out, expected = np.zeros((2, 7, n), dtype)
    kernel[2, 128](a, order, 70, out)
    expected[:4] = a[i - 1], a[np.minimum(i + 3, n - 1)], a[(i + 40) % n], a[i // 70][::-1]
    expected[4, order] = a[order[::-1]]
    expected[5] = np.where(i % 3, a[i - 1], 0)
    expected[6, ::2] = a[::2]
    assert_array_equal(out, expected)


@pytest.mark.parametrize(("dtype", "width"), [(np.uint8, 3), (np.uint8, 4), (np.float32, 4), (np.float64, 3)])
def test_adjacent_components_spare_their_neighbours(instruction_set, dtype, width):
    @cuda.jit
    def kernel(a, b):
        i = cuda.grid(1)
        if i < len(a):
            a[i, 0], a[i, 1] = b[i, 2], b[i, 1]
            for k in range(b.shape[1]):
                b[i, k] += 1

    a, b = np.random.default_rng(0).integers(0, 99, (2, 101, width)).astype(dtype)
    expected_a, expected_b = a.copy(), b + 1
    expected_a[:, :2] = b[:, [2, 1]]
    kernel[1, 128](a, b)
    assert_array_equal(a, expected_a)
    assert_array_equal(b, expected_b)


def test_one_array_passed_twice_is_not_taken_for_two():
    @cuda.jit
    def kernel(a, b):
        i = cuda.grid(1)
        a[i, 1] = b[i, 0] + 1
        a[i, 2] = b[i, 1] + 1

    a, b = np.zeros((2, 64, 3))
    kernel[1, 64](a, b)
    assert a.tolist() == [[0, 1, 1]] * 64
    kernel[1, 64](b, b)
    assert b.tolist() == [[0, 1, 2]] * 64


SHAPES = [
    ((3,), (1,)),
    ((2,), (100,)),
    ((2, 3), (8, 8)),
    ((2, 1, 2), (3, 5, 2)),
    ((1, 2), (1, 64)),
    ((2, 2), (32, 2)),
]


@pytest.mark.parametrize("with_barrier", [False, True])
def test_every_thread_knows_its_place(with_barrier):
    @cuda.jit
    def kernel(out):
        t, b = cuda.threadIdx, cuda.blockIdx
        x, y, z = cuda.grid(3)
        if with_barrier:
            cuda.syncthreads()
        for k, value in enumerate((t.x, t.y, t.z, b.x, b.y, b.z, cuda.laneid)):
            out[z, y, x, k] += value + 1

    for grid, block in SHAPES:
        (gx, gy, gz), (bx, by, bz) = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        z, y, x = np.indices((gz * bz, gy * by, gx * bx))
        lane = (x % bx + bx * (y % by + by * (z % bz))) % 32
        out = np.zeros((*x.shape, 7), np.int32)
        kernel[grid, block](out)
        assert_array_equal(out - 1, np.stack([x % bx, y % by, z % bz, x // bx, y // by, z // bz, lane], -1))


def scan(values, out):
    tile = cuda.shared.array((2, 100), int64)
    history = cuda.local.array(8, int64)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    if i >= len(values):
        return
    tile[0, t] = mine = values[i]
    side, distance, rounds = 0, 1, 0
    while distance < cuda.blockDim.x:
        cuda.syncthreads()
        history[rounds] = mine
        if t >= distance:
            mine += tile[side, t - distance]
        side, distance, rounds = 1 - side, 2 * distance, rounds + 1
        tile[side, t] = mine
    out[i] = mine - history[0]


def check_scan():
    values, out = np.arange(250) ** 2, np.zeros(250, np.int64)
    cuda.jit(scan)[3, 100](values, out)
    assert_array_equal(
        out, np.concatenate([np.cumsum(part) for part in np.split(values, [100, 200])]) - values
    )


def test_values_live_across_barriers_in_a_loop(instruction_set):
    check_scan()


@pytest.mark.parametrize("lanes", [1, 2, 8, 32])
def test_any_gang_width_gives_the_same_answer(lanes):
    with settings.overridden(lanes=lanes):
        check_scan()


def test_threads_that_meet_at_one_barrier_in_different_trips():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        for k in range(6):
            if (t + k) % 3 == 0:
                cuda.syncthreads()
                out[t] = out[t] * 10 + k

    out = np.zeros(40, np.int64)
    kernel[1, 40](out)
    assert out.tolist() == [(3, 25, 14)[t % 3] for t in range(40)]


def test_barriers_in_both_arms_are_reported():
    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x < 5:
            cuda.syncthreads()  # first
        else:
            out[0] = 1
            cuda.syncthreads()  # second

    with pytest.raises(BarrierError, match=r"(?s)(first.*second|second.*first)"):
        kernel[2, 64](np.zeros(1))


def test_arrays_chosen_at_run_time(instruction_set):
    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        left, right = cuda.local.array(3, int64), cuda.local.array(3, int64)
        left[0], left[2] = (a if i % 3 else b)[i], i
        for _ in range(i % 4):
            right[0], right[2] = left[0] + 1, left[2] * 2
            left, right = right, left
        out[i] = left[0] * 1000 + left[2]

    i, out = np.arange(70), np.zeros(70, np.int64)
    kernel[1, 70](i * 2, i * 3, out)
    assert_array_equal(out, (np.where(i % 3, i * 2, i * 3) + i % 4) * 1000 + i * 2 ** (i % 4))


def test_a_large_local_array_does_not_overflow_the_stack():
    @cuda.jit
    def kernel(out):
        own = cuda.local.array(100_000, int32)
        i = cuda.grid(1)
        for k in range(len(own)):
            own[k] = i + k
        out[i] = own[i * 1000]

    out = np.zeros(96, np.int64)
    kernel[3, 32](out)
    assert_array_equal(out, np.arange(96) * 1001)


def test_lanes_that_hit_one_address_all_count(instruction_set):
    @cuda.jit
    def kernel(values, bins, total, tickets):
        counts = cuda.shared.array(4, int32)
        i = cuda.grid(1)
        if cuda.threadIdx.x < 4:
            counts[cuda.threadIdx.x] = 0
        cuda.syncthreads()
        if i < len(values):
            cuda.atomic.add(counts, values[i], 1)
            tickets[i] = cuda.atomic.add(total, 0, float32(1))
        cuda.syncthreads()
        if cuda.threadIdx.x < 4:
            cuda.atomic.add(bins, cuda.threadIdx.x, counts[cuda.threadIdx.x])

    values = np.random.default_rng(0).integers(0, 4, 100_001)
    bins, total, tickets = np.zeros(4, np.int32), np.zeros(1, np.float32), np.zeros(len(values))
    kernel[1001, 100](values, bins, total, tickets)
    assert_array_equal(bins, np.bincount(values))
    assert_array_equal(np.sort(tickets), np.arange(len(values)))


def test_a_warp_is_32_threads_on_every_processor(instruction_set):
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x + cuda.blockDim.x * cuda.threadIdx.y
        total = t
        for distance in (16, 8, 4, 2, 1):
            total += cuda.shfl_xor_sync(0xFFFFFFFF, total, distance)
        out[t, 0] = total
        out[t, 1] = cuda.shfl_sync(0xFFFFFFFF, t, 31 - cuda.laneid)
        out[t, 2] = cuda.popc(cuda.ballot_sync(0xFFFFFFFF, t % 4 == 0))

    warps = np.arange(96).reshape(3, 32)
    for block in (96, (12, 8)):
        out = np.zeros((96, 3), np.int64)
        kernel[1, block](out)
        assert_array_equal(out.T, [warps.sum(1).repeat(32), warps[:, ::-1].ravel(), np.full(96, 8)])


def test_a_warp_meets_again_after_a_spin_lock():
    @cuda.jit
    def kernel(lock, total, out):
        while cuda.atomic.cas(lock, 0, 0, 1) != 0:
            pass
        cuda.threadfence()
        total[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)
        out[cuda.grid(1)] = cuda.popc(cuda.ballot_sync(0xFFFFFFFF, True))

    total, out = np.zeros(1, np.int64), np.zeros(384, np.int64)
    kernel[4, 96](np.zeros(1, np.int32), total, out)
    assert total[0] == 384
    assert_array_equal(out, 32)


def test_threads_and_blocks_can_wait_for_each_other():
    @cuda.jit
    def kernel(turn, order):
        i = cuda.blockIdx.x * 40 + 39 - cuda.threadIdx.x  # within a block, later threads go first
        while cuda.atomic.add(turn, 0, 0) != i:
            pass
        order[i] = order[i - 1] + 1
        cuda.threadfence()
        cuda.atomic.add(turn, 0, 1)

    order = np.zeros(800, np.int64)
    kernel[20, 40](np.zeros(1, np.int32), order)
    assert_array_equal(order, np.arange(1, 801))


def test_integer_division_in_lanes_matches_python(instruction_set):
    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        out[0, i], out[1, i] = a[i] // b[i], a[i] % b[i]

    for dtype in (np.int16, np.int32, np.uint32):
        info = np.iinfo(dtype)
        edges = [
            n for n in (info.min, info.min + 1, -7, -1, 0, 1, 3, info.max - 1, info.max) if n >= info.min
        ]
        a, b = (each.ravel().astype(dtype) for each in np.meshgrid(edges, edges))
        out = np.zeros((2, len(a)), np.int64)
        kernel[1, len(a)](a, b, out)
        assert out.T.tolist() == [
            list(divmod(x, y)) if y else [0, 0] for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ]


def test_halves_in_a_gang_of_one_lane():
    @cuda.jit(fma=False)
    def kernel(a, out):
        t, i = cuda.threadIdx.x, cuda.grid(1)
        first, second = a[t], a[(3 * t + 2) // 3]
        out[i, 4] = first.sum()
        out[i, 5] = second.sum()

    a, out = np.arange(28, dtype=np.float16).reshape(7, 4), np.zeros((7, 8))
    with settings.overridden(lanes=1):
        kernel[1, 7](cuda.as_vectors(a), out)
    assert out[:, 4].tolist() == out[:, 5].tolist() == a.sum(axis=1).tolist()


def test_positions_divided_by_negative_numbers(instruction_set):
    @cuda.jit
    def kernel(out):
        i = cuda.blockIdx.x * 64 + cuda.threadIdx.x
        out[i] = -(i // -32), i % -32, 2 * i // -(2**31), i % -(2**40)

    out, i = np.zeros((128, 4), np.int64), np.arange(128)
    kernel[2, 64](out)
    assert_array_equal(out.T, [-(i // -32), i % -32, 2 * i // -(2**31), i % -(2**40)])
