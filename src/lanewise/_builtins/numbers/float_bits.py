"""The functions that take floats apart by their bits."""

from __future__ import annotations

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS, constant
from lanewise._ir.nodes import Value
from lanewise._ir.slopes import ruled, same_slopes, stopped
from lanewise._language.builder import unfused
from lanewise._types.scalars import float64, int32, integer_type


def bits_of(build: Builder, value: Value) -> Value:
    return build.bitcast(stopped(build, value), integer_type(value.type.bitwidth, signed=True))


def frexp(build: Builder, value: Value) -> tuple[Value, Value]:
    op = build.op
    precision, least, greatest = FLOAT_FORMATS[value.type]
    size, shift, field = op("abs", value), precision - 1, 2 * greatest + 1
    subnormal = op("lt", size, 2.0**least)
    bits = bits_of(build, op("select", subnormal, op("mul", value, 2.0**precision), value))
    biased = build.cast(op("and", op("shr", bits, shift), field), int32)
    exponent = op(
        "sub", biased, op("select", subnormal, constant(int32, greatest - 1 + precision), greatest - 1)
    )
    fraction = build.bitcast(
        op("or", op("and", bits, ~(field << shift)), (greatest - 1) << shift), value.type
    )
    ordinary = op("and", op("lt", 0, size), op("lt", size, float("inf")))
    (fraction,) = ruled(build, [fraction], [value], lambda y, x, slopes: [slopes[0] * (y[0] / x[0])])
    return op("select", ordinary, fraction, value), op("select", ordinary, exponent, 0)


def ldexp(build: Builder, value: Value, count: Value) -> Value:
    """Return `value * 2**count`, rounded once. `count` is an int64."""
    op, result = build.op, build.cast(value, float64)
    with unfused(build):
        for _ in range(2 if value.type is float64 else 0):
            # A step down stops short of the subnormals, where it would round, unless the result is 0 anyway.
            down = op("select", op("lt", count, -1022), constant(count.type, -969), 0)
            step = op("select", op("lt", 1023, count), 1023, down)
            result, count = op("mul", result, _power_of_two(build, step)), op("sub", count, step)
        result = op("mul", result, _power_of_two(build, op("min", op("max", count, -1022), 1023)))
    return build.cast(result, value.type)


def _power_of_two(build: Builder, exponent: Value) -> Value:
    return build.bitcast(build.op("shl", build.op("add", exponent, 1023), 52), float64)


def nextafter(build: Builder, start: Value, towards: Value) -> Value:
    op, bits = build.op, bits_of(build, start)
    outwards = op("eq", op("lt", start, towards), op("lt", 0, start))
    moved = build.bitcast(op("select", outwards, op("add", bits, 1), op("sub", bits, 1)), start.type)
    least = op("copysign", build.bitcast(constant(bits.type, 1), start.type), towards)
    result = op("select", op("eq", start, towards), towards, op("select", op("eq", start, 0), least, moved))
    unordered = op("or", op("ne", start, start), op("ne", towards, towards))
    return ruled(build, [op("select", unordered, op("add", start, towards), result)], [start], same_slopes)[0]
