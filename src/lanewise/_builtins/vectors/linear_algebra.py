"""`vec.det`, `vec.inverse` and `vec.outer`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lanewise._builtins.numbers.float_bits import bits_of
from lanewise._builtins.vectors.minors import DoublePrecisionMinors, MinorErrorBounds, PlainMinors
from lanewise._builtins.vectors.operands import as_float, at_least_float32, cast_all
from lanewise._builtins.vectors.products import rows_of
from lanewise._builtins.vectors.reductions import fold
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.nodes import Value, Values
from lanewise._language.builder import unfused
from lanewise._language.items import Array, Item, Matrix, Scalar, Vector
from lanewise._language.promotion import join_scalars
from lanewise._types.compounds import MATRIX_SIDES
from lanewise._types.scalars import boolean, integer_type
from lanewise.errors import TypingError

_MOST_CANCELLATION = 32  # how far a determinant may lie below its terms, before their errors matter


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
    op, rows = build.op, _square_rows("vec.det", m)

    def carefully() -> Values:
        row_scales, column_scales, scaled = _equilibrated(build, rows)
        precise = _unscaled(
            build, DoublePrecisionMinors(build, scaled).determinant(), (*row_scales, *column_scales)
        )
        return (op("select", op("eq", precise, precise), precise, quick),)  # an infinite entry gives a NaN

    with unfused(build):  # a fused `a * b - b * a` is not zero, which would hide a singular matrix
        quick = PlainMinors(build, rows).determinant()
        return Scalar(*build.branch(_is_accurate(build, quick, rows), lambda: [quick], carefully))


def inverse(build: Builder, m: Item) -> Item:
    """The adjugate over the determinant, of the matrix scaled so that products of entries stay in range."""
    op, rows = build.op, _square_rows("vec.inverse", m)
    places = list(itertools.product(range(len(rows)), repeat=2))

    def expanded(minors: PlainMinors | DoublePrecisionMinors) -> Values:
        return minors.determinant(), *(minors.without(j, i) for i, j in places)

    with unfused(build):
        row_scales, column_scales, rows = _equilibrated(build, rows)
        plain = PlainMinors(build, rows)
        determinant, *minors = build.branch(
            _is_accurate(build, plain.determinant(), rows),
            lambda: expanded(plain),
            lambda: expanded(DoublePrecisionMinors(build, rows)),
        )
        entries = []
        for (i, j), minor in zip(places, minors, strict=True):
            entry = op("div", op("sub", 0, minor) if (i + j) % 2 else minor, determinant)
            entries.append(op("mul", op("mul", entry, column_scales[i]), row_scales[j]))
    return Matrix(tuple(entries), len(rows))


def _is_accurate(build: Builder, determinant: Value, rows: Sequence[Values]) -> Value:
    """Return whether plain expansion gave this determinant with little cancellation, and no overflow."""
    op = build.op
    size, terms = op("abs", determinant), MinorErrorBounds(build, rows).determinant()
    return op("lt", op("mul", terms, 1 / _MOST_CANCELLATION), size)


def _equilibrated(build: Builder, rows: Sequence[Values]) -> tuple[Values, Values, list[Values]]:
    """Return the scales of the rows and of the columns, and the rows with both applied."""
    row_scales, rows = _balanced(build, rows)
    column_scales, columns = _balanced(build, list(zip(*rows, strict=True)))
    return row_scales, column_scales, list(zip(*columns, strict=True))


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


def _unscaled(build: Builder, value: Value, scales: Values) -> Value:
    """Divide by powers of two. Their exponents are added up first, so that nothing overflows on the way."""
    op, (precision, least, greatest) = build.op, FLOAT_FORMATS[value.type]
    fields = [op("shr", bits_of(build, scale), precision - 1) for scale in scales]
    count = op("sub", greatest * len(scales), fold(build, "add", fields))
    for _ in range(3):  # enough steps to cross the whole range
        step = op("min", op("max", count, least), greatest)
        factor = build.bitcast(op("shl", op("add", step, greatest), precision - 1), value.type)
        value, count = op("mul", value, factor), op("sub", count, step)
    return value


def _square_rows(name: str, m: Item) -> list[Values]:
    if not isinstance(m, Matrix) or m.type.rows != m.columns:
        hint = "make the array a matrix first, as in `float32x3x3(a)`" if isinstance(m, Array) else ""
        raise TypingError(f"`{name}` takes a square matrix, not `{m.type}`", hint=hint)
    return rows_of(m)


def _is_side(vector: Vector) -> bool:
    return vector.type.length in MATRIX_SIDES and vector.type.base is not boolean
