"""Sine, cosine and tangent. All start from `abs(x) = n * pi / 2 + r`, with `n` whole and `r` small."""

from __future__ import annotations

from typing import NamedTuple

from lanewise._backends.cpu.mathlib import coefficients
from lanewise._backends.cpu.mathlib.floats import (
    PI,
    exact_sum,
    flip_sign,
    nearest_whole,
    polynomial,
    sign_bit,
    split,
)
from lanewise._ir.terms import Term
from lanewise._types.scalars import float32, float64, uint32

_LIMIT = 2.0**24  # up to here, `n` times each part of pi / 2 but the last is exact


class _Reduced(NamedTuple):
    quadrant: Term  # an integer as wide as `r`, which ends in the bits of `n`
    r: Term
    lost: Term | None  # what rounding took from `r`, where that matters


def sin(x: Term) -> Term:
    return _unless_huge("sin", x, flip_sign(_sine(_reduce(x)), sign_bit(x)))


def cos(x: Term) -> Term:
    quadrant, r, lost = _reduce(x)
    return _unless_huge("cos", x, _sine(_Reduced(quadrant + 1, r, lost)))


def tan(x: Term) -> Term:
    quadrant, r, lost = _reduce(x)
    square = r * r
    excess = polynomial(square, coefficients.TAN) * (square * r)
    if lost is not None:
        excess = excess + (lost * square + lost)
    tangent = r + excess
    return _unless_huge(
        "tan", x, flip_sign((quadrant & 1).equals(0).choose(tangent, -1 / tangent), sign_bit(x))
    )


def _reduce(x: Term) -> _Reduced:
    size = abs(x).cast(float64)
    n, quadrant = nearest_whole(size * float(2 / PI))
    if x.type is float32:
        high, low = split(PI / 2, 28)
        return _Reduced(quadrant.cast(uint32), (n * -low + (n * -high + size)).cast(float32), None)
    first, second, third, rest = split(PI / 2, 28, 53, 82)
    r, lost = exact_sum(n * -second + (n * -first + size), n * -third)
    return _Reduced(quadrant, *exact_sum(r, n * -rest + lost))


def _sine(reduced: _Reduced) -> Term:
    quadrant, r, lost = reduced
    square = r * r
    sine_excess = polynomial(square, coefficients.SIN) * (square * r)
    cosine_excess = (polynomial(square, coefficients.COS) * square - 0.5) * square
    if lost is not None:
        sine_excess, cosine_excess = sine_excess + lost, cosine_excess - lost * r
    size = (quadrant & 1).equals(0).choose(sine_excess + r, cosine_excess + 1)
    return flip_sign(size, (quadrant & 2) << r.type.bitwidth - 2)


def _unless_huge(name: str, x: Term, result: Term) -> Term:
    """Leave huge angles to the C library, which has the thousand bits of pi that they need."""
    is_huge = abs(x) > _LIMIT
    (chosen,) = x.build.branch(is_huge.value, lambda: [x.apply(name).value], lambda: [result.value])
    return Term(x.build, chosen)
