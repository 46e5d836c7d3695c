"""Quaternions as rotations, with SciPy's conventions. Their sums and multiples are those of vectors."""

from __future__ import annotations

import math
import operator
import re
from functools import reduce

from lanewise._builtins.vectors.construction import construct, shaped_type
from lanewise._builtins.vectors.geometry import norm, normalize
from lanewise._builtins.vectors.products import rows_of
from lanewise._builtins.vectors.quaternion_products import Terms, hamilton, quaternion, terms
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.evaluate import FLOAT_FORMATS
from lanewise._ir.slopes import reciprocal_or_zero, ruled, same_slopes
from lanewise._ir.terms import Term
from lanewise._language.items import Item, Matrix, Quaternion, Scalar, Static, Vector
from lanewise._language.promotion import join_scalars
from lanewise._language.registry import DECLINED, Method, call, rule
from lanewise._types.compounds import MatrixType, QuaternionType, VectorType
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError

_AXES = "xyz"


def _length(parts: Terms) -> Term:
    return Term(parts[0].build, norm(parts[0].build, tuple(part.value for part in parts)))


def conjugate(build: Builder, q: Quaternion) -> Quaternion:
    return Quaternion((*(build.op("neg", part) for part in q.components[:3]), q.components[3]))


def inverse(build: Builder, q: Quaternion) -> Item:
    """Divide by the length twice, since its square may be out of range."""
    parts = terms(build, conjugate(build, q).components, q.type.base)
    size = _length(parts)
    return quaternion(part / size / size for part in parts)


def to_matrix(build: Builder, q: Quaternion) -> Item:
    x, y, z, w = terms(build, q.components, q.type.base)
    xx, yy, zz, ww = x * x, y * y, z * z, w * w
    once = 1 / (xx + yy + zz + ww)
    twice = once + once
    entries = (
        *((xx + ww - yy - zz) * once, (x * y - z * w) * twice, (x * z + y * w) * twice),
        *((x * y + z * w) * twice, (yy + ww - xx - zz) * once, (y * z - x * w) * twice),
        *((x * z - y * w) * twice, (y * z + x * w) * twice, (zz + ww - xx - yy) * once),
    )
    return Matrix(tuple(entry.value for entry in entries), 3)


def to_rotvec(build: Builder, q: Quaternion) -> Item:
    """The angle is at most a half turn. At exactly that, the first component that is not zero is positive."""
    *axis, w = terms(build, q.components, q.type.base)
    leading, sine = axis[2], _length(axis)
    for part in (axis[1], axis[0], w):
        leading = part.equals(0).choose(leading, part)
    limit = 2 * reciprocal_or_zero(abs(w)) if build.differentiates else 0  # it only ever multiplies zeros
    scale = sine.equals(0).choose(limit, 2 * sine.apply("atan2", abs(w)) / sine)
    scale = (leading < 0).choose(-scale, scale)
    return Vector(tuple((part * scale).value for part in axis))


METHODS = {method.__name__: rule(method, Quaternion)(method) for method in (conjugate, to_matrix, to_rotvec)}


