"""NumPy's functions that need no new array. The same function, run by Python, gives the answer."""

import warnings

import numpy as np
import pytest
from language_support import each, evaluate, pairs

from lanewise import cuda, diff
from lanewise.errors import TypingError

NAN, INF = np.nan, np.inf


def agrees(function, cases, dtype=np.float64):
    """Compare the results for each tuple of arguments, and what the function leaves in its arrays."""

    @cuda.jit(opt=False)  # which spares the time to compile a variant for each layout
    def kernel(out, arguments):
        out[:] = function(*arguments)

    for arguments in cases:
        before = [np.copy(each) for each in arguments]
        with warnings.catch_warnings(action="ignore"):
            expected = np.array(function(*arguments), dtype)
        after = [np.copy(each) for each in arguments]
        for argument, old in zip(arguments, before, strict=True):
            if isinstance(argument, np.ndarray):
                argument[...] = old
        kernel[1, 1](out := np.zeros_like(expected), arguments)
        np.testing.assert_allclose(out, expected, rtol=1e-12, atol=1e-15, err_msg=str(before))
        np.testing.assert_equal(arguments, after)


def test_searching_a_table():
    @cuda.jit
    def kernel(table, x, out):
        i = cuda.grid(1)
        out[i, :2] = np.searchsorted(table, x[i]), table.searchsorted(x[i], side="right")
        out[i, 2:] = np.digitize(x[i], table), np.digitize(x[i], table[::-1], right=True)

    x = np.array([-INF, -1, -0.0, 0.1, 1, 1.5, 2, 7, INF, NAN])
    for entries in ([], [1], [1, 1], [0, 0.1, 1, 1, 1, 2, INF], range(-30, 34)):
        table = np.array(entries[::-1], np.float32)[::-1]
        kernel[1, len(x)](table, x, out := np.zeros((len(x), 4), int))
        expected = np.searchsorted(table, x), np.searchsorted(table, x, "right")
        np.testing.assert_array_equal(
            out.T, [*expected, np.digitize(x, table), np.digitize(x, table[::-1], True)]
        )
    table = np.array([NAN, NAN, 1, 0], np.float32)[::-1]
    kernel[1, len(x)](table, x, out)
    np.testing.assert_array_equal(out.T[:2], [np.searchsorted(table, x), np.searchsorted(table, x, "right")])
    with pytest.raises(ValueError, match="all rise or all fall"):
        kernel[1, 1](np.array([0, 2, 1], np.float32)[::-1], x, out)


def test_interpolating():
    def cases(x, xp, fp):
        return np.interp(x, xp, fp), np.interp(x, xp, fp, -1, right=-2), np.interp(x, (0, 2), (1.0, 5.0))

    tables = ([0, 1, 1, 4], [2, INF, 5, -1]), ([0, 1, 2], [INF, INF, 0]), ([1], [3])
    points = -1.0, 0.0, 0.5, 1.0, 1.5, 4.0, 9.0, NAN
    agrees(cases, [(x, np.array(xp), np.array(fp, float)) for xp, fp in tables for x in points])


def test_the_slope_of_an_interpolation_and_of_sinc():
    def slopes(x):
        line = diff.grad(lambda x: np.interp(x, (0, 2, 3), (1.0, 5.0, 4.0)))
        return (
            line(x),
            line(x + 2),
            diff.grad(lambda x: np.sinc(x))(x),
            diff.grad(lambda x: np.sinc(x))(x - x),
        )

    assert evaluate(slopes, 0.5, count=4) == pytest.approx([2, -1, -4 / np.pi, 0])


