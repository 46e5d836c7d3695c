"""Reverse and forward mode through the statements and the memory of a kernel."""

import math

import numpy as np
import pytest
from gradients.support import agree, gradient, launching, numbers, randoms, zeros

import lanewise
from lanewise import cuda, diff, errors, float32, float64, int32, vec
from lanewise.cuda import float64x3

X = np.array([2.0, 3.0, 1.5])


def running_product(x, y):
    total = 1.0
    for k in range(len(x)):
        total *= x[k]
    y[0] = total


def jumps(x, y):
    for k in range(100):
        if k == 1:
            continue
        for j in range(k + 1):
            y[0] = y[0] * x[j % 3] * 0.1 + x[k % 3] ** 2
            if y[0] > 9.5 and j:
                return
            if j > 2:
                break


def newton(x, y):
    root = x[0]
    while abs(root * root - x[0]) > 1e-14:
        root = (root + x[0] / root) / 2
    y[0] = root


def overwritten(x, y):
    x[0] = x[0] * x[0]
    y[0] = x[0]
    y[0] *= x[1]


def swapped_arrays(x, y):
    old, new = cuda.local.array(3, float64), cuda.local.array(3, float64)
    old[:] = x
    for _ in range(int(x[1]) + len(x)):
        for k in range(len(x)):
            new[k] = math.sin(old[k] * old[k - 1])
        old, new = new, old
    y[0] = old.sum()


def power(base, count):
    return 1.0 if count == 0 else base * math.cos(power(base, count - 1))


def recursion(x, y):
    y[0] = power(x[2], len(x)) * x[0]


def unchosen(x, y):
    root, ratio = math.sqrt(x[0] - 2.5), x[1] / (len(x) - 3)
    y[0] = (root if x[0] > 2.5 else x[0] * x[1]) + vec.select(len(x) > 3, float64x3.splat(ratio), x).y


@pytest.mark.parametrize(
    "body", [running_product, jumps, newton, overwritten, swapped_arrays, recursion, unchosen]
)
@pytest.mark.sampled(2)
def test_one_thread(body):
    agree(launching(body), X + 0.01)


