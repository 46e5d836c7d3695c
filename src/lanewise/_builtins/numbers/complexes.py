"""The operators on complex numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from lanewise._builtins.numbers import complex_formulas
from lanewise._builtins.numbers.arithmetic import check_divisor
from lanewise._builtins.numbers.complex_slopes import expanded
from lanewise._builtins.numbers.powers import repeated_product
from lanewise._ir.builder import Builder
from lanewise._language.builder import KernelBuilder
from lanewise._language.casts import NUMBER, cast_number, to_complex
from lanewise._language.constants import known_integer
from lanewise._language.items import Complex, Item, Scalar
from lanewise._language.promotion import floats_for, real_type
from lanewise._language.registry import convert, rule
from lanewise._language.weak_typing import (
    ARITHMETIC,
    COMPARISON,
)
from lanewise._types.scalars import ComplexType, boolean, complex128

_GREATEST_MULTIPLIED = 100  # as in Python


def _binary(
    function: Callable[..., Item], build: Builder, left: Scalar | Complex, right: Scalar | Complex
) -> Item:
    return function(build, *_promoted(build, left, right))


def _promoted(build: Builder, *numbers: Scalar | Complex) -> list[Complex]:
    type = ComplexType(floats_for(*(real_type(number.type) for number in numbers)))
    return [to_complex(build, number, type) for number in numbers]


def _partwise(name: str, build: Builder, *operands: Complex) -> Complex:
    return Complex(tuple(map(partial(build.op, name), *(operand.components for operand in operands))))


def _multiply(build: Builder, left: Complex, right: Complex) -> Complex:
    op, (a, b), (c, d) = build.op, left.components, right.components
    return Complex((op("sub", op("mul", a, c), op("mul", b, d)), op("add", op("mul", a, d), op("mul", b, c))))


def _divide(build: Builder, left: Complex, right: Complex) -> Complex:
    """Smith's method, which scales by the divisor's larger part so that nothing overflows early."""
    check_divisor(build, right)
    op, (a, b), (c, d) = build.op, left.components, right.components
    wide = op("le", op("abs", d), op("abs", c))
    large, small = op("select", wide, c, d), op("select", wide, d, c)
    first, second = op("select", wide, a, b), op("select", wide, b, a)
    ratio = op("select", op("eq", large, 0), 0, op("div", small, large))
    scale = op("add", large, op("mul", small, ratio))
    product = op("mul", first, ratio)
    imaginary = op("select", wide, op("sub", second, product), op("sub", product, second))
    return Complex(
        (op("div", op("add", first, op("mul", second, ratio)), scale), op("div", imaginary, scale))
    )


def _equal(build: Builder, left: Complex, right: Complex) -> Scalar:
    return Scalar(build.op("and", *map(partial(build.op, "eq"), left.components, right.components)))


def _unequal(build: Builder, left: Complex, right: Complex) -> Scalar:
    return Scalar(build.op("not", _equal(build, left, right).value))


def _power(build: KernelBuilder, base: Scalar | Complex, exponent: Scalar | Complex) -> Item:
    count = known_integer(exponent)
    left, right = _promoted(build, base, exponent)
    if count is not None and 0 < count <= _GREATEST_MULTIPLIED:
        return repeated_product(partial(_multiply, build), left, count)
    wide = (to_complex(build, number, complex128) for number in (left, right))
    return convert(build, expanded(build, complex_formulas.power, *wide), left.type)


_BINARY: dict[object, Callable[..., Item]] = {
    operator.add: partial(_binary, partial(_partwise, "add")),
    operator.sub: partial(_binary, partial(_partwise, "sub")),
    operator.mul: partial(_binary, _multiply),
    operator.truediv: partial(_binary, _divide),
    operator.eq: partial(_binary, _equal),
    operator.ne: partial(_binary, _unequal),
    operator.pow: _power,
    pow: _power,
}
for _key, _function in _BINARY.items():
    _weak = COMPARISON if _key in (operator.eq, operator.ne) else ARITHMETIC
    rule(_key, Complex, NUMBER, weak=_weak)(_function)
    rule(_key, Scalar, Complex, weak=_weak)(_function)


@rule(operator.neg, Complex, weak=ARITHMETIC)
def _negative(build: Builder, number: Complex) -> Item:
    return _partwise("neg", build, number)


@rule(operator.pos, Complex, weak=ARITHMETIC)
def _positive(build: Builder, number: Complex) -> Item:
    return number


@rule(abs, Complex, weak=ARITHMETIC)
@rule(operator.abs, Complex, weak=ARITHMETIC)
def _absolute(build: Builder, number: Complex) -> Item:
    return Scalar(build.op("hypot", *number.components))


@rule(operator.truth, Complex, weak=ARITHMETIC)
def _truth(build: Builder, number: Complex) -> Item:
    return cast_number(build, number, boolean)
