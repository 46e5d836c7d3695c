"""`**` and `pow` on real scalars."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TypeVar

from lanewise._builtins.numbers.arithmetic import both
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.builder import unfused
from lanewise._language.items import Item, Scalar
from lanewise._language.promotion import float_for, floats_for, widened
from lanewise._language.registry import rule
from lanewise._language.weak_typing import (
    ALL,
    MATH,
    WeakTyping,
)
from lanewise._types.scalars import boolean, float32, float64, int32, int64, uint16, uint64

_T = TypeVar("_T")

_GREATEST_MULTIPLIED = 65536  # past this a float goes to `pow`, as in Numba
_POWER = WeakTyping("python", ALL, is_power=True)


@rule(operator.pow, Scalar, Scalar, weak=_POWER)
@rule(pow, Scalar, Scalar, weak=_POWER)
def _power(build: Builder, base: Scalar, exponent: Scalar) -> Item:
    if exponent.type.is_float:
        return Scalar(real_power(build, *both(build, floats_for(base.type, exponent.type), base, exponent)))
    if base.type.is_float or (base.type, exponent.type) == (boolean, int32):
        return Scalar(whole_power(build, build.cast(base.value, float_for(base.type)), exponent.value))
    return Scalar(
        whole_power(build, build.cast(base.value, widened(base.type, exponent.type)), exponent.value)
    )


@rule(math.pow, Scalar, Scalar, weak=MATH)
def _math_power(build: Builder, base: Scalar, exponent: Scalar) -> Item:
    if exponent.type is int32 or (base.type, exponent.type) == (float32, uint16):
        return Scalar(whole_power(build, build.cast(base.value, float_for(base.type)), exponent.value))
    return Scalar(real_power(build, *both(build, floats_for(base.type, exponent.type), base, exponent)))


def real_power(build: Builder, base: Value, exponent: Value) -> Value:
    if exponent == constant(exponent.type, 2):
        with unfused(build):
            return build.op("mul", base, base)
    return build.op("pow", base, exponent)


def repeated_product(multiply: Callable[[_T, _T], _T], base: _T, count: int) -> _T:
    """Square and multiply, for a positive `count`."""
    result = None
    while True:
        if count & 1:
            result = base if result is None else multiply(result, base)
        if not (count := count >> 1):
            assert result is not None
            return result
        base = multiply(base, base)


def whole_power(build: Builder, base: Value, exponent: Value) -> Value:
    """Raise a float or an integer to an integer power, in the type of the base."""
    op = build.op
    exponent = build.cast(exponent, widened(exponent.type))
    negative, size = op("lt", exponent, 0), build.cast(op("abs", exponent), uint64)

    def multiplied() -> Values:
        power = _unsigned_power(build, base, size)
        return build.branch(negative, lambda: [_reciprocal(build, base, power)], lambda: [power])

    def by_library() -> Values:
        magnitude = op("pow", build.cast(op("abs", base), float64), build.cast(exponent, float64))
        magnitude = build.cast(magnitude, base.type)
        return (op("select", op("eq", op("and", size, 1), 1), op("copysign", magnitude, base), magnitude),)

    if not base.type.is_float:
        return multiplied()[0]
    return build.branch(op("le", size, _GREATEST_MULTIPLIED), multiplied, by_library)[0]


def _unsigned_power(build: Builder, base: Value, count: Value) -> Value:
    op, one = build.op, constant(base.type, 1)
    if isinstance(count, Constant):
        return repeated_product(lambda a, b: op("mul", a, b), base, int(count.value)) if count.value else one

    def step(result: Value, square: Value, left: Value) -> Values:
        odd = op("eq", op("and", left, 1), 1)
        return (
            op("select", odd, op("mul", result, square), result),
            op("mul", square, square),
            op("shr", left, 1),
        )

    return build.repeat((one, base, count), lambda result, square, left: op("ne", left, 0), step)[0]


def _reciprocal(build: Builder, base: Value, power: Value) -> Value:
    op = build.op
    if base.type.is_float:
        return op("div", 1, power)
    vanishes = op("select", op("eq", base, 0), constant(base.type, int64.minval), 0)
    return op("select", op("eq", op("abs", base), 1), power, vanishes)
