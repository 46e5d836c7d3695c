"""The derivatives of decompositions. Those of their iterations would be wrong wherever two values are equal.

The rules divide by gaps between values. Where a gap is closed, that part is left to *twins* of the results,
in which the values lie a little apart.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

from lanewise._builtins.linear_algebra.tables import Line, Table, dot, flipped, times, total, values_of
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.slopes import reciprocal_or_zero, ruled, stopped, with_twins
from lanewise._ir.terms import Term

_TIE = 64  # rounding errors, within which two values count as equal


def _unpacked(tables: Sequence[Table], terms: Iterable[Term]) -> list[Table]:
    rest = iter(terms)
    return [[[next(rest) for _ in line] for line in table] for table in tables]


def with_slopes(
    parts: Sequence[Table], given: Sequence[Table], rule: Callable[..., Sequence[Table]]
) -> list[Table]:
    """`given` is a matrix and then others. The parts get the slopes `rule(*parts, its slopes, *others)`."""

    def flat_rule(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> list[Term]:
        found = rule(*_unpacked(parts, outputs), *_unpacked(given[:1], slopes), *_unpacked(given, inputs)[1:])
        return [term for table in found for line in table for term in line]

    build = given[0][0][0].build
    marked = ruled(build, values_of(*itertools.chain(*parts)), values_of(*itertools.chain(*given)), flat_rule)
    return _unpacked(parts, (Term(build, each) for each in marked))


def with_spectral_slopes(
    parts: Sequence[Table], matrix: Table, rule: Callable[..., Sequence[Table]]
) -> list[Table]:
    """The first part is one line of sorted values. The rule's last argument is a `_Reciprocal`."""
    (values,), build = parts[0], matrix[0][0].build
    if not build.differentiates:
        return list(parts)
    real = with_slopes(parts, [matrix], partial(_apart_from_ties, rule))
    fixed = [Term(build, stopped(build, each.value)) for each in values]
    step = (size := _size(fixed)).equals(0).choose(1, size) * 2.0 ** -(FLOAT_FORMATS[size.type][0] // 2)
    moved = [each + step * (len(fixed) - place) for place, each in enumerate(fixed)]
    twins = with_slopes([[moved], *parts[1:]], [matrix, [fixed]], partial(_at_ties, rule))
    outputs, others = (values_of(*itertools.chain(*each)) for each in (real, twins))
    return _unpacked(
        parts, (Term(build, each) for each in ruled(build, outputs, outputs + others, with_twins))
    )


# Takes a formula for a gap in terms of the values, and gives the reciprocal to use.
_Reciprocal: TypeAlias = Callable[[Callable[[Line], Term]], Term]


def _size(values: Line) -> Term:
    return abs(values[0]).apply("max", abs(values[-1]))


def _is_closed(gap: Term, values: Line) -> Term:
    return abs(gap) <= _size(values) * (_TIE * 2.0 ** -FLOAT_FORMATS[gap.type][0])


def _apart_from_ties(rule: Callable[..., Sequence[Table]], values: Table, *others: Table) -> Sequence[Table]:
    return rule(*others, lambda gap: _is_closed(width := gap(values[0]), values[0]).choose(0, 1 / width))


def _at_ties(rule: Callable[..., Sequence[Table]], moved: Table, *others: Table) -> Sequence[Table]:
    *others_but_values, (values,) = others
    _, *vectors = rule(
        *others_but_values, lambda gap: _is_closed(gap(values), values).choose(1 / gap(moved[0]), 0)
    )
    return [[each.like(0) for each in values]], *vectors


def _product(left: Table, right: Table) -> Table:
    return [[dot(row, column) for column in flipped(right)] for row in left]


def solution_slopes(solution: Table, slopes: Table, inverse: Table) -> list[Table]:
    """Each row of `slopes` has those of the matrix, and then those of the right side."""
    size = len(inverse)
    moved = _product([row[:size] for row in slopes], solution)
    rest = [list(map(operator.sub, row[size:], other)) for row, other in zip(slopes, moved, strict=True)]
    return [_product(inverse, rest)]


def eigen_slopes(vectors: Table, lower: Table, over: _Reciprocal) -> list[Table]:
    """`vectors` has a line for each."""
    places = range(len(lower))
    whole = [[lower[max(i, j)][min(i, j)] for j in places] for i in places]
    turned = _product(_product(vectors, whole), flipped(vectors))
    spin = [[turned[0][0].like(0) for _ in places] for _ in places]
    for j, i in itertools.combinations(places, 2):
        spin[j][i] = turned[i][j] * over(partial(_combined, operator.sub, j, i))
        spin[i][j] = -spin[j][i]
    return [[[turned[k][k] for k in places]], _product(spin, vectors)]


def singular_slopes(left: Table, right: Table, slopes: Table, over: _Reciprocal) -> list[Table]:
    """The matrix is at least as tall as it is wide. `left` and `right` have a line for each vector."""
    turned, width = _product(_product(left, slopes), flipped(right)), len(right)
    # Line `j` says how vector `j` moves towards each of the others.
    left_spin, right_spin = ([[turned[0][0].like(0) for _ in side] for _ in side] for side in (left, right))
    for j, i in itertools.combinations(range(len(left)), 2):
        if i < width:
            alike = (turned[i][j] + turned[j][i]) * (over(partial(_combined, operator.sub, j, i)) * 0.5)
            opposed = (turned[i][j] - turned[j][i]) * (over(partial(_combined, operator.add, j, i)) * 0.5)
            left_spin[j][i], right_spin[j][i] = alike + opposed, alike - opposed
            right_spin[i][j] = -right_spin[j][i]
        elif j < width:
            left_spin[j][i] = turned[i][j] * over(operator.itemgetter(j))
        left_spin[i][j] = -left_spin[j][i]
    return [[[turned[k][k] for k in range(width)]], _product(left_spin, left), _product(right_spin, right)]


def _combined(combine: Callable[[Term, Term], Term], first: int, second: int, values: Line) -> Term:
    return combine(values[first], values[second])


def polar_slopes(rotation: Table, stretch: Table, slopes: Table) -> list[Table]:
    """The rotation moves by `rotation @ W`, where `W` is skew and `S W + W S = M - M.T`."""
    places, zero = range(len(stretch)), stretch[0][0].like(0)
    pairs, m = list(itertools.combinations(places, 2)), _product(flipped(rotation), slopes)

    def coefficient(i: int, j: int, p: int, q: int) -> Term:
        """Return that of `W[p, q]` in entry `(i, j)` of the left side."""
        added = [stretch[i][p]] * (j == q) + [stretch[q][j]] * (i == p)
        taken = [stretch[i][q]] * (j == p) + [stretch[p][j]] * (i == q)
        return total([zero, *added]) - total([zero, *taken])

    # The system is symmetric and never indefinite, so it needs no pivots.
    system = [[*(coefficient(i, j, *pair) for pair in pairs), m[i][j] - m[j][i]] for i, j in pairs]
    for k in range(len(pairs)):
        top = system[k] = times(system[k], reciprocal_or_zero(system[k][k]))
        system = [row if row is top else list(map(operator.sub, row, times(top, row[k]))) for row in system]
    spin = [[zero for _ in places] for _ in places]
    for (i, j), row in zip(pairs, system, strict=True):
        spin[i][j], spin[j][i] = row[-1], -row[-1]
    turned = _product(spin, stretch)
    return [
        _product(rotation, spin),
        [list(map(operator.sub, *rows)) for rows in zip(m, turned, strict=True)],
    ]
