"""The derivative of each primitive that takes floats, or the reason why it has none."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.slopes import reciprocal_or_zero
from lanewise._ir.terms import Term
from lanewise._types.scalars import float64

_Formula: TypeAlias = Callable[..., Term]
_ROOT_PI = math.sqrt(math.pi)
_DIGAMMA_SERIES = 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12
_DIGAMMA_STEPS = 10  # after which that series is right to the last bit


def _digamma(x: Term) -> Term:
    wide = x.cast(float64)
    is_reflected = wide < 0
    z, total = is_reflected.choose(1 - wide, wide), wide.like(0)
    for _ in range(_DIGAMMA_STEPS):
        z, total = z + 1, total - 1 / z
    small, series = 1 / (z * z), z.like(0)
    for coefficient in reversed(_DIGAMMA_SERIES):
        series = (series + coefficient) * small
    total += z.apply("log") - 0.5 / z - series
    turn = (wide - wide.apply("rint")) * math.pi
    return is_reflected.choose(total - math.pi / turn.apply("tan"), total).cast(x.type)


def _over_squared_radius(part: Term, a: Term, b: Term) -> Term:
    inverse = reciprocal_or_zero(a.apply("hypot", b))
    return part * inverse * inverse


def _whole_quotient(y: Term, a: Term, b: Term) -> Term:
    return ((y - a) / b).apply("rint")


def _arcsine(y: Term, x: Term) -> Term:
    return 1 / ((1 - x) * (1 + x)).apply("sqrt")


def _bell(y: Term, x: Term) -> Term:
    return (-(x * x)).apply("exp") * (2 / _ROOT_PI)


# The factor for each operand, given the result and the operands. A quotient is written as a product with a
# reciprocal, so that the factors of neighbouring operations share one division.
_FACTORS: dict[str, tuple[_Formula | int, ...]] = {
    "add": (1, 1),
    "sub": (1, -1),
    "neg": (-1,),
    "mul": (lambda y, a, b: b, lambda y, a, b: a),
    "fma": (lambda y, a, b, c: b, lambda y, a, b, c: a, 1),
    "div": (lambda y, a, b: 1 / b, lambda y, a, b: -(a * (1 / b)) * (1 / b)),
    "abs": (lambda y, x: (x > 0).choose(1, (x < 0).choose(x.like(-1), 0)),),
    "copysign": (lambda y, a, b: a.like(1).apply("copysign", a) * a.like(1).apply("copysign", b), 0),
    "sqrt": (lambda y, x: (1 / y) * 0.5,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: y * math.log(2),),
    "expm1": (lambda y, x: x.apply("exp"),),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: (1 / x) * (1 / math.log(2)),),
    "log10": (lambda y, x: (1 / x) * (1 / math.log(10)),),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "sin": (lambda y, x: x.apply("cos"),),
    "cos": (lambda y, x: -x.apply("sin"),),
    "tan": (lambda y, x: 1 + y * y,),
    "asin": (_arcsine,),
    "acos": (lambda y, x: -_arcsine(y, x),),
    "atan": (lambda y, x: 1 / (1 + x * x),),
    "sinh": (lambda y, x: x.apply("cosh"),),
    "cosh": (lambda y, x: x.apply("sinh"),),
    "tanh": (lambda y, x: (1 - y) * (1 + y),),
    "asinh": (lambda y, x: 1 / x.apply("hypot", 1),),
    "acosh": (lambda y, x: 1 / ((x - 1).apply("sqrt") * (x + 1).apply("sqrt")),),
    "atanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
    "erf": (_bell,),
    "erfc": (lambda y, x: -_bell(y, x),),
    "tgamma": (lambda y, x: y * _digamma(x),),
    "lgamma": (lambda y, x: _digamma(x),),
    "atan2": (lambda y, a, b: _over_squared_radius(b, a, b), lambda y, a, b: _over_squared_radius(-a, a, b)),
    "hypot": (lambda y, a, b: a * reciprocal_or_zero(y), lambda y, a, b: b * reciprocal_or_zero(y)),
    "pow": (
        lambda y, a, b: (a.equals(0) & b.equals(0)).choose(0, b * a.apply("pow", b - 1)),
        lambda y, a, b: a.equals(0).choose(0, y * a.apply("log")),
    ),
    "fmod": (1, _whole_quotient),
    "remainder": (1, _whole_quotient),
}
_CHOICES = frozenset({"select", "min", "max"})
_LEVELLING = frozenset({"div", "exp", "exp2", "expm1", "tanh", "atan", "atan2", "erf", "erfc", "pow"})
DIFFERENTIABLE = frozenset({*_FACTORS, *_CHOICES, "cast"})
STEPPED = frozenset({"floor", "ceil", "trunc", "rint", "eq", "ne", "lt", "le"})  # their derivative is zero
REFUSED = {"bitcast": "this reads the bits of a float, as `vec.bitcast` does, and bits have no gradient"}


def sloped_places(operation: ir.Operation) -> list[int]:
    """Return the places of the operands on which the result depends smoothly."""
    name = operation.name
    if not (operation.result.type.is_float and operation.operands[-1].type.is_float) or name in STEPPED:
        return []
    if name in _FACTORS:
        return [place for place, factor in enumerate(_FACTORS[name]) if factor]
    return {"select": [1, 2], "min": [0, 1], "max": [0, 1], "cast": [0], "bitcast": []}[name]


def scaling(
    operation: ir.Operation, place: int, term: Callable[[Value], Term], nests: bool
) -> Callable[[Term], Term]:
    """Return what takes an operand's slope to its share of the result's, or an adjoint the other way.

    The caller converts the type. `term` gives the operation's values. With `nests`, the code that is emitted
    may be differentiated again.
    """
    name, operands = operation.name, operation.operands
    if name in _CHOICES:  # a tie goes to the first
        is_first = term(operands[0]) if name == "select" else term(operation.result).equals(term(operands[0]))
        if place == len(operands) - 2:
            return lambda slope: is_first.choose(slope, 0)
        return lambda slope: is_first.choose(0, slope)
    factor = 1 if name == "cast" else _FACTORS[name][place]
    if isinstance(factor, int):
        return (lambda slope: slope) if factor > 0 else operator.neg
    found = factor(*map(term, (operation.result, *operands)))
    if nests and name in _LEVELLING:  # an operand that has overflowed has an infinite slope too
        is_level = abs(term(operands[place])).equals(math.inf) & found.equals(0)
        return lambda slope: times_factor(found, nests, is_level.choose(0, slope))
    return partial(times_factor, found, nests)


def times_factor(factor: Term, nests: bool, slope: Term) -> Term:
    """Multiply so that a slope of zero gives zero, even if the factor is infinite or NaN.

    That is why a value that is computed and then not chosen spoils nothing.
    """
    if isinstance(factor.value, Constant) and math.isfinite(factor.value.value):
        return slope * factor
    if isinstance(slope.value, Constant) and slope.value.value == 1:
        return factor
    is_idle = slope.equals(0)
    if nests:  # the product still has a derivative by the slope
        is_idle &= ~(abs(factor) < math.inf)
    return slope * is_idle.choose(0, factor)
