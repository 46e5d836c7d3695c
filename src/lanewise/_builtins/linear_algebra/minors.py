"""Determinants of the parts of a square matrix, by cofactors, in one of three arithmetics.

`PlainMinors` is quick, but its terms may cancel and leave only rounding errors. `MinorErrorBounds` tells when
that may have happened, and `DoublePrecisionMinors` then carries twice the precision. Its relative error is
about `eps + (eps * condition)**2` for up to four rows, so it beats elimination, and small integers stay
exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeAlias, TypeVar

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS, constant
from lanewise._ir.nodes import Value, Values

Places: TypeAlias = tuple[int, ...]
Pair: TypeAlias = tuple[Value, Value]
_N = TypeVar("_N")


class Minors(Generic[_N]):
    """Each minor is expanded along its first row, and only once. The builder must not fuse operations."""

    def __init__(self, build: Builder, rows: Sequence[Values]) -> None:
        self.op, self.rows = build.op, rows
        self.known: dict[tuple[Places, Places], _N] = {}

    def determinant(self) -> Value:
        everything = tuple(range(len(self.rows)))
        return self.rounded(self._of(everything, everything))

    def without(self, row: int, column: int) -> Value:
        everything = tuple(range(len(self.rows)))
        return self.rounded(self._of(_without(everything, row), _without(everything, column)))

    def _of(self, rows: Places, columns: Places) -> _N:
        entries = self.rows[rows[0]]
        if len(rows) == 1:
            return self.number(entries[columns[0]])
        if (rows, columns) not in self.known:
            total, *terms = (
                self.product(entries[column], self._of(rows[1:], _without(columns, column)))
                for column in columns
            )
            for place, term in enumerate(terms):
                total = self.total("add" if place % 2 else "sub", total, term)
            self.known[rows, columns] = total
        return self.known[rows, columns]

    def number(self, entry: Value) -> _N:
        raise NotImplementedError

    def product(self, entry: Value, minor: _N) -> _N:
        raise NotImplementedError

    def total(self, name: str, left: _N, right: _N) -> _N:
        """Apply "add" or "sub"."""
        raise NotImplementedError

    def rounded(self, number: _N) -> Value:
        raise NotImplementedError


class PlainMinors(Minors[Value]):
    def number(self, entry: Value) -> Value:
        return entry

    def product(self, entry: Value, minor: Value) -> Value:
        return self.op("mul", entry, minor)

    def total(self, name: str, left: Value, right: Value) -> Value:
        return self.op(name, left, right)

    def rounded(self, number: Value) -> Value:
        return number


class MinorErrorBounds(PlainMinors):
    """Adds up the sizes of the terms. The rounding error of `PlainMinors` is proportional to that sum."""

    def number(self, entry: Value) -> Value:
        return self.op("abs", entry)

    def product(self, entry: Value, minor: Value) -> Value:
        return self.op("mul", self.op("abs", entry), minor)

    def total(self, name: str, left: Value, right: Value) -> Value:
        return self.op("add", left, right)

    def _of(self, rows: Places, columns: Places) -> Value:
        """A minor that underflows has an error of its own, however small its terms are."""
        size = super()._of(rows, columns)
        precision, least, _ = FLOAT_FORMATS[size.type]
        return self.op("add", size, 2.0 ** (least + precision)) if len(rows) > 1 else size


class DoublePrecisionMinors(Minors[Pair]):
    """A number is a float and the error of that float."""

    def number(self, entry: Value) -> Pair:
        return entry, constant(entry.type, 0)

    def product(self, entry: Value, minor: Pair) -> Pair:
        op, (high, low) = self.op, minor
        product = op("mul", entry, high)
        return product, op("fma", entry, low, op("fma", entry, high, op("neg", product)))

    def total(self, name: str, left: Pair, right: Pair) -> Pair:
        op = self.op
        others = right if name == "add" else [op("neg", part) for part in right]
        (high, high_error), (low, low_error) = map(self._sum, left, others)
        high, low = self._sum(high, op("add", high_error, low))
        return self._sum(high, op("add", low, low_error))

    def rounded(self, number: Pair) -> Value:
        return number[0]

    def _sum(self, left: Value, right: Value) -> Pair:
        """Return the rounded sum, and exactly what the rounding lost."""
        op = self.op
        total = op("add", left, right)
        taken = op("sub", total, left)
        return total, op("add", op("sub", left, op("sub", total, taken)), op("sub", right, taken))


def _without(places: Places, left_out: int) -> Places:
    return tuple(place for place in places if place != left_out)
