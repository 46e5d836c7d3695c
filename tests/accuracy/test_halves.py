"""float16 and bfloat16 arithmetic and conversions round once."""

import math

import ml_dtypes
import mpmath
import numpy as np
import pytest

from lanewise import cuda, vec

pytestmark = [
    pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def every(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


def ladder(half):
    """Return the non-negative values in order, with the power of two that overflows for infinity."""
    values = every(half)[: 2**15].astype(np.float64)
    return np.append(values[np.isfinite(values)], 2.0 ** ml_dtypes.finfo(half).maxexp)


def rounded(numbers, half):
    """Round floats, or objects that hold exact numbers, by comparing them with the ties."""
    steps = ladder(half)
    ties = ((steps[:-1] + steps[1:]) / 2).astype(numbers.dtype)
    below, above = (np.searchsorted(ties, abs(numbers), side) for side in ("left", "right"))
    size = np.where(below % 2, above, below).astype(np.uint16).view(half).astype(np.float64)
    approximate = numbers.astype(np.float64)
    return np.where(np.isnan(approximate), np.nan, np.copysign(size, approximate))


def assert_same(actual, expected):
    actual = actual.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


def converted(source, dtype):
    @cuda.jit
    def copy(source, out):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = source[i]

    out = np.empty(len(source), dtype)
    copy.forall(len(out))(source, out)
    return out


def test_every_value_widens_exactly(half):
    assert_same(converted(every(half), np.float64), every(half).astype(np.float64))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_beside_every_tie(half, dtype):
    steps = ladder(half)
    ties = ((steps[:-1] + steps[1:]) / 2).astype(dtype)
    extremes = np.array([0, np.inf, np.nan, 1e300, 1e-300, 1e6, 1e-44], dtype)
    numbers = np.r_[ties, np.nextafter(ties, dtype(0)), np.nextafter(ties, dtype(np.inf)), extremes]
    numbers = np.r_[numbers, -numbers]

    assert_same(converted(numbers, half), rounded(numbers.astype(np.float64), half))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_integers_beside_ties(half, dtype):
    steps, info = ladder(half), np.iinfo(dtype)
    ties = [int(tie) for tie in (steps[:-1] + steps[1:])[::37] / 2 if tie >= 1]
    numbers = [sign * tie + step for tie in ties for sign in (1, -1) for step in (-1, 0, 1)]
    numbers = [number for number in (*numbers, 0, info.min, info.max) if info.min <= number <= info.max]

    assert_same(converted(np.array(numbers, dtype), half), rounded(np.array(numbers, object), half))


def test_arithmetic(half):
    @cuda.jit(fma=False)
    def kernel(x, y, out):
        i = cuda.grid(1)
        a, b = x[i], y[i]
        out[0, i], out[1, i], out[2, i], out[3, i] = a + b, a - b, a * b, a / b
        out[4, i], out[5, i], out[6, i], out[7, i] = math.sqrt(a), -a, abs(a), a < b

    x, y = every(half), np.random.default_rng(0).permutation(every(half))
    out = np.empty((8, len(x)), half)
    kernel[256, 256](x, y, out)

    a, b = x.astype(np.float64), y.astype(np.float64)
    assert_same(out, rounded(np.array([a + b, a - b, a * b, a / b, np.sqrt(a), -a, abs(a), a < b]), half))


def test_a_fused_multiply_add_sees_the_smallest_addend(half):
    @cuda.jit
    def kernel(x, y, z, out):
        i = cuda.grid(1)
        out[0, i] = vec.fma(x[i], y[i], z[i])
        out[1, i] = cuda.fma(x[i], y[i], z[i])

    rng = np.random.default_rng(0)
    x = rng.uniform(-100, 100, 512).astype(half)
    y = np.full(512, 1.5, half)  # many of the products are ties
    z = (rng.choice([-1, 1], 512) * rng.choice([ladder(half)[1], 1e-30, 0.01, 7], 512)).astype(half)
    out = np.empty((2, 512), half)
    kernel[2, 256](x, y, z, out)

    with mpmath.workprec(400):
        exact = [mpmath.mpf(float(a)) * float(b) + float(c) for a, b, c in zip(x, y, z, strict=True)]
        assert_same(out, rounded(np.array([exact] * 2, object), half))