def test_threads_that_end_early_rejoin_at_barriers_and_shuffles():
    def body(x, y):
        tile, t = cuda.shared.array(40, float64), cuda.threadIdx.x
        tile[t] = x[cuda.grid(1)]
        if t >= 36:
            return
        for k in range(len(x) // 40 + 1):
            cuda.syncthreads()
            mixed = tile[t] * tile[(t + 5) % 40]
            cuda.syncthreads()
            tile[t] = mixed + 0.5
            if t > 33 - k:
                return
        partner = cuda.shfl_xor_sync(0xFFFFFFFF, tile[t], 1) + cuda.shfl_sync(0xFFFFFFFF, tile[t], t // 3)
        cuda.atomic.add(y, t % 4, tile[t] * partner)

    agree(launching(body, 4, 2, 40), randoms(80))


def test_threads_that_end_between_shuffles_before_a_barrier():
    def body(x, y):
        t, total = cuda.threadIdx.x, x[cuda.threadIdx.x]
        for k in range(len(x) // 3):
            if t >= 6 - 2 * k:
                return
            total *= cuda.shfl_xor_sync(0xFFFFFFFF, total, 1) + 1
        cuda.syncthreads()
        y[t] = total

    agree(launching(body, 8, 1, 8), randoms(8))


def test_lanes_that_meet_at_different_shuffles():
    def body(x, y):
        t = cuda.threadIdx.x
        if t < 4:
            y[t] = cuda.shfl_xor_sync(0xFF, 2.0, 4) ** 2
        else:
            cuda.shfl_xor_sync(0xFF, x[t] * x[t], 1)

    agree(launching(body, 4, 1, 8), randoms(8))


def test_a_value_that_every_thread_stores_counts_once():
    def body(x, y):
        common = cuda.shared.array(0, float64)
        common[0] = x[0] * x[1]
        cuda.syncthreads()
        y[0] = common[0] * len(common)

    np.testing.assert_allclose(gradient(launching(body, 1, 3, 8, 16), X), [6, 4, 0])


def test_shared_arrays_whose_shadows_pass_the_static_limit():
    def body(x, y):
        tile, t = cuda.shared.array((2, 2500), float64), cuda.threadIdx.x
        tile[1, 600 * t] = x[t] * x[t]
        cuda.syncthreads()
        y[t] = tile[1, 600 * (2 - t)] * x[t]

    agree(launching(body, 3, 1, 3), X)


def test_a_barrier_for_the_grid():
    def body(x, y):
        i = cuda.grid(1)
        for _ in range(len(x) // 2):
            mixed = x[i] * x[(i + 3) % len(x)] + 0.4
            cuda.cg.this_grid().sync()
            x[i] = mixed
            cuda.cg.this_grid().sync()
        y[i] = x[i]

    agree(launching(body, 6, 2, 3), randoms(6))


def test_trips_that_depend_on_what_the_kernel_writes():
    def body(x, y):
        i = cuda.grid(1)
        while y[i] < 2:
            x[i] *= 1.1
            y[i] += x[i] * x[i]

    agree(launching(body, 6, 2, 3), 0.2 + abs(randoms(6)))


def test_blocks_run_backward_in_waves():
    def body(x, y):
        i, j = cuda.grid(2)
        state = x[0]
        for _ in range(9000 + 1000 * cuda.blockIdx.y):
            state *= 1 + 1e-5 * x[1]
        cuda.atomic.add(y, 0, state * (i + 100 * j + cuda.gridDim.x))

    with lanewise.device("cpu"):
        found = gradient(launching(body, 1, (7, 5), (4, 2)), X)
    i, j = np.indices((28, 10))
    trips, weights, rate = 9000 + 1000 * (j // 2), i + 100 * j + 7, 1 + 1e-5 * X[1]
    expected = (weights * rate**trips).sum(), (weights * X[0] * trips * 1e-5 * rate ** (trips - 1)).sum(), 0
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_arguments_that_overlap():
    @cuda.jit
    def kernel(a, b, c):
        for k in range(len(b)):
            b[k] *= a[k] + c[k]

    def function(x):
        kernel[1, 1](x[:-1], x[1:], x[::-1])
        return x

    agree(function, randoms(5))


@cuda.struct
class Body:
    position: float64x3
    mass: float64


def test_structs_records_and_complex_numbers():
    @cuda.jit
    def kernel(bodies, records, z):
        i = cuda.grid(1)
        if i == 0:
            records[1] = records[0]
            z[0] = z[0] * z[1] / complex(records[1].weight, records[1].block[1, 0])
            bodies[1] = Body(bodies[0].position * z[0].real, bodies[0].mass * z[0].imag)

    def function(bodies, records, z):
        kernel[1, 2](bodies, records, z)
        return bodies

    record = np.dtype([("weight", np.float64), ("block", np.float64, (2, 2))])
    agree(function, randoms(8).view(Body.dtype), randoms(10).view(record), randoms(4).view(np.complex128))


def test_the_integers_of_a_record_get_zero():
    @cuda.jit
    def kernel(records):
        records[0].value *= records[0].count
        records[0].count += 1

    def function(records):
        kernel[1, 1](records)
        assert records["count"][0] == 4  # it has no gradient to lose
        return records

    dtype = np.dtype([("count", np.int32), ("value", np.float32)])
    assert gradient(function, np.array([(3, 2)], dtype), seed=np.array([(9, 5)], dtype)).tolist() == [(0, 15)]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats(dtype):
    @cuda.jit
    def kernel(x, order, y):
        i = cuda.grid(1)
        y[order[i]] = cuda.shfl_down_sync(0xFFFFFFFF, x[i // 2], 1) * x[0] * float32(int32(x[1]))

    def function(x):
        kernel[1, 4](x, np.array([2, 0, 3, 1]), y := zeros(4, dtype=dtype))
        return y

    found = gradient(function, X.astype(dtype))
    assert found.dtype == dtype
    assert found.tolist() == [3 * (4 + 9), 3 * 6, 0]


def test_a_failed_check_is_raised_at_its_line():
    def body(x, y):
        for k in range(len(x) + 1):
            y[0] = y[0] * x[k] + 1

    with pytest.raises(IndexError, match=r"y\[0\] \* x\[k\]"):
        diff.vjp(launching(body, boundscheck=True), X)
        cuda.synchronize()


def test_an_output_is_the_same_as_without_gradients():
    def body(x, y):
        i = cuda.grid(1)
        y[i] = vec.length(float64x3(x[i] * x[0] + x[1], x[i] * x[i] - x[2], 1)) * x[3] + x[4] * x[i]

    function, x = launching(body, 32, 1, 32), randoms(32)
    assert (numbers(diff.vjp(function, x)[0]) == numbers(function(cuda.to_device(x)))).all()


def test_an_integer_clears_the_dynamic_shared_memory_of_a_float():
    def body(x, y):
        floats, words = cuda.shared.array(0, np.float64), cuda.shared.array(0, np.int64)
        floats[0], floats[1] = x[0], x[1]
        cuda.threadfence_block()
        cuda.syncthreads()
        words[int(x[2])] = 0
        cuda.syncthreads()
        y[0] = floats[0] + 2 * floats[1]

    assert agree(launching(body, shared_bytes=16), np.array([1.0, 2, 0.5]))[0][0] == 0


def test_many_early_exits():
    def exits(count):
        steps = "".join(f" y[0] += x[0] ** 2\n if x[1] > {k + 5}: return\n" for k in range(count))
        exec(f"def body(x, y):\n{steps}", names := {})
        return launching(names["body"])

    assert gradient(exits(100), np.ones(2)).tolist() == [200, 0]
    with pytest.raises(errors.TypingError, match="at most 200 early exits"):
        gradient(exits(210), np.ones(2))
