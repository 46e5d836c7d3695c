"""Comparisons, constant masks and small tables take few instructions, and give exact answers."""

import operator

import numpy as np
import pytest
from compiling import compiled_for
from numpy.testing import assert_array_equal

from lanewise import cuda, int32

COMPARISONS = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
WHOLE_LIMITS = [-(2**63), -(2**31) - 1, -(2**31), -1, 0, 7, 255, 256, 2**31 - 1, 2**31, 2**32, 2**63 - 1]
TABLE = np.arange(19, dtype=np.float32) ** 2


def compare(a, limit, out):
    i = cuda.grid(1)
    if i < len(a):
        x = a[i]
        out[i] = (
            (x < limit)
            + 2 * (x <= limit)
            + 4 * (x > limit)
            + 8 * (x >= limit)
            + 16 * (x == limit)
            + 32 * (x != limit)
        )


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint8, np.float32])
def test_narrow_lanes_compare_exactly_with_a_wide_number(instruction_set, dtype):
    if dtype is np.float32:
        limits = [0.1, float(np.float32(0.1)), 1 + 1e-12, 1 - 1e-12, 1e-50, -0.0, 1e300, -np.inf, np.nan]
        values = [0.1, 1, 0, -0.0, 1e-45, np.finfo(dtype).max, np.inf, -np.inf, np.nan]
    else:
        limits, values = WHOLE_LIMITS, [np.iinfo(dtype).min, 0, 6, 7, 8, np.iinfo(dtype).max]
    kernel, a, out = cuda.jit(compare), np.array(values * 9, dtype), np.zeros(9 * len(values), np.int32)
    for limit in limits:
        kernel[1, 128](a, limit, out)
        assert out.tolist() == [
            sum(f(x, limit) << at for at, f in enumerate(COMPARISONS)) for x in a.tolist()
        ]


@pytest.mark.parametrize(("dtype", "limit"), [(np.int32, 5), (np.float32, 0.1)])
def test_such_comparisons_are_made_in_32_bits(dtype, limit):
    assembly = compiled_for("haswell", compare, np.zeros(99, dtype), limit, np.zeros(99, np.int32)).assembly
    assert not any(name in assembly for name in ("vpcmpgtq", "vcvtps2pd"))


def inner_columns(a, out):
    row = cuda.shared.array(16, a.dtype)
    t, y = cuda.threadIdx.x, cuda.blockIdx.x
    row[t] = a[y, t]
    cuda.syncthreads()
    if 0 < t < 14:
        out[y, t] = row[t - 1] + row[t + 1]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_constant_mask_needs_no_masked_store(instruction_set, rng, dtype):
    a, out = rng.integers(0, 99, (4, 16)).astype(dtype), np.ones((4, 16), dtype)
    cuda.jit(inner_columns)[4, 16](a, out)
    assert_array_equal(out[:, 1:14], a[:, :13] + a[:, 2:15])
    assert (out[:, [0, 14, 15]] == 1).all()
    assert not compiled_for("haswell", inner_columns, a, out, block=16).lowered("masked_store")


def squares(places, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = cuda.const.array_like(TABLE)[places[i]]


def test_a_small_table_is_no_gather(instruction_set, rng):
    places, out = rng.integers(-19, 19, 99, np.int32), np.zeros(99, np.float32)
    cuda.jit(squares)[1, 128](places, out)
    assert_array_equal(out, TABLE[places])
    assert not compiled_for("haswell", squares, places, out).remarks


def test_a_butterfly_that_subtracts_its_low_bits_needs_no_bounds_checks():
    def stage(out):
        own, t = cuda.shared.array(256, int32), cuda.threadIdx.x
        own[(t - (t & 15)) * 2 + (t & 15) + 16] = t
        cuda.syncthreads()
        out[t] = own[t | 16]

    assert compiled_for("haswell", stage, np.zeros(128, np.int32)).regions[0].bounds is None


def test_threads_that_keep_a_variable_across_barriers_stay_idle():
    def lattice(a):
        own, t, held = cuda.shared.array(129, int32), cuda.threadIdx.x, int32(0)
        own[t] = a[t]
        for step in range(len(a) - 1, 0, -1):
            cuda.syncthreads()
            if t < step:
                held = int32(own[t] + own[t + 1])
            cuda.syncthreads()
            if t < step:
                own[t] = held
        if t == 0:
            a[0] = own[0]

    a = np.arange(20, dtype=np.int32)
    cuda.jit(lattice)[1, 20](a)
    assert a[0] == 19 * 2**18
    assert all(region.active_range for region in compiled_for("haswell", lattice, a).regions[1:])


def centred(a, out):
    i = cuda.grid(1)
    if i < len(a):
        total = a[i]
        for distance in (1, 16, 4, 2, 8):
            total += cuda.shfl_xor_sync(0xFFFFFFFF, total, distance)
        out[i] = a[i] - total / 32 + cuda.shfl_sync(0xFFFFFFFF, a[i], 3)


def test_a_sum_over_a_whole_warp_is_a_scalar(rng):
    a, out = rng.integers(0, 99, 64).astype(np.float32), np.zeros(64, np.float32)
    cuda.jit(centred)[1, 128](a, out)
    warps = a.reshape(2, 32)
    assert (out.reshape(2, 32) == warps - warps.mean(1, keepdims=True) + warps[:, 3:4]).all()
    compiled = compiled_for("haswell", centred, a, out)
    assert compiled.usual("fold")
    assert compiled.usual("lane")


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_by_a_number_that_the_lanes_share(rng, dtype):
    @cuda.jit
    def kernel(a, divisors, out):
        i, row = cuda.grid(2)
        x, d = a[i], divisors[row]
        out[row, 0, i], out[row, 1, i], out[row, 2, i] = x // d, x % d, x % 1_000_003

    top = np.iinfo(dtype).max
    divisors = np.array([1, 2, 3, 7, 641, 2**30, 2**30 + 1, 2**31 - 1, top, -1, -5], dtype)
    small = np.concatenate([rng.integers(0, 2**31, 64), 2**31 - 1 - np.arange(32), np.arange(32) + 2**30 - 9])
    a = np.concatenate([small, rng.integers(-top, top, 32)]).astype(dtype)
    out = np.zeros((len(divisors), 3, len(a)), dtype)
    kernel[(1, len(divisors)), len(a)](a, divisors, out)
    assert_array_equal(out[:, :2], np.stack(np.divmod(a, divisors[:, None]), 1))
    assert_array_equal(out[0, 2], a % 1_000_003)


def test_a_check_that_only_the_numbers_of_the_lanes_prove():
    @cuda.jit
    def kernel(out):
        tile, t = cuda.shared.array(16, int32), cuda.threadIdx.x
        tile[t] = 3 * t
        cuda.syncthreads()
        out[t] = tile[t * t * t % 17]  # only 16 has a cube of 16

    kernel[1, 16](out := np.zeros(16, np.int32))
    assert_array_equal(out, 3 * (np.arange(16) ** 3 % 17))
