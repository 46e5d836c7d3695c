"""Conversions between numbers, as a store or a call of a type makes them."""

from __future__ import annotations

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._language.items import Complex, Item, Scalar
from lanewise._types.scalars import ComplexType, ScalarType, boolean, integer_type
from lanewise.errors import TypingError

NUMBER = (Scalar, Complex)


def cast(build: Builder, value: Value, type: ScalarType) -> Value:
    """Convert a scalar. From a float, an 8-bit integer saturates at 16 bits and then wraps, as on a GPU."""
    if value.type.is_float and type.is_integer and type.bitwidth == 8:
        value = build.cast(value, integer_type(16, type.signed))
    return build.cast(value, type)


def to_complex(build: Builder, number: Scalar | Complex, type: ComplexType) -> Complex:
    parts = number.components if isinstance(number, Complex) else (number.value, constant(type.part, 0))
    return Complex(tuple(build.cast(part, type.part) for part in parts))


def cast_number(build: Builder, number: Scalar | Complex, type: ScalarType | ComplexType) -> Item:
    if isinstance(type, ComplexType):
        return to_complex(build, number, type)
    if isinstance(number, Scalar):
        return Scalar(cast(build, number.value, type))
    if type is boolean:
        return Scalar(build.op("or", *(build.cast(part, boolean) for part in number.components)))
    raise TypingError(
        f"cannot convert `{number.type}` to `{type}`", hint="take its `.real`, its `.imag` or its `abs()`"
    )
