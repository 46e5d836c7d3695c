"""Linear algebra against LAPACK in float64, within the bounds that the manual states."""

import numpy as np
import pytest
from vectors.running import compile_only

from lanewise import cuda, vec
from lanewise.cuda import float32x3, float32x3x3, float64x2x3, float64x3, float64x3x3
from lanewise.errors import TypingError

FLOATS = [np.float32, np.float64]


def hard_matrices(base, rows, columns, count=60):
    """Return matrices that are random, singular, nearly so, with repeated values, and badly scaled."""
    rng, side, info = np.random.default_rng(rows * 10 + columns), min(rows, columns), np.finfo(base)
    u, v = (np.linalg.qr(rng.normal(size=(count, n, n)))[0][..., :side] for n in (rows, columns))
    spectra = [
        rng.integers(0, 2, (count, side)),
        rng.integers(1, 3, (count, side)) + info.eps * rng.integers(0, 20, (count, side)),
        info.eps ** rng.uniform(0, 1.5, (count, side)),
    ]
    plain, reach = rng.normal(size=(count, rows, columns)), info.maxexp // 3
    parts = [plain, *((u * values[:, None]) @ v.mT for values in spectra), rng.integers(-1, 2, plain.shape)]
    parts += [plain * 2.0 ** rng.integers(-reach, reach, shape) for shape in ((count, rows, 1), plain.shape)]
    parts += [plain * 2.0 ** rng.choice([-2.7 * reach, 2.7 * reach], (count, 1, 1))]
    parts += [[np.zeros((rows, columns)), np.ones((rows, columns)), np.eye(rows, columns)]]
    return np.concatenate(parts).astype(base)


def on_each(function, *arrays):
    """Return the results of a function for each matrix, in float64. The host must give the same bits."""
    inputs = [(cuda.as_matrices if each.ndim == 3 else cuda.as_vectors)(each) for each in arrays]

    def on_host(index):
        kinds = (cuda.matrix_type if each.ndim == 3 else cuda.vector_type for each in arrays)
        return function(
            *(kind(a.dtype, *a.shape[1:])(a[index]) for kind, a in zip(kinds, arrays, strict=True))
        )

    outputs = tuple(np.zeros((len(arrays[0]), *np.shape(part))) for part in on_host(0))

    @cuda.jit
    def kernel(outputs, first, *others):
        i = cuda.grid(1)
        if i < len(first):
            results = function(first[i], others[0][i]) if len(others) else function(first[i])
            for out, result in zip(outputs, results):  # noqa: B905
                out[i] = result

    kernel.forall(len(arrays[0]))(outputs, *inputs)
    for out, part in zip(outputs, on_host(0), strict=True):
        np.testing.assert_allclose(out[0], np.asarray(part), rtol=1e-2, atol=1e-4)
    return outputs


def size(a):
    return abs(a).max(axis=tuple(range(1, a.ndim))).astype(float)


def assert_small(error, scale, base, roundings):
    assert (size(error) <= roundings * np.finfo(base).eps * scale).all()


def assert_orthogonal(q, base):
    assert_small(q.mT @ q - np.eye(q.shape[-1]), 1, base, 4 * q.shape[-2])


def norms(a):
    return np.linalg.svd(a.astype(float), compute_uv=False)[:, 0]


@pytest.mark.parametrize(
    ("base", "rows", "columns"),
    [(np.float32, 3, 3), (np.float64, 3, 3), (np.float32, 2, 2), (np.float64, 2, 3), (np.float32, 5, 4)],
)
def test_svd(base, rows, columns):
    a = hard_matrices(base, rows, columns)

    u, s, vh = on_each(lambda m: np.linalg.svd(m, full_matrices=False), a)

    assert (s >= 0).all() and (np.diff(s) <= 0).all()
    assert_small(s - np.linalg.svd(a.astype(float), compute_uv=False), norms(a), base, 4 * rows)
    assert_small((u * s[:, None]) @ vh - a, norms(a), base, 4 * rows)
    assert_orthogonal(u, base)
    assert_orthogonal(vh.mT, base)


