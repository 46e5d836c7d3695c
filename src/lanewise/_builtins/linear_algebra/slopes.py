"""The derivatives of decompositions. Those of their iterations would be wrong wherever two values are equal.

Vectors that belong to equal values can turn into each other freely. They are taken not to.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence

from lanewise._builtins.linear_algebra.tables import Line, Table, dot, flipped, times, total, values_of
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.slopes import reciprocal_or_zero, ruled
from lanewise._ir.terms import Term

_TIE = 64  # rounding errors, within which two values count as equal


def with_slopes(parts: Sequence[Table], matrix: Table, rule: Callable[..., Sequence[Table]]) -> list[Table]:
    """Give the parts of a decomposition the slopes that `rule(*parts, slopes of the matrix)` returns."""

    def unpacked(tables: Sequence[Table], terms: Iterable[Term]) -> list[Table]:
        rest = iter(terms)
        return [[[next(rest) for _ in line] for line in table] for table in tables]

    def flat_rule(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> list[Term]:
        found = rule(*unpacked(parts, outputs), *unpacked([matrix], slopes))
        return [term for table in found for line in table for term in line]

    build = matrix[0][0].build
    marked = ruled(build, values_of(*itertools.chain(*parts)), values_of(*matrix), flat_rule)
    return unpacked(parts, (Term(build, each) for each in marked))


def _product(left: Table, right: Table) -> Table:
    return [[dot(row, column) for column in flipped(right)] for row in left]


def _over_gaps(values: Line) -> Table:
    """Return `1 / (values[j] - values[i])` in row `i`, or zero for a tie."""
    noise = abs(values[0]).apply("max", abs(values[-1])) * (_TIE * 2.0 ** -FLOAT_FORMATS[values[0].type][0])
    return [[(abs(b - a) <= noise).choose(0, 1 / (b - a)) for b in values] for a in values]


def eigen_slopes(values: Table, vectors: Table, lower: Table) -> list[Table]:
    """`values` has one line, and `vectors` a line for each."""
    places, over = range(len(lower)), _over_gaps(values[0])
    whole = [[lower[max(i, j)][min(i, j)] for j in places] for i in places]
    turned = _product(_product(vectors, whole), flipped(vectors))
    spin = [[turned[i][j] * over[i][j] for i in places] for j in places]
    return [[[turned[k][k] for k in places]], _product(spin, vectors)]


def singular_slopes(left: Table, values: Table, right: Table, slopes: Table) -> list[Table]:
    """The matrix is at least as tall as it is wide. `left` and `right` have a line for each vector."""
    (s,), turned = values, _product(_product(left, slopes), flipped(right))
    over, zero = _over_gaps(s), s[0].like(0)
    # Line `j` says how vector `j` moves towards each of the others.
    left_spin, right_spin = ([[zero for _ in side] for _ in side] for side in (left, right))
    for j, i in itertools.combinations(range(len(left)), 2):
        if i < len(s):
            alike = (turned[i][j] + turned[j][i]) * (over[i][j] * 0.5)
            opposed = (turned[i][j] - turned[j][i]) * (reciprocal_or_zero(s[i] + s[j]) * 0.5)
            left_spin[j][i], right_spin[j][i] = alike + opposed, alike - opposed
            right_spin[i][j] = -right_spin[j][i]
        elif j < len(s):
            left_spin[j][i] = turned[i][j] * reciprocal_or_zero(s[j])
        left_spin[i][j] = -left_spin[j][i]
    return [_product(left_spin, left), [[turned[k][k] for k in range(len(s))]], _product(right_spin, right)]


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
