"""Logarithms. All start from `x = 2**k * (1 + f)`, where `1 + f` is within a factor of sqrt(2) of one."""

from __future__ import annotations

import math
from fractions import Fraction

from lanewise._backends.cpu.mathlib import coefficients
from lanewise._backends.cpu.mathlib.exponentials import ln2_parts
from lanewise._backends.cpu.mathlib.floats import (
    LN2,
    LN10,
    exact_sum,
    exponent_bias,
    fraction_bits,
    leading,
    polynomial,
    split,
)
from lanewise._ir.terms import Term
from lanewise._types.scalars import float32, int32


def log(x: Term) -> Term:
    k, f = decompose(x)
    high, low = ln2_parts(x)
    return _with_special_cases(x, k * high + (f + (_log1p_excess(f) + k * low)))


def log2(x: Term) -> Term:
    return _log_to_base(x, LN2)


def log10(x: Term) -> Term:
    return _log_to_base(x, LN10)


def log1p(x: Term) -> Term:
    total = x + 1
    k, f = decompose(total, may_be_denormal=False)
    high, low = ln2_parts(x)
    correction = (x - (total - 1)) / total + k * low
    result = k * high + (f + (_log1p_excess(f) + correction))
    return x.equals(0).choose(x, _with_special_cases(total, result))


def decompose(x: Term, may_be_denormal: bool = True) -> tuple[Term, Term]:
    """Return `k` and `f` for a positive, finite `x`."""
    places, bias = fraction_bits(x), exponent_bias(x)
    least = x.like(math.sqrt(0.5)).bits
    # Few SIMD units convert 64-bit integers, so there `k` is kept positive and read as a float's bits.
    offset = 0 if x.type is float32 else bias + places + 1
    origin = least - (offset << places)
    if may_be_denormal:
        is_denormal = x < 2.0 ** (1 - bias)
        x = is_denormal.choose(x * 2.0**places, x)
        origin = is_denormal.choose(origin + (places << places), origin)
    bits = x.bits - origin
    f = ((bits & (1 << places) - 1) + least).bitcast(x.type) - 1
    if x.type is float32:
        return (bits.bitcast(int32) >> places).cast(float32), f
    return ((bits >> places) | x.like(2.0**places).bits).bitcast(x.type) - (2.0**places + offset), f


def _log1p_excess(f: Term) -> Term:
    """Return `log(1 + f) - f`."""
    if f.type is float32:
        return polynomial(f, coefficients.LOG) * (f * f)
    s = f / (f + 2)  # log(1 + f) is 2 * atanh(s), whose series is far shorter
    square, half_square = s * s, 0.5 * f * f
    return s * (polynomial(square, coefficients.ATANH) * square + half_square) - half_square


def _log_to_base(x: Term, log_of_base: Fraction) -> Term:
    k, f = decompose(x)
    digits = fraction_bits(x) // 2
    factor_high, factor_low = split(1 / log_of_base, digits)
    unit_high, unit_low = split(LN2 / log_of_base, digits)
    head = leading(f, digits)
    total, lost = exact_sum(k * unit_high, head * factor_high)
    if unit_low:
        lost = k * unit_low + lost
    rest = ((f - head) + _log1p_excess(f)) * float(1 / log_of_base) + (head * factor_low + lost)
    return _with_special_cases(x, total + rest)


def _with_special_cases(x: Term, result: Term) -> Term:
    outside = x.equals(0).choose(x.like(-math.inf), math.nan)
    return (x <= 0).choose(outside, (x < math.inf).choose(result, x))
