"""Converts between floats and 64-bit integers, for which x86 has no vector instruction before AVX-512."""

from __future__ import annotations

from lanewise._backends.cpu.lower.code import USUALLY, Code
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, float32, float64, int32, int64, uint64

_TWO_TO_52, _TWO_TO_84 = 0x433 << 52, 0x453 << 52  # the bits of those floats


def is_slow(code: Code, value: Value, type: ScalarType) -> bool:
    """Say whether `convert` would be quicker than what LLVM makes of a cast."""
    if code.target.is_arm or code.target.has_mask_registers or not value.lanes:
        return False
    return {value.type, type} in ({int64, float32}, {int64, float64})


def convert(code: Code, x: Term, type: ScalarType, mask: Value) -> Value:
    """Return the cast in the lanes of a mask. Most such numbers fit 32 bits, and can go by way of those."""
    if type is float64:
        return _in_halves(code, x)
    fits = x.apply("abs") < 2.0**31 if type is int64 else x.cast(int32).cast(int64).equals(x)
    result = code.variable(type, x.value.lanes)
    code.either(
        code.all_in(mask, fits),
        lambda: result.set(x.cast(int32).cast(type)),
        lambda: result.set(x.cast(type)),
        USUALLY,
    )
    return result.get()


def _in_halves(code: Code, x: Term) -> Value:
    """Put each half of the integer into the fraction of a float. Only the last addition can round."""
    bits = x.cast(uint64)
    low, high = (
        code.term(code.bitcast(half.value, float64))
        for half in (bits & 2**32 - 1 | _TWO_TO_52, bits >> 32 ^ (_TWO_TO_84 | 2**31))
    )
    return (high - (2.0**84 + 2.0**63 + 2.0**52) + low).value