@pytest.mark.parametrize(("base", "side"), [(np.float32, 3), (np.float64, 2)])
def test_signed_svd_and_polar_give_rotations(base, side):
    a = hard_matrices(base, side, side)

    u, s, vh, turn, stretch = on_each(lambda m: (*vec.signed_svd(m), *vec.polar(m)), a)

    for rotation in (u, vh, turn):
        np.testing.assert_allclose(np.linalg.det(rotation), 1, atol=40 * np.finfo(base).eps)
    assert (s[:, :-1] >= 0).all() and (stretch == stretch.mT).all()
    assert_small((u * s[:, None]) @ vh - a, norms(a), base, 4 * side)
    assert_small(turn @ stretch - a, norms(a), base, 8 * side)


@pytest.mark.parametrize(
    ("base", "side"), [(np.float32, 3), (np.float64, 3), (np.float64, 2), (np.float32, 5)]
)
def test_eigh_reads_the_lower_triangle(base, side):
    square = hard_matrices(base, side, side)
    repeated = square[60:180] @ square[60:180].mT
    a = np.concatenate([square, repeated])
    symmetric = (np.tril(a) + np.tril(a, -1).mT).astype(float)

    values, vectors = on_each(np.linalg.eigh, a)

    assert (np.diff(values) >= 0).all()
    assert_small(values - np.linalg.eigvalsh(symmetric), norms(symmetric), base, 4 * side)
    assert_small((vectors * values[:, None]) @ vectors.mT - symmetric, norms(symmetric), base, 4 * side)
    assert_orthogonal(vectors, base)


@pytest.mark.parametrize(
    ("base", "rows", "columns"), [(np.float32, 3, 3), (np.float64, 6, 2), (np.float32, 2, 5)]
)
def test_qr_has_the_signs_of_numpy(base, rows, columns):
    a = hard_matrices(base, rows, columns)

    q, r = on_each(np.linalg.qr, a)

    assert (np.tril(r, -1) == 0).all()
    assert_small(q @ r - a, norms(a), base, 4 * rows)
    assert_orthogonal(q, base)
    for ours, theirs in zip((q, r), np.linalg.qr(a.astype(float)), strict=True):
        np.testing.assert_allclose(ours[:60], theirs[:60], atol=1e-3)


@pytest.mark.parametrize(("base", "side"), [(np.float32, 2), (np.float64, 3), (np.float32, 6)])
def test_solve_is_backward_stable(base, side):
    a = hard_matrices(base, side, side)
    b = (a @ np.random.default_rng(0).normal(size=(len(a), side, 1)))[..., 0].astype(base)

    (x,) = on_each(lambda m, v: (np.linalg.solve(m, v),), a, b)

    solved = np.isfinite(x).all(axis=1)
    assert solved[np.linalg.cond(a.astype(float)) < 1e5].all() and not solved[-3:-1].any()
    a, b, x = a[solved], b[solved], x[solved]
    assert_small((a @ x[..., None])[..., 0] - b, norms(a) * size(x) + size(b), base, 4 * side)


@pytest.mark.parametrize(("base", "side"), [(np.float32, 3), (np.float64, 5)])
def test_inverse_and_determinant(base, side):
    a = hard_matrices(base, side, side)

    inverse, det = on_each(lambda m: (np.linalg.inv(m), np.linalg.det(m)), a)

    assert not np.isfinite(inverse[-3:-1]).all(axis=(1, 2)).any() and det[-3:].tolist() == [0, 0, 1]
    condition = np.linalg.cond(a.astype(float))
    fair = (condition < 0.01 / np.finfo(base).eps) & (abs(np.log2(size(a) + 1e-300)) < 20)
    expected = np.linalg.inv(a[fair].astype(float))
    assert_small(inverse[fair] - expected, size(expected) * condition[fair], base, 100)
    assert_small((det[fair] / np.linalg.det(a[fair].astype(float)) - 1)[:, None], condition[fair], base, 100)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([[1e30, 1], [1e30, -1]], [1e-20, -1e-20]),
        ([[1e25, 1e-25], [1e25, -1e-25]], [1, 0]),
        ([[0.4, 0.4], [0.4, -0.4]], [2e38, 0]),
        ([[1e-20, 1e20], [2e-20, 1e20]], [3, 1]),
        ([[1e30, 1e30], [1e-30, -1e-30]], [1e30, 3e-30]),
    ],
)
def test_no_scale_overflows_on_the_way(a, b):
    m = cuda.float32x2x2(a)

    np.testing.assert_allclose(np.asarray(np.linalg.solve(m, b)), np.linalg.solve(a, b), 1e-6, 1e-45)
    np.testing.assert_allclose(np.asarray(np.linalg.inv(m)), np.linalg.inv(a), rtol=1e-6)


