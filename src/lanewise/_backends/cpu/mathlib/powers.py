"""Powers and roots."""

from __future__ import annotations

import math
from fractions import Fraction

from lanewise._backends.cpu.mathlib import coefficients
from lanewise._backends.cpu.mathlib.exponentials import exp_of_sum, ln2_parts
from lanewise._backends.cpu.mathlib.floats import (
    at_least,
    at_most,
    exact_sum,
    exponent_bias,
    flip_sign,
    fraction_bits,
    leading,
    nearest_whole,
    polynomial,
    power_of_two,
    sign_bit,
    split,
)
from lanewise._backends.cpu.mathlib.logarithms import decompose
from lanewise._ir.terms import Term
from lanewise._types.scalars import float32, float64


def power(x: Term, y: Term) -> Term:
    base = abs(x)
    finite_y = at_least(at_most(y, 2.0**70), -(2.0**70))  # still overflows, unless the base is one
    size = (_single_power if x.type is float32 else _double_power)(base, finite_y)
    is_ordinary = (base > 0) & (base < math.inf)
    extreme = (base.equals(0) ^ (y < 0)).choose(0, x.like(math.inf))
    size = is_ordinary.choose(size, (base.equals(base) & y.equals(y)).choose(extreme, math.nan))

    is_whole = _is_whole(abs(y))
    is_odd = is_whole & ~_is_whole(abs(y) * 0.5)
    result = flip_sign(size, is_odd.choose(sign_bit(x), 0))
    result = (is_ordinary & (x < 0) & ~is_whole).choose(math.nan, result)
    return (x.equals(1) | y.equals(0)).choose(1, result)


def cbrt(x: Term) -> Term:
    size = abs(x)
    k, f = decompose(size)
    third, exponent = nearest_whole(k * (1 / 3), exponent_bias(x))
    left = k - third * 3  # -1, 0 or 1

    def two_to_the_left(scale: float) -> Term:
        return (left < 0).choose(2**-scale, (left > 0).choose(2**scale, x.like(1)))

    reduced = (f + 1) * two_to_the_left(1)
    # One step of Halley's method, from a guess so short that its square is exact.
    guess = leading(polynomial(f, coefficients.CBRT) * two_to_the_left(1 / 3), (fraction_bits(x) + 1) // 2)
    quotient = reduced / (guess * guess)
    root = guess * ((quotient - guess) / (guess * 2 + quotient)) + guess
    is_ordinary = (size > 0) & (size < math.inf)
    return is_ordinary.choose((root * power_of_two(x, exponent)).apply("copysign", x), x)


def hypot(x: Term, y: Term) -> Term:
    x, y = abs(x), abs(y)
    limit, step = 2.0 ** (exponent_bias(x) // 3), 2.0 ** (exponent_bias(x) * 3 // 4)
    total = x + y
    is_large, is_small = total > limit, total < 1 / limit

    def scaling(factor: float) -> Term:
        return is_large.choose(1 / factor, is_small.choose(factor, x.like(1)))

    scale = scaling(step)  # keeps the squares in range
    a, b = x * scale, y * scale
    length = (a * a + b * b).apply("sqrt") * scaling(1 / step)
    return (x.equals(math.inf) | y.equals(math.inf)).choose(math.inf, length)


def _is_whole(size: Term) -> Term:
    shift = 2.0 ** fraction_bits(size)
    return (size >= shift) | ((size + shift) - shift).equals(size)


def _single_power(base: Term, y: Term) -> Term:
    """Work in float64, whose spare digits and range make short polynomials enough."""
    k, f = (part.cast(float64) for part in decompose(base))
    s = f / (f + 2)
    logarithm = polynomial(s * s, coefficients.POWER_LOG2) * s + k
    product = at_least(at_most(logarithm * y.cast(float64), 200), -200)
    n, exponent = nearest_whole(product, exponent_bias(product))
    r = product - n
    return ((polynomial(r, coefficients.POWER_EXP2) * r + 1) * power_of_two(r, exponent)).cast(float32)


def _double_power(base: Term, y: Term) -> Term:
    high, low = _long_log(base)
    log_head, y_head = leading(high + low, 26), leading(y, 26)
    return exp_of_sum(y_head * log_head, (y - y_head) * log_head + y * ((high - log_head) + low))


def _long_log(x: Term) -> tuple[Term, Term]:
    """Return `log(x)` in two parts, to about 63 bits, since `exp` magnifies its error up to 745 times.

    `log(1 + f)` is `2 * s + 2/3 * s**3 + ...` for `s = f / (2 + f)`. The head of `s` is so short that its
    share of both these terms is exact.
    """
    k, f = decompose(x)
    reciprocal = 1 / (f + 2)
    head, f_head = leading(f * reciprocal, 15), leading(f, 26)
    tail = (((f - head * 2) - head * f_head) - head * (f - f_head)) * reciprocal
    s = head + tail
    square, head_square = s * s, head * head
    cube = head_square * head
    two_thirds_high, two_thirds_low = split(Fraction(2, 3), 8)
    ln2_high, ln2_low = ln2_parts(x)

    total, first_lost = exact_sum(k * ln2_high, head * 2)
    total, second_lost = exact_sum(total, cube * two_thirds_high)
    of_tail = tail * ((square + s * head + head_square) * (2 / 3) + 2)
    small = (k * ln2_low + (first_lost + second_lost)) + cube * two_thirds_low + of_tail
    return total, polynomial(square, coefficients.LONG_ATANH) * (square * square * s) + small