def test_reductions():
    def cases(a, m):
        whole = np.nanvar(m), np.nanstd(a), np.ptp(m), np.average(m), np.trace(m), m.trace(1), m.trace(-9)
        tests = 2 in m, NAN in a, 7 not in a, np.isin(2, a), np.array_equal(m, m), np.array_equal(a, m[0])
        close = np.allclose(m, m[0]), np.allclose(a, a, equal_nan=True), np.allclose(2, a, 1)
        folds = sum(a, 0.5), sum(m.flat), max(m.flat), all(m.flat), len(m.flat), next(iter(a))
        return *whole, *tests, *close, *folds, a.argmax(axis=0), a.sum(-1), np.average(a, weights=m[:, 0])

    grid = np.array([[3.0, 2, 0], [1, NAN, 4], [2, 2, 2], [2, 2, 2]])
    views = (grid[::-1, 1], grid[::-1, ::-1]), (grid[2:, 2], grid[2:, :2]), (grid[::2, 0], grid[::2, ::2])
    agrees(cases, views)


def test_result_types():
    def cases(a, f):
        results = (
            *(np.ptp(a), a.sum(dtype=np.int8), np.trace(a), np.average(a), np.nanvar(f), np.nan_to_num(f[0])),
            *(np.average(f, weights=a[0]), np.searchsorted(f, 1), np.take(a, -1), np.isclose(f[0], 1)),
        )
        return [(each.dtype.itemsize, ord(each.dtype.kind), each)[k] for each in results for k in range(3)]

    agrees(cases, [(np.array([[100, 100], [-100, 100]], np.int8), np.array([1, 2], np.float32))])


def test_views():
    def mix(view):
        total = 0
        for place, element in enumerate(view.flat):
            total += (place + 1) * element
        return total + 1000 * view.shape[0] + 10000 * view.ndim

    def cases(m, k):
        a = m[0]
        views = (
            *(np.flip(m), np.flip(m, -1), np.flipud(m), np.fliplr(m), m.swapaxes(0, -1), np.asarray(m)),
            *(
                np.expand_dims(m, (0, -1)),
                np.atleast_2d(a),
                np.atleast_3d(a),
                np.atleast_3d(m),
                m.diagonal(k),
            ),
            *(np.broadcast_to(a, (3, len(a))), np.transpose(m, None), np.real(m)),
        )
        total = 0
        for x, y in np.nditer((m, a)):
            total += x.item() * y[()]
        return *[mix(view) for view in views], total, m.take(k), a[:1].item()

    grid = np.arange(24).reshape(4, 6) ** 2 % 23
    agrees(cases, [(grid[::-1, 1::2], 1), (grid[:2, ::-1], -1), (grid[:, :2], 5), (grid[1:, 2:], -7)])


def test_flags():
    def cases(m, k):
        views = m, m.T, m[:k], m[:, :k], m[:k, ::-1], m[0, ::k]
        return *[view.flags.c_contiguous for view in views], *[view.flags.f_contiguous for view in views]

    agrees(cases, [(np.zeros((2, 3)), k) for k in (1, 3, -3)])


def test_identity_of_arrays():
    def cases(a, b):
        c = a if a[0] else a[1:]
        return a is b, c is a, a is not a[::-1], a is a.reshape(1, -1)

    a = cuda.to_device(np.arange(3))
    assert evaluate(cases, a, a, count=4) == [1, 0, 1, 0]
    assert evaluate(cases, a[1:], cuda.to_device(np.arange(1, 3)), count=4) == [0, 1, 1, 0]


def test_functions_of_one_number():
    def cases(x, y):
        z = complex(x, y)
        tests = np.isposinf(x), np.isneginf(x), np.iscomplex(z), np.isreal(z), np.any(x), np.count_nonzero(z)
        kinds = np.isscalar(x), np.isscalar((x,)), np.iscomplexobj(z), np.isrealobj(x), np.array_equal(x, y)
        close = np.isclose(x, y), np.isclose(x, y, 0, 0, True), np.isclose(z, 1 + 1j, atol=0.5)
        finite = np.nan_to_num(x), np.nan_to_num(z, nan=1, neginf=-2).imag
        return (
            *tests,
            *kinds,
            *close,
            *finite,
            np.sinc(x),
            np.angle(z, deg=True),
            np.log2(z).imag,
            np.round(z, 1).real,
        )

    columns = pairs([0.0, 1e-4, -0.75, 1, 1 + 1e-6, INF, -INF, NAN])
    with warnings.catch_warnings(action="ignore"):
        expected = np.array([cases(x, y) for x, y in zip(*columns, strict=True)], float)
    np.testing.assert_allclose(each(cases, *columns, count=20), expected, rtol=1e-12, atol=1e-15)


