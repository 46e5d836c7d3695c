"""Interval arithmetic for the integer primitives, as if integers never wrapped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanewise._types.scalars import ScalarType


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included. A bool is 0 or 1."""

    low: int
    high: int

    def fits(self, type: ScalarType, margin: int = 0) -> bool:
        return type.minval + margin <= self.low and self.high <= type.maxval - margin

    def hull(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def shifted(self, step: int) -> Interval:
        return Interval(self.low + step, self.high + step) if step else self


def whole(type: ScalarType) -> Interval:
    return Interval(type.minval, type.maxval)


def _around(*values: int) -> Interval:
    return Interval(min(values), max(values))


def result_interval(name: str, operands: Sequence[Interval], type: ScalarType) -> Interval | None:
    """Return bounds on an exact result, which mean nothing unless they fit `type`, or None."""
    a, b = operands[0], operands[-1]
    match name:
        case "add":
            return Interval(a.low + b.low, a.high + b.high)
        case "sub":
            return Interval(a.low - b.high, a.high - b.low)
        case "mul":
            return _around(*(x * y for x in a for y in b))
        case "neg":
            return Interval(-a.high, -a.low)
        case "abs":
            return Interval(max(a.low, -a.high, 0), max(-a.low, a.high))
        case "min":
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case "max":
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case "cast" if type.kind != "bool":
            return a
        case "select":
            return operands[1].hull(b) if a.low != a.high else operands[1 if a.low else 2]
        case "floordiv" if b.low > 0:
            return _around(*(x // y for x in a for y in b))
        case "floordiv":
            size = max(-a.low, a.high)
            return _around(a.low, a.high, 0) if b.low == 0 else Interval(-size, size)
        case "mod":
            high = max(b.high - 1, 0)
            return Interval(min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high)
        case "shl" if b.low >= 0 and b.high < type.bitwidth:
            return _around(*(x << y for x in a for y in b))
        case "shr":
            return _around(*(x >> y for x in a for y in b)) if b.low >= 0 else _around(*a, 0)
        case "and" | "or" | "not" if type.kind == "bool":
            return _logic(name, a, b)
        case "and" if a.low >= 0 or b.low >= 0:
            return Interval(0, min(each.high for each in (a, b) if each.low >= 0))
        case "and" | "or" | "xor":
            size = 1 << max(a.high, b.high, -a.low - 1, -b.low - 1).bit_length()
            return Interval(0 if a.low >= 0 and b.low >= 0 else -size, size - 1)
        case "not" if type.signed:
            return Interval(~a.high, ~a.low)
        case "popcount" | "leading_zeros" | "trailing_zeros":
            return Interval(0, type.bitwidth)
        case "wrap_index":
            return a if a.low >= 0 else Interval(a.low, max(a.high, b.high - 1))
    return None


def _logic(name: str, a: Interval, b: Interval) -> Interval:
    if name == "not":
        return Interval(1 - a.high, 1 - a.low)
    pick = min if name == "and" else max
    return Interval(pick(a.low, b.low), pick(a.high, b.high))