def slerp(build: Builder, a: Item, b: Item, t: Item) -> Item:
    if not (isinstance(a, Quaternion) and isinstance(b, Quaternion) and isinstance(t, Scalar)):
        raise TypingError(
            f"`vec.slerp` takes two quaternions and a scalar, not `{a.type}`, `{b.type}` and `{t.type}`"
        )
    base = join_scalars(a.type.base, b.type.base)
    start, end, (share,) = (terms(build, item.leaves(), base) for item in (a, b, t))
    is_far = reduce(operator.add, map(operator.mul, start, end)) < 0
    end = [is_far.choose(-part, part) for part in end]
    # Unlike the arc cosine of the dot product, this keeps its accuracy at small angles.
    apart, together = (_length(list(map(combine, start, end))) for combine in (operator.sub, operator.add))
    angle = 2 * apart.apply("atan2", together)
    is_straight, sine = angle < 2.0**-40, angle.apply("sin")

    def weight(part: Term) -> Term:
        found = is_straight.choose(part, (part * angle).apply("sin") / sine)
        if not build.differentiates:
            return found
        is_near = angle * (abs(part) + 1) < 2.0 ** -(FLOAT_FORMATS[base][0] // 6)
        smooth = is_near.choose(_near_weight(part, start, end), found)
        return Term(build, *ruled(build, [found.value], [smooth.value], same_slopes))

    first, second = weight(1 - share), weight(share)
    return quaternion(p * first + q * second for p, q in zip(start, end, strict=True))


def _near_weight(part: Term, start: Terms, end: Terms) -> Term:
    """Return `sin(part * angle) / sin(angle)` as a series, whose derivatives hold at small angles."""
    apart, together = (
        reduce(operator.add, (each * each for each in map(combine, start, end)))
        for combine in (operator.sub, operator.add)
    )
    ratio: Term = apart / together
    square = part * part
    angle_squared = 4 * ratio * (1 - ratio * (2 / 3))
    return part * (1 + (1 - square) * angle_squared * (1 / 6 + (7 - 3 * square) * angle_squared * (1 / 360)))


def _base(owner: Static) -> ScalarType:
    type = shaped_type(owner)
    assert type is not None
    return type.base


def _scalar(build: Builder, angle: Item, base: ScalarType) -> Term:
    if not isinstance(angle, Scalar):
        raise TypingError(f"an angle is one real scalar, not `{angle.type}`")
    return Term(build, build.cast(angle.value, base))


def from_axis_angle(build: Builder, owner: Static, axis: Item, angle: Item) -> Item:
    base = _base(owner)
    direction = terms(build, normalize(build, construct(build, VectorType(base, 3), [axis])).leaves(), base)
    is_zero = reduce(operator.and_, (part.equals(0) for part in direction))
    half = is_zero.choose(0, _scalar(build, angle, base) * 0.5)
    sine = half.apply("sin")
    return quaternion([*(part * sine for part in direction), half.apply("cos")])


def from_rotvec(build: Builder, owner: Static, v: Item) -> Item:
    base = _base(owner)
    parts = terms(build, construct(build, VectorType(base, 3), [v]).components, base)
    angle = _length(parts)
    is_tiny, cosine = angle < 2.0**-40, (angle * 0.5).apply("cos")
    scale = is_tiny.choose(0.5, (angle * 0.5).apply("sin") / angle)
    if build.differentiates:  # the length has no second derivative at zero
        cosine = is_tiny.choose(1 - reduce(operator.add, (part * part for part in parts)) * 0.125, cosine)
    return quaternion([*(part * scale for part in parts), cosine])


def from_matrix(build: Builder, owner: Static, m: Item) -> Item:
    """Each component gives a multiple of the quaternion. That of the largest suffers no cancellation."""
    base = _base(owner)
    matrix = construct(build, MatrixType(base, 3, 3), [m])
    assert isinstance(matrix, Matrix)
    r = [terms(build, row, base) for row in rows_of(matrix)]
    trace = r[0][0] + r[1][1] + r[2][2]
    xy, xz, yz = r[1][0] + r[0][1], r[2][0] + r[0][2], r[2][1] + r[1][2]
    xw, yw, zw = r[2][1] - r[1][2], r[0][2] - r[2][0], r[1][0] - r[0][1]
    xx, yy, zz = (1 - trace + 2 * r[k][k] for k in range(3))
    best, largest = [xx, xy, xz, xw], r[0][0]
    for multiple, size in (
        ([xy, yy, yz, yw], r[1][1]),
        ([xz, yz, zz, zw], r[2][2]),
        ([xw, yw, zw, 1 + trace], trace),
    ):
        is_larger = size > largest
        best, largest = list(map(is_larger.choose, multiple, best)), is_larger.choose(size, largest)
    return normalize(build, quaternion(best))


def from_euler(build: Builder, owner: Static, order: Item, angles: Item, degrees: Item | None = None) -> Item:
    letters = order.value if isinstance(order, Static) and isinstance(order.value, str) else ""
    if not re.fullmatch("[xyz]{1,3}|[XYZ]{1,3}", letters) or re.search(r"(.)\1", letters):
        raise TypingError(
            "the order of Euler angles is a constant string of 1 to 3 axes, with no axis twice in a row",
            hint='write "xyz" for turns about the fixed axes, or "XYZ" for axes that turn with the body',
        )
    base = _base(owner)
    turns = terms(build, construct(build, VectorType(base, len(letters)), [angles]).components, base)
    in_degrees = Term(build, FALSE if degrees is None else call(build, operator.truth, degrees).leaves()[0])
    steps = []
    for letter, angle in zip(letters.lower(), turns, strict=True):
        half = angle * in_degrees.choose(angle.like(math.pi / 360), 0.5)
        steps.append(
            [*(half.apply("sin") if axis == letter else half.like(0) for axis in _AXES), half.apply("cos")]
        )
    return quaternion(reduce(hamilton, steps if letters.isupper() else steps[::-1]))


_FACTORIES = {
    factory.__name__: rule(factory, Static)(factory)
    for factory in (from_axis_angle, from_rotvec, from_matrix, from_euler)
}


@rule(getattr, Static, Static)
def _factory(build: Builder, owner: Static, name: Static) -> Item:
    if name.value in _FACTORIES and isinstance(shaped_type(owner), QuaternionType):
        return Method(_FACTORIES[str(name.value)], owner)
    return DECLINED
