"""The arithmetic and bitwise operators on real scalars, with compiled Numba's result types."""

from __future__ import annotations

import operator
from functools import partial

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.slopes import ruled, same_slopes
from lanewise._language.builder import KernelBuilder
from lanewise._language.items import Item, Scalar, Tuple
from lanewise._language.promotion import arithmetic_type, floats_for, widened
from lanewise._language.registry import DECLINED, rule
from lanewise._language.weak_typing import (
    ARITHMETIC,
)
from lanewise._types.scalars import ScalarType, boolean, float64, int8, int64, uint32, uint64


def both(build: Builder, type: ScalarType, left: Scalar, right: Scalar) -> tuple[Value, Value]:
    """Return two scalars converted to one type."""
    return build.cast(left.value, type), build.cast(right.value, type)


def check_divisor(build: Builder, divisor: Item) -> None:
    """With `debug=True`, dividing by zero raises, as in Python."""
    if isinstance(build, KernelBuilder) and build.options.debug:
        with build.uncounted():
            parts = [build.cast(part, boolean) for part in divisor.leaves()]
            build.check(build.op("or", parts[0], parts[-1]), ZeroDivisionError, "division by zero")


def _add_or_multiply(name: str, build: Builder, left: Scalar, right: Scalar) -> Item:
    """Apply "add", "sub" or "mul"."""
    return Scalar(build.op(name, *both(build, arithmetic_type(left.type, right.type), left, right)))


def _bitwise(name: str, build: Builder, left: Scalar, right: Scalar) -> Item:
    if left.type.is_float or right.type.is_float:
        return DECLINED
    type = boolean if left.type is right.type is boolean else widened(left.type, right.type)
    return Scalar(build.op(name, *both(build, type, left, right)))


def _shift(name: str, build: Builder, left: Scalar, right: Scalar) -> Item:
    if left.type.is_float or right.type.is_float:
        return DECLINED
    type = widened(left.type)
    count = build.cast(build.cast(right.value, uint32), type)  # a GPU reads only 32 bits of it
    return Scalar(build.op(name, build.cast(left.value, type), count))


for _name in ("add", "sub", "mul"):
    rule(getattr(operator, _name), Scalar, Scalar, weak=ARITHMETIC)(partial(_add_or_multiply, _name))
for _key, _name in ((operator.and_, "and"), (operator.or_, "or"), (operator.xor, "xor")):
    rule(_key, Scalar, Scalar, weak=ARITHMETIC)(partial(_bitwise, _name))
rule(operator.lshift, Scalar, Scalar, weak=ARITHMETIC)(partial(_shift, "shl"))
rule(operator.rshift, Scalar, Scalar, weak=ARITHMETIC)(partial(_shift, "shr"))


@rule(operator.truediv, Scalar, Scalar, weak=ARITHMETIC)
def _divide(build: Builder, left: Scalar, right: Scalar) -> Item:
    check_divisor(build, right)
    type = arithmetic_type(left.type, right.type)
    return Scalar(build.op("div", *both(build, type if type.is_float else float64, left, right)))


def _floored_type(left: ScalarType, right: ScalarType) -> ScalarType:
    return floats_for(left, right) if left.is_float or right.is_float else widened(left, right)


@rule(operator.floordiv, Scalar, Scalar, weak=ARITHMETIC)
def _floor_divide(build: Builder, left: Scalar, right: Scalar) -> Item:
    check_divisor(build, right)
    return Scalar(_quotient(build, _floored_type(left.type, right.type), left, right))


@rule(operator.mod, Scalar, Scalar, weak=ARITHMETIC)
def _modulo(build: Builder, left: Scalar, right: Scalar) -> Item:
    check_divisor(build, right)
    return Scalar(_remainder(build, _floored_type(left.type, right.type), left, right))


@rule(divmod, Scalar, Scalar, weak=ARITHMETIC)
def _divmod(build: Builder, left: Scalar, right: Scalar) -> Item:
    check_divisor(build, right)
    type, kinds = _floored_type(left.type, right.type), {left.type.kind, right.type.kind}
    if kinds == {"bool", "uint"}:
        type = uint64
    elif "int" in kinds and uint64 in (left.type, right.type):
        type = float64
    return Tuple((Scalar(_quotient(build, type, left, right)), Scalar(_remainder(build, type, left, right))))


def _quotient(build: Builder, type: ScalarType, left: Scalar, right: Scalar) -> Value:
    op = build.op
    dividend, divisor = both(build, type, left, right)
    if type.is_float:
        return float_quotient(build, dividend, divisor)
    quotient = op("floordiv", dividend, divisor)
    if type is uint64 or left.type.bitwidth < 64 or (isinstance(divisor, Constant) and divisor.value != -1):
        return quotient
    return op("select", op("and", op("eq", dividend, int64.minval), op("eq", divisor, -1)), 0, quotient)


def _remainder(build: Builder, type: ScalarType, left: Scalar, right: Scalar) -> Value:
    operands = both(build, type, left, right)
    return float_remainder(build, *operands) if type.is_float else build.op("mod", *operands)


def _overshoots(build: Builder, rest: Value, divisor: Value) -> Value:
    """Return whether truncating division left a remainder whose sign is not the divisor's."""
    op = build.op
    return op("and", op("ne", rest, 0), op("xor", op("lt", rest, 0), op("lt", divisor, 0)))


def float_remainder(build: Builder, dividend: Value, divisor: Value) -> Value:
    op = build.op
    rest = op("fmod", dividend, divisor)
    (signed,) = ruled(build, [op("copysign", rest, divisor)], [rest], same_slopes)  # it changes only a zero
    return op("select", _overshoots(build, rest, divisor), op("add", rest, divisor), signed)


def float_quotient(build: Builder, dividend: Value, divisor: Value) -> Value:
    """Take off the exact remainder first, since `floor(a / b)` is wrong when `a / b` rounds up."""
    op = build.op
    rest, ratio = op("fmod", dividend, divisor), op("div", dividend, divisor)
    nearly = op("div", op("sub", dividend, rest), divisor)
    nearly = op("select", _overshoots(build, rest, divisor), op("sub", nearly, 1), nearly)
    below = op("floor", nearly)
    whole = op("select", op("lt", 0.5, op("sub", nearly, below)), op("add", below, 1), below)
    whole = op("select", op("eq", nearly, 0), op("copysign", constant(ratio.type, 0), ratio), whole)
    return op("select", op("eq", divisor, 0), ratio, whole)


@rule(operator.pos, Scalar, weak=ARITHMETIC)
def _positive(build: Builder, operand: Scalar) -> Item:
    return operand if operand.type.is_float else Scalar(build.cast(operand.value, widened(operand.type)))


@rule(operator.neg, Scalar, weak=ARITHMETIC)
def _negative(build: Builder, operand: Scalar) -> Item:
    value = build.cast(operand.value, int64) if operand.type is boolean else operand.value
    return _positive(build, Scalar(build.op("neg", value)))


@rule(operator.invert, Scalar, weak=ARITHMETIC)
@rule(operator.inv, Scalar, weak=ARITHMETIC)
def _invert(build: Builder, operand: Scalar) -> Item:
    if operand.type.is_float:
        return DECLINED
    inverted = Scalar(build.op("not", operand.value))
    return inverted if operand.type is boolean else _positive(build, inverted)


@rule(abs, Scalar, weak=ARITHMETIC)
@rule(operator.abs, Scalar, weak=ARITHMETIC)
def _absolute(build: Builder, operand: Scalar) -> Item:
    return Scalar(
        build.cast(operand.value, int8) if operand.type is boolean else build.op("abs", operand.value)
    )
