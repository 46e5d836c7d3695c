"""Small matrices, against NumPy."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from vectors.running import check_both

from lanewise import cuda, vec
from lanewise.cuda import (
    float32x2,
    float32x2x2,
    float32x2x3,
    float32x3,
    float32x3x2,
    float32x3x3,
    float32x4x4,
)

M = float32x2x3(1, 2, 3, 4, 5, 6)
TABLE = np.arange(6).reshape(2, 3)
SHAPES = list(itertools.product((2, 3, 4), repeat=2))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: float32x2x3(float32x3(1, 2, 3), (4, 5, 6)), M),
        (lambda: float32x2x3(TABLE) + 1, M),
        (lambda: float32x2x3(TABLE[0], TABLE[1]) + 1, M),
        (lambda: float32x2x3(((1, 2, 3), (4, 5, 6))), M),
        (lambda: cuda.float64x2x3(M), cuda.float64x2x3(1, 2, 3, 4, 5, 6)),
        (lambda: float32x2x3.identity(), float32x2x3(1, 0, 0, 0, 1, 0)),
        (lambda: M[-1] + M[0, 1] + M[1][0] + len(M), float32x3(12, 13, 14)),
        (lambda: M[:, 2] + M[0, :2], float32x2(4, 8)),
        (lambda: M.T, float32x3x2(1, 4, 2, 5, 3, 6)),
        (lambda: M @ (1, 0, 0) + M @ M[0], float32x2(15, 36)),
        (lambda: M @ TABLE[0], cuda.float64x2(8, 17)),
        (lambda: cuda.boolx2(M == M * 1, M != -M), cuda.boolx2(True, True)),
        (lambda: vec.outer(cuda.int32x2(1, 2), cuda.int32x2(3, 4)), cuda.float64x2x2(3, 4, 6, 8)),
        (lambda: vec.inverse(float32x2x2(1, 2, 2, 4)), float32x2x2(np.inf, -np.inf, -np.inf, np.inf)),
    ],
)
def test_kernel_and_host_give(function, expected):
    check_both(function, expected)


def algebra(m, n, v, w):
    return m @ v, w @ m, m @ n.T, (m + n) * n - 2 * m / 4 + -m, vec.outer(w, v)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.sampled(2)
def test_products_and_arithmetic(rows, columns):
    @cuda.jit
    def kernel(m, n, v, w, out):
        i = cuda.grid(1)
        out[0][i], out[1][i], out[2][i], out[3][i], out[4][i] = algebra(m[i], kind(n[i]), v[i], w[i])

    rng, base = np.random.default_rng(rows), ("float32", "float64")[(rows + columns) % 2]
    kind = getattr(cuda, f"{base}x{rows}x{columns}")
    m, n = rng.integers(-9, 9, (2, 5, rows, columns)).astype(base)  # whole numbers: every result is exact
    v, w = n[:, 0].copy(), m[:, :, 0].copy()
    expected = [
        np.einsum("kij,kj->ki", m, v),
        np.einsum("ki,kij->kj", w, m),
        m @ n.mT,
        (m + n) * n - 2 * m / 4 - m,
        np.einsum("ki,kj->kij", w, v),
    ]
    out = tuple(map(np.zeros_like, expected))
    kernel[1, 5](m.reshape(5, -1).view(kind.dtype)[:, 0], n, cuda.as_vectors(v), cuda.as_vectors(w), out)
    on_host = algebra(kind(m[0]), kind(n[0]), kind(n[0])[0], kind(m[0])[:, 0])
    for got, first, wanted in zip(out, on_host, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.asarray(first), wanted[0], strict=True)


@pytest.mark.parametrize("base", ["float32", "float64"])
@pytest.mark.parametrize("side", [2, 3, 4])
@pytest.mark.sampled(2)
def test_det_and_inverse(side, base):
    @cuda.jit
    def kernel(a, inverses, determinants):
        m = kind(a[cuda.grid(1)])
        inverses[cuda.grid(1)], determinants[cuda.grid(1)] = vec.inverse(m), vec.det(m)

    kind = getattr(cuda, f"{base}x{side}x{side}")
    a = (np.random.default_rng(side).uniform(-1, 1, (20, side, side)) + 3 * np.eye(side)[::-1]).astype(base)
    a[0, -1] = a[0, -2]
    inverses, determinants, tolerance = np.zeros_like(a), np.zeros(20, base), 16 * np.finfo(base).eps
    kernel[1, 20](a, inverses, determinants)
    assert determinants[0] == 0
    assert not np.isfinite(inverses[0]).any()
    np.testing.assert_allclose(determinants[1:], np.linalg.det(a[1:]), rtol=tolerance)
    np.testing.assert_allclose(inverses[1:], np.linalg.inv(a[1:]), atol=tolerance)
    np.testing.assert_array_equal(vec.inverse(kind(a[1])), inverses[1])


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_inverse_does_not_overflow_on_the_way(scale):
    turn = np.array([[0, -2, 0, 1], [1, 0, 0, 2], [0, 0, 4, 3], [0, 0, 0, 1]])
    for matrix in (turn * scale, turn * [1, 1, 1, scale], turn * [[scale], [scale], [1], [1]]):
        np.testing.assert_allclose(vec.inverse(float32x4x4(matrix)), np.linalg.inv(matrix), rtol=1e-6)


def exact_det(rows):
    rests = ([row[:j] + row[j + 1 :] for row in rows[1:]] for j in range(len(rows)))
    return (
        sum((-1) ** j * Fraction(rows[0][j]) * exact_det(rest) for j, rest in enumerate(rests)) if rows else 1
    )


def exact_inverse(a):
    places = range(len(a))
    minors = [[exact_det(np.delete(np.delete(a, j, 0), i, 1).tolist()) for j in places] for i in places]
    return (np.array(minors) * (-1) ** np.add.outer(places, places) / exact_det(a.tolist())).astype(float)


@pytest.mark.parametrize(("side", "base"), [(2, "float32"), (3, "float32"), (4, "float32"), (4, "float64")])
def test_ill_conditioned_matrices_keep_their_digits(side, base, rng):
    @cuda.jit
    def kernel(a, inverses, determinants):
        m = kind(a[cuda.grid(1)])
        inverses[cuda.grid(1)], determinants[cuda.grid(1)] = vec.inverse(m), vec.det(m)

    kind, eps = getattr(cuda, f"{base}x{side}x{side}"), float(np.finfo(base).eps)
    u, v = np.linalg.qr(rng.normal(size=(2, 30, side, side)))[0]
    small = np.arange(side) >= rng.integers(1, side, (30, 1, 1))
    a = (u * np.where(small, eps ** np.linspace(0, 0.6, 30)[:, None, None], 1) @ v).astype(base)
    inverses, determinants = np.zeros_like(a), np.zeros(30, base)
    kernel[1, 30](a, inverses, determinants)
    for matrix, inverse, determinant in zip(a, inverses, determinants, strict=True):
        expected, bound = exact_inverse(matrix), 100 * eps + (eps * np.linalg.cond(matrix)) ** 2
        assert abs(inverse - expected).max() <= bound * abs(expected).max()
        assert abs(float(determinant) / exact_det(matrix.tolist()) - 1) <= bound
    assert (vec.inverse(kind(a[-1])), vec.det(kind(a[-1]))) == (kind(inverses[-1]), determinants[-1])


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        (float32x3x3(1, 2, 3, 4, 5, 6, 7, 8, 9), 0),
        (float32x2x2(4097, 4096, 4098, 4097), 1),
        (float32x3x3(np.diag([2.0**-100, 2.0**100, 2.0**100])), 2.0**100),
        (float32x3x3(np.diag([2.0**100, 3 * 2.0**-75, 2.0**-75])), 3 * 2.0**-50),
        (float32x2x2(np.inf, 0, 0, -1), -np.inf),
    ],
)
def test_det_survives_cancellation_and_extreme_scales(matrix, expected):
    check_both(lambda: float32x2.splat(vec.det(matrix)), float32x2.splat(expected))


def test_matrices_are_values_in_kernels():
    @cuda.jit
    def kernel(out, given, i, j):
        m = given
        m[i, j] = given[j, i] * 10
        m[0] = m[i]
        m[j].x = -1
        m[:, 0] += 100
        out[0] = m
        m @= float32x3x3.identity() * 2
        out[1] = given
        out[1] += m
        out[1][0, 0] = 0

    out = np.zeros(2, float32x3x3.dtype)
    start = np.arange(9).reshape(3, 3)
    kernel[1, 1](out, float32x3x3(start), 1, -1)
    changed = np.array([[103, 4, 70], [103, 4, 70], [99, 7, 8]])
    np.testing.assert_array_equal(cuda.as_scalars(out), [changed, (start + 2 * changed) * (start > 0)])


def test_the_shape_of_an_array_is_checked():
    @cuda.jit
    def kernel(a):
        a[0] = float32x3x3.identity()

    with pytest.raises(ValueError, match=r"3x3 matrix: its shape is \(3, 2\)"):
        kernel[1, 1](np.zeros((1, 3, 2)))
        cuda.synchronize()
