"""The derivative of each function, against mpmath or differences, special cases included."""

import cmath
import math

import mpmath
import numpy as np
import pytest
from gradients.support import agree, gradient, launching, randoms

from lanewise import cuda, diff, vec
from lanewise.cuda import (
    float32x3x3,
    float64quat,
    float64x3,
    float64x3x2,
    float64x3x3,
    float64x5x5,
    libdevice,
)

REAL = {
    **{
        getattr(math, name): getattr(mpmath, name)
        for name in [
            "sqrt",
            "cbrt",
            "exp",
            "expm1",
            "log",
            "log10",
            "log1p",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
            "sinh",
            "cosh",
            "tanh",
            "asinh",
            "atanh",
            "erf",
            "erfc",
            "gamma",
        ]
    },
    math.exp2: lambda x: 2**x,
    math.log2: lambda x: mpmath.log(x, 2),
    math.lgamma: mpmath.loggamma,
    libdevice.sinpi: mpmath.sinpi,
    libdevice.cospi: mpmath.cospi,
    libdevice.erfinv: mpmath.erfinv,
    libdevice.erfcinv: lambda x: mpmath.erfinv(1 - x),
    libdevice.normcdf: mpmath.ncdf,
    libdevice.normcdfinv: lambda x: mpmath.sqrt(2) * mpmath.erfinv(2 * x - 1),
    libdevice.erfcx: lambda x: mpmath.exp(x * x) * mpmath.erfc(x),
    (lambda x: math.acosh(x + 1)): lambda x: mpmath.acosh(x + 1),
    (lambda x: math.gamma(x - 3)): lambda x: mpmath.gamma(x - 3),
    (lambda x: x**x + math.atan2(x, 1 - x) * math.hypot(x, 2)): lambda x: (
        x**x + mpmath.atan2(x, 1 - x) * mpmath.hypot(x, 2)
    ),
    (lambda x: math.fmod(5.1, x) * math.remainder(x, 0.4) * math.copysign(x, -1)): lambda x: (
        (5.1 - 13 * x) * (x - 0.4) * -x
    ),
    (lambda x: math.frexp(x * x)[0] + math.ldexp(x, 3) + math.nextafter(x, 1) + x % 0.3): lambda x: (
        4 * x * x + 10 * x
    ),
}


def test_first_and_second_derivatives_of_real_functions():
    functions, found = tuple(REAL), np.zeros((len(REAL), 2))

    @cuda.jit
    def kernel(x, out):
        for k, function in enumerate(functions):
            out[k] = diff.grad(function)(x), diff.grad(diff.grad(function))(x)

    kernel[1, 1](0.375, found)
    expected = [[float(mpmath.diff(each, 0.375, order)) for order in (1, 2)] for each in REAL.values()]
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_complex_functions_on_and_off_the_axes():
    names = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh atanh".split()  # noqa: SIM905
    functions = *(getattr(cmath, name) for name in names), lambda z: cmath.acosh(z + 1), lambda z: z**z
    functions += lambda z: cmath.log(2j, z + 1), lambda z: cmath.rect(*cmath.polar(z))
    points, found = np.array([0.5, 0.3j, 0.2 - 0.6j]), np.zeros((3, len(functions), 2), complex)

    @cuda.jit
    def kernel(points, out):
        i = cuda.grid(1)
        for k, function in enumerate(functions):
            out[i, k] = diff.jacobian(function)(points[i])

    kernel[1, 3](points, found)
    slopes = np.array([[(f(z + 1e-6) - f(z - 1e-6)) / 2e-6 for f in functions] for z in points])
    np.testing.assert_allclose(found, np.stack([slopes.conj(), 1j * slopes.conj()], -1), atol=1e-8)


def test_kinks_and_ties():
    def body(x, y):
        v = float64x3(x[0], x[0], x[0])
        y[0] = abs(x[0]) + vec.length(v) + vec.normalize(v).x + math.hypot(x[0], x[0]) + x[0] ** (x[1] + 1)
        y[0] += max(x[1], x[2]) + 10 * np.fmin(x[1], x[2]) + 100 * np.logaddexp(x[1], x[2])

    assert gradient(launching(body), np.array([0.0, 1, 1])).tolist() == [0, 61, 50]


def stored(function, type):
    """Return a function of an array, which stores all the numbers that `function` makes of one value."""

    def body(x, y):
        at = 0
        for part in function(x.view(type)[0]):
            for number in _numbers(part):
                y[at], at = number, at + 1

    return launching(body, 64)


def _numbers(part):
    return part if len(part.shape) == 1 else [number for row in part for number in row]


