"""`cuda.libdevice` against mpmath and Python's integers."""

import math
import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from language_support import each, evaluate, pairs

from lanewise import bfloat16, cuda, diff, float32, int32
from lanewise.cuda import libdevice as lib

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


def test_every_function_compiles():
    functions = {getattr(module, name) for module in (lib, cuda.bf16) for name in module.__all__} - {bfloat16}
    calls = tuple((one, (1,) * len(one.__doc__.partition(")")[0].split(","))) for one in functions)

    def kernel():
        for function, arguments in calls:
            function(*arguments)

    assert len(cuda.jit("void()")(kernel).signatures) == 1


def bessel(n, x):
    return lib.j0(x), lib.j1(x), lib.y0(x), lib.y1(x), lib.jn(n, x), lib.yn(n, x)


def exact_bessel(orders, xs):
    def row(n, x):
        kinds = [(kind, order) for kind in (mpmath.besselj, mpmath.bessely) for order in (0, 1)]
        kinds += (mpmath.besselj, n), (mpmath.bessely, n)
        return [kind(order, x) for kind, order in kinds]

    with mpmath.workprec(120):
        return np.array(list(map(row, map(int, orders), map(float, xs))), float)


def test_bessel_functions():
    zeros = [2.404825557695773, 3.8317059702075125, 0.8935769662791675, 8.596005868331169]
    xs = np.array([1e-30, 0.56, 0.5625, *zeros, 24.999, 25, 1e15])
    orders = np.resize([3, 0, 1, 40, 2, 12, 128], len(xs))
    edges = [(2, 0), (3, -2), (-1, 1), (5, inf), (0, nan), (2**31 - 1, 9)]
    got = each(bessel, *np.array([*zip(orders, xs, strict=True), *edges]).T, count=6)
    expected, near = exact_bessel(orders, xs), xs < 25
    np.testing.assert_allclose(got[: len(xs)][near, :4], expected[near, :4], rtol=1e-15)
    np.testing.assert_allclose(got[: len(xs)], expected, rtol=3e-14)

    zero, negative, no_order, infinite, unknown, huge_order = got[len(xs) :]
    assert zero.tolist() == [1, 0, -inf, -inf, 0, -inf]
    j0, j1, _, _, j3, _ = exact_bessel([3], [2])[0]
    np.testing.assert_allclose(negative, [j0, -j1, nan, nan, -j3, nan], rtol=1e-15)
    assert np.isnan([*no_order[4:], *unknown]).all() and not infinite.any()
    assert huge_order[4:].tolist() == [0, -inf]


def test_slopes():
    def function(x):
        return lib.j1(x) + lib.dmul_rd(x, x) + lib.remquo(x, 0.25)[0]

    xs = [0.0, 0.3, -7.7, 31.1]
    expected = [float(mpmath.besselj(1, x, derivative=1)) + 2 * x + 1 for x in xs]
    np.testing.assert_allclose(each(diff.grad(function), xs), expected, rtol=1e-13)


def test_remquo():
    xs, ys = pairs([0.0, 2.5, -3.5, 29.0, 1e300, -1.7e308], [1.0, -3.0, 0.1, 5e-324, 1.1e308])
    quotients = [round(Fraction(x) / Fraction(y)) for x, y in zip(xs, ys, strict=True)]
    expected = [
        [math.remainder(x, y), math.copysign(abs(q) % 8, (q > 0) - 0.5)]
        for x, y, q in zip(xs, ys, quotients, strict=True)
    ]
    assert each(lib.remquo, xs, ys, count=2).tolist() == expected
