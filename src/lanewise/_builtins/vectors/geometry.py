"""The functions of `lanewise.vec` that treat a vector as a direction or a point."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from lanewise._builtins.vectors.operands import Operands, as_float, at_least_float32, cast_all
from lanewise._builtins.vectors.products import dot_product, vector_operands
from lanewise._builtins.vectors.reductions import fold, inner
from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import FLOAT_FORMATS, constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.slopes import reciprocal_or_zero, ruled
from lanewise._ir.terms import Term
from lanewise._language.items import Array, Item, Quaternion, Scalar, Vector
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError


def dot(build: Builder, a: Item, b: Item) -> Item:
    return dot_product(vector_operands(build, "vec.dot", a, b))


def cross(build: Builder, a: Item, b: Item) -> Item:
    if isinstance(a, Array) and not isinstance(b, Vector):  # two rows are taken to have 3 components
        a = Vector(read_block(build, a, (3,)))
    operands = vector_operands(build, "vec.cross", a, b)
    base = operands.number_base()
    operands.require_fit(base)
    left, right = operands.working(base)
    if len(left) not in (2, 3):
        raise operands.error("it takes 2 or 3 components", "take `v[:3]` of each" if len(left) > 1 else "")
    op = build.op
    pairs = ((1, 2), (2, 0), (0, 1)) if len(left) == 3 else ((0, 1),)
    areas = [op("sub", op("mul", left[i], right[j]), op("mul", left[j], right[i])) for i, j in pairs]
    results = cast_all(build, areas, base)
    return Vector(results) if len(left) == 3 else Scalar(*results)


def length_squared(build: Builder, v: Item) -> Item:
    vector_operands(build, "vec.length_squared", v).number_base()
    return dot(build, v, v)


def length(build: Builder, v: Item) -> Item:
    base, (components,) = _as_floats(vector_operands(build, "vec.length", v))
    return Scalar(build.cast(norm(build, components), base))


def distance(build: Builder, a: Item, b: Item) -> Item:
    base, (left, right) = _as_floats(vector_operands(build, "vec.distance", a, b))
    step = tuple(build.op("sub", *pair) for pair in zip(left, right, strict=True))
    return Scalar(build.cast(norm(build, step), base))


def normalize(build: Builder, v: Item) -> Item:
    op = build.op
    base, (components,) = _as_floats(vector_operands(build, "vec.normalize", v))
    squared = inner(build, components, components)

    def one_if_zero(divisor: Value) -> Value:
        return op("select", op("eq", divisor, 0), 1, divisor)

    def rescaled() -> Values:
        """Serve the rare vector whose square overflows, underflows or is zero."""
        largest = fold(build, "max", [op("abs", value) for value in components])
        scaled = tuple(op("div", value, one_if_zero(largest)) for value in components)
        return *scaled, one_if_zero(inner(build, scaled, scaled))

    *direction, squared = build.branch(_is_safe(build, squared), lambda: (*components, squared), rescaled)
    size = op("sqrt", squared)
    unit = cast_all(
        build, ruled(build, [op("div", value, size) for value in direction], components, _turning), base
    )
    return Quaternion(unit) if isinstance(v, Quaternion) else Vector(unit)


def reflect(build: Builder, incident: Item, normal: Item) -> Item:
    op = build.op
    base, (ray, axis) = _as_floats(vector_operands(build, "vec.reflect", incident, normal))
    twice = op("mul", inner(build, ray, axis), 2)
    bounced = [op("sub", along, op("mul", twice, out)) for along, out in zip(ray, axis, strict=True)]
    return Vector(cast_all(build, bounced, base))


def refract(build: Builder, incident: Item, normal: Item, eta: Item) -> Item:
    op = build.op
    base, (ray, axis) = _as_floats(vector_operands(build, "vec.refract", incident, normal))
    if not isinstance(eta, Scalar):
        raise TypingError(f"the `eta` of `vec.refract` is one real scalar, not `{eta.type}`")
    ratio, cosine = build.cast(eta.value, ray[0].type), inner(build, ray, axis)
    rest = op("sub", 1, op("mul", op("mul", ratio, ratio), op("sub", 1, op("mul", cosine, cosine))))
    push = op("add", op("mul", ratio, cosine), op("sqrt", rest))
    bent = [
        op("sub", op("mul", ratio, along), op("mul", push, out)) for along, out in zip(ray, axis, strict=True)
    ]
    is_total = op("lt", rest, 0)
    return Vector(cast_all(build, [op("select", is_total, 0, value) for value in bent], base))


def _is_safe(build: Builder, squared: Value) -> Value:
    """Return whether a sum of squares has neither overflowed nor lost bits to underflow."""
    op, (precision, least, greatest) = build.op, FLOAT_FORMATS[squared.type]
    return op("and", op("le", 2.0 ** (least + precision), squared), op("le", squared, 2.0**greatest))


def norm(build: Builder, components: Values) -> Value:
    op, squared = build.op, inner(build, components, components)

    def rescaled() -> Values:
        """Serve the rare vector whose square is out of range. A power of two scales it without rounding."""
        precision, least, _ = FLOAT_FORMATS[squared.type]
        factor, is_small = 2.0 ** ((precision - least) * 2 // 3), op("lt", squared, 1)
        scale = op("select", is_small, constant(squared.type, factor), 1 / factor)
        scaled = tuple(op("mul", value, scale) for value in components)
        return (op("div", op("sqrt", inner(build, scaled, scaled)), scale),)

    size = build.branch(_is_safe(build, squared), lambda: [op("sqrt", squared)], rescaled)
    return ruled(build, size, components, _stretching)[0]


def _stretching(size: list[Term], v: list[Term], slopes: list[Term]) -> list[Term]:
    """The slope of a length, which is zero at zero."""
    return [reduce(operator.add, map(operator.mul, v, slopes)) * reciprocal_or_zero(size[0])]


def _turning(unit: list[Term], v: list[Term], slopes: list[Term]) -> list[Term]:
    """The slope of a direction, which is zero at zero."""
    size, along = (reduce(operator.add, map(operator.mul, unit, each)) for each in (v, slopes))
    return [
        (slope - part * along) * reciprocal_or_zero(size) for part, slope in zip(unit, slopes, strict=True)
    ]


def _as_floats(operands: Operands) -> tuple[ScalarType, Sequence[Values]]:
    """Return the base of the result, and the operands in the type that it is worked out in."""
    base = as_float(operands.number_base())
    return base, [cast_all(operands.build, part, at_least_float32(base)) for part in operands.working(base)]
