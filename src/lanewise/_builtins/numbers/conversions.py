"""Making numbers: calling a type, `int`, `float`, `bool`, `complex` and `round`."""

from __future__ import annotations

import math
import operator
from contextlib import suppress

import numpy as np

from lanewise._builtins.numbers.comparisons import truth
from lanewise._builtins.numbers.powers import whole_power
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.evaluate import constant
from lanewise._language.builder import unfused
from lanewise._language.casts import NUMBER, cast_number, to_complex
from lanewise._language.items import Complex, Item, Scalar, Static, Time
from lanewise._language.promotion import float_for
from lanewise._language.registry import DECLINED, Method, convert, rule
from lanewise._language.weak_typing import (
    ARITHMETIC,
    COUNT,
    MATH,
    WeakTyping,
)
from lanewise._types.base import ElementType, Type, declared_type
from lanewise._types.classes import is_users
from lanewise._types.dtypes import element_type
from lanewise._types.numba import from_numba
from lanewise._types.scalars import (
    ComplexType,
    ScalarType,
    TimeType,
    complex64,
    complex128,
    float32,
    float64,
    int64,
    uint64,
)
from lanewise.errors import TypingError

_NOUGHT = Scalar(constant(int64, 0))


def named_type(value: object) -> Type | None:
    """Return the type that an object is or stands for: one of ours, of NumPy's or of Numba's."""
    found = declared_type(value) or from_numba(value)
    if found is None and (isinstance(value, np.dtype) or _is_number_class(value)):
        with suppress(TypingError):
            return element_type(value)
    return found


def _is_number_class(value: object) -> bool:
    if not isinstance(value, type) or is_users(value):
        return False
    return issubclass(value, np.generic) or value in (bool, int, float, complex)


def dtype_argument(item: Item) -> ElementType:
    if isinstance(item, Static) and item.value is not None:
        found = named_type(item.value)
        return found if isinstance(found, ElementType) else element_type(item.value)
    raise TypingError(f"expected a type such as `float32`, not a value of type `{item.type}`")


@rule(convert, NUMBER, Static)
def _convert(build: Builder, number: Scalar | Complex, target: Static) -> Item:
    if not isinstance(target.value, ScalarType | ComplexType):
        return DECLINED
    return cast_number(build, number, target.value)


@rule(operator.call, Static)
def _call_type(
    build: Builder, callee: Static, value: Item = _NOUGHT, imaginary: Item | None = None, /
) -> Item:
    type = named_type(callee.value)
    if isinstance(type, ComplexType) and imaginary is not None:
        return Complex(tuple(convert(build, part, type.part).leaves()[0] for part in (value, imaginary)))
    if not isinstance(type, ScalarType | ComplexType):
        return DECLINED
    if imaginary is not None:
        raise TypingError(f"`{type}` takes one argument")
    return convert(build, value, type)


@rule(int, weak=COUNT)
def _int(build: Builder, number: Item = _NOUGHT, /) -> Item:
    return number if isinstance(number, Scalar) and number.type.is_integer else convert(build, number, int64)


@rule(operator.index, Scalar, weak=COUNT)
def _index(build: Builder, number: Scalar) -> Item:
    return DECLINED if number.type.is_float else _int(build, number)


@rule(float, weak=MATH)
def _float(build: Builder, number: Item = _NOUGHT, /) -> Item:
    if isinstance(number, Static) and isinstance(number.value, str):
        with suppress(ValueError):
            return Scalar(constant(float64, float(number.value)))
    return number if isinstance(number, Scalar) and number.type.is_float else convert(build, number, float64)


@rule(bool, weak=ARITHMETIC)
def _bool(build: Builder, operand: Item | None = None, /) -> Item:
    return Scalar(FALSE if operand is None else truth(build, operand))


@rule(complex, weak=MATH)
def _complex(build: Builder, real: Item = _NOUGHT, imag: Item | None = None) -> Item:
    type = complex64 if real.type is float32 and (imag is None or imag.type is float32) else complex128
    if imag is None and isinstance(real, NUMBER):
        return to_complex(build, real, type)
    if isinstance(real, Scalar) and isinstance(imag, Scalar):
        return Complex((build.cast(real.value, type.part), build.cast(imag.value, type.part)))
    return DECLINED


@rule(round, Scalar, weak=COUNT)
def _round(build: Builder, number: Scalar) -> Item:
    return cast_number(
        build, Scalar(build.op("rint", number.value)) if number.type.is_float else number, int64
    )


@rule(round, Scalar, weak=WeakTyping("python"))
def round_to_digits(build: Builder, number: Scalar, ndigits: Item) -> Item:
    if not isinstance(ndigits, Scalar) or ndigits.type.is_float:
        return DECLINED
    op, ten = build.op, constant(float64, 10)
    value, digits = build.cast(number.value, float64), build.cast(ndigits.value, int64)
    if ndigits.type is uint64:
        digits = build.cast(op("min", ndigits.value, 330), int64)
    vanishes = op("and", op("lt", digits, -308), op("lt", op("abs", value), math.inf))
    digits = op("min", op("max", digits, -308), 330)
    # 1e22 is the last exact power of ten, and two factors reach past the greatest float.
    exact = op("min", op("max", digits, 0), 22)
    factors = exact, op("sub", op("max", digits, 0), exact), op("max", op("neg", digits), 0)
    with unfused(build):
        first, second, divisor = (whole_power(build, ten, exponent) for exponent in factors)
        scaled = op("div", op("mul", op("mul", value, second), first), divisor)
        rounded = op("mul", op("div", op("div", op("rint", scaled), first), second), divisor)
    result = op("select", op("lt", op("abs", scaled), 2.0**53), rounded, value)
    result = op("select", vanishes, op("mul", value, 0), result)
    return Scalar(build.cast(result, float_for(number.type)))


def view(build: Builder, number: Scalar, dtype: Item) -> Item:
    type = dtype_argument(dtype)
    if isinstance(type, TimeType) and number.type.bitwidth == 64:
        return Time((build.bitcast(number.value, int64),), type)
    if not isinstance(type, ScalarType) or type.bitwidth != number.type.bitwidth:
        raise TypingError(
            f"cannot view `{number.type}` as `{type}`", label="it takes a scalar type of one size"
        )
    if "bool" in (type.kind, number.type.kind):
        return Scalar(build.cast(number.value, type))
    return Scalar(build.bitcast(number.value, type))


def conjugate(build: Builder, number: Scalar | Complex) -> Item:
    if isinstance(number, Scalar):
        return number
    return Complex((number.components[0], build.op("neg", number.components[1])))


def item(build: Builder, number: Scalar | Complex) -> Item:
    return number


def bit_count(build: Builder, number: Scalar) -> Item:
    return Scalar(build.op("popcount", build.op("abs", number.value))) if number.type.is_integer else DECLINED


_METHODS = {
    "bit_count": rule(bit_count, Scalar)(bit_count),
    "item": rule(item, NUMBER)(item),
    "view": rule(view, Scalar)(view),
    "conjugate": rule(conjugate, NUMBER)(conjugate),
}


@rule(getattr, NUMBER, Static, weak=ARITHMETIC)
def _attribute(build: Builder, number: Scalar | Complex, name: Static) -> Item:
    parts = number.leaves()
    match name.value:
        case "real":
            return Scalar(parts[0])
        case "imag":
            return Scalar(parts[1] if isinstance(number, Complex) else constant(number.type, 0))
        case "dtype":
            return Static(number.type.dtype)
        case str(method) if method in _METHODS:
            return Method(_METHODS[method], number)
    return DECLINED