def test_complex_numbers_are_ordered_as_in_numpy():
    ufuncs = np.less, np.less_equal, np.greater, np.greater_equal, np.minimum, np.maximum, np.fmin, np.fmax
    w, z = pairs([complex(x, y) for x in (0, 1, NAN) for y in (0, -INF, NAN)])
    found = each(lambda w, z: [ufunc(w, z) for ufunc in ufuncs], w, z, count=8, dtype=complex)
    with np.errstate(invalid="ignore"):
        expected = np.stack([ufunc(w, z) for ufunc in ufuncs], axis=1)
    np.testing.assert_array_equal(found.view(float), expected.view(float))


def test_writing_through_masks_indices_and_out():
    def cases(m, rows, mask):
        m[rows, 0] = -1.25
        m[..., mask[0]] = 7.75
        m[1:][mask] = 9
        np.fill_diagonal(m[:, ::-1], 2.5)
        m[0].clip(None, m[1], out=m[0])
        np.clip(m[2], 0, 8, m[3])
        np.round(m[1], 1, m[2])
        mask[mask] = False
        return (0,)

    masks = np.arange(15).reshape(3, 5) % 4 == 1
    agrees(
        cases,
        [(np.arange(20.0).reshape(4, 5), np.array(rows, np.int8), masks.copy()) for rows in ([], [3, -3, 3])],
    )


def test_builtins_on_ranges_tuples_slices_and_strings():
    def cases(n, texts):
        steps = range(n, -4, -3)
        folds = sum(steps), min(steps), max(steps), any(steps), (4, n, 2).index(2)
        known = hasattr(texts, "shape"), hasattr(n, "shape"), hasattr(np, "nothing"), getattr(n, "size2", 5)
        strings = texts[0] < texts[1], texts[1] >= b"ab", texts[1][-1], texts[0].isascii()
        return *folds, *known, *strings, *slice(n, None, -2).indices(4), *slice(-n, 9).indices(4)

    agrees(cases, [(n, np.array(texts, "S3")) for n, texts in ((2, [b"a", b"ab"]), (7, [b"\xff", b"aa"]))])


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda a: a.item(), ValueError, "takes one element, and `.*` has 3"),
        (lambda a: a.take(3), IndexError, "out of bounds"),
        (lambda a: (1, 2).index(a[0]), ValueError, "did not find"),
        (lambda a: max(range(a[0])), ValueError, "found no item"),
        (lambda a: np.asarray(a, np.int8)[0], TypingError, "would have to allocate"),
        (lambda a: a.reshape(1, 3).sum(0), TypingError, "reduces a whole array"),
        (lambda a: a[a][0], TypingError, "would allocate"),
        (lambda a: np.searchsorted(a, 1, "middle"), TypingError, '"left" or "right"'),
    ],
)
def test_errors(function, error, words):
    with pytest.raises(error, match=words):
        evaluate(function, np.arange(3), boundscheck=True)


def test_a_mask_must_fit_and_indices_must_not_be_overwritten():
    @cuda.jit
    def kernel(a, mask, indices):
        a[mask] = 0
        a[indices] = 1

    a = cuda.to_device(np.arange(3))
    with pytest.raises(IndexError, match=r"mask of shape \(2,\) does not fit \(3,\)"):
        kernel[1, 1](a, np.zeros(2, bool), a)
    with pytest.raises(ValueError, match="`a` overlaps `indices`"):
        kernel[1, 1](a, np.zeros(3, bool), a)
