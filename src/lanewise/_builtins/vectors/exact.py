"""Operations on integers of any types, for a scalar that may lie beyond the base of the vector beside it.

Sums, products and bitwise operations need none of this, since the low bits of their result depend only on the
low bits of their operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lanewise._builtins.numbers.comparisons import all_of
from lanewise._builtins.numbers.powers import whole_power
from lanewise._builtins.vectors import arithmetic
from lanewise._builtins.vectors.arithmetic import Compute
from lanewise._builtins.vectors.operands import Operands, cast_all, fits
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._types.scalars import ScalarType, int64, uint64


class Int65(NamedTuple):
    """An integer of 65 bits in two's complement, which holds every int64 and every uint64."""

    negative: Value
    bits: Value  # the low 64, as a uint64

    @classmethod
    def of(cls, build: Builder, value: Value) -> Int65:
        return cls(build.op("lt", value, 0) if value.type.signed else FALSE, build.cast(value, uint64))

    @classmethod
    def signed(cls, build: Builder, negative: Value, size: Value) -> Int65:
        """Return `size`, negated if `negative`."""
        op = build.op
        return cls(op("and", negative, op("ne", size, 0)), op("select", negative, op("neg", size), size))

    def size(self, build: Builder) -> Value:
        return build.op("select", self.negative, build.op("neg", self.bits), self.bits)


@dataclass(eq=False, repr=False)
class ExactFunction:
    """A function of components whose result depends on more than the low bits of its operands."""

    narrow: Compute  # serves while every operand fits the base
    wide: Callable[..., Int65]

    def __call__(self, build: Builder, *values: Value) -> Value:
        return self.narrow(build, *values)

    def mapped(self, operands: Operands, base: ScalarType) -> Values:
        """Apply the function to the operands' own values, and convert only the results to `base`."""
        build, columns = operands.build, operands.values
        for scalar in operands.loose:
            if not fits(scalar, base) and not self._stays_within(columns, base):
                raise operands.misfit(scalar, base)

        def narrow() -> Values:
            return tuple(map(partial(self, build), *(cast_all(build, part, base) for part in columns)))

        def wide() -> Values:
            results = (self._widely(build, values) for values in zip(*columns, strict=True))
            return cast_all(build, [result.bits for result in results], base)

        scalars = dict.fromkeys(scalar.value for scalar in operands.loose)
        return build.branch(all_of(build, [holds(build, base, value) for value in scalars]), narrow, wide)

    def _widely(self, build: Builder, values: Sequence[Value]) -> Int65:
        return self.wide(build, *(Int65.of(build, value) for value in values))

    def _stays_within(self, columns: Sequence[Values], base: ScalarType) -> bool:
        """Say whether the constants beyond `base` give results within it, whatever the other operands."""
        build, span = Builder(), range(base.minval, base.maxval + 1)
        for values in zip(*columns, strict=True):
            beyond = [isinstance(value, Constant) and int(value.value) not in span for value in values]
            for edge in (base.minval, -1, 0, 1, base.maxval):  # where each function has its extremes
                tried = [
                    old if kept else constant(base, edge) for old, kept in zip(values, beyond, strict=True)
                ]
                negative, bits = self._widely(build, tried)
                assert isinstance(bits, Constant)
                if int(bits.value) - (negative != FALSE) * 2**64 not in span:
                    return False
        return True


def holds(build: Builder, base: ScalarType, value: Value) -> Value:
    """Return whether an integer lies within the range of `base`."""
    tests = [build.op("le", base.minval, value)] if value.type.minval < base.minval else []
    if value.type.maxval > base.maxval:
        tests.append(build.op("le", value, base.maxval))
    return all_of(build, tests)


def _chosen(build: Builder, condition: Value, first: Int65, second: Int65) -> Int65:
    return Int65(*map(partial(build.op, "select", condition), first, second))


def _extreme(which: str, build: Builder, best: Int65, *others: Int65) -> Int65:
    op = build.op
    for other in others:
        signs_differ = op("xor", best.negative, other.negative)
        is_less = op("select", signs_differ, best.negative, op("lt", best.bits, other.bits))
        best = _chosen(build, is_less, *((best, other) if which == "min" else (other, best)))
    return best


def extreme(which: str, narrow: Callable[..., Value]) -> ExactFunction:
    """Return "min" or "max". `narrow` is the function of `arithmetic` that says what a NaN does."""
    return ExactFunction(partial(narrow, which), partial(_extreme, which))


def _clamp(build: Builder, x: Int65, low: Int65, high: Int65) -> Int65:
    return _extreme("min", build, _extreme("max", build, x, low), high)


def _divided(name: str, build: Builder, dividend: Int65, divisor: Int65) -> Int65:
    """Return "floordiv" or "mod", which round down, or "fmod", which rounds towards zero."""
    op, top, bottom = build.op, dividend.size(build), divisor.size(build)
    quotient = op("floordiv", top, bottom) if name == "fmod" else DIVISIONS["floordiv"](build, top, bottom)
    rest = op("select", op("eq", bottom, 0), 0, op("sub", top, op("mul", quotient, bottom)))
    if name == "fmod":
        return Int65.signed(build, dividend.negative, rest)
    signs_differ = op("xor", dividend.negative, divisor.negative)
    rounded = op("and", signs_differ, op("ne", rest, 0))
    if name == "mod":
        return Int65.signed(build, divisor.negative, op("select", rounded, op("sub", bottom, rest), rest))
    return Int65.signed(build, signs_differ, op("add", quotient, build.cast(rounded, uint64)))


def _power(build: Builder, base: Int65, exponent: Int65) -> Int65:
    """Of a negative power only the integer part is left, which is 0 unless the base is 1 or -1."""
    op = build.op
    bits = whole_power(build, base.bits, exponent.size(build))
    vanishes = op("and", exponent.negative, op("ne", base.size(build), 1))
    pole = op("select", op("eq", base.bits, 0), constant(uint64, int64.minval), 0)  # as scalars give
    return Int65(FALSE, op("select", vanishes, pole, bits))


def _shift_left(build: Builder, value: Int65, count: Int65) -> Int65:
    return Int65(value.negative, build.op("shl", value.bits, count.bits))


def _shift_right(build: Builder, value: Int65, count: Int65) -> Int65:
    op, sign = build.op, build.op("neg", build.cast(value.negative, uint64))
    return Int65(value.negative, op("xor", op("shr", op("xor", value.bits, sign), count.bits), sign))


def _of_sizes(compute: Compute) -> ExactFunction:
    """Return a function that ignores the signs of its operands."""
    return ExactFunction(
        compute, lambda build, a, b: Int65(FALSE, compute(build, a.size(build), b.size(build)))
    )


DIVISIONS = {
    name: ExactFunction(arithmetic.floored(name), partial(_divided, name)) for name in ("floordiv", "mod")
}
FMOD = ExactFunction(arithmetic.fmod, partial(_divided, "fmod"))
CLAMP = ExactFunction(arithmetic.clamp, _clamp)
POWER = ExactFunction(arithmetic.power, _power)
SHIFT_LEFT = ExactFunction(arithmetic.primitive("shl"), _shift_left)
SHIFT_RIGHT = ExactFunction(arithmetic.primitive("shr"), _shift_right)
GCD, LCM = _of_sizes(arithmetic.gcd), _of_sizes(arithmetic.lcm)
