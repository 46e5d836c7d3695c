"""Gradients of the Python around the launches: copies, views, loops, threads and checkpoints."""

import collections
import copy
import gc
import math
import threading
import tracemalloc
import types

import numpy as np
import pytest
from gradients.support import agree, gradient, numbers, randoms, zeros

import lanewise
from lanewise import cuda, diff, vec


@cuda.jit
def multiply(a, b, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a[i] * b[i]


def product(a, b, out=None):
    out = zeros(len(a)) if out is None else out
    multiply.forall(len(out))(a, b, out)
    return out


@cuda.jit
def swing(position, velocity, stiffness):
    i = cuda.grid(1)
    if i < len(position):
        velocity[i] -= vec.normalize(position[i]) * (0.1 * stiffness[0])
        position[i] += velocity[i] * 0.1


def simulate(position, velocity, stiffness, steps=12):
    for _ in range(steps):
        swing.forall(len(position), 32)(cuda.as_vectors(position), cuda.as_vectors(velocity), stiffness)
    return position


STATE = randoms(4, 3), randoms(4, 3, seed=1), np.array([0.7])


def test_many_launches_in_place():
    agree(simulate, *STATE)


def test_views_copies_and_fills():
    def function(m, v):
        rows = m.T.copy()
        rows[0] = product(rows[1], v)
        rows[1:, 1:] = rows[:-1, :-1]
        rows[2, 0] = 5
        m[:] = rows[0][:, None]
        v.copy_to_device(np.array([1.0, 2.0, 3.0]))
        product(v, rows[:, 1], m.reshape(4, 3)[2])
        return product(m.ravel(), rows.ravel()[::-1])

    agree(function, randoms(3, 4), randoms(3))


def test_ufuncs_scans_sorts_and_reductions():
    cube = lanewise.vectorize(["f8(f8, f8)"], target="cuda")(lambda a, b: a * a * b)

    def function(x):
        y = cuda.scan(cube(cuda.sort(x), x[:1]))
        total(y[1:], res=y, init=-9)
        return y

    total = cuda.reduce(lambda a, b: a if a > b else b)
    agree(function, randoms(20))


def test_several_outputs_and_arguments_with_no_gradient():
    def function(x, count, indices, unused):
        return product(x, x), x[:count], x, indices

    outputs, pullback = diff.vjp(function, np.array([1.0, 2.0]), 1, np.arange(2), np.ones(2))
    for _ in range(2):
        by_x, by_count, by_indices, by_unused = pullback(([1, 10], 100, np.array([1000, 0]), None))
        assert (numbers(by_x).tolist(), by_count, by_indices) == ([1102, 40], None, None)
        assert not numbers(by_unused).any()
    assert numbers(outputs[0]).tolist() == [1, 4]


def test_later_changes_do_not_reach_the_pullback():
    on_host, on_device, stashed = np.array([2.0]), cuda.to_device(np.array([3.0])), []

    def function(x):
        stashed.append(x)
        y = product(x, on_host)
        on_host[0] = 5
        y = product(product(y, on_host), on_device)
        product(y, x)
        return product(y, x), y

    (_, y), pullback = diff.vjp(function, np.array([7.0]))
    on_host[0] = on_device[0] = stashed[0][0] = y[0] = 0
    assert pullback((1, 0))[0][0] == 2 * 7 * 30


def test_launches_from_another_thread_and_on_a_stream_count():
    def function(x):
        stream, y = cuda.stream(), zeros(3)
        for _ in range(4):  # by now a launch would have its shortcut
            worker = threading.Thread(target=multiply[1, 32, stream], args=(x, x, y))
            worker.start()
            worker.join()
        stream.synchronize()
        return y

    agree(function, randoms(3))


def test_a_launch_that_reads_little_of_a_large_array_does_not_copy_it():
    def function(x):
        for k in range(1, 300):
            ends[1, 1](x, k, last := zeros(1))
            x[k : k + 1] = last
        return x[299:300]

    @cuda.jit
    def ends(x, k, out):
        out[0] = x[k - 1] * x[k]

    x = np.full(100_000, 1.001)
    np.testing.assert_allclose(gradient(function, x)[:300], 1.001**299)
    assert peak_bytes(function, x) < 12 * x.nbytes


def peak_bytes(function, *arguments):
    with lanewise.device("cpu"):
        gradient(function, *arguments)
        gc.collect()
        tracemalloc.start()
        try:
            gradient(function, *arguments)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def test_checkpoints_change_no_gradient():
    noise, counter = np.zeros(4), zeros(4)

    @diff.checkpoint
    def inner(position, velocity, stiffness):
        noise[:] += 0.1
        counter[:] = product(cuda.to_device(noise), noise)
        product(position[:, 0].copy(), counter, velocity[:, 1])
        return simulate(position.copy(), velocity, stiffness, 2)

    @diff.checkpoint
    def outer(position, *others):
        for _ in range(3):
            position = inner(position, *others)
        return position

    def function(position, *others):
        noise[:] = 0
        return simulate(outer(outer(position, *others), *others), *others, 1)

    agree(function, *STATE)


def test_checkpoints_take_memory_by_the_square_root_of_the_steps():
    state = randoms(20_000, 3), randoms(20_000, 3, seed=1), STATE[2]

    def in_segments(side):
        def segment(position, *others):
            for _ in range(side):
                position = simulate(position.copy(), *others, 1)
            return position

        def function(position, *others):
            for _ in range(side):
                position = diff.checkpoint(segment)(position, *others)
            return position

        return function

    assert peak_bytes(in_segments(12), *state) < 3.2 * peak_bytes(in_segments(4), *state)


def test_check_finds_a_wrong_derivative():
    @diff.custom
    def square(x):
        return x * x

    @square.derivative
    def _(x):
        return 3 * x if x > 0.9 else 2 * x

    @cuda.jit
    def kernel(x):
        x[cuda.grid(1)] = square(x[cuda.grid(1)])

    def function(x):
        kernel[1, len(x)](x)
        return x

    assert diff.check(function, np.float32([0.1, 0.5, 0.3]))
    assert diff.check(simulate, *STATE, 3).error < 1e-8
    found = diff.check(function, np.array([0.1, 1.0, 0.3]))
    assert not found
    assert (found.argument, found.element) == (0, (1,))
    assert found.gradient == pytest.approx(1.5 * found.difference)
    assert "DISAGREE" in str(found)


def test_check_allows_for_rounding_and_for_small_arguments():
    assert diff.check(lanewise.vectorize(["f4(f4)"], target="cuda")(lambda x: x + 3000), np.float32([0.3]))
    assert diff.check(
        lanewise.vectorize(["f8(f8)"], target="cuda")(lambda x: math.log(x)), np.array([1e-7, 0.5])
    )


@cuda.struct
class Factors:
    first: lanewise.float64[:]
    count: int


def test_arrays_inside_containers():
    def function(held, pair):
        return product(product(held["factors"].first, pair.a), diff.stop(pair).b, pair.b)

    Pair = collections.namedtuple("Pair", "a b")
    given = {"factors": Factors(np.array([2.0]), 1), "name": "x"}, Pair(np.array([3.0]), np.array([5.0]))
    by_held, by_pair = diff.vjp(function, *given)[1](1)
    assert (by_held["factors"]["first"][0], by_held["factors"]["count"], by_held["name"]) == (15, None, None)
    assert (by_pair.a[0], by_pair.b[0], given[1].b[0]) == (10, 0, 5)
    assert diff.jvp(function, given, (None, ([1.0], None)))[1][0] == 10
    assert diff.check(lambda pair: product(*pair), given[1])


def test_stop_reaches_into_any_object():
    def function(x):
        return product(x, diff.stop(types.SimpleNamespace(x=x)).x)

    assert gradient(function, np.array([3.0])) == 3


def test_conversions_and_the_copy_module():
    def function(x):
        y = zeros(2, 2, dtype=np.float32)
        y[:] = copy.deepcopy(x)[::-1]
        return copy.copy(y)

    assert gradient(function, np.zeros(2), seed=[[1, 2], [3, 4]]).tolist() == [6, 4]


@cuda.jit
def append(x, count, out):
    out[cuda.atomic.add(count, 0, 1)] = x[cuda.grid(1)] ** 2


def test_a_checkpoint_does_not_repeat_a_launch_that_depends_on_the_order_of_threads():
    @diff.checkpoint
    def shuffled(x):
        append[len(x) // 8, 8](product(x, x), zeros(1, dtype=np.int32), out := zeros(len(x)))
        return product(out, out)

    x = 1 + np.arange(2**13) / 2**13
    output, pullback = diff.vjp(diff.checkpoint(shuffled), x)
    for _ in range(3):
        np.testing.assert_allclose(numbers(pullback(output)[0]), 8 * x**15)


def test_a_checkpoint_keeps_only_the_part_of_an_array_that_it_uses():
    @diff.checkpoint
    def segment(rows, start):
        for k in range(start, start + 2):
            product(rows[k], rows[k + 1], rows[k + 1])

    def function(rows):
        for start in range(0, 40, 2):
            segment(rows, start)
        return rows[40]

    rows = np.ones((41, 4000))
    assert (gradient(function, rows) == 1).all()
    assert peak_bytes(function, rows) < 9 * rows.nbytes


def test_an_unrelated_gradient_inside_a_checkpoint():
    def function(x):
        return product(x, diff.vjp(lambda c: product(c, c), np.array([4.0]))[1](1)[0])

    assert gradient(diff.checkpoint(function), np.array([3.0])) == 8


def test_a_pullback_frees_its_memory_with_no_garbage_collection():
    function, x = diff.checkpoint(lambda x: product(product(x, x), x)), np.ones(100_000)
    with lanewise.device("cpu"):
        gradient(function, x)
        gc.disable()
        tracemalloc.start()
        try:
            for _ in range(5):
                gradient(function, x)
            assert tracemalloc.get_traced_memory()[0] < x.nbytes
        finally:
            tracemalloc.stop()
            gc.enable()
