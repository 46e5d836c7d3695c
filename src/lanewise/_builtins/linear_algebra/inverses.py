"""Determinants, inverses, linear systems and Cholesky's factor.

Products are not fused here. A fused `a * b - b * a` is not zero, which would hide a singular matrix.
"""

from __future__ import annotations

import math
import operator
from functools import reduce

from lanewise._builtins.linear_algebra.minors import DoublePrecisionMinors, MinorErrorBounds, PlainMinors
from lanewise._builtins.linear_algebra.slopes import solution_slopes, with_slopes
from lanewise._builtins.linear_algebra.tables import (
    Line,
    Table,
    as_matrix,
    balanced,
    dot,
    equilibrated,
    exchange,
    flipped,
    float_base,
    known_flag,
    matrix_of,
    refilled,
    rows_and_base,
    shift_after,
    shifted,
    table_of,
    times,
    total,
    unit_table,
    values_of,
    vector_of,
)
from lanewise._builtins.vectors import quaternions
from lanewise._builtins.vectors.construction import construct
from lanewise._builtins.vectors.operands import SHAPED, as_float
from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.nodes import Value, Values
from lanewise._ir.slopes import ruled, same_slopes
from lanewise._ir.terms import Term
from lanewise._language.builder import unfused
from lanewise._language.items import Array, Item, Matrix, Quaternion, Scalar, Tuple, Vector
from lanewise._types.compounds import VectorType
from lanewise.errors import TypingError

_LARGEST_EXPANDED = 4  # larger matrices are eliminated
_MOST_CANCELLATION = 32  # how far a determinant may lie below its terms, before their errors matter


def det(build: Builder, m: Item, name: str) -> Item:
    rows, base = rows_and_base(name, build, m, square=True)
    with unfused(build):
        result = _expanded_det(build, rows) if len(rows) <= _LARGEST_EXPANDED else _eliminated_det(rows)
        if build.differentiates:  # scaling and elimination lose the slopes of a line of zeros
            minors, size = PlainMinors(build, list(map(values_of, rows))), result.value
            smooth = build.branch(result.equals(0).value, lambda: [minors.determinant()], lambda: [size])
            result = Term(build, *ruled(build, [size], smooth, same_slopes))
    return Scalar(result.cast(base).value)


def inverse(build: Builder, m: Item, name: str) -> Item:
    if isinstance(m, Quaternion):
        return quaternions.inverse(build, m)
    rows, base = rows_and_base(name, build, m, square=True)
    with unfused(build):
        row_shifts, column_shifts, rows = equilibrated(rows)
        if len(rows) <= _LARGEST_EXPANDED:
            result = _adjugate_over_det(build, rows)
        else:
            result = _solved(rows, unit_table(rows[0][0], len(rows)))
        return matrix_of(_shifted(result, column_shifts, row_shifts), base)


def solve(build: Builder, a: Item, b: Item) -> Item:
    matrix = as_matrix("np.linalg.solve", a, square=True)
    size = matrix.columns
    if isinstance(b, Array) and b.type.ndim == 1:
        b = Vector(read_block(build, b, (size,)))
    elif isinstance(b, Tuple):
        b = construct(build, VectorType(as_float(matrix.type.base), size), [b])
    if not isinstance(b, SHAPED) or b.type.shape[0] != size:
        raise TypingError(
            f"`np.linalg.solve` cannot take `{a.type}` and `{b.type}`",
            hint=f"the right side is a vector of {size}, or a matrix of {size} rows",
        )
    base = float_base("np.linalg.solve", a, b)
    right = table_of(build, b if isinstance(b, Matrix) else Matrix(b.components, 1), base)
    with unfused(build):
        row_shifts, column_shifts, rows = equilibrated(table_of(build, matrix, base))
        shifts = [shift_after(column, row_shifts) for column in flipped(right)]
        result = _solved(rows, _shifted(right, row_shifts, shifts))
        result = _shifted(result, column_shifts, [-shift for shift in shifts])
    if build.differentiates:  # the scale of the right side says nothing about that of its slopes
        with unfused(build):
            inverted = _shifted(_solved(rows, unit_table(rows[0][0], size)), column_shifts, row_shifts)
        both = list(map(operator.add, table_of(build, matrix, base), right))
        (result,) = with_slopes([result], [both, inverted], solution_slopes)
    return matrix_of(result, base) if isinstance(b, Matrix) else vector_of(flipped(result)[0], base)


