"""QR by Householder's reflections, and eigenvalues and singular values by Jacobi's rotations.

Every step is orthogonal, so rounding errors stay in proportion to the matrix, however near to singular it is.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from lanewise._builtins.linear_algebra.slopes import (
    eigen_slopes,
    singular_slopes,
    with_spectral_slopes,
)
from lanewise._builtins.linear_algebra.tables import (
    Line,
    Table,
    dot,
    exchange,
    flipped,
    refilled,
    scale_for,
    times,
    total,
    unit_table,
    values_of,
)
from lanewise._ir.builder import FALSE
from lanewise._ir.evaluate import FLOAT_FORMATS, constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.terms import Term
from lanewise._types.scalars import int32

_MOST_SWEEPS = 30  # far more than the 10 that the hardest matrices take


class Singular(NamedTuple):
    """`U diag(values) V.T`, where `U` and `V` are given by their columns."""

    left: Table
    values: Line  # from the largest down, and none is negative
    right: Table
    is_left_mirrored: Term  # whether the determinant is -1
    is_right_mirrored: Term


def householder(columns: Table) -> tuple[Table, Table, Term]:
    """Return the columns of Q and of R, with LAPACK's signs, and whether the determinant of Q is -1."""
    build, height = columns[0][0].build, len(columns[0])
    scales = list(map(scale_for, columns))
    columns = list(map(times, columns, scales))
    mirrors, is_mirrored = [], Term(build, FALSE)
    for k in range(min(len(columns), height - 1)):
        scale = scale_for(columns[k][k:])
        head, *tail = times(columns[k][k:], scale)
        reflects = reduce(operator.or_, (part.differs(0) for part in tail))
        first = -dot([head, *tail], [head, *tail]).apply("sqrt").apply("copysign", head)
        # A derivative needs the mirror even for a tail of zeros. It then only flips a sign, which is undone.
        is_used = reflects | head.differs(0) if build.differentiates else reflects
        normal = times(tail, is_used.choose(1 / (head - first), 0))
        sign = (reflects ^ is_used).choose(head.like(-1), 1) if build.differentiates else None
        mirrors.append((weight := is_used.choose((first - head) / first, 0), normal, sign))
        columns[k][k:] = [reflects.choose(first, head) / scale, *[head.like(0)] * len(tail)]
        for column in columns[k + 1 :]:
            column[k:] = _reflected(column[k:], weight, normal)
            column[k] = column[k] if sign is None else column[k] * sign
        is_mirrored ^= reflects
    q = unit_table(scales[0], height)
    for k, (weight, normal, sign) in reversed(list(enumerate(mirrors))):
        q[k][k] = q[k][k] if sign is None else sign
        for column in q[k:]:
            column[k:] = _reflected(column[k:], weight, normal)
    return q, [times(column, 1 / scale) for column, scale in zip(columns, scales, strict=True)], is_mirrored


def _reflected(line: Line, weight: Term, normal: Line) -> Line:
    """The mirror's normal is 1 and then `normal`. `weight` is 2 over its squared length, or 0 for none."""
    amount = weight * (line[0] + dot(normal, line[1:]))
    return [line[0] - amount, *map(operator.sub, line[1:], times(normal, amount))]


def symmetric_eigen(rows: Table) -> tuple[Line, Table]:
    """Return the eigenvalues from the least up, and the eigenvectors. Only the lower triangle is read."""
    size = len(rows)
    given = lower = [row[: i + 1] for i, row in enumerate(rows)]
    scale = scale_for(itertools.chain(*lower))
    pairs, small = list(itertools.combinations(range(size), 2)), _roundoff(scale) / 2

    def is_unfinished(lower: Table, vectors: Table) -> Term:
        return reduce(operator.or_, (abs(lower[q][p]) > small for p, q in pairs))

    def sweep(lower: Table, vectors: Table) -> None:
        a = [[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)]
        for p, q in pairs:
            first, second, shared = a[p][p], a[q][q], a[p][q]
            cosine, sine, tangent = _rotation(first, second, shared, abs(shared) > small / 4)
            _rotate(a, p, q, cosine, sine)
            _rotate(vectors, p, q, cosine, sine)
            a[p][p], a[q][q] = first - tangent * shared, second + tangent * shared
            a[p][q] = a[q][p] = shared.like(0)
            for i in range(size):
                a[i][p], a[i][q] = a[p][i], a[q][i]
        lower[:] = [row[: i + 1] for i, row in enumerate(a)]

    scaled = [times(row, scale) for row in lower]
    lower, vectors = _swept([scaled, unit_table(scale, size)], is_unfinished, sweep)
    spoilt = total(itertools.chain(*scaled)) * 0  # NaN if any entry is not finite
    ranked = [
        [part + spoilt for part in (row[-1] * (1 / scale), *vector)]
        for row, vector in zip(lower, vectors, strict=True)
    ]
    for p, q in pairs:
        exchange(ranked[q][0] < ranked[p][0], ranked, p, q)
    parts = [[line[0] for line in ranked]], [line[1:] for line in ranked]
    (values,), vectors = with_spectral_slopes(parts, given, eigen_slopes)
    return values, vectors