MATRICES = {
    "inverse": (lambda m: (np.linalg.inv(m), np.linalg.solve(m, m[0] + 1) * np.linalg.det(m)), float64x3x3),
    "cholesky": (lambda m: (np.linalg.cholesky(m @ m.T),), float64x3x3),
    "qr": (lambda m: np.linalg.qr(m, "complete"), float64x3x2),
    "svd": (np.linalg.svd, float64x3x2),
    "signed_svd": (vec.signed_svd, float64x3x3),
    "polar": (vec.polar, float64x3x3),
    "eigh": (np.linalg.eigh, float64x3x3),
}


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.sampled(3)
def test_linear_algebra(name):
    function, type = MATRICES[name]
    agree(stored(function, type), randoms(type.dtype.itemsize // 8))


def test_decompositions_of_the_identity():
    def turn(m):
        u, _, vh = np.linalg.svd(m)
        return (u @ vh)[0, 1]

    def product(m):
        q, r = np.linalg.qr(m)
        return (q @ r)[2, 0] + q[1, 0]

    unit, skew = float64x3x3.identity(), np.array([[0, 0.5, 0], [-0.5, 0, 0], [0, 0, 0]])
    np.testing.assert_allclose(diff.grad(turn)(unit), skew)
    np.testing.assert_allclose(diff.grad(product)(unit), [[0, 0, 0], [1, 0, 0], [1, 0, 0]])
    near = float32x3x3(np.eye(3) + 1e-5 * randoms(3, 3))
    np.testing.assert_allclose(diff.grad(lambda m: vec.polar(m)[0][0, 1])(near), skew, atol=3e-5)


def clipped(m):
    u, s, vh = np.linalg.svd(m, full_matrices=False)
    return (u @ np.diag(np.clip(s, 0.5, 1.5) * s * (s @ s)) @ vh,)


def exponential(m):
    values, vectors = np.linalg.eigh(m)
    return (vectors @ np.diag(np.exp(values)) @ vectors.T,)


@pytest.mark.parametrize(
    ("function", "type"), [(clipped, float64x3x3), (clipped, float64x3x2), (exponential, float64x3x3)]
)
@pytest.mark.sampled(3)
def test_functions_of_a_matrix_whose_values_repeat(function, type):
    launch, turn = stored(function, type), np.linalg.qr(randoms(3, 3))[0]
    for diagonal in ([1, 1, 1], [2, 2, 0.7], [1.2, 0, 0]):
        m = turn @ np.diag(diagonal) @ turn.T if type is float64x3x3 else (turn * diagonal)[:, :2]
        agree(launch, m.ravel().copy(), exact=1e-6)
    found = diff.grad(lambda m: function(m)[0][1, 0])(float32x3x3.identity())
    np.testing.assert_allclose(found[1][0], math.e if function is exponential else 4.5, rtol=2e-3)


def test_the_determinant_of_a_singular_matrix():
    m = randoms(5, 5) * [0, 1, 1, 1, 1]
    expected = [np.linalg.det(np.column_stack([row, m[:, 1:]])) for row in np.eye(5)]
    np.testing.assert_allclose(np.array(diff.grad(np.linalg.det)(float64x5x5(m)))[:, 0], expected)


@pytest.mark.parametrize("scale", [0, 1])
def test_rotations(scale):
    def rotations(v):
        q = float64quat.from_rotvec(v)
        return (
            q.to_rotvec(),
            q.to_matrix(),
            vec.slerp(q, float64quat.from_euler("xyz", v + 1), 0.3).to_rotvec(),
        )

    agree(stored(rotations, float64x3), scale * randoms(3))


@pytest.mark.parametrize("size", [0, 1e-300, 1e200])
def test_a_linear_system_whatever_the_size_of_its_right_side(size):
    m = randoms(3, 3)
    found = diff.jacobian(np.linalg.solve, 1)(float64x3x3(m), float64x3(size, 0, 0))
    np.testing.assert_allclose(found, np.linalg.inv(m))


def test_the_determinant_of_a_small_matrix_with_a_line_of_zeros():
    m = randoms(3, 3) * [0, 1, 1]
    np.testing.assert_allclose(np.array(diff.grad(vec.det)(float64x3x3(m)))[:, 0], np.cross(*m.T[1:]))
    np.testing.assert_allclose(diff.grad(vec.det)(float64x3x3(m.T))[0], np.cross(*m.T[1:]))


def test_remainders_that_are_zero():
    both = diff.jacobian(lambda x: (x % 2.0, x % -2.0, math.modf(x)[0]))
    assert [both(x) for x in (-4.0, 0.0, 4.0)] == [(1, 1, 1)] * 3


def test_an_overflow_on_the_way_to_a_level_result():
    level = diff.jacobian(lambda x: (1 / (1 + math.exp(x)), math.exp(-math.exp(x)), math.tanh(math.exp(x))))
    assert level(1000.0) == (0, 0, 0)


def test_second_derivatives_where_a_formula_changes():
    def variance(x):
        a = cuda.local.array(2, np.float64)
        a[0], a[1] = x, 1
        return a.var()

    def turned(angle):
        ends = float64quat(0, 0, 0, 1), float64quat(0, 0, math.sin(angle), math.cos(angle))
        return vec.slerp(*ends, 0.25).w

    def second(function, x):
        return diff.grad(diff.grad(function))(x)

    assert second(lambda x: np.logaddexp(x, 1.0), 1.0) == 0.25
    assert second(variance, 1.0) == 0.5
    assert second(lambda x: (complex(x, 0) ** complex(2, 0)).real, 0.0) == 2
    for angle in (0.0, 1e-7, 1e-3, 0.01):
        assert second(turned, angle) == pytest.approx(-math.cos(angle / 4) / 16, rel=1e-7)
