import math
import operator

import numpy as np
import pytest
from language_support import each, evaluate, pairs
from numpy.testing import assert_allclose, assert_array_equal

from lanewise import cuda, float16, float32, int8, int32, uint8, uint32, uint64

LEAST, GREATEST = -(2**63), 2**63 - 1
INTEGERS = np.array([LEAST, LEAST + 1, -7, -2, -1, 0, 1, 2, 3, 7, 64, 2**32 + 1, GREATEST])
FLOATS = np.array([-np.inf, -1e300, -7.5, -1, -0.1, -0.0, 0.0, 5e-324, 0.1, 1, 2.5, 3, 1e17, np.inf, np.nan])


def wrapped(value):
    return (value - LEAST) % 2**64 + LEAST


def assert_same_floats(found, expected):
    assert_array_equal(found, expected)
    numbers = ~np.isnan(expected)
    assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


def test_integer_operators():
    def expected(a, b):
        count = min(b % 2**32, 64)
        quotient = a // b if b and (a, b) != (LEAST, -1) else 0
        return [
            wrapped(x) for x in (a + b, a - b, a * b, quotient, a % b if b else 0, a << count, a >> count)
        ]

    left, right = pairs(INTEGERS)
    found = each(
        lambda a, b: (a + b, a - b, a * b, a // b, a % b, a << b, a >> b), left, right, count=7, dtype=int
    )
    assert found.tolist() == list(map(expected, left.tolist(), right.tolist()))


def test_integer_powers_are_exact():
    def expected(a, b):
        if b >= 0:
            return wrapped(pow(a, b, 2**64))
        return {0: LEAST, 1: 1, -1: (-1) ** (b % 2)}.get(a, 0)

    left, right = pairs(INTEGERS)
    assert each(pow, left, right, dtype=int).tolist() == list(map(expected, left.tolist(), right.tolist()))
    assert evaluate(lambda a: (a**2, a**0, a**-1), 2**31 + 1, count=3, dtype=int) == [(2**31 + 1) ** 2, 1, 0]


def test_floats_to_integer_powers():
    bases, exponents = pairs([-2.0, -1.0, -0.0, 0.5, 1.00001, 3.0], [-70001, -3, 0, 1, 10, 70000, 2**60 + 1])
    with np.errstate(all="ignore"):
        expected = np.abs(bases) ** exponents.astype(float) * np.where(
            exponents % 2, np.copysign(1, bases), 1
        )
    assert_allclose(each(pow, bases, exponents), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floored_division_of_floats(dtype):
    with np.errstate(all="ignore"):
        left, right = pairs(FLOATS.astype(dtype))
        expected = np.stack([left // right, left % right, left / right], axis=1)
    assert_same_floats(each(lambda a, b: (*divmod(a, b), a / b), left, right, count=3, dtype=dtype), expected)


def test_narrow_integers_widen():
    def cases(byte, word, big):
        return byte + byte, -byte, ~word, word * word, big & 0xFF, abs(int8(-128)), True + (byte > 0)

    found = evaluate(cases, uint8(200), uint32(2**20), uint64(2**64 - 1), count=7, dtype=int)
    assert found == [400, 56, 2**32 - 1 - 2**20, 2**40, 255, -128, 2]


def test_comparisons_go_by_value():
    def cases(minus, one, tenth, big):
        return minus < one, tenth != 0.1, big > minus, big == 2**53, (one > 0) > (one < 0), 0 < one <= 1 < big

    arguments = int32(-1), uint32(1), float32(0.1), uint64(2**53 + 1)
    assert evaluate(cases, *arguments, count=6, dtype=bool) == [True] * 6


def test_literals_fold_as_in_python():
    assert evaluate(lambda: (2**-1, (1 << 70) >> 68, -9223372036854775808, 1 / 0), count=4) == [
        0.5,
        4,
        LEAST,
        np.inf,
    ]
    assert evaluate(lambda: 2**64 - 1, dtype=np.uint64) == 2**64 - 1


def test_casts_from_floats_saturate():
    values = [300.0, -1.0, -2.9, 1e20, -1e20, np.nan]
    found = each(lambda x: (uint8(x), int8(x), int32(x), uint32(x), bool(x)), values, count=5, dtype=int)
    assert found.T.tolist() == [
        [44, 0, 0, 255, 0, 0],
        [44, -1, -2, -1, 0, 0],
        [300, -1, -2, 2**31 - 1, -(2**31), 0],
        [300, 0, 0, 2**32 - 1, 0, 0],
        [1] * 6,
    ]
    assert evaluate(lambda h: (int(h), uint8(300.0), int32(1e20)), float16(2.75), count=3) == [
        2,
        44,
        2**31 - 1,
    ]


def test_min_and_max_ignore_a_signalling_nan():
    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        out[i] = min(a[i], b[i]), max(b[i], a[i]), max(a[0], b[0])

    a, b = np.full(32, 0x7F800001, np.uint32).view(np.float32), np.arange(32, dtype=np.float32)
    kernel[1, 32](a, b, out := np.ones((32, 3), np.float32))
    assert (out == np.c_[b, b, 0 * b]).all()


def test_min_and_max_treat_nan_by_their_form():
    found = evaluate(
        lambda x: (max(x, 1.0), max(x, 0), max(0, x), min(x, 1.0, 2.0), min((1.0, x))), np.nan, count=5
    )
    assert_array_equal(found, [1, np.nan, 0, np.nan, 1])


def test_round():
    values, digits = pairs([-2.5, 0.5, 1.5, 3.14159, 1234.5678, 1e-30, 1e300], [-2, 0, 3, 31, 400])
    assert_allclose(
        each(round, values, digits), list(map(round, values.tolist(), digits.tolist())), rtol=1e-15
    )
    assert each(round, [-2.5, 0.5, 1.5, 2.51], dtype=int).tolist() == [-2, 0, 2, 3]


def test_one_argument_math_functions():
    names = "acos asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor gamma"
    names += " lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh trunc ulp"
    functions = tuple(getattr(math, name) for name in names.split())

    def every(x):
        results = ()
        for function in functions:
            results += (function(x),)
        return results

    values = [0.01, 0.3, 0.75]
    assert_allclose(each(every, values, count=len(functions)), list(map(every, values)), rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_a_floats_bits(dtype):
    def cases(x, y, n):
        fraction, exponent = math.frexp(x)
        return fraction, exponent, math.nextafter(x, y), math.ldexp(x, n), *math.modf(x)

    with np.errstate(all="ignore"):
        x, y = pairs(np.append(FLOATS, 3e-42).astype(dtype))
        n = np.resize([-5000, -2000, -1074, -1023, -149, -1, 0, 3, 200, 1024, 2090], len(x))
        split = np.transpose([math.frexp(each) for each in x])  # NumPy's exponent of infinity is the system's
        expected = np.stack([*split, np.nextafter(x, y), np.ldexp(x, n), *np.modf(x)], axis=1)
    assert_same_floats(each(cases, x, y, n, count=6), expected)


def test_integer_math():
    def cases(n, k):
        return (
            math.gcd(n, -k),
            math.lcm(n, k),
            math.comb(n, k),
            math.perm(min(n, 20), k),
            math.factorial(min(k, 20)),
        )

    n, k = pairs([0, 1, 6, 20, 62], [0, 1, 4, 31])
    assert each(cases, n, k, count=5, dtype=int).tolist() == [
        list(cases(*row)) for row in zip(n.tolist(), k.tolist(), strict=True)
    ]
    squares = [0, 1, 15, 16, (2**31 + 1) ** 2 - 1, GREATEST]
    assert each(math.isqrt, squares, dtype=int).tolist() == list(map(math.isqrt, squares))


def test_other_math_functions():
    def cases(x, y):
        close = math.isclose(x, y), math.isclose(x, y, rel_tol=0.5), math.isclose(x, math.inf)
        lengths = math.hypot(x, y, 2), math.dist((x, 1), (2, y)), math.prod((x, y, 2))
        return (
            *close,
            *lengths,
            math.log(x, y),
            math.atan2(x, y),
            math.fmod(-y, x),
            math.remainder(y, x),
            math.pow(x, y),
        )

    assert_allclose(evaluate(cases, 3.0, 5.0, count=11), cases(3.0, 5.0), rtol=1e-14)


def test_operator_module():
    def cases(a, b):
        return (
            operator.iadd(a, b),
            operator.not_(a),
            operator.contains((1, a), b),
            operator.index(b),
            operator.truth(a),
        )

    assert evaluate(cases, 5, 1, count=5) == list(cases(5, 1))


def test_dividing_by_zero_raises_only_with_debug():
    assert evaluate(lambda x: 1 // x, 0) == 0
    for divide in (operator.floordiv, operator.truediv):
        with pytest.raises(ZeroDivisionError):
            evaluate(divide, 1, 0, debug=True)


def test_fma_false_holds_in_callees():
    @cuda.jit(device=True)
    def residue(a, b):
        return a * a - b

    a = 1 + 2.0**-30
    assert evaluate(residue, a, a * a, fma=False) == 0
    assert evaluate(lambda a, b: cuda.fma(a, a, -b), a, a * a, fma=False) == 2.0**-60


def test_both_names_of_inversion():
    assert evaluate(lambda x: (operator.inv(x), operator.invert(x)), 5, count=2) == [-6, -6]


def test_half_precision():
    def cases(a, b):
        half = cuda.fp16
        return (
            a + b,
            a * b,
            half.hdiv(a, b),
            half.hfma(a, b, a),
            half.hmax(a, b),
            half.hlt(a, b),
            half.hrcp(b),
            math.sqrt(a),
        )

    a, b = np.float16(2048), np.float16(3)
    expected = [a + b, a * b, a / b, 8192, a, 0, 1 / b, np.sqrt(a)]
    assert evaluate(cases, a, b, count=8) == [float(value) for value in expected]


def test_bit_intrinsics():
    values = [0, 1, 6, 2**31, 2**32 - 1]
    found = each(lambda x: (cuda.popc(x), cuda.clz(x), cuda.ffs(x), cuda.brev(x)), np.uint32(values), count=4)
    expected = [
        [x.bit_count(), 32 - x.bit_length(), (x & -x).bit_length(), int(f"{x:032b}"[::-1], 2)] for x in values
    ]
    assert found.tolist() == expected
    assert evaluate(lambda x: (x.view(np.int32), cuda.selp(x, 1, 2)), float32(1), count=2) == [0x3F800000, 1]


UNARY = "negative absolute sign square floor ceil trunc rint isnan isinf isfinite signbit logical_not sqrt"
BINARY = "add subtract multiply divide floor_divide remainder fmod minimum maximum less equal logical_xor"


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (FLOATS, f"{UNARY} {BINARY} fmin fmax heaviside copysign logaddexp arctan2 hypot deg2rad"),
        (np.int32([-(2**31), -7, -1, 0, 2, 9]), f"{UNARY} {BINARY} invert bitwise_xor right_shift"),
        (np.uint16([0, 2, 9, 65535]), f"{UNARY} {BINARY} left_shift gcd"),
    ],
    ids=["float64", "int32", "uint16"],
)
def test_ufuncs_on_scalars(values, names):
    functions = tuple(getattr(np, name) for name in names.split())

    def every(a, b):
        results = ()
        for function in functions:
            results += (function(a, b) if function.nin == 2 else function(a),)
        return results

    left, right = pairs(values)
    with np.errstate(all="ignore"):
        expected = np.array(every(left, right), float).T
    assert_allclose(each(every, left, right, count=len(functions)), expected, rtol=1e-14)


def test_an_integer_gives_way_to_a_float_in_a_ufunc():
    assert evaluate(lambda x: np.maximum(x, 0).dtype == np.float32, float32(1))
    assert evaluate(lambda x: (np.clip(x, 0, 1), np.where(x > 0, 1, 2), np.round(x, 1)), 2.25, count=3) == [
        1,
        1,
        2.2,
    ]


def test_rounding_to_any_number_of_digits():
    cases = [(6e307, -400), (-1.7e308, -309), (math.inf, -400), (0.25, 400), (0.25, 2**64 - 1)]
    for x, digits in cases:
        assert evaluate(lambda x, digits: round(x, digits), x, digits) == round(x, digits)
    assert evaluate(lambda n: np.round(n, 2), 2**62 + 1, dtype=np.int64) == 2**62 + 1