def singular(rows: Table) -> Singular:
    """Rotate the columns until they are orthogonal. QR then gives their directions, even if they vanish."""
    if len(rows) < len(rows[0]):
        tall = singular(flipped(rows))
        return Singular(tall.right, tall.values, tall.left, tall.is_right_mirrored, tall.is_left_mirrored)
    scale, (height, width) = scale_for(itertools.chain(*rows)), (len(rows), len(rows[0]))
    columns, pairs = (
        [times(column, scale) for column in flipped(rows)],
        list(itertools.combinations(range(width), 2)),
    )
    size = total(dot(column, column) for column in columns)
    noise = size * (2 * _roundoff(scale)) ** 2

    def overlaps(columns: Table, p: int, q: int, share: float) -> tuple[Term, Term, Term, Term]:
        """Return two squared lengths, the dot product, and whether ignoring that would be more than noise."""
        first, second, shared = (dot(columns[i], columns[j]) for i, j in ((p, p), (q, q), (p, q)))
        return first, second, shared, shared * shared > (first + second) * (noise * share)

    def is_unfinished(columns: Table, right: Table) -> Term:
        return reduce(operator.or_, (overlaps(columns, p, q, 1 / 2)[-1] for p, q in pairs))

    def sweep(columns: Table, right: Table) -> None:
        for p, q in pairs:
            cosine, sine, _ = _rotation(*overlaps(columns, p, q, 1 / 256))
            _rotate(columns, p, q, cosine, sine)
            _rotate(right, p, q, cosine, sine)

    columns, right = _swept([columns, unit_table(scale, width)], is_unfinished, sweep)
    ranked = [[dot(column, column), *column, *vector] for column, vector in zip(columns, right, strict=True)]
    spoilt = size * 0  # NaN if any entry is not finite
    is_right_mirrored = Term(scale.build, FALSE)
    for p, q in pairs:
        is_longer = ranked[q][0] > ranked[p][0]
        exchange(is_longer, ranked, p, q)
        is_right_mirrored ^= is_longer
    left, upper, is_left_mirrored = householder([line[1 : 1 + height] for line in ranked])
    values: Line = []
    for k in range(width):
        is_negative, value = upper[k][k] < 0, abs(upper[k][k]) * (1 / scale) + spoilt
        left[k] = [is_negative.choose(0 - part, part) + spoilt for part in left[k]]
        is_left_mirrored ^= is_negative
        values.append(
            (value > values[-1]).choose(values[-1], value) if k else value
        )  # equal ones round apart
    right = [[part + spoilt for part in line[1 + height :]] for line in ranked]
    (values,), left, right = with_spectral_slopes(([values], left, right), rows, singular_slopes)
    return Singular(left, values, right, is_left_mirrored, is_right_mirrored)


def with_rotations(found: Singular) -> tuple[Table, Line, Table]:
    """Turn both sides of a square matrix into rotations, and put the sign in the last value."""
    left, values, right, is_left_mirrored, is_right_mirrored = found

    def signed(line: Line, is_negated: Term) -> Line:
        return [is_negated.choose(0 - part, part) for part in line]

    return (
        [*left[:-1], signed(left[-1], is_left_mirrored)],
        values[:-1] + signed(values[-1:], is_left_mirrored ^ is_right_mirrored),
        [*right[:-1], signed(right[-1], is_right_mirrored)],
    )


def _roundoff(like: Term) -> float:
    return 2.0 ** -FLOAT_FORMATS[like.type][0]


def _rotation(first: Term, second: Term, shared: Term, is_needed: Term) -> tuple[Term, Term, Term]:
    """Return the cosine, sine and tangent of the least turn that makes a symmetric 2 by 2 matrix diagonal."""
    gap, twice = second - first, is_needed.choose(shared + shared, 0)
    reach = is_needed.choose(gap * gap + twice * twice, 1).apply("sqrt").apply("copysign", gap)
    tangent = twice / (gap + reach)
    cosine = 1 / (1 + tangent * tangent).apply("sqrt")
    return cosine, tangent * cosine, tangent


def _rotate(table: Table, p: int, q: int, cosine: Term, sine: Term) -> None:
    pairs = list(zip(table[p], table[q], strict=True))
    table[p], table[q] = [cosine * a - sine * b for a, b in pairs], [cosine * b + sine * a for a, b in pairs]


def _swept(
    tables: list[Table], is_unfinished: Callable[..., Term], sweep: Callable[..., None]
) -> list[Table]:
    """Repeat a sweep, which changes the tables in place, for as long as they are unfinished."""
    build = tables[0][0][0].build

    def unpacked(values: Sequence[Value]) -> list[Table]:
        remaining = iter(values)
        return [refilled(table, remaining) for table in tables]

    def test(count: Value, *values: Value) -> Value:
        return (is_unfinished(*unpacked(values)) & (Term(build, count) < _MOST_SWEEPS)).value

    def step(count: Value, *values: Value) -> Values:
        sweep(*(current := unpacked(values)))
        return build.op("add", count, 1), *values_of(*itertools.chain(*current))

    return unpacked(build.repeat((constant(int32, 0), *values_of(*itertools.chain(*tables))), test, step)[1:])