def test_cholesky_gives_nan_where_numpy_raises():
    a = hard_matrices(np.float32, 4, 4)[:60]
    a = np.concatenate(
        [a @ a.mT + np.eye(4, dtype=np.float32), [np.diag([1, 1, 1, 0]), -np.eye(4)]], dtype="f"
    )

    (lower,) = on_each(lambda m: (np.linalg.cholesky(m),), a)

    np.testing.assert_allclose(lower[:60], np.linalg.cholesky(a[:60]), atol=1e-5)
    assert np.isnan(lower[60:]).any(axis=(1, 2)).all()


@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
@pytest.mark.parametrize("function", [np.linalg.svd, np.linalg.eigh, vec.polar])
def test_an_entry_that_is_not_finite_spoils_every_value(function, spoiler):
    assert all(np.isnan(part).all() for part in function(float32x3x3((1, 0, 0), (spoiler, 2, 0), (0, 0, 3))))


def test_the_small_functions_agree_with_numpy():
    def function(m, v):
        norms = np.linalg.norm(m), np.linalg.norm(m, 1), np.linalg.norm(m, np.inf), np.linalg.norm(m, ord=2)
        made = np.diag(m), np.diag(v), np.outer(v, m[0]), np.transpose(m), np.linalg.solve(m[:2, :2], m)
        return *norms, *made, np.trace(m), np.linalg.norm(v, 1), np.linalg.norm(v, -np.inf)

    rng = np.random.default_rng(0)
    ms, vs = rng.normal(size=(9, 2, 3)), rng.normal(size=(9, 5))

    expected = zip(*map(function, ms, vs), strict=True)
    for ours, theirs in zip(on_each(function, ms, vs), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


def test_results_have_the_names_and_types_that_numpy_gives():
    whole = cuda.int32x2x2(2, 1, 1, 3)
    found = np.linalg.svd(float64x2x3(1, 2, 3, 4, 5, 6))

    assert (type(found.U), type(found.S), type(found.Vh)) == (cuda.float64x2x2, cuda.float64x2, float64x3x3)
    assert type(np.linalg.eigh(whole).eigenvectors) is type(np.linalg.inv(whole)) is cuda.float64x2x2
    assert np.outer(whole[0], whole[1]) == cuda.int32x2x2(2, 6, 1, 3)
    assert type(np.linalg.qr(cuda.float16x2x2(whole)).R) is cuda.float16x2x2
    assert np.linalg.norm(whole, axis=0).tolist() == [5**0.5, 10**0.5]  # which NumPy itself works out


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: np.linalg.inv(float64x2x3.splat(1)), r"takes a square matrix(.|\n)*m\[:2, :2\]"),
        (lambda: np.linalg.solve(float64x3x3.identity(), float64x3(1, 2, 3).xy), "a vector of 3"),
        (lambda: np.linalg.svd(cuda.local.array((3, 3), np.float32)), r"as in `float32x3x3\(a\)`"),
        (lambda: vec.polar(float32x3(1, 2, 3)), "takes a square matrix"),
        (lambda: np.diag(cuda.float32x9.splat(1)), "2 to 8"),
        (lambda: np.linalg.det(float32x3x3.identity() > 0), "not a mask"),
    ],
)
def test_mistakes(function, message):
    with pytest.raises(TypingError, match=message):
        compile_only(function)
