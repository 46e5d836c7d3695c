"""The numbers that plain Python would hold, which under `weak_literals` take the type of what they meet.

A weak number keeps its full int64, float64 or complex128 value until then, so rules need not know of it.
"""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Bundle, Struct
from lanewise._language.items import Complex, Item, Scalar, Tuple
from lanewise._language.promotion import NumberType, float_for, real_type
from lanewise._types.scalars import ComplexType, ScalarType, uint64


class Weak:
    """Marks an item that stands for one of Python's own numbers, and not for one of NumPy's."""


class WeakScalar(Scalar, Weak):
    pass


class WeakComplex(Complex, Weak):
    pass


def python_number(build: Builder, item: Item) -> Item:
    """Mark a number, or a tuple of them, for which Python would have a plain `int` or `float`."""
    return (
        with_weakness(item, True)
        if isinstance(build, KernelBuilder) and build.options.weak_literals
        else item
    )


def with_weakness(item: Item, weak: bool) -> Item:
    """Return an item with all its numbers weak, or with none."""
    if isinstance(item, Scalar):
        return item if isinstance(item, Weak) == weak else (WeakScalar if weak else Scalar)(item.value)
    if isinstance(item, Complex):
        return (WeakComplex if weak else Complex)(item.components)
    if isinstance(item, Tuple):
        return replace(item, items=tuple(with_weakness(part, weak) for part in item.items))
    if isinstance(item, Bundle) and not isinstance(item, Struct):
        return replace(item, parts=tuple(with_weakness(part, weak) for part in item.parts))
    return item


def is_negative(number: Scalar | Complex) -> bool:
    return isinstance(number, Scalar) and isinstance(number.value, Constant) and number.value.value < 0


def type_beside(number: Scalar | Complex, other: NumberType) -> NumberType:
    """Return the type that a weak number takes beside a typed one.

    Integer arithmetic has 64 bits anyway, so among integers only the sign is left to settle.
    """
    real = real_type(other)
    if real.is_float:
        return ComplexType(float_for(real)) if isinstance(number, Complex) else real
    is_integer = isinstance(number.type, ScalarType) and number.type.is_integer
    return uint64 if real is uint64 and is_integer and not is_negative(number) else number.type
