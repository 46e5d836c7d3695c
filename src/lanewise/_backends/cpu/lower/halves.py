"""float16 and bfloat16 operations, in terms of integers and wider floats.

The CPU back end keeps both types as 16 bits that it only moves. LLVM's own lowering would call compiler
support routines that the process may lack, and rounds twice on some paths.

A value that float32 cannot hold is first *rounded to odd*: if it is inexact its last bit is set, which keeps
it on the right side of every tie of the narrower type. Rounding again then gives what rounding once would.
"""

from __future__ import annotations

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Operation, Value
from lanewise._ir.primitives import LIBRARY
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, bfloat16, float16, float32, float64, uint16, uint32

_HALVES = (float16, bfloat16)
_SIGN = 0x8000
_DROPPED = 13  # the bits of a float32's fraction that a float16 lacks
_REBIAS = (127 - 15) << 23


def expand_half_operation(build: Builder, operation: Operation, is_native: bool) -> Value | None:
    """Build the equivalent of an operation on halves, or return None if it can be emitted as it is.

    `is_native` says whether the processor converts between float16 and float32.
    """
    name, source, target = operation.name, operation.operands[-1].type, operation.result.type
    if name in ("bitcast", "select") or (source not in _HALVES and target not in _HALVES):
        return None
    if is_native and name == "cast" and {source, target} == {float16, float32}:
        return None
    operands = [Term(build, operand) for operand in operation.operands]
    return _expand(name, operands, target, is_native).value


def _expand(name: str, operands: list[Term], target: ScalarType, is_native: bool) -> Term:
    if name in ("neg", "abs", "copysign"):
        return _change_sign(name, operands).bitcast(target)
    first, *rest = (_widen(term, is_native) if term.type in _HALVES else term for term in operands)
    if name == "cast":
        result = first
    elif name == "fma":
        result = _multiply_add(*(term.cast(float64) for term in (first, *rest)))
    elif name in LIBRARY:
        result = first.cast(float64).apply(name, *(term.cast(float64) for term in rest))
    else:  # float32 has over twice the digits, so rounding `+ - * /` and `sqrt` twice is harmless
        result = first.apply(name, *rest)
    if target not in _HALVES:
        return result.cast(target)
    single = _to_single(result, target)
    if target is bfloat16:
        return _to_bfloat16(single)
    return single.cast(float16) if is_native else _to_float16(single)


def _change_sign(name: str, operands: list[Term]) -> Term:
    bits = operands[0].bits
    if name == "neg":
        return bits ^ _SIGN
    size = bits & ~_SIGN
    return size if name == "abs" else size | (operands[1].bits & _SIGN)


def _widen(half: Term, is_native: bool) -> Term:
    if half.type is float16 and is_native:
        return half.cast(float32)
    bits = half.bits.cast(uint32)
    if half.type is bfloat16:
        return (bits << 16).bitcast(float32)
    size = bits & ~_SIGN
    normal = (size << _DROPPED) + _REBIAS
    denormal = (normal + (1 << 23)).bitcast(float32) - 2.0**-14  # lend it a leading one, then take that away
    widened = (size < 0x0400).choose(denormal.bits, (size < 0x7C00).choose(normal, normal + _REBIAS))
    return (widened | ((bits & _SIGN) << 16)).bitcast(float32)


def _to_single(number: Term, target: ScalarType) -> Term:
    """Return a float32 that rounds to the same `target` as `number` does."""
    type = number.type
    if type is float64:
        return _round_to_odd(number)
    if type is float32 or type.bitwidth <= 16 or target is float16:  # float16 overflows before float32 rounds
        return number.cast(float32)
    if type.bitwidth == 64:
        low = (1 << 64 - 53) - 1
        odd = (number | ((number & low) + low)) & ~low
        fits = (number + 2**53).bits < 2**54 if type.signed else number < 2**53
        number = fits.choose(number, odd)
    return _round_to_odd(number.cast(float64))


def _round_to_odd(double: Term, remainder: Term | None = None) -> Term:
    """Return `double + remainder` as a float32, rounded to odd."""
    nearest = double.cast(float32)
    missing = double - nearest.cast(float64)  # NaN if `double` is not finite, which then counts as exact
    if remainder is not None:
        missing = missing + remainder
    is_inexact = abs(missing) > 0
    has_overshot = is_inexact & ((missing < 0) ^ (double < 0))
    return ((nearest.bits - has_overshot.cast(uint32)) | is_inexact.cast(uint32)).bitcast(float32)


def _multiply_add(left: Term, right: Term, addend: Term) -> Term:
    product = left * right  # exact
    total = product + addend
    share = total - product
    return _round_to_odd(total, (product - (total - share)) + (addend - share))


def _shift_rounding(bits: Term, count: int) -> Term:
    """Shift right, to nearest even."""
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def _to_bfloat16(single: Term) -> Term:
    bits = single.bits
    rounded = single.differs(single).choose((bits >> 16) | 0x0040, _shift_rounding(bits, 16))
    return rounded.cast(uint16).bitcast(bfloat16)


def _to_float16(single: Term) -> Term:
    size = abs(single)
    normal = _shift_rounding(size.bits - _REBIAS, _DROPPED)
    denormal = (size + 0.5).bits - size.like(0.5).bits  # the last place of 0.5 is the least float16
    finite = (size < 2.0**-14).choose(denormal, normal)
    special = size.differs(size).choose(normal.like(0x7E00), 0x7C00)
    rounded = (size < 2.0**16).choose(finite, special)
    return (rounded | ((single.bits >> 16) & _SIGN)).cast(uint16).bitcast(float16)
