"""The rounding modes of `cuda.libdevice`, and `cuda.bf16`, against exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from language_support import each, pairs

from lanewise.cuda import bf16
from lanewise.cuda import libdevice as lib

nan, inf = math.nan, math.inf
MODES = "rd", "ru", "rz"
BFLOAT = ml_dtypes.bfloat16


def rounded(exact, dtype, mode):
    info = ml_dtypes.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result = {"rd": math.floor, "ru": math.ceil, "rz": math.trunc, "rn": round}[mode](exact / unit) * unit
    if abs(result) > float(info.max):
        result = inf if mode in ("rn", "ru" if exact > 0 else "rd") else float(info.max)
    return math.copysign(result, -1 if exact < 0 else 1)


def in_modes(module, *stems, modes=MODES):
    return tuple(getattr(module, f"{stem}_{mode}") for stem in stems for mode in modes)


def operands(rng, dtype, count):
    """Return floats of any size, a half of them with few bits. Some of the third cancel the first two."""
    info = np.finfo(dtype)
    fractions = rng.uniform(-1, 1, (3, count))
    fractions[:, ::2] = np.ceil(fractions[:, ::2] * 8) / 8 - 1 / 16
    exponents = rng.integers(info.minexp - info.nmant + 8, info.maxexp, (3, count))
    x, y, z = np.ldexp(fractions, exponents // rng.choice([1, 1, 2, 20], count)).astype(dtype)
    with np.errstate(all="ignore"):
        z = np.where((rng.random(count) < 0.3) & np.isfinite(x * y), -x * y, z)
    return x, np.where(y == 0, 1, y), z


@pytest.mark.parametrize(("dtype", "letter", "fma"), [(np.float32, "f", "fmaf"), (np.float64, "d", "fma")])
def test_arithmetic(rng, dtype, letter, fma, count=300):
    binary, roots = (
        in_modes(lib, *(letter + name for name in ("add", "mul", "div"))),
        in_modes(lib, f"{letter}sqrt"),
    )
    fused = in_modes(lib, fma)

    def function(x, y, z):
        return *[f(x, y) for f in binary], *[f(x, y, z) for f in fused], *[f(abs(x)) for f in roots]

    def exact(*row):
        x, y, z = (Fraction(float(each)) for each in row)
        root = math.isqrt(square := int(abs(x) * 4**1200))
        root = Fraction(2 * root + (root * root < square), 2**1201)
        return [rounded(e, dtype, mode) for e in (x + y, x * y, x / y, x * y + z, root) for mode in MODES]

    columns = operands(rng, dtype, count)
    np.testing.assert_array_equal(each(function, *columns, count=15), list(map(exact, *columns)))

    x, y = pairs(np.array([0, -0.0, 1, -1, inf, -inf, nan], dtype))
    got = each(function, x, y, -x, count=15)
    with np.errstate(all="ignore"):
        down = -(-x + -y), x * y, x / y, -(-x * y + x), np.sqrt(abs(x))  # only here do opposites give -0
        others = x + y, x * y, x / y, x * y + -x, np.sqrt(abs(x))
    for place, expected in enumerate(map(np.transpose, (down, others, others))):
        np.testing.assert_array_equal(got[:, place::3], expected)
        assert (np.signbit(got[:, place::3]) == np.signbit(expected))[expected == 0].all()


def test_conversions_to_floats(rng, count=100):
    every = (*MODES, "rn")
    of_signed = in_modes(lib, "ll2float", "ll2double", modes=every) + in_modes(
        bf16, "int64_to_bfloat16", modes=every
    )
    of_unsigned = in_modes(lib, "ull2float", modes=every) + in_modes(bf16, "ull2bfloat16", modes=every)
    of_floats = in_modes(lib, "double2float", modes=every) + in_modes(
        bf16, "float32_to_bfloat16", modes=every
    )

    def function(n, x):
        return *[f(n) for f in of_signed + of_unsigned], *[f(x) for f in of_floats]

    def exact(n, x):
        single = rounded(Fraction(x), np.float32, "rn")
        cases = (n, np.float32), (n, np.float64), (n, BFLOAT), (n % 2**64, np.float32), (n % 2**64, BFLOAT)
        return [
            rounded(Fraction(number), dtype, mode) if abs(number) < inf else number
            for number, dtype in (*cases, (x, np.float32), (single, BFLOAT))
            for mode in every
        ]

    ns = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 60, count)
    ns[:6] = 0, -1, 2**63 - 1, -(2**63), 257, 2**60 + 2**52 + 1
    xs = np.ldexp(rng.uniform(-1, 1, count), rng.integers(-155, 130, count))
    xs[:3] = 1e300, -3.4e38, -1e-300
    np.testing.assert_array_equal(
        each(function, ns, xs, count=28), list(map(exact, ns.tolist(), xs.tolist()))
    )


def test_bfloat16_to_integers():
    functions = *in_modes(bf16, "bfloat16_to_int16"), bf16.bfloat16_to_uint32_rn, bf16.bfloat162char_rz

    def function(x):
        bits = bf16.bfloat16_as_uint16(bf16.int16_as_bfloat16(bf16.bfloat16_as_int16(x)))
        return *[f(x) for f in functions], bf16.bfloat16_to_int64_rz(x), bf16.hisinf(x), bits

    assert each(function, [2.5, -1.5, 300, -inf, nan], count=8, dtype=np.int64).tolist() == [
        [2, 3, 2, 2, 2, 2, 0, 0x4020],
        [-2, -1, -1, 0, -1, -1, 0, 0xBFC0],
        [300, 300, 300, 300, 127, 300, 0, 0x4396],
        [-32768, -32768, -32768, 0, -128, -(2**63), -1, 0xFF80],
        [0, 0, 0, 0, 0, -(2**63), 0, pytest.approx(0x7FE0, abs=32)],
    ]


def test_bfloat16_arithmetic():
    def function(x, y):
        plain = bf16.hadd(x, y), bf16.hmul_rn(x, y), bf16.hdiv(x, y), bf16.hrsqrt(x), bf16.hexp10(x)
        clamped = bf16.hsub_sat(x, y), bf16.hfma_relu(x, y, 0), bf16.hmax(x, y), bf16.hmin_nan(x, y)
        return *plain, *clamped, bf16.hne(x, y), bf16.hneu(x, y), bf16.hge(x, y), bf16.hltu(x, y)

    x, y = pairs(np.array([0, -0.0, 0.3, -2.7, 1.01, inf, nan]).astype(BFLOAT).astype(float))
    with np.errstate(all="ignore"):
        plain = x + y, x * y, x / y, x**-0.5 * np.where(np.signbit(x), -1, 1), 10**x
        clamped = np.fmin(np.fmax(x - y, 0), 1), np.maximum(x * y, 0), np.fmax(x, y), np.minimum(x, y)
        expected = np.transpose([*plain, *clamped, (x < y) | (x > y), x != y, x >= y, ~(x >= y)])
    got = each(function, x, y, count=13)
    np.testing.assert_array_equal(got, expected.astype(BFLOAT).astype(float))
    assert np.signbit(got[[1, 7], 7:9]).tolist() == [[False, True]] * 2  # -0 is less than +0
