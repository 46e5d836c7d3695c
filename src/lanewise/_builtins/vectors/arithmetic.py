"""What the operators do to one component. Unlike scalars, components keep their type, as in NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from lanewise._builtins.numbers.arithmetic import check_divisor
from lanewise._builtins.vectors.operands import at_least_float32, cast_all
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value
from lanewise._language.items import Scalar
from lanewise._language.promotion import join_scalars
from lanewise._language.registry import call
from lanewise._types.scalars import boolean, integer_type, uint8, uint64

Compute = Callable[..., Value]  # takes a builder and one component of each operand, all of one type


def primitive(name: str) -> Compute:
    return lambda build, *values: build.op(name, *values)


def as_for_scalars(key: object) -> Compute:
    """Return the scalars' rule for `key`, with its result cast back to the type of the components."""

    def compute(build: Builder, *values: Value) -> Value:
        base = values[0].type
        working = at_least_float32(base) if base.is_float else base
        (result,) = call(build, key, *(Scalar(build.cast(value, working)) for value in values)).leaves()
        return result if result.type is boolean else build.cast(result, base)

    return compute


def unchanged(build: Builder, value: Value) -> Value:
    return value


def absolute(build: Builder, value: Value) -> Value:
    return build.op("abs", value) if value.type.kind in ("int", "float") else value


def divide(build: Builder, left: Value, right: Value) -> Value:
    check_divisor(build, Scalar(right))
    return build.op("div", left, right)


def floored(name: str) -> Compute:
    """Return "floordiv" or "mod"."""

    def compute(build: Builder, left: Value, right: Value) -> Value:
        if left.type.is_float:
            return as_for_scalars(getattr(operator, name))(build, left, right)
        check_divisor(build, Scalar(right))
        return build.op(name, left, right)

    return compute


fmod = as_for_scalars(np.fmod)


def gcd(build: Builder, first: Value, second: Value) -> Value:
    """The host cannot run the scalars' rule for this, which is written in the kernel language."""
    unsigned = integer_type(first.type.bitwidth, signed=False)
    start = cast_all(build, [absolute(build, value) for value in (first, second)], unsigned)
    divisor, _ = build.repeat(
        start, lambda a, b: build.op("ne", b, 0), lambda a, b: (b, build.op("mod", a, b))
    )
    return build.cast(divisor, first.type)


def lcm(build: Builder, first: Value, second: Value) -> Value:
    first, second = (absolute(build, value) for value in (first, second))
    return build.op("mul", build.op("floordiv", first, gcd(build, first, second)), second)


def power(build: Builder, base: Value, exponent: Value) -> Value:
    if isinstance(exponent, Constant) and exponent.value in range(5):  # as accurate as `pow`, and far quicker
        working = at_least_float32(base.type) if base.type.is_float else base.type
        factors = [build.cast(base, working)] * int(exponent.value) or [constant(working, 1)]
        return build.cast(reduce(partial(build.op, "mul"), factors), base.type)
    return as_for_scalars(operator.pow)(build, base, exponent)


def compare(name: str, build: Builder, left: Value, right: Value) -> Value:
    """Apply `eq`, `ne`, `lt` or `le` to components of any two types. Integers compare exactly."""
    if uint64 in (left.type, right.type) and (left.type.signed or right.type.signed):
        negative = build.op("lt", left if left.type.signed else right, 0)
        # A negative number is less than any unsigned one, so then the two are compared as 0 and 1.
        left, right = (
            build.op("select", negative, not value.type.signed, build.cast(value, uint64))
            for value in (left, right)
        )
    common = join_scalars(left.type, right.type)
    common = uint8 if common is boolean else common
    return build.op(name, build.cast(left, common), build.cast(right, common))


def beats(which: str, build: Builder, value: Value, best: Value) -> Value:
    """Return whether `value` is a new "min" or "max". A NaN beats every number, and a tie keeps `best`."""
    low, high = (value, best) if which == "max" else (best, value)
    # A constant that is no NaN, as in `np.maximum(v, 0)`, needs only one comparison.
    if isinstance(value, Constant) and value.value == value.value:
        return compare("lt", build, high, low)
    better = build.op("not", compare("le", build, low, high))
    return build.op("and", better, build.op("eq", best, best)) if best.type.is_float else better


def extreme(which: str, build: Builder, first: Value, second: Value) -> Value:
    """Return the "min" or the "max", passing a NaN on. Of two zeros it is the first, on every target."""
    if not first.type.is_float:
        return extreme_number(which, build, first, second)
    return build.op("select", beats(which, build, second, first), second, first)


def clamp(build: Builder, x: Value, low: Value, high: Value) -> Value:
    return extreme("min", build, extreme("max", build, x, low), high)


def extreme_number(which: str, build: Builder, first: Value, *others: Value) -> Value:
    """Return the "min" or the "max", where a NaN loses to a number."""
    if first.type is boolean:
        which = "and" if which == "min" else "or"
    return reduce(partial(build.op, which), others, first)
