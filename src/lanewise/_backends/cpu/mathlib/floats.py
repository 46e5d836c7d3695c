"""The steps that the math functions share: polynomials, rounding, scaling and extra precision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction

from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.terms import Operand, Term

PI = Fraction("3.14159265358979323846264338327950288419716939937510")
LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")


def fraction_bits(x: Term) -> int:
    return FLOAT_FORMATS[x.type][0] - 1


def exponent_bias(x: Term) -> int:
    return FLOAT_FORMATS[x.type][2]


def split(number: Fraction, *places: int) -> list[float]:
    """Return parts that add up to `number`: a multiple of `2**-place` for each place, then the rest.

    A short part times a small whole number is exact.
    """
    parts = []
    for place in places:
        part = Fraction(round(number * 2**place), 2**place)
        parts.append(float(part))
        number -= part
    return [*parts, float(number)]


def polynomial(x: Term, table: Mapping[int, Sequence[float]]) -> Term:
    """Evaluate the polynomial that `table` holds for the width of `x`."""
    coefficients = table[x.type.bitwidth]
    if len(coefficients) < 11:
        return _horner(x, coefficients)
    # Two chains halve the wait. The first terms decide the rounding error, so they stay in order.
    square = x * x
    rest = _horner(square, coefficients[5::2]) * x + _horner(square, coefficients[4::2])
    return _horner(x, (*coefficients[:4], rest))


def _horner(x: Term, coefficients: Sequence[Operand]) -> Term:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def nearest_whole(x: Term, offset: int = 0) -> tuple[Term, Term]:
    """Round a small `x`. Return the result, and an integer whose low bits are those of it plus `offset`."""
    shift = 1.5 * 2.0 ** fraction_bits(x) + offset  # so large that its last place is one
    shifted = x + shift
    return shifted - shift, shifted.bits


def power_of_two(x: Term, biased_exponent: Term) -> Term:
    """Return the float like `x` whose exponent field is the low bits of an integer."""
    return (biased_exponent << fraction_bits(x)).bitcast(x.type)


def leading(x: Term, digits: int) -> Term:
    """Return `x` cut off after its first binary digits."""
    return (x.bits & -(1 << fraction_bits(x) + 1 - digits)).bitcast(x.type)


def exact_sum(large: Term, small: Term) -> tuple[Term, Term]:
    """Return the rounded sum and what rounding lost. `large` is zero or has the greater exponent."""
    total = large + small
    return total, (large - total) + small


def at_most(x: Term, limit: float) -> Term:
    """Unlike the `min` primitive this passes a NaN on, and is one instruction."""
    return (x > limit).choose(limit, x)


def at_least(x: Term, limit: float) -> Term:
    return (x < limit).choose(limit, x)


def sign_bit(x: Term) -> Term:
    return x.bits & (1 << x.type.bitwidth - 1)


def flip_sign(x: Term, sign: Term) -> Term:
    """Negate `x` where the integer `sign`, which has no other bit set, has its top bit set."""
    return (x.bits ^ sign).bitcast(x.type)
