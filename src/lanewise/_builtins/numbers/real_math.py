"""The `math` module on floats, with compiled Numba's result types. Nothing here raises at run time."""

from __future__ import annotations

import math
from functools import partial

from lanewise._builtins.numbers import float_bits
from lanewise._builtins.numbers.arithmetic import both
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._ir.primitives import LIBRARY
from lanewise._ir.slopes import ruled, same_slopes
from lanewise._language.items import Item, Scalar, Tuple
from lanewise._language.promotion import float_for, floats_for
from lanewise._language.registry import DECLINED, rule
from lanewise._language.weak_typing import (
    MATH,
    WeakTyping,
)
from lanewise._types.scalars import ScalarType, float32, float64, int64, uint64

_RENAMED = {"fabs": "abs", "gamma": "tgamma"}
_KEEP_HALVES = "cos sin tanh exp exp2 log log2 log10 sqrt fabs ceil floor trunc"
_WIDEN_HALVES = "acos acosh asin asinh atan atanh cosh sinh tan erf erfc expm1 gamma lgamma log1p cbrt"


def as_float(build: Builder, operand: Scalar, halves: bool = False) -> Value:
    return build.cast(operand.value, float_for(operand.type, halves) if operand.type.is_float else float64)


def apply_float(build: Builder, name: str, *operands: Value) -> Value:
    """Apply a primitive to floats of any width. The math library has no 16-bit forms."""
    if name not in LIBRARY:
        return build.op(name, *operands)
    type = operands[0].type
    return build.cast(build.op(name, *(build.cast(operand, float_for(type)) for operand in operands)), type)


def _unary(name: str, halves: bool, build: Builder, operand: Scalar) -> Item:
    return Scalar(apply_float(build, name, as_float(build, operand, halves)))


def _binary(name: str, build: Builder, left: Scalar, right: Scalar) -> Item:
    return Scalar(build.op(name, *both(build, floats_for(left.type, right.type), left, right)))


def _scaled(factor: float, build: Builder, angle: Scalar) -> Item:
    return Scalar(build.op("mul", as_float(build, angle), factor))


for _names, _halves in ((_KEEP_HALVES, True), (_WIDEN_HALVES, False)):
    for _name in _names.split():
        rule(getattr(math, _name), Scalar, weak=MATH)(partial(_unary, _RENAMED.get(_name, _name), _halves))
for _name in ("copysign", "fmod", "remainder"):
    rule(getattr(math, _name), Scalar, Scalar, weak=MATH)(partial(_binary, _name))
rule(math.degrees, Scalar, weak=MATH)(partial(_scaled, 180 / math.pi))
rule(math.radians, Scalar, weak=MATH)(partial(_scaled, math.pi / 180))


def _plane_type(*operands: Scalar) -> ScalarType:
    types = [operand.type for operand in operands]
    return floats_for(*types) if any(type.is_float for type in types) else float64


@rule(math.atan2, Scalar, Scalar, weak=MATH)
def _atan2(build: Builder, y: Scalar, x: Scalar) -> Item:
    return Scalar(build.op("atan2", *both(build, _plane_type(y, x), y, x)))


@rule(math.hypot, Scalar, weak=MATH)
def _hypot(build: Builder, *coordinates: Item) -> Item:
    scalars = [coordinate for coordinate in coordinates if isinstance(coordinate, Scalar)]
    if len(scalars) < len(coordinates):
        return DECLINED
    length, *rest = (build.cast(scalar.value, _plane_type(*scalars)) for scalar in scalars)
    for value in rest:
        length = build.op("hypot", length, value)
    return Scalar(length if rest else build.op("abs", length))


@rule(math.log, Scalar, Scalar, weak=MATH)
def _log_to_base(build: Builder, operand: Scalar, base: Scalar) -> Item:
    operands = both(build, _plane_type(operand, base), operand, base)
    return Scalar(build.op("div", *(build.op("log", value) for value in operands)))


@rule(math.isnan, Scalar, weak=MATH)
def _is_nan(build: Builder, operand: Scalar) -> Item:
    return Scalar(build.op("ne", operand.value, operand.value) if operand.type.is_float else FALSE)


@rule(math.isinf, Scalar, weak=MATH)
def _is_infinite(build: Builder, operand: Scalar) -> Item:
    return Scalar(
        build.op("eq", build.op("abs", operand.value), math.inf) if operand.type.is_float else FALSE
    )


@rule(math.isfinite, Scalar, weak=MATH)
def _is_finite(build: Builder, operand: Scalar) -> Item:
    return Scalar(build.op("lt", build.op("abs", operand.value), math.inf) if operand.type.is_float else TRUE)


@rule(math.isclose, Scalar, Scalar, weak=WeakTyping("math"))
def _is_close(
    build: Builder, a: Scalar, b: Scalar, *, rel_tol: Item | None = None, abs_tol: Item | None = None
) -> Item:
    relative, absolute = rel_tol or Scalar(constant(float64, 1e-9)), abs_tol or Scalar(constant(float64, 0))
    if not (isinstance(relative, Scalar) and isinstance(absolute, Scalar)):
        return DECLINED
    op, (x, y), (share, least) = (
        build.op,
        both(build, float64, a, b),
        both(build, float64, relative, absolute),
    )
    size = op("max", op("abs", x), op("abs", y))
    near = op("le", op("abs", op("sub", x, y)), op("max", op("mul", share, size), least))
    return Scalar(op("or", op("eq", x, y), op("and", near, op("lt", size, math.inf))))


@rule(math.modf, Scalar, weak=MATH)
def _modf(build: Builder, operand: Scalar) -> Item:
    op, value = build.op, build.cast(operand.value, float32 if operand.type is float32 else float64)
    whole = op("trunc", value)
    fraction = op("select", op("eq", value, whole), 0, op("sub", value, whole))
    (signed,) = ruled(build, [op("copysign", fraction, value)], [value], same_slopes)
    return Tuple((Scalar(signed), Scalar(whole)))


@rule(math.frexp, Scalar, weak=MATH)
def _frexp(build: Builder, operand: Scalar) -> Item:
    parts = float_bits.frexp(build, build.cast(operand.value, float_for(operand.type)))
    return Tuple(tuple(map(Scalar, parts)))


@rule(math.ldexp, Scalar, Scalar, weak=WeakTyping("math"))
def _ldexp(build: Builder, operand: Scalar, exponent: Scalar) -> Item:
    count = build.op("min", exponent.value, int64.maxval) if exponent.type is uint64 else exponent.value
    value = build.cast(operand.value, float_for(operand.type))
    return Scalar(float_bits.ldexp(build, value, build.cast(count, int64)))


@rule(math.nextafter, Scalar, Scalar, weak=MATH)
def _nextafter(build: Builder, start: Scalar, towards: Scalar) -> Item:
    return Scalar(
        float_bits.nextafter(build, *both(build, floats_for(start.type, towards.type), start, towards))
    )


@rule(math.ulp, Scalar, weak=MATH)
def _ulp(build: Builder, operand: Scalar) -> Item:
    op = build.op
    size = op("abs", as_float(build, operand))
    above, below = (float_bits.nextafter(build, size, constant(size.type, end)) for end in (math.inf, 0))
    return Scalar(op("select", op("eq", above, math.inf), op("sub", size, below), op("sub", above, size)))