def cholesky(build: Builder, a: Item, /, *, upper: Item | None = None) -> Item:
    rows, base = rows_and_base("np.linalg.cholesky", build, a, square=True)
    is_upper = known_flag("upper", upper, False)
    rows = flipped(rows) if is_upper else rows
    factor = [[term.like(0) for term in row] for row in rows]
    with unfused(build):
        for i, row in enumerate(rows):
            for j, entry in enumerate(row[: i + 1]):
                rest = entry - dot(factor[i][:j], factor[j][:j]) if j else entry
                factor[i][j] = (
                    rest / factor[j][j] if j < i else (rest > 0).choose(rest.apply("sqrt"), math.nan)
                )
    return matrix_of(flipped(factor) if is_upper else factor, base)


def _shifted(rows: Table, row_shifts: Line, column_shifts: Line) -> Table:
    return [
        [shifted(entry, first + second) for entry, second in zip(row, column_shifts, strict=True)]
        for row, first in zip(rows, row_shifts, strict=True)
    ]


def _expanded_det(build: Builder, rows: Table) -> Term:
    quick = Term(build, PlainMinors(build, list(map(values_of, rows))).determinant())

    def carefully() -> Values:
        row_shifts, column_shifts, scaled = equilibrated(rows)
        precise = Term(build, DoublePrecisionMinors(build, list(map(values_of, scaled))).determinant())
        precise = shifted(precise, -total(row_shifts + column_shifts))
        return (precise.equals(precise).choose(precise, quick).value,)  # an infinite entry gives a NaN

    return Term(build, *build.branch(_is_accurate(quick, rows), lambda: [quick.value], carefully))


def _adjugate_over_det(build: Builder, rows: Table) -> Table:
    entries, places = list(map(values_of, rows)), range(len(rows))

    def expanded(minors: PlainMinors | DoublePrecisionMinors) -> Values:
        return minors.determinant(), *(minors.without(j, i) for i in places for j in places)

    plain = PlainMinors(build, entries)
    determinant, *minors = build.branch(
        _is_accurate(Term(build, plain.determinant()), rows),
        lambda: expanded(plain),
        lambda: expanded(DoublePrecisionMinors(build, entries)),
    )
    return [
        [(0 - minor if (i + j) % 2 else minor) / Term(build, determinant) for j, minor in enumerate(row)]
        for i, row in enumerate(refilled(rows, iter(minors)))
    ]


def _is_accurate(determinant: Term, rows: Table) -> Value:
    """Return whether plain expansion gave this determinant with little cancellation, and no overflow."""
    build = determinant.build
    size = Term(build, MinorErrorBounds(build, list(map(values_of, rows))).determinant())
    return (size * (1 / _MOST_CANCELLATION) < abs(determinant)).value


def _eliminated(rows: Table) -> tuple[Table, Term]:
    """Return each row of the upper triangle from its pivot on, and whether the count of swaps is odd."""
    upper, is_odd = [], Term(rows[0][0].build, FALSE)
    while rows:
        rows = list(rows)
        for other in range(1, len(rows)):
            is_larger = abs(rows[other][0]) > abs(rows[0][0])
            exchange(is_larger, rows, 0, other)
            is_odd ^= is_larger
        upper.append(top := rows[0])
        pivot = top[0].equals(0).choose(1, top[0])  # all below a zero pivot are zero already
        factors = [row[0] / pivot for row in rows[1:]]
        rows = [
            list(map(operator.sub, row[1:], times(top[1:], factor)))
            for row, factor in zip(rows[1:], factors, strict=True)
        ]
    return upper, is_odd


def _eliminated_det(rows: Table) -> Term:
    row_shifts, column_shifts, rows = equilibrated(rows)
    upper, is_odd = _eliminated(rows)
    pivot_shifts, pivots = balanced([row[:1] for row in upper])
    product = reduce(operator.mul, flipped(pivots)[0])
    return shifted(is_odd.choose(0 - product, product), -total(row_shifts + column_shifts + pivot_shifts))


def _solved(rows: Table, right: Table) -> Table:
    upper, _ = _eliminated(list(map(operator.add, rows, right)))
    result: Table = []
    for pivot, *others in reversed(upper):
        rest = others[len(result) :]
        for entry, known in zip(others, result, strict=False):
            rest = list(map(operator.sub, rest, times(known, entry)))
        result.insert(0, [part / pivot for part in rest])
    return result
