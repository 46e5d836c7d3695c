"""The types that numbers of two types combine to, as in compiled Numba."""

from __future__ import annotations

from functools import cache
from typing import TypeAlias

import numpy as np

from lanewise._types.scalars import (
    ComplexType,
    ScalarType,
    bfloat16,
    boolean,
    float16,
    float32,
    float64,
    int8,
    int16,
    int64,
    scalar_named,
    uint8,
    uint64,
)

NumberType: TypeAlias = ScalarType | ComplexType


@cache
def join_scalars(first: ScalarType, second: ScalarType) -> ScalarType:
    """Return NumPy's promotion, which is what a variable takes where paths meet."""
    if first is second:
        return first
    if bfloat16 in (first, second):
        other = second if first is bfloat16 else first
        return bfloat16 if other.bitwidth == 8 else join_scalars(float32, other)
    return scalar_named(np.promote_types(first.dtype, second.dtype).name)


def join_numbers(first: NumberType, second: NumberType) -> NumberType:
    joined = join_scalars(real_type(first), real_type(second))
    return joined if isinstance(first, ScalarType) and isinstance(second, ScalarType) else ComplexType(joined)


def real_type(type: NumberType) -> ScalarType:
    """Return a real type itself, and for a complex one the type of its parts."""
    return type if isinstance(type, ScalarType) else type.part


def widened(*types: ScalarType) -> ScalarType:
    """Return the type of integer arithmetic, which always has 64 bits."""
    return uint64 if all(type.kind == "uint" for type in types) else int64


@cache
def arithmetic_type(first: ScalarType, second: ScalarType) -> ScalarType:
    """Return the type of `+`, `-` and `*`."""
    if not (first.is_float or second.is_float):
        return widened(first, second)
    number, other = (first, second) if first.is_float else (second, first)
    return number if other in (boolean, int8) else join_scalars(number, float_for(other, halves=True))


def float_for(type: ScalarType, halves: bool = False) -> ScalarType:
    """Return the narrowest float that a scalar converts to when a function has float32 and float64 forms."""
    if type.is_float:
        return type if halves or type.bitwidth > 16 else float32
    return float32 if type in (boolean, int8, int16, uint8) else float64


def floats_for(*types: ScalarType) -> ScalarType:
    """Return the float in which a function of scalars of these types is worked out."""
    return float64 if any(float_for(type) is float64 for type in types) else float32


def is_half(type: ScalarType) -> bool:
    return type is float16 or type is bfloat16
