"""`cuda.libdevice` against mpmath and Python's integers."""

import math
import pickle

import mpmath
import numpy as np
import pytest
from language_support import each, evaluate, pairs

from lanewise import cuda, float32, int32
from lanewise.cuda import libdevice as lib
from lanewise.errors import TypingError

nan, inf = math.nan, math.inf


def erfcinv(y):
    if y > 1:
        return -erfcinv(2 - y)
    return (
        mpmath.findroot(lambda x: mpmath.log(mpmath.erfc(x) / y), mpmath.sqrt(-mpmath.log(y))) if y < 1 else 0
    )


def test_special_functions_are_accurate(rng):
    def function(x, y):
        direct = lib.sinpi(x), lib.cospi(x), lib.normcdf(x), lib.erfcx(x), lib.erfcxf(float32(y))
        return (*direct, lib.erfinv(y - 1), lib.erfcinv(y), lib.normcdfinv(y / 2))

    def exact(x, y):
        scaled = [mpmath.erfc(z) * mpmath.exp(z * z) for z in (x, mpmath.mpf(float(np.float32(y))))]
        rest = float(y) - 1
        inverses = mpmath.erfinv(rest), erfcinv(y), -mpmath.sqrt(2) * erfcinv(y)
        return mpmath.sinpi(x), mpmath.cospi(x), mpmath.ncdf(x), *scaled, *inverses

    xs = np.concatenate([rng.uniform(-25, 25, 30), [1e-300, 0.5, -3, 9.99, 10, 1e9 + 0.25]])
    ys = np.concatenate(
        [rng.uniform(0, 2, 26), [1e-300, 1e-30, 1e-9, 0.5, 0.51, 1, 1 + 1e-15, 1.5, 2 - 1e-12, 1e-3]]
    )
    got = each(function, xs, ys, count=8)
    with mpmath.workprec(200):
        expected = np.array([exact(mpmath.mpf(x), mpmath.mpf(y)) for x, y in zip(xs, ys, strict=True)], float)
    np.testing.assert_allclose(got[:, 4], expected[:, 4], rtol=1e-7)
    np.testing.assert_allclose(np.delete(got, 4, 1), np.delete(expected, 4, 1), rtol=2e-15)

    edges = each(function, [inf, -inf, nan, 0.0], [0.0, 2.0, nan, 3.0], count=8)
    np.testing.assert_array_equal(
        edges[:, :4], [[nan, nan, 1, 0], [nan, nan, 0, inf], [nan] * 4, [0, 1, 0.5, 1]]
    )
    np.testing.assert_array_equal(edges[:, 5:], [[-inf, inf, -inf], [inf, -inf, inf], [nan] * 3, [nan] * 3])


def test_rounding_and_bits():
    def function(x):
        whole = lib.round(x), lib.llroundf(x), lib.llrint(x), lib.float2int_ru(x), lib.double2uint_rd(x)
        bits = (
            lib.hiloint2double(lib.double2hiint(x), lib.double2loint(x)),
            lib.half2float(lib.float2half_rn(x)),
        )
        return (*whole, *bits, lib.logb(x), lib.ilogbf(x), lib.saturatef(x), lib.signbitd(x), lib.fdim(x, 1))

    assert each(function, [2.5, -0.5, 0.49999999999999994, 0.0], count=12).tolist() == [
        [3, 3, 2, 3, 2, 2.5, 2.5, 1, 1, 1, 0, 1.5],
        [-1, -1, 0, 0, 0, -0.5, -0.5, -1, -1, 0, 1, 0],
        [0, 1, 0, 1, 0, 0.49999999999999994, 0.5, -2, -1, 0.5, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, -inf, -(2**31), 0, 0, 0],
    ]


def test_integer_functions():
    def function(x, y):
        high = lib.mul64hi(x, y), lib.umul64hi(x, y), lib.mulhi(x, y), lib.umulhi(x, y)
        return (*high, lib.mul24(x, y), lib.rhadd(x, y), lib.uhadd(x, y), lib.usad(x, y, 1), lib.umin(x, y))

    def signed(number, bits=32):
        return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    def exact(x, y):
        (a, b), (u, v) = (signed(x), signed(y)), (x % 2**32, y % 2**32)
        words = a * b >> 32, u * v >> 32, signed(x, 24) * signed(y, 24), a + b + 1 >> 1, u + v >> 1
        long = x * y >> 64, signed((x % 2**64) * (y % 2**64) >> 64, 64)
        return [*long, *map(signed, (*words, abs(u - v) + 1, min(u, v)))]

    xs, ys = pairs([0, -1, 7, 2**31 - 1, -(2**63), 2**63 - 1, 0x123456789ABCDEF1, -0x0FEDCBA987654321])
    assert each(function, xs, ys, count=9, dtype=np.int64).tolist() == list(
        map(exact, xs.tolist(), ys.tolist())
    )


def test_types_and_several_results():
    def function(x):
        typed = isinstance(lib.rsqrtf(x), float32), isinstance(lib.popcll(-1), int32)
        values = (
            lib.rsqrt(x),
            lib.fast_exp10f(2),
            lib.powi(x, -2),
            lib.byte_perm(0x33221100, 0x77665544, 0x0527),
        )
        return (*typed, *values, *lib.frexpf(x), *lib.modf(x + 0.25), *lib.sincos(x - 4))

    assert evaluate(function, 4.0, count=12) == pytest.approx(
        [1, 1, 0.5, 100, 1 / 16, 0x552277, 0.5, 3, 0.25, 4, 0, 1]
    )
    assert pickle.loads(pickle.dumps(lib.fast_sinf)) is lib.fast_sinf


def test_every_function_compiles_or_says_that_it_is_left_out():
    left_out = tuple(getattr(lib, name) for name in lib.__all__ if "Left out" in getattr(lib, name).__doc__)
    kept = [getattr(lib, name) for name in lib.__all__ if getattr(lib, name) not in left_out]
    calls = tuple((one, (1,) * len(one.__doc__.partition(")")[0].split(","))) for one in kept)

    def kernel():
        for function, arguments in calls:
            function(*arguments)

    cuda.jit("void()")(kernel)
    assert lib.j0 in left_out and lib.fadd_rz in left_out
    with pytest.raises(TypingError, match=r"leaves out `cuda.libdevice.j0`"):
        evaluate(lambda: lib.j0(1.0))
