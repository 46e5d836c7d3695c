"""Kernels give the right answers from their PTX, in all that the CUDA back end emits in its own way."""

import math

import ml_dtypes
import numpy as np
import pytest
from gpu import toolkit

import lanewise
from lanewise import cuda, float32, float64, int32, types, vec
from lanewise._backends.cuda import reports
from lanewise.errors import LanewiseWarning

toolkit.require()
pytestmark = pytest.mark.usefixtures("gpu")
every_architecture = pytest.mark.parametrize("gpu", toolkit.ARCHITECTURES, indirect=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_math_library(dtype):
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        x, row = a[i], out[i]
        row[0], row[1], row[2], row[3] = math.exp(x), math.log1p(x), math.cos(x * x * x * x * x * x), x**x
        row[4], row[5], row[6] = math.erf(x), math.hypot(x, x), math.fmod(x * x * x, x)

    a = (np.arange(1, 15) / 2).astype(dtype)
    out = np.zeros((len(a), 7), dtype)
    kernel[1, len(a)](a, out)
    expected = [
        (math.exp(x), math.log1p(x), math.cos(x**6), x**x, math.erf(x), math.hypot(x, x), math.fmod(x**3, x))
        for x in a.tolist()
    ]
    np.testing.assert_allclose(out, expected, rtol=8 * np.finfo(dtype).eps)


def test_hypot_of_the_greatest_float_is_finite():
    @cuda.jit
    def kernel(a):
        a[0], a[1] = math.hypot(a[0], a[1]), math.hypot(a[1], a[2])

    a = np.array([np.finfo(float).max, 1.5, np.nan])
    kernel[1, 1](a)
    np.testing.assert_array_equal(a, [np.finfo(float).max, np.nan, np.nan])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_saturate_as_integers_and_nan_gives_zero(dtype):
    @cuda.jit
    def kernel(a, signed, unsigned):
        i = cuda.grid(1)
        signed[i, 0], signed[i, 1], signed[i, 2] = np.int16(a[i]), np.int32(a[i]), np.int64(a[i])
        unsigned[i, 0], unsigned[i, 1], unsigned[i, 2] = np.uint16(a[i]), np.uint32(a[i]), np.uint64(a[i])

    a = np.array([np.nan, np.inf, -np.inf, -1.5, 2.75, 60000, -60000], dtype)
    results = np.ones((7, 3), np.int64), np.ones((7, 3), np.uint64)
    kernel[1, 7](a, *results)
    for found, kind in zip(results, "iu", strict=True):
        limits = [np.iinfo(f"{kind}{size}") for size in (2, 4, 8)]
        expected = [[int(min(max(x, t.min), t.max)) if x == x else 0 for t in limits] for x in a.tolist()]
        assert found.tolist() == expected


@every_architecture
def test_bfloat16_rounds_once():
    @cuda.jit
    def kernel(whole, a, out):
        out[0] = whole[0]
        out[1] = vec.fma(a[0], a[1], a[2])

    # Both lie just above a tie, by less than a float32 can hold.
    out = np.zeros(2, ml_dtypes.bfloat16)
    kernel[1, 1](np.array([257 * 2**40 + 1]), np.float32([9, 29, 2.0**-40]).astype(out.dtype), out)
    assert out.astype(np.float64).tolist() == [258 * 2**40, 262]


@every_architecture
def test_scalar_arguments_of_every_size():
    @cuda.jit
    def kernel(out, *values):
        out[0], out[1], out[2], out[3], out[4], out[5], out[6] = values[:7]
        out[7], out[8] = values[7].imag, values[8].z

    scalars = (
        True,
        np.int8(-3),
        np.float16(1.5),
        np.uint64(2**63),
        np.uint16(65535),
        ml_dtypes.bfloat16(-2.5),
        np.float32(0.25),
    )
    out = np.zeros(9)
    kernel[1, 1](out, *scalars, np.complex64(7j), cuda.int16x3(1, 2, -9))
    assert out.tolist() == [*map(float, scalars), 7, -9]


def test_misaligned_arrays_use_narrow_accesses():
    @cuda.jit
    def kernel(records):
        record = records[cuda.grid(1)]
        record.wide += record.tag

    records = np.zeros(5, [("tag", np.uint8), ("wide", np.float64)])
    records["tag"], records["wide"] = range(5), 0.5
    kernel[1, 5](records)
    assert records["wide"].tolist() == [0.5, 1.5, 2.5, 3.5, 4.5]


def test_a_pointer_may_lead_into_any_memory():
    table = np.arange(20000, dtype=np.int32)  # too large for constant memory
    small = np.int32([5, 6, 7, 8])

    @cuda.jit
    def kernel(data, out):
        t = cuda.threadIdx.x
        shared, local = cuda.shared.array(4, int32), cuda.local.array(4, int32)
        shared[t], local[t] = 10, 20
        chosen = shared if t == 0 else local if t == 1 else data
        cuda.atomic.add(chosen, t, small[t])
        cuda.atomic.max(local, t, table[19999 - t])
        out[t] = chosen[t]

    out = np.zeros(4, np.int32)
    kernel[1, 4](np.full(4, 30, np.int32), out)
    assert out.tolist() == [15, 19998, 37, 38]


@every_architecture
def test_atomics():
    @cuda.jit
    def kernel(ints, wraps, longs, floats):
        i = cuda.grid(1)
        cuda.atomic.sub(ints, 0, 2), cuda.atomic.min(ints, 1, -i), cuda.atomic.xor(ints, 2, i)
        cuda.atomic.inc(wraps, 0, 6), cuda.atomic.dec(wraps, 1, 6), cuda.atomic.inc(longs, 0, 6)
        cuda.atomic.add(floats, 0, 0.5), cuda.atomic.max(floats, 1, i), cuda.atomic.nanmin(floats, 2, i + 3)
        cuda.atomic.max(floats, 3, i)

    ints, wraps, longs = np.zeros(3, np.int32), np.zeros(2, np.uint32), np.zeros(1, np.uint64)
    floats = np.float32([0, 0, np.nan, np.nan])
    kernel[2, 45](ints, wraps, longs, floats)
    assert [*ints, *wraps, *longs] == [-180, -89, 1, 90 % 7, -90 % 7, 90 % 7]
    np.testing.assert_array_equal(floats, [45, 89, 3, np.nan])


@every_architecture
def test_warps_and_barriers():
    @cuda.jit
    def kernel(out):
        t, everyone = cuda.threadIdx.x, 0xFFFFFFFF
        row = out[t]
        row[0] = cuda.shfl_up_sync(everyone, t * 2**33 + 1, 3)
        row[1] = cuda.shfl_down_sync(everyone, float32(t), 30)
        row[2] = cuda.shfl_xor_sync(everyone, float64(t), 5) + cuda.shfl_sync(everyone, t, 34)
        row[3] = np.uint32(cuda.ballot_sync(everyone, t % 4 == 0))
        row[4] = np.uint32(cuda.match_any_sync(everyone, t // 8))
        cuda.syncwarp()
        if t < 50:
            row[5] = cuda.syncthreads_count(t % 2) + cuda.laneid

    out = np.zeros((64, 6), np.int64)
    kernel[1, 64](out)
    t = np.arange(64)
    lane = t % 32
    expected = [
        np.where(lane < 3, t, t - 3) * 2**33 + 1,
        np.where(lane < 2, t + 30, t),
        (t ^ 5) + t - lane + 2,
        np.full(64, 0x11111111),
        255 << lane // 8 * 8,
        np.where(t < 50, 25 + lane, 0),
    ]
    np.testing.assert_array_equal(out.T, expected)


def test_a_grid_barrier_leaves_out_threads_that_have_ended():
    @cuda.jit
    def kernel(rows, first):
        i = cuda.grid(1)
        if i < first:
            return
        for step in range(1, len(rows)):
            rows[step, i] = rows[step - 1, first + rows.shape[1] - 1 - i] + 1
            cuda.cg.this_grid().sync()

    streams = cuda.stream(), cuda.stream()
    start = np.zeros((4, 160), np.int32)
    start[0] = range(160)
    # A whole block and the first threads of the next end at once. The launches share the barrier's state.
    arrays = [cuda.to_device(start) for _ in streams]
    for array, stream in zip(arrays, streams, strict=True):
        kernel[4, 40, stream](array, 43)
    for array in arrays:
        assert array.copy_to_host()[3, 43:].tolist() == [value + 3 for value in range(159, 42, -1)]


def test_dynamic_shared_memory_above_48_kib():
    @cuda.jit
    def kernel(out):
        fixed, words = cuda.shared.array(3, np.uint8), cuda.shared.array(0, float64)
        t = cuda.threadIdx.x
        fixed[t], words[len(words) - 1 - t] = t, len(words)
        cuda.syncthreads()
        out[t] = fixed[2 - t] + words[-1]

    out = np.zeros(3)
    kernel[1, 3, 0, 60000](out)
    assert out.tolist() == [7502, 7501, 7500]


def test_arguments_past_four_kilobytes():
    @cuda.jit
    def kernel(out, matrices):
        out[0] = matrices[39][3, 3]

    out = np.zeros(1)
    kernel[1, 1](out, tuple(cuda.float64x4x4.identity() * k for k in range(40)))
    assert out[0] == 39


def test_print_arrives_with_the_next_synchronisation(capsys):
    @cuda.jit
    def kernel(x):
        print("100% of", cuda.grid(1), x, np.int8(-4), x > 1, np.uint64(2**63))

    kernel[1, 2](np.float16(1.5))
    cuda.synchronize()
    assert sorted(capsys.readouterr().out.splitlines()) == [
        f"100% of {i} 1.500000 -4 True {2**63}" for i in (0, 1)
    ]
    cuda.synchronize()
    assert capsys.readouterr().out == ""


def test_printing_too_much_warns_and_keeps_the_error(capsys, monkeypatch):
    monkeypatch.setattr(reports, "PRINTS", reports.PRINTS._replace(capacity=1000))

    @cuda.jit
    def kernel(n):
        print(cuda.grid(1), n, n, n, n, n, n, n)
        assert cuda.grid(1) != n

    kernel[4, 64](255)
    with pytest.warns(LanewiseWarning, match="printed more"), pytest.raises(AssertionError):
        cuda.synchronize()
    assert capsys.readouterr().out.count("\n") == 1000 // 9


@pytest.mark.parametrize("options", [{"debug": True}, {"boundscheck": True}])
def test_errors_read_as_on_the_cpu(options):
    @cuda.jit(**options)
    def kernel(a, shift):
        x, y = cuda.grid(2)
        a[y, x + shift * (x == 5 and y == 2)] = 1

    def message():
        with pytest.raises(IndexError) as caught:
            kernel[(2, 2), (3, 2)](cuda.device_array((4, 6)), -20)
        return str(caught.value)

    with lanewise.device("cpu"):
        expected = message()
    assert message() == message() == expected
    assert "block (1, 1, 0), thread (2, 0, 0)" in expected
    good = np.zeros((4, 6))
    kernel[(2, 2), (3, 2)](good, 0)
    assert good.all()


def test_a_raise_frees_the_threads_that_wait_for_its_lock():
    @cuda.jit
    def kernel(lock, count, limit):
        while cuda.atomic.cas(lock, 0, 0, 1):
            pass
        cuda.threadfence()
        if count[0] == limit:
            raise OverflowError("too many")
        count[0] += 1
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    lock, count = (cuda.to_device(np.zeros(1, np.int32)) for _ in range(2))
    kernel[2, 20](lock, count, 7)
    with pytest.raises(OverflowError, match="too many"):
        cuda.synchronize()
    assert count[0] == 7
    lock[0] = 0
    kernel[2, 20](lock, count, -1)
    assert count[0] == 47


def test_one_array_may_be_two_arguments():
    @cuda.jit
    def kernel(a, b):
        for k in range(4):
            a[k] = b[0] + 1

    a, b = (cuda.to_device(np.zeros(4, np.float32)) for _ in range(2))
    kernel[1, 1](a, b)
    kernel[1, 1](a, a)
    assert a.copy_to_host().tolist() == [2, 3, 3, 3]


def test_unoptimised_code_gives_the_same_answer():
    def kernel(a):
        scratch = cuda.local.array(3, types.float32)
        for k in range(3):
            scratch[k] = math.exp(a[k]) if k else a[k] // 2
        a[0] = scratch[0] + scratch[1] + scratch[2]

    for opt in (False, True):
        a = np.float32([5, 0, 0])
        cuda.jit(opt=opt, lineinfo=True)(kernel)[1, 1](a)
        assert a[0] == 4


@every_architecture
def test_pairs_of_float32_which_newer_gpus_compute_in_one_instruction(rng):
    @cuda.jit
    def kernel(a, b):
        i = cuda.grid(1)
        a[i] = a[i] * b[i] - b[i]

    a, b = rng.integers(-99, 99, (2, 8, 4)).astype(np.float32)
    expected = a * b - b
    kernel[1, 8](cuda.as_vectors(a), cuda.as_vectors(b))
    np.testing.assert_array_equal(a, expected)
