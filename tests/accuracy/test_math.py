"""The math functions against mpmath, within the errors that CUDA documents."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest

from lanewise import cuda

# The greatest distance from the correctly rounded result, in units in the last place: float32, float64.
BOUNDS = {
    "exp": (2, 1), "exp2": (2, 1), "expm1": (1, 1), "sinh": (3, 2), "cosh": (2, 1), "tanh": (2, 1),
    "erf": (2, 2), "log": (1, 1), "log2": (1, 1), "log10": (2, 1), "log1p": (1, 1), "cbrt": (1, 1),
    "sin": (2, 2), "cos": (2, 2), "tan": (4, 2), "asin": (2, 2), "acos": (2, 2), "atan": (2, 2),
    "atan2": (3, 2), "pow": (4, 2), "hypot": (3, 2),
}  # fmt: skip
BINARY = ("atan2", "pow", "hypot")
EXACT = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "pow": mpmath.power,
}
COUNT = 40  # of each kind of random input
NEAREST_TO_RIGHT_ANGLES = [45.553093477052, 321307.9594422229, 14461176.67027838, 252.89820861816406]


def apply(function, arity):
    @cuda.jit
    def kernel(x, y, out):
        i = cuda.grid(1)
        if i < len(out):
            out[i] = function(x[i]) if arity == 1 else function(x[i], y[i])

    def run(*operands):
        out = np.empty_like(operands[0])
        kernel.forall(len(out))(operands[0], operands[-1], out)
        return out

    return run


def operands_for(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    limit = math.log(info.max)
    special = [0, math.inf, math.nan, 1, 2, 3, 0.5, info.max, info.tiny, info.smallest_subnormal]
    special += [1 + info.eps, 1 - info.epsneg, 2.0**info.nmant + 1, 2.0**info.nmant - 0.5]
    special = np.array([*special, *np.negative(special)], dtype)

    def random():
        scales = 0.5, 1, 2, 6, 30, 1.2 * limit, 1.6 * limit, 2e7
        near_one = 1 + rng.normal(size=COUNT) * 2 ** rng.uniform(-info.nmant, 0, COUNT)
        parts = [near_one, 2 ** rng.uniform(-60, 60, COUNT), *(rng.uniform(-s, s, COUNT) for s in scales)]
        return np.r_[
            np.concatenate(parts).astype(dtype), np.frombuffer(rng.bytes(COUNT * info.bits // 8), dtype)
        ]

    if name not in BINARY:
        edges = [limit, limit + 0.69, limit + 0.7, math.log(info.smallest_subnormal), math.pi, math.pi / 2]
        return (np.r_[special, np.array(edges + NEAREST_TO_RIGHT_ANGLES, dtype), random()],)
    # The hardest powers span the whole range of results.
    bases = np.r_[abs(random()), rng.uniform(1.38, 1.44, COUNT).astype(dtype)]
    exponents = (rng.uniform(-1.1, 1.01, len(bases)) * limit / np.log(bases)).astype(dtype)
    left = np.r_[np.repeat(special, len(special)), random(), random(), bases]
    return left, np.r_[np.tile(special, len(special)), random(), np.rint(random()), exponents]


@cache
def cases(name, dtype):
    """Return operands and the right results. C's rules, through NumPy, decide the special values."""
    exact = EXACT.get(name) or getattr(mpmath, name)
    with np.errstate(all="ignore"), mpmath.workprec(120):
        operands = operands_for(name, dtype)
        rough = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        expected = rough(*(operand.astype(np.float64) for operand in operands))
        is_ordinary = np.all([np.isfinite(row) & (row != 0) for row in (*operands, expected)], axis=0)
        for place in np.flatnonzero(is_ordinary):
            expected[place] = exact(*(mpmath.mpf(float(operand[place])) for operand in operands))
        return operands, expected.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.sampled(2)
def test_within_the_documented_error(name, dtype):
    operands, expected = cases(name, dtype)

    actual = apply(getattr(math, name), len(operands))(*operands)

    bits = f"i{expected.itemsize}"
    is_close = abs(actual.view(bits) - expected.view(bits)) <= BOUNDS[name][dtype is np.float64]
    is_close &= (np.signbit(actual) == np.signbit(expected)) & (np.isinf(actual) == np.isinf(expected))
    is_close &= (expected != 0) | (actual == 0)
    is_right = np.where(np.isnan(expected), np.isnan(actual), is_close)
    assert not np.c_[*operands, actual, expected][~is_right].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_that_a_float_can_hold_are_exact(dtype):
    @cuda.jit
    def kernel(x, two, ten, out):
        i = cuda.grid(1)
        n, zero = x[i], x[i] - x[i]
        out[i, 0] = math.pow(n, two)
        out[i, 1] = math.cbrt(dtype(n * n * n))
        out[i, 2] = math.log2(math.exp2(n))
        out[i, 3] = math.log10(math.pow(ten, dtype(n % 11)))
        out[i, 4] = math.hypot(dtype(3 * n), dtype(4 * n))
        out[i, 5] = math.exp(zero) + math.cos(zero) + math.cosh(zero)

    n = np.arange(1, 121, dtype=dtype)
    out = np.empty((len(n), 6), dtype)
    kernel[1, len(n)](n, dtype(2), dtype(10), out)

    np.testing.assert_array_equal(out, np.c_[n * n, n, n, n % 11, 5 * n, np.full_like(n, 3)])
