"""The inverse trigonometric functions."""

from __future__ import annotations

from lanewise._backends.cpu.mathlib import coefficients
from lanewise._backends.cpu.mathlib.floats import PI, flip_sign, fraction_bits, polynomial, sign_bit, split
from lanewise._ir.terms import Term


def asin(x: Term) -> Term:
    is_far, s, excess = _reduce_sine(x)
    far = _add_right_angles(x.like(1), s * -2, excess * -2)
    return is_far.choose(far, s + excess).apply("copysign", x)


def acos(x: Term) -> Term:
    is_far, s, excess = _reduce_sine(x)
    factor = flip_sign(is_far.choose(2, x.like(-1)), sign_bit(x))
    count = is_far.choose((x < 0).choose(2, x.like(0)), 1)
    return _add_right_angles(count, s * factor, excess * factor)


def atan(x: Term) -> Term:
    size = abs(x)
    is_steep = size > 1
    t = is_steep.choose(-1 / size, size)
    return _add_right_angles(is_steep.choose(1, x.like(0)), t, _atan_excess(t)).apply("copysign", x)


def atan2(y: Term, x: Term) -> Term:
    run, rise = abs(x), abs(y)
    is_steep, is_left = rise > run, sign_bit(x).differs(0)
    ratio = is_steep.choose(run, rise) / is_steep.choose(rise, run)
    ratio = run.equals(rise).choose(run.equals(0).choose(run, 1), ratio)  # two zeros, or two infinities
    t = (is_steep ^ is_left).choose(-ratio, ratio)
    count = is_steep.choose(1, is_left.choose(2, x.like(0)))
    return _add_right_angles(count, t, _atan_excess(t)).apply("copysign", y)


def _reduce_sine(x: Term) -> tuple[Term, Term, Term]:
    """Return whether `abs(x)` is over a half, a sine `s` that is not, and `asin(s) - s`.

    Over a half, `acos(abs(x))` is `2 * asin(s)`. Otherwise `s` is `abs(x)`.
    """
    size = abs(x)
    is_far = size > 0.5
    square = is_far.choose(size * -0.5 + 0.5, x * x)
    s = is_far.choose(square.apply("sqrt"), size)
    return is_far, s, polynomial(square, coefficients.ASIN) * (square * s)


def _atan_excess(t: Term) -> Term:
    """Return `atan(t) - t`, for `t` from -1 to 1."""
    square = t * t
    return polynomial(square, coefficients.ATAN) * (square * t)


def _add_right_angles(count: Term, angle: Term, excess: Term) -> Term:
    high, low = split(PI / 2, fraction_bits(angle))
    return (count * high + angle) + (count * low + excess)
