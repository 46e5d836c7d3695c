"""`vec.det`, `vec.inverse` and `vec.outer`."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._builtins.context import unfused
from lanewise._builtins.items import Array, Item, Matrix, Scalar, Vector
from lanewise._builtins.promotion import join_scalars
from lanewise._builtins.vectors.operands import as_float, at_least_float32, cast_all
from lanewise._builtins.vectors.products import rows_of
from lanewise._builtins.vectors.reductions import fold
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.nodes import Value, Values
from lanewise._types.compounds import MATRIX_SIDES
from lanewise._types.scalars import boolean, integer_type
from lanewise.errors import TypingError

Places = tuple[int, ...]


def outer(build: Builder, a: Item, b: Item) -> Item:
    if not (isinstance(a, Vector) and isinstance(b, Vector)) or not all(map(_is_side, (a, b))):
        raise TypingError(
            f"cannot apply `vec.outer` to `{a.type}` and `{b.type}`",
            label="it takes vectors of 2 to 4 numbers",
        )
    base = at_least_float32(as_float(join_scalars(a.type.base, b.type.base)))
    left, right = cast_all(build, a.components, base), cast_all(build, b.components, base)
    return Matrix(tuple(build.op("mul", row, column) for row in left for column in right), len(right))


def det(build: Builder, m: Item) -> Item:
    rows = _square_rows("vec.det", m)
    everything = tuple(range(len(rows)))
    with unfused(build):  # a fused `a * b - b * a` is not zero, which would hide a singular matrix
        return Scalar(_Minors(build, rows).of(everything, everything))


def inverse(build: Builder, m: Item) -> Item:
    """The adjugate over the determinant, of the matrix scaled so that products of entries stay in range."""
    op = build.op
    rows = _square_rows("vec.inverse", m)
    everything = tuple(range(len(rows)))
    with unfused(build):
        row_scales, rows = _balanced(build, rows)
        column_scales, columns = _balanced(build, list(zip(*rows, strict=True)))
        minors = _Minors(build, list(zip(*columns, strict=True)))
        determinant = minors.of(everything, everything)
        entries = []
        for i in everything:
            for j in everything:
                minor = minors.of(_without(everything, j), _without(everything, i))
                entry = op("div", op("sub", 0, minor) if (i + j) % 2 else minor, determinant)
                entries.append(op("mul", op("mul", entry, column_scales[i]), row_scales[j]))
    return Matrix(tuple(entries), len(rows))


class _Minors:
    """Determinants of parts of a square matrix. Each is expanded along its first row, and only once."""

    def __init__(self, build: Builder, rows: Sequence[Values]) -> None:
        self.build, self.rows = build, rows
        self.known: dict[tuple[Places, Places], Value] = {}

    def of(self, rows: Places, columns: Places) -> Value:
        if len(rows) == 1:
            return self.rows[rows[0]][columns[0]]
        if (rows, columns) not in self.known:
            total, *terms = (
                self.build.op("mul", self.rows[rows[0]][column], self.of(rows[1:], _without(columns, column)))
                for column in columns
            )
            for place, term in enumerate(terms):
                total = self.build.op("add" if place % 2 else "sub", total, term)
            self.known[rows, columns] = total
        return self.known[rows, columns]


def _balanced(build: Builder, lines: Sequence[Values]) -> tuple[Values, list[Values]]:
    """Scale each line by the power of two that brings its largest entry near 1. That loses no bits."""
    op, base = build.op, lines[0][0].type
    precision, least, greatest = FLOAT_FORMATS[base]
    word, exponent_bits = integer_type(base.bitwidth, signed=True), (2 * greatest + 1) << precision - 1
    scales = []
    for line in lines:
        largest = fold(build, "max", [op("and", build.bitcast(value, word), exponent_bits) for value in line])
        scales.append(
            op("div", 1, op("min", op("max", build.bitcast(largest, base), 2.0**least), 2.0**-least))
        )
    scaled = [
        tuple(op("mul", value, scale) for value in line) for line, scale in zip(lines, scales, strict=True)
    ]
    return tuple(scales), scaled


def _square_rows(name: str, m: Item) -> list[Values]:
    if not isinstance(m, Matrix) or m.type.rows != m.columns:
        hint = "make the array a matrix first, as in `float32x3x3(a)`" if isinstance(m, Array) else ""
        raise TypingError(f"`{name}` takes a square matrix, not `{m.type}`", hint=hint)
    return rows_of(m)


def _is_side(vector: Vector) -> bool:
    return vector.type.length in MATRIX_SIDES and vector.type.base is not boolean


def _without(places: Places, left_out: int) -> Places:
    return tuple(place for place in places if place != left_out)
