"""Arithmetic and conversions that round down ("rd"), up ("ru") or towards zero ("rz").

Each takes the nearest float, finds the sign of its *error*, the exact value minus that float, and then moves
to the next float if it lies on the wrong side. An error is a float64, and NaN counts as none.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from lanewise._builtins.numbers import float_bits
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._ir.slopes import ruled, same_slopes, stopped
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, float32, float64, int64

_APART = 120  # the difference of exponents beyond which only the sign of the smaller addend matters


def operation(name: str, mode: str, build: Builder, *operands: Value) -> Value:
    """Apply "add", "mul", "div", "sqrt" or "fma". The builder must not fuse."""
    if operands[0].type is float32 and name in ("mul", "div", "sqrt"):  # float64 lands on the same side
        return conversion(float32, mode, build, build.op(name, *(build.cast(x, float64) for x in operands)))
    nearest = Term(build, build.op(name, *operands))
    wide = [Term(build, stopped(build, each)).cast(float64) for each in (nearest.value, *operands)]
    error = _ERRORS[name](*wide)
    result = _moved(mode, nearest, error)
    if mode == "rd" and name in ("add", "fma"):  # in this mode alone, opposite numbers cancel to -0
        first, *middle, last = operands
        mirrored = build.op(name, build.op("neg", first), *middle, build.op("neg", last))
        result = (nearest.equals(0) & result.equals(0)).choose(-Term(build, mirrored), result)
    return ruled(build, [result.value], [nearest.value], same_slopes)[0]


def conversion(type: ScalarType, mode: str, build: Builder, value: Value) -> Value:
    """Convert an integer or a wider float to a float."""
    exact = Term(build, value)
    nearest = exact.cast(type)
    back, one = nearest.cast(value.type), nearest.cast(float64).like(1)
    is_above = back > exact
    if not value.type.is_float:  # the way back saturates
        is_above |= nearest >= float(value.type.maxval + 1)
    return _moved(mode, nearest, is_above.choose(-one, (back < exact).choose(one, 0))).value


def _moved(mode: str, nearest: Term, error: Term) -> Term:
    if mode == "rz":
        is_wrong, goal = ((nearest > 0) & (error < 0)) | ((nearest < 0) & (error > 0)), 0.0
    else:
        is_wrong, goal = (error > 0, math.inf) if mode == "ru" else (error < 0, -math.inf)
    neighbour = float_bits.nextafter(nearest.build, nearest.value, nearest.like(goal).value)
    return is_wrong.choose(Term(nearest.build, neighbour), nearest)


def _split(x: Term) -> tuple[Term, Term]:
    """Return the fraction and the exponent. Errors are found between fractions, where none underflows."""
    fraction, exponent = (Term(x.build, each) for each in float_bits.frexp(x.build, x.value))
    return fraction, exponent.cast(int64)


def _scaled(x: Term, exponent: Term) -> Term:
    return Term(x.build, float_bits.ldexp(x.build, x.value, exponent.value))


def _of_sum(result: Term, x: Term, y: Term) -> Term:
    is_larger = abs(x) >= abs(y)
    return is_larger.choose(y, x) - (result - is_larger.choose(x, y))


def _of_product(result: Term, x: Term, y: Term) -> Term:
    (x, x_exponent), (y, y_exponent) = _split(x), _split(y)
    return x.apply("fma", y, -_scaled(result, -(x_exponent + y_exponent)))


def _of_quotient(result: Term, x: Term, y: Term) -> Term:
    (x, x_exponent), (y, y_exponent) = _split(x), _split(y)
    return _scaled(result, y_exponent - x_exponent).apply("fma", -y, x) * y


def _of_root(result: Term, x: Term) -> Term:
    scale = (x < 1).choose(x.like(2.0**100), 1)
    return (result * scale).apply("fma", -result * scale, x * scale * scale)


def _of_fma(result: Term, x: Term, y: Term, z: Term) -> Term:
    """Add up the product's two halves, `z` and `-result` into parts that do not overlap."""
    (x, x_exponent), (y, y_exponent), (fraction, z_exponent) = map(_split, (x, y, z))
    product, gap = x * y, z_exponent - (x_exponent + y_exponent)
    parts = [x.apply("fma", y, -product), product]
    for addend in (_scaled(fraction, gap.apply("max", -_APART)), -_scaled(result, gap - z_exponent)):
        for place, part in enumerate(parts):
            total = addend + part
            parts[place], addend = _of_sum(total, addend, part), total
        parts.append(addend)
    error = parts[0]
    for part in parts[1:]:  # the largest that is not zero has the sign of the whole
        error = part.equals(0).choose(error, part)
    error = (product.equals(0) | (z.differs(0) & (gap > _APART))).choose(product, error)
    is_finite = abs(product + fraction) < math.inf
    return is_finite.choose((abs(result) < math.inf).choose(error, -result), 0)


_ERRORS: dict[str, Callable[..., Term]] = {
    "add": _of_sum,
    "mul": _of_product,
    "div": _of_quotient,
    "sqrt": _of_root,
    "fma": _of_fma,
}
