"""The meaning of each primitive, on Python numbers. It serves folding, host values and the interpreter."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lanewise._ir.nodes import Constant, Number
from lanewise._ir.primitives import LIBRARY
from lanewise._types.scalars import ScalarType, bfloat16, float16, float32, float64

# Bits of precision, and the exponents of the least normal and the greatest power of two.
FLOAT_FORMATS = {
    float16: (11, -14, 15),
    bfloat16: (8, -126, 127),
    float32: (24, -126, 127),
    float64: (53, -1022, 1023),
}
_STRUCT_CODES = {float16: "<e", float32: "<f", float64: "<d"}


def constant(type: ScalarType, value: Number) -> Constant:
    """Return `value` as the `cast` primitive would convert it to `type`."""
    return Constant(type, convert(value, type))


def convert(value: Number, type: ScalarType) -> Number:
    if type.is_float:
        return _round(value, type)
    if type.kind == "bool":
        return bool(value)
    if isinstance(value, float):
        return 0 if math.isnan(value) else int(min(max(value, type.minval), type.maxval))
    return (value - type.minval) % (1 << type.bitwidth) + type.minval


def _round(value: Number, type: ScalarType) -> float:
    """Round an exact value once, to nearest even."""
    if isinstance(value, float):
        if type is float64 or not math.isfinite(value):
            return value
        if type is float32 and abs(value) < 3e38:
            return float(struct.unpack("f", struct.pack("f", value))[0])
    ratio = value.as_integer_ratio() if isinstance(value, float) else (operator.index(value), 1)
    return _round_ratio(*ratio, type) if value else float(value)


def _round_ratio(numerator: int, denominator: int, type: ScalarType) -> float:
    """The denominator is a power of two."""
    precision, least, greatest = FLOAT_FORMATS[type]
    size, exponent = abs(numerator), 1 - denominator.bit_length()  # the value is `size * 2**exponent`
    dropped = max(size.bit_length(), least + 1 - exponent) - precision  # bits that the type has no room for
    if dropped > 0:
        nudge = (1 << dropped - 1) - 1 + (size >> dropped & 1)  # carries from a tie only if the rest is odd
        size, exponent = size + nudge >> dropped, exponent + dropped
    result = math.inf if size.bit_length() + exponent > greatest + 1 else math.ldexp(size, exponent)
    return -result if numerator < 0 else result


def to_bits(value: Number, type: ScalarType) -> int:
    """Return the bits of a value, as an unsigned integer."""
    if type is bfloat16:
        bits = to_bits(value, float32) >> 16
        return bits | 0x40 if math.isnan(value) and not bits & 0x7F else bits  # or it would be infinite
    if type.is_float:
        return int.from_bytes(struct.pack(_STRUCT_CODES[type], value), "little")
    return int(value) % (1 << type.bitwidth)


def from_bits(bits: int, type: ScalarType) -> Number:
    """Return the value that the low bits of an integer encode."""
    bits %= 1 << type.bitwidth
    if type is bfloat16:
        return from_bits(bits << 16, float32)
    if type.is_float:
        return float(struct.unpack(_STRUCT_CODES[type], bits.to_bytes(type.itemsize, "little"))[0])
    return convert(bits, type)


def _divide(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _whole(rounding: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def _fma(type: ScalarType, a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    (a_top, a_bottom), (b_top, b_bottom), (c_top, c_bottom) = (x.as_integer_ratio() for x in (a, b, c))
    bottom = a_bottom * b_bottom
    return _round_ratio(a_top * b_top * c_bottom + c_top * bottom, bottom * c_bottom, type)


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.copysign(math.inf, x) if x > -1 else math.nan


def _or_else(function: Callable[..., float], fallback: float) -> Callable[..., float]:
    def guarded(*operands: float) -> float:
        try:
            return function(*operands)
        except (ValueError, OverflowError):
            return fallback

    return guarded


def _quiet(ufunc: np.ufunc) -> Callable[..., float]:
    def quiet(*operands: float) -> float:
        with np.errstate(all="ignore"):
            return float(ufunc(*operands))

    return quiet


_PLAIN: dict[str, Callable[..., Any]] = {
    **{name: _quiet(getattr(np, name)) for name in LIBRARY if hasattr(np, name)},
    "pow": _quiet(np.float_power),  # `np.pow` takes the square root for 0.5, which differs at -inf
    "erf": math.erf,
    "erfc": math.erfc,
    "tgamma": _gamma,
    "lgamma": _or_else(math.lgamma, math.inf),
    "remainder": _or_else(math.remainder, math.nan),
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "min": lambda a, b: b if b < a or a != a else a,
    "max": lambda a, b: b if b > a or a != a else a,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "div": _divide,
    "copysign": math.copysign,
    "sqrt": _or_else(math.sqrt, math.nan),
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "rint": _whole(round),
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "select": lambda condition, a, b: a if condition else b,
    "cast": lambda a: a,
    "address": lambda a: a,
    "wrap_index": lambda index, extent: index + extent if index < 0 else index,
    "in_range": lambda index, extent: 0 <= index < extent,
}
_TYPED: dict[str, Callable[..., Any]] = {
    "not": lambda type, a: not a if type.kind == "bool" else ~a,
    "shl": lambda type, a, count: a << min(to_bits(count, type), type.bitwidth),
    "shr": lambda type, a, count: a >> min(to_bits(count, type), type.bitwidth),
    "popcount": lambda type, a: to_bits(a, type).bit_count(),
    "leading_zeros": lambda type, a: type.bitwidth - to_bits(a, type).bit_length(),
    "trailing_zeros": lambda type, a: (a & -a).bit_length() - 1 if a else type.bitwidth,
    "reverse_bits": lambda type, a: int(f"{to_bits(a, type):0{type.bitwidth}b}"[::-1], 2),
    "fma": _fma,
}


def evaluate(name: str, operands: Sequence[Number], operand_type: ScalarType, result: ScalarType) -> Number:
    """Apply a primitive. `operand_type` is the type of its last operand."""
    if name == "bitcast":
        return from_bits(to_bits(operands[0], operand_type), result)
    if name in _TYPED:
        return convert(_TYPED[name](operand_type, *operands), result)
    return convert(_PLAIN[name](*operands), result)
