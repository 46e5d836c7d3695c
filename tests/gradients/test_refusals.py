"""A gradient is never dropped in silence."""

import numpy as np
import pytest
from gradients.support import agree, gradient, launching, zeros

from lanewise import cuda, diff, errors, float64, int64, vec
from lanewise._ir.primitives import PRIMITIVES
from lanewise._passes.gradients import partials

X = np.array([2.0, 3.0, 1.5])


def test_every_primitive_on_floats_has_a_rule_or_a_refusal():
    known = [*partials.DIFFERENTIABLE, *partials.STEPPED, *partials.REFUSED]
    assert sorted(known) == sorted(name for name, each in PRIMITIVES.items() if "float" in each.kinds)


def through_bits(x, y):
    y[0] = vec.bitcast(vec.bitcast(x[0], cuda.uint64) >> 1, float64)  # here


def through_a_view(x, y):
    y[0] = x.view(np.int64)[0] * 1e-18  # here


def through_a_maximum(x, y):
    cuda.atomic.max(y, 0, x[0])  # here


def through_a_swap(x, y):
    cuda.atomic.cas(y, 0, 0.0, x[0])  # here


def through_an_old_value(x, y):
    y[0] = cuda.atomic.add(x, 0, 1.0)  # here


@pytest.mark.parametrize(
    "body", [through_bits, through_a_view, through_a_maximum, through_a_swap, through_an_old_value]
)
def test_what_has_no_gradient_is_an_error_at_its_line(body):
    for transform in (lambda f: diff.vjp(f, X), lambda f: diff.jvp(f, [X], [X])):
        with pytest.raises(errors.TypingError, match=r"no gradient(.|\n)*# here"):
            transform(launching(body))


def test_a_lock_has_only_forward_mode():
    @cuda.jit
    def kernel(x, y, lock):
        while cuda.atomic.cas(lock, 0, 0, 1):  # here
            pass
        y[0] += x[cuda.blockIdx.x] ** 2
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    def function(x):
        kernel[3, 1](x, y := zeros(1), zeros(1, dtype=np.int32))
        return y

    with pytest.raises(errors.TypingError, match=r"lock(.|\n)*# here"):
        diff.vjp(function, X)
    assert diff.jvp(function, [X], [np.ones(3)])[1][0] == 2 * X.sum()


def test_a_refusal_counts_only_if_it_reaches_the_output():
    @cuda.jit
    def kernel(x, y, largest, keys):
        cuda.atomic.max(largest, 0, x[0])
        keys[0] = vec.bitcast(x[1], int64)
        y[0] = x[0] * x[1] if vec.bitcast(x[2], int64) > 0 else 0

    def function(x, scales=False):
        kernel[1, 1](x, y := zeros(1), largest := zeros(1), zeros(1, dtype=np.int64))
        return launching(lambda a, b, out: out.fill(a[0] / b[0]))(y, largest) if scales else y

    agree(function, X)
    with pytest.raises(errors.TypingError, match=r"atomic\.max"):
        diff.vjp(function, X, True)


def test_stop_lets_a_value_through_anything():
    def body(x, y):
        y[0] = (
            vec.bitcast(vec.bitcast(diff.stop(x[1]), int64), float64)
            * x[0]
            * diff.stop(cuda.float64x2(x[0], x[2])).y
        )

    np.testing.assert_allclose(gradient(launching(body), X), [4.5, 0, 0])
    scaled = launching(lambda x, by, y: y.fill(x[0] * by))
    np.testing.assert_allclose(gradient(lambda x: scaled(x, diff.stop(x)[1]), X), [3, 0, 0])


@cuda.jit
def double(x, y):
    y[0] = 2 * x[0]


@pytest.mark.parametrize(
    "escape",
    [
        lambda x: x.copy_to_host(),
        lambda x: x[0],
        np.asarray,
        lambda x: x.__cuda_array_interface__,
        lambda x: x.__dlpack__(),
        lambda x: double[1, 1](x, np.zeros(1)),
        lambda x: double[1, 1](x, cuda.mapped_array(1)),
        lambda x: cuda.reduce(lambda a, b: a + b)(x),
        lambda x: x.view(np.int64).copy_to_host(),
        lambda x: diff.vjp(lambda y: y, x),
    ],
)
def test_a_gradient_cannot_leave_for_the_host(escape):
    with pytest.raises((TypeError, errors.UnsupportedError), match=r"gradient|differentiated"):
        diff.vjp(lambda x: [escape(x), x][1], X)


def test_memory_that_was_shared_beforehand_cannot_get_a_gradient():
    def function(x):
        y = zeros(1)
        assert y.__cuda_array_interface__
        double[1, 1](x, y)
        return y

    with pytest.raises(TypeError, match="lose its gradient"):
        diff.vjp(function, X)


def test_mistaken_outputs_and_seeds():
    with pytest.raises(TypeError, match="must return a device array"):
        diff.vjp(lambda x: 1.0, X)
    with pytest.raises(ValueError, match=r"seed has the shape \(2,\)"):
        diff.vjp(lambda x: x, X)[1](np.ones(2))
    with pytest.raises(TypeError, match="tuple of as many"):
        diff.vjp(lambda x: (x, x), X)[1](X)
    with pytest.raises(TypeError, match="takes no tangent"):
        diff.jvp(lambda x, k: x, (X, 2.0), (X, 1.0))


def test_nor_can_memory_that_was_shared_before_the_function_began():
    y = zeros(1)
    assert y.__cuda_array_interface__
    with pytest.raises(TypeError, match="lose its gradient"):
        diff.vjp(lambda x: [double[1, 1](x, y), y][1], X)


def test_the_floats_of_records_cannot_be_read_as_their_integers():
    records = np.array([(1.5, 2)], [("size", "f8"), ("count", "i8")])
    scaled = launching(lambda a, b, y: y.fill(a[0] * b[0]))
    assert gradient(lambda r: scaled(r["size"], r["count"]), records).tolist() == [(2, 0)]
    with pytest.raises(errors.TypingError, match="bits have no gradient"):
        diff.vjp(lambda r: scaled(r["size"], r.view(np.int64)), records)


def test_floats_that_are_overwritten_as_bytes():
    def function(x, count):
        x.view(np.uint8)[:count] = 0
        return x

    assert not gradient(function, X, 24).any()
    with pytest.raises(errors.TypingError, match="bits have no gradient"):
        diff.vjp(function, X, 8)


def test_a_launch_that_failed_leaves_no_gradient():
    @cuda.jit(boundscheck=True)
    def kernel(x, y):
        y[0] = 2 * x[0]
        y[x.size] = 0

    def function(x):
        with pytest.raises(IndexError):
            kernel[1, 1](x, y := zeros(1))
        return y

    with pytest.raises(errors.TypingError, match="stopped with an error"):
        diff.vjp(function, X)
