"""A matrix as lists of terms, which the algorithms change in place, and its scaling by powers of two."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import TypeAlias

from lanewise._builtins.numbers.float_bits import bits_of
from lanewise._builtins.vectors.operands import as_float, at_least_float32
from lanewise._builtins.vectors.products import rows_of
from lanewise._builtins.vectors.quaternion_products import terms
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.nodes import Value, Values
from lanewise._ir.terms import Term
from lanewise._language.items import Array, Item, Matrix, Vector
from lanewise._language.objects import python_value
from lanewise._language.promotion import join_scalars
from lanewise._types.classes import MISSING
from lanewise._types.scalars import ScalarType, boolean
from lanewise.errors import TypingError

Line: TypeAlias = list[Term]
Table: TypeAlias = list[Line]


def float_base(name: str, *items: Item) -> ScalarType:
    """Return the base of a function's results. As in NumPy, integers give float64."""
    bases = [item.leaves()[0].type for item in items]
    if boolean in bases:
        raise TypingError(f"`{name}` takes numbers, not a mask")
    return reduce(join_scalars, map(as_float, bases))


def as_matrix(name: str, m: Item, square: bool = False) -> Matrix:
    if isinstance(m, Matrix) and not (square and m.type.rows != m.columns):
        return m
    hint = "make the array a matrix first, as in `float32x3x3(a)`" if isinstance(m, Array) else ""
    if isinstance(m, Matrix):
        side = min(m.type.shape)
        hint = f"take a square block, as in `m[:{side}, :{side}]`"
    raise TypingError(f"`{name}` takes a {'square ' * square}matrix, not `{m.type}`", hint=hint)


def table_of(build: Builder, m: Matrix, base: ScalarType) -> Table:
    """Return the rows. 16-bit floats are worked on as float32, and rounded once at the end."""
    return [terms(build, row, at_least_float32(base)) for row in rows_of(m)]


def rows_and_base(name: str, build: Builder, a: Item, square: bool = False) -> tuple[Table, ScalarType]:
    """Check the one matrix that a function takes. Return its rows, and the base of the results."""
    matrix = as_matrix(name, a, square)
    return table_of(build, matrix, base := float_base(name, matrix)), base


def values_of(*lines: Iterable[Term]) -> Values:
    return tuple(term.value for line in lines for term in line)


def refilled(table: Table, values: Iterator[Value]) -> Table:
    """Return a table of the same shape that holds the next values."""
    return [[Term(term.build, next(values)) for term in line] for line in table]


def vector_of(line: Iterable[Term], base: ScalarType) -> Vector:
    return Vector(values_of(term.cast(base) for term in line))


def matrix_of(rows: Table, base: ScalarType) -> Matrix:
    return Matrix(values_of(term.cast(base) for row in rows for term in row), len(rows[0]))


def flipped(table: Table) -> Table:
    """Return the transpose."""
    return [list(line) for line in zip(*table, strict=True)]


def unit_table(like: Term, size: int) -> Table:
    return [[like.like(i == j) for j in range(size)] for i in range(size)]


def dot(left: Iterable[Term], right: Iterable[Term]) -> Term:
    return total(map(operator.mul, left, right))


def total(line: Iterable[Term]) -> Term:
    return reduce(operator.add, line)


def times(line: Iterable[Term], factor: Term) -> Line:
    return [term * factor for term in line]


def exchange(condition: Term, table: Table, first: int, second: int) -> None:
    """Swap two lines if the condition holds."""
    old, other = table[first], table[second]
    table[first], table[second] = (
        list(map(condition.choose, other, old)),
        list(map(condition.choose, old, other)),
    )


def scale_for(line: Iterable[Term]) -> Term:
    """Return the power of two that brings the largest of these near 1. Scaling by it loses no bits."""
    line = list(line)
    return _power(_shift_for(line), line[0].type)


def balanced(table: Table) -> tuple[Line, Table]:
    """Return the power of two for each line, as its exponent, and the scaled lines."""
    shifts = list(map(_shift_for, table))
    return shifts, [
        times(line, _power(shift, line[0].type)) for line, shift in zip(table, shifts, strict=True)
    ]


def equilibrated(rows: Table) -> tuple[Line, Line, Table]:
    """Bring every row and then every column near 1. Return the exponents for both, and the scaled rows."""
    base, row_shifts = rows[0][0].type, list(map(_shift_for, rows))
    most, row_scales = -FLOAT_FORMATS[base][1], [_power(shift, base) for shift in row_shifts]
    column_shifts, columns = [], []
    for column in flipped(rows):
        column_shifts.append(shift := _clamped(shift_after(column, row_shifts), 0, 2 * most))
        # Going up comes first, or a small entry of a large row would vanish on the way.
        raised = times(times(column, _power(shift >> 1, base)), _power(shift - (shift >> 1), base))
        columns.append(list(map(operator.mul, raised, row_scales)))
    return row_shifts, column_shifts, flipped(columns)


def shift_after(line: Line, shifts: Line) -> Term:
    """Return the exponent that brings a line near 1, once each entry has had a shift of its own."""
    far = 8 * FLOAT_FORMATS[line[0].type][2]
    exponents = (
        term.equals(0).choose(-far, _exponent(term) + shift) for term, shift in zip(line, shifts, strict=True)
    )
    return -_largest(exponents)


def shifted(term: Term, count: Term) -> Term:
    """Multiply by a power of two that the type may not hold."""
    most = -FLOAT_FORMATS[term.type][1]
    for _ in range(3):  # enough steps to cross the whole range
        step = _clamped(count, -most, most)
        term, count = term * _power(step, term.type), count - step
    return term


def _shift_for(line: Line) -> Term:
    most = -FLOAT_FORMATS[line[0].type][1]
    return _clamped(-_largest(map(_exponent, line)), -most, most)


def _exponent(term: Term) -> Term:
    precision, _, greatest = FLOAT_FORMATS[term.type]
    return (Term(term.build, bits_of(term.build, abs(term).value)) >> precision - 1) - greatest


def _power(exponent: Term, base: ScalarType) -> Term:
    precision, _, greatest = FLOAT_FORMATS[base]
    return (exponent + greatest << precision - 1).bitcast(base)


def _largest(line: Iterable[Term]) -> Term:
    return reduce(lambda a, b: a.apply("max", b), line)


def _clamped(term: Term, low: int, high: int) -> Term:
    return term.apply("max", low).apply("min", high)


def known_flag(name: str, item: Item | None, default: bool) -> bool:
    """Return a keyword that decides the type of a result."""
    value = default if item is None else python_value(item)
    if value is MISSING:
        raise TypingError(f"`{name}` must be known while compiling")
    return bool(value)
