"""`cuda.scan`, `cuda.sort` and `cuda.argsort` against NumPy."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pytest

from lanewise import cuda

COUNTS = [0, 1, 2, 16, 17, 256, 4099]


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, bool])
def test_a_sum_is_numpys_in_value_and_type(dtype, exclusive):
    for count in COUNTS:
        a = np.random.default_rng(count).integers(0, 250, 2 * count).astype(dtype)[::-2]
        expected = np.cumsum(a) - a * exclusive

        found = cuda.scan(cuda.to_device(a), exclusive=exclusive).copy_to_host()

        assert found.dtype == expected.dtype and found.tolist() == expected.tolist()


def test_a_function_need_not_be_commutative():
    def latest(earlier, later):
        return later if later else earlier

    for count in COUNTS:
        a = np.random.default_rng(count).integers(1, 99, count) * (np.arange(count) % 37 == 3)
        expected = list(itertools.accumulate(a.tolist(), latest))

        assert cuda.scan(a, latest).copy_to_host().tolist() == expected
        assert cuda.scan(a, latest, exclusive=True).copy_to_host().tolist() == [0, *expected][:count]


@pytest.mark.parametrize(
    ("function", "expected"),
    [(operator.mul, [1, -2, -6]), (np.maximum, [-128, -2, 3]), (np.bitwise_and, [-1, -2, 2])],
)
def test_an_exclusive_scan_starts_from_the_identity(function, expected):
    assert cuda.scan(np.int8([-2, 3, 1]), function, True).copy_to_host().tolist() == expected


@pytest.mark.parametrize(
    ("element", "function", "start"),
    [
        (cuda.float32x2(2, 3), operator.mul, [1, 1]),
        (cuda.float32quat(1, 0, 0, 0), operator.mul, [0, 0, 0, 1]),
        (cuda.int32x2x2(1, 2, 3, 4), operator.matmul, [[1, 0], [0, 1]]),
        (cuda.float32x2(2, 3), np.maximum, [-np.inf] * 2),
        (cuda.boolx1(False), min, [True]),
    ],
)
def test_the_identity_suits_the_element(element, function, start):
    found = cuda.scan(np.full(2, element, type(element).dtype), function, exclusive=True)

    assert cuda.as_scalars(found).copy_to_host().tolist() == [start, np.asarray(element).tolist()]


def test_a_ufunc_may_give_another_type():
    assert cuda.scan(np.array([3, 4, 12]), np.hypot).copy_to_host().tolist() == [3, 5, 13]


def test_vectors_and_matrices_are_scanned_whole():
    steps = np.random.default_rng(0).integers(-1, 2, (40, 2, 2))

    sums, products = (cuda.scan(cuda.as_matrices(steps), each) for each in (operator.add, operator.matmul))

    assert (cuda.as_scalars(sums).copy_to_host() == steps.cumsum(axis=0)).all()
    assert (cuda.as_scalars(products).copy_to_host() == list(itertools.accumulate(steps, np.matmul))).all()


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int16])
def test_sorting_is_stable_and_puts_nan_last(dtype):
    stream = cuda.stream()
    for count in COUNTS:
        numbers = [-3, 0, 2, 7] if dtype is np.int16 else [-np.inf, -3, -0.0, 0, 2, np.inf, np.nan, -np.nan]
        exact = np.random.default_rng(count).choice(numbers, count)
        a = cuda.to_device(exact.astype(dtype), stream)

        found, order = cuda.sort(a, stream), cuda.argsort(a, stream)

        stream.synchronize()
        np.testing.assert_array_equal(found.copy_to_host().astype(float), np.sort(exact))
        assert order.copy_to_host().tolist() == np.argsort(exact, kind="stable").tolist()
        np.testing.assert_array_equal(a.copy_to_host().astype(float), exact)


def test_mistakes():
    with pytest.raises(TypeError, match="ravel"):
        cuda.scan(np.zeros((2, 2)))
    with pytest.raises(TypeError, match="real numbers, not `float32x2`"):
        cuda.sort(np.zeros(2, cuda.float32x2.dtype))
