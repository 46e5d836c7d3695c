"""The exponential function, and those that are computed from it.

All start from `x = n * log(2) + r`, where `n` is whole and `r` is small.
"""

from __future__ import annotations

from lanewise._backends.cpu.mathlib import coefficients
from lanewise._backends.cpu.mathlib.floats import (
    LN2,
    at_least,
    at_most,
    exact_sum,
    exponent_bias,
    fraction_bits,
    nearest_whole,
    polynomial,
    power_of_two,
    split,
)
from lanewise._ir.terms import Term

_LOG_2 = float(LN2)


def ln2_parts(x: Term) -> list[float]:
    """Return log(2) in two parts, of which the first times any exponent is exact."""
    return split(LN2, 15 if x.type.bitwidth == 32 else 32)


def exp(x: Term) -> Term:
    high, low, exponent = _reduce(_confine(x, _LOG_2), 2 * exponent_bias(x))
    return _scale(_exp_of_small(high + low), exponent)


def exp2(x: Term) -> Term:
    x = _confine(x, 1)
    n, exponent = nearest_whole(x, 2 * exponent_bias(x))
    r = x - n
    return _scale(polynomial(r, coefficients.EXP2) * r + 1, exponent)


def exp_of_sum(x: Term, correction: Term) -> Term:
    """Return `exp(x + correction)`, closely enough that a result which a float can hold is exact."""
    confined = _confine(x, _LOG_2)
    high, low, exponent = _reduce(confined, 2 * exponent_bias(x))
    r, rest = _expm1_of_small(high, low + confined.equals(x).choose(correction, 0))
    total, lost = exact_sum(x.like(1), r)
    return _scale(total + (lost + rest), exponent)


def expm1(x: Term) -> Term:
    high, low = _quarter_expm1(at_least(x, -40))
    return _is_tiny(x).choose(x, (high + low) * 4)


def sinh(x: Term) -> Term:
    high, low = _quarter_expm1(abs(x))
    quarter = high + low
    size = (high + (low + 0.25 * (quarter / (quarter + 0.25)))) * 2
    return _is_tiny(x).choose(x, size.apply("copysign", x))


def cosh(x: Term) -> Term:
    high, low = _quarter_expm1(abs(x))
    total, lost = exact_sum(high + 0.25, low)
    lost = lost + (high - ((high + 0.25) - 0.25))
    return (total + (lost + 0.0625 / total)) * 2


def tanh(x: Term) -> Term:
    size = abs(x)
    square = x * x
    near = polynomial(square, coefficients.TANH) * square * size + size
    far = 1 - 2 / (_exp_of_moderate(at_most(size, 20) * 2) + 1)
    return (size < coefficients.TANH_LIMIT).choose(near, far).apply("copysign", x)


def erf(x: Term) -> Term:
    size = abs(x)
    near = polynomial(x * x, coefficients.ERF) * size + size
    beyond = at_most(size, coefficients.ERF_LIMIT[x.type.bitwidth]) - 1
    far = 1 - _exp_of_moderate(polynomial(beyond, coefficients.LOG_ERFC))
    return (size < 1).choose(near, far).apply("copysign", x)


def _confine(x: Term, unit: float) -> Term:
    """Bring `x` into the range of `_scale`, without changing the result. `unit` is the logarithm of two."""
    bias = exponent_bias(x)
    # At -2 * bias both factors of `_scale` are zero, which is far quicker than an underflow.
    vanishes = x < -(bias + fraction_bits(x) + 1) * unit
    return vanishes.choose(-2 * bias * unit, at_most(x, (bias + 2) * unit))


def _reduce(x: Term, offset: int) -> tuple[Term, Term, Term]:
    """Return `r` in two parts, and an integer that ends in the bits of `n + offset`."""
    n, exponent = nearest_whole(x * float(1 / LN2), offset)
    high, low = ln2_parts(x)
    return n * -high + x, n * -low, exponent


def _scale(x: Term, exponent: Term) -> Term:
    """Multiply by `2**n`, given `n` plus twice the bias. Two steps reach the denormals and infinity."""
    half = exponent >> 1
    return x * power_of_two(x, half) * power_of_two(x, exponent - half)


def _exp_of_small(r: Term) -> Term:
    return (polynomial(r, coefficients.EXP) * r + 1) * r + 1


def _exp_of_moderate(x: Term) -> Term:
    """Return `exp(x)` where that is known to be a normal number."""
    high, low, exponent = _reduce(x, exponent_bias(x))
    return _exp_of_small(high + low) * power_of_two(x, exponent)


def _expm1_of_small(high: Term, low: Term) -> tuple[Term, Term]:
    r, lost = exact_sum(high, low)
    return r, polynomial(r, coefficients.EXPM1) * (r * r) + (lost * r + lost)


def _quarter_expm1(x: Term) -> tuple[Term, Term]:
    """Return `expm1(x) / 4` in two parts. A quarter is still finite where `sinh` has overflowed."""
    bias = exponent_bias(x)
    high, low, exponent = _reduce(at_most(x, (bias + 2.25) * _LOG_2), bias - 2)
    r, rest = _expm1_of_small(high, low)
    scale = power_of_two(x, exponent)
    total, lost = exact_sum(scale - 0.25, scale * r)
    return total, scale * rest + lost


def _is_tiny(x: Term) -> Term:
    return abs(x) < 2.0 ** -(fraction_bits(x) + 2)
