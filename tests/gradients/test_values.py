"""`grad`, `jacobian` and `custom`, in kernels and on the host."""

import math
import pickle

import numpy as np
import pytest
from gradients.support import gradient, launching

from lanewise import cuda, diff, errors, float32, float64, int32, vec
from lanewise.cuda import float32x3, float64x2, float64x2x2, float64x3

P = float64x3(2, 3, 6)


def distance(p):
    return vec.length(p) - 1


def test_in_a_kernel():
    normal_of = diff.grad(distance)

    @cuda.jit
    def kernel(p, scale, normal, slopes, curvature):
        def twist(q):
            return float64x3(q.x * q.y * scale, math.sin(q.z), q.x)

        normal[0] = normal_of(p)
        slopes[0] = diff.jacobian(twist)(p)
        curvature[0] = diff.jacobian(diff.grad(distance))(p)

    normal, (slopes, curvature), unit = np.zeros((1, 3)), np.zeros((2, 1, 3, 3)), np.array(P) / 7
    kernel[1, 1](P, 2.0, normal, slopes, curvature)
    np.testing.assert_allclose(normal[0], unit)
    np.testing.assert_allclose(slopes[0], [[6, 4, 0], [0, 0, math.cos(6)], [1, 0, 0]])
    np.testing.assert_allclose(curvature[0], (np.eye(3) - np.outer(unit, unit)) / 7)


@cuda.struct
class Spring:
    stretch: float64x2
    stiffness: float32
    count: int32


def test_a_gradient_has_the_type_of_its_argument():
    assert diff.grad(distance)(float32x3(0, 3, 4)) == float32x3(0, 0.6, 0.8)
    assert diff.grad(vec.det)(float64x2x2((1, 2), (3, 4))) == float64x2x2((4, -3), (-2, 1))
    energy = diff.grad(lambda s: s.count * s.stiffness * (s.stretch @ s.stretch))
    assert energy(Spring(float64x2(1, 2), 3, 2)) == Spring(float64x2(12, 24), 10, 0)
    assert diff.grad(lambda a, b, z: a[1] * b * abs(z), (2, 0))((1.0, 2.0), 5, 4j) == (10j, (0, 20))
    assert diff.jacobian(lambda t: (t * P, t * t))(3.0) == (P, 6)
    assert pickle.loads(pickle.dumps(diff.grad(distance)))(P) == diff.grad(distance)(P)


def test_loops_branches_and_local_arrays_nest():
    def polynomial(x, count):
        powers = cuda.local.array(8, float64)
        powers[0] = 1
        for k in range(1, count):
            powers[k] = powers[k - 1] * x
            if k == 4:
                return powers[k] + powers[2]
        return 0.0

    second = diff.grad(diff.grad(polynomial))
    assert [second(x, 8) for x in (0.0, 2.0)] == [2, 50]
    assert diff.grad(second)(2.0, 8) == 48
    assert diff.grad(lambda x: x * diff.grad(lambda y: x + y)(x))(5.0) == 1  # the two are not confused


def test_a_launch_is_differentiated_through_a_gradient_in_its_kernel():
    def body(x, y):
        y[0] = diff.grad(distance)(float64x3(x)).x

    unit = np.array(P) / 7
    np.testing.assert_allclose(gradient(launching(body), np.array(P)), (np.eye(3)[0] - unit[0] * unit) / 7)


@diff.custom
def rounded_scaling(v, scale, count):
    return np.floor(v * scale) * count


@rounded_scaling.derivative
def _(v, scale, count):
    return float64x2x2.identity() * (scale * count), v * count, None


def test_a_custom_derivative():
    def body(x, y):
        y[:] = rounded_scaling(float64x2(x[0], x[1]), x[2], 2)

    assert gradient(launching(body, 2), np.array([2.5, 3, 1.5]), seed=[1, 10]).tolist() == [3, 30, 65]
    assert diff.grad(diff.grad(lambda t: rounded_scaling(float64x2(t, 1), t, 2).x))(1.5) == 4
    assert rounded_scaling(float64x2(2.5, 3), 1.5, 2) == float64x2(6, 8)


def forever(x):
    return x if x < 1 else forever(x / 2)


def through_memory(x, spare):
    spare[0] = x * x
    return spare[0]


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (distance, [cuda.int32x3(1, 2, 3)], "cannot differentiate by an argument of `int32x3`"),
        (vec.normalize, [P], "take `diff.jacobian` of it"),
        (forever, [3.0], "calls itself"),
        (through_memory, [3.0, np.zeros(1)], "made outside the function"),
        (lambda x: float(vec.bitcast(x, cuda.int64)), [3.0], "bits have no gradient"),
        (diff.custom(distance), [P], "has no derivative yet"),
    ],
)
def test_refusals(function, arguments, words):
    with pytest.raises(errors.TypingError, match=words):
        diff.grad(function)(*arguments)


@diff.custom
def growth(x, rate=2, *, shift=0.0):
    return math.exp(rate * x) + shift


@growth.derivative
def _(x, rate, *, shift=0.0):
    return rate * growth(x, rate), x * growth(x, rate)


def test_a_custom_derivative_may_call_its_function_and_take_defaults_and_keywords():
    assert growth(0.0, shift=1.0) == 2
    assert diff.grad(diff.grad(diff.grad(growth)))(0.0) == 8
    assert diff.grad(lambda x: growth(rate=x, x=3.0, shift=5 * x))(0.0) == 8
    assert gradient(launching(lambda x, y: y.fill(growth(x[0], 3))), np.zeros(1)) == 3


def test_what_a_custom_derivative_or_a_stop_cannot_cover():
    storing, turned = diff.custom(through_memory), diff.custom(lambda v: v.xy)
    storing.derivative(lambda x, spare: (2 * x, None))
    turned.derivative(lambda v: cuda.float64x3x2((1, 0), (0, 1), (0, 0)))
    with pytest.raises(errors.TypingError, match=r"outer array(.|\n)*spare\[0\] = x"):
        gradient(launching(lambda x, y: y.fill(storing(x[0], y))), np.ones(1))
    with pytest.raises(errors.TypingError, match="returns `float64x3x2`"):
        diff.jacobian(turned)(P)
    with pytest.raises(errors.TypingError, match="values, not memory"):
        gradient(launching(lambda x, y: y.fill(diff.stop((x, 1.0))[0][0])), np.ones(1))
