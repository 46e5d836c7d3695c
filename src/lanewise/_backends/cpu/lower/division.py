"""Divides the lanes' integers, for which no processor has a vector instruction.

Nearly all such numbers are indices and sizes below 2**31. If the lanes share the divisor, one multiplication
by its scaled reciprocal then gives each quotient exactly. Other numbers are divided one at a time.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._analysis.intervals import Interval
from lanewise._backends.cpu.lower.code import USUALLY, Code
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import integer_type, uint32, uint64

_BITS = 31


def is_slow(dividend: Value, divisor: Value) -> bool:
    """Say whether `divide` would be quicker than what LLVM makes of a division."""
    if not dividend.lanes or dividend.type.itemsize < 4:
        return False
    if isinstance(divisor, Constant):
        return (
            divisor.type.itemsize == 8 and 0 < divisor.value < 2**_BITS and int(divisor.value).bit_count() > 1
        )
    return divisor.type.itemsize == 8 or not divisor.lanes


def divide(code: Code, name: str, x: Term, d: Term, known: Sequence[Interval], mask: Value) -> Value:
    """Return the "floordiv" or the "mod" in the lanes of a mask. `known` has the ranges of the operands."""
    type = x.value.type

    def is_small(term: Term, least: int, interval: Interval) -> Value:
        if least <= interval.low and interval.high < 2**_BITS:
            return TRUE
        fits = (term.cast(integer_type(type.bitwidth, signed=False)) >> _BITS).equals(0)
        fits = fits & term.differs(0) if least else fits
        return code.all_in(mask, fits) if term.value.lanes else fits.value

    def quickly() -> None:
        quotient = _in_32_bits(x, d) if d.value.lanes else _by_reciprocal(x, d)
        if name == "mod":
            product = _low_half(quotient) * _low_half(d) if type.itemsize == 8 else quotient.cast(type) * d
            result.set(x - product.cast(type))
        else:
            result.set(quotient.cast(type))

    result, are_small = code.variable(type, x.value.lanes), map(is_small, (x, d), (0, 1), known)
    code.either(code.op("and", *are_small), quickly, lambda: result.set(x.apply(name, d)), USUALLY)
    return result.get()


def _low_half(term: Term) -> Term:
    """In this form, LLVM knows that one multiplication will do."""
    return term.cast(uint64) & 2**32 - 1


def _in_32_bits(x: Term, d: Term) -> Term:
    return x.cast(uint32).apply("floordiv", d.cast(uint32))


def _by_reciprocal(x: Term, d: Term) -> Term:
    """The reciprocal is rounded up to 32 bits. Its error times `x` is then less than `1 / d`."""
    wide = d.cast(uint64)
    shift = _BITS + 64 - (wide - 1).apply("leading_zeros") & 63
    reciprocal = ((wide.like(1) << shift) + (wide - 1)).apply("floordiv", wide)
    return _low_half(x) * _low_half(reciprocal) >> shift
