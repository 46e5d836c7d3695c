"""`q * r` composes two quaternions, and `q @ v` turns a vector."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from lanewise._builtins.vectors.construction import construct
from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._language.items import Array, Item, Matrix, Quaternion, Tuple, Vector
from lanewise._language.promotion import join_scalars
from lanewise._types.compounds import VectorType
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError

Terms: TypeAlias = Sequence[Term]

_OTHER_AXES = (1, 2), (2, 0), (0, 1)


def terms(build: Builder, values: Iterable[Value], base: ScalarType) -> list[Term]:
    return [Term(build, build.cast(value, base)) for value in values]


def quaternion(parts: Iterable[Term]) -> Quaternion:
    return Quaternion(tuple(part.value for part in parts))


def _plus_cross(start: Terms, a: Terms, b: Terms) -> list[Term]:
    """Add a cross product to a vector a term at a time, so that each product can fuse with its sum."""
    return [start[k] + a[i] * b[j] - a[j] * b[i] for k, (i, j) in enumerate(_OTHER_AXES)]


def hamilton(q: Terms, r: Terms) -> list[Term]:
    vector = _plus_cross([q[3] * r[k] + q[k] * r[3] for k in range(3)], q, r)
    return [*vector, q[3] * r[3] - q[0] * r[0] - q[1] * r[1] - q[2] * r[2]]


def composed(build: Builder, q: Quaternion, r: Quaternion) -> Item:
    base = join_scalars(q.type.base, r.type.base)
    return quaternion(hamilton(terms(build, q.components, base), terms(build, r.components, base)))


def turned(build: Builder, q: Quaternion, v: Item) -> Item:
    if isinstance(v, Array) and v.type.ndim == 1:
        v = Vector(read_block(build, v, (3,)))
    elif isinstance(v, Tuple):
        v = construct(build, VectorType(q.type.base, 3), [v])
    if not isinstance(v, Vector) or v.type.length != 3:
        raise TypingError(
            f"cannot apply `@` to `{q.type}` and `{v.type}`",
            label="a quaternion turns a vector of 3",
            hint="to turn a matrix, write `q.to_matrix() @ m`" if isinstance(v, Matrix) else "",
        )
    base = join_scalars(q.type.base, v.type.base)
    (*axis, w), point = terms(build, q.components, base), terms(build, v.components, base)
    cross = (axis[i] * point[j] - axis[j] * point[i] for i, j in _OTHER_AXES)
    twice = [part + part for part in cross]
    along = [p + w * t for p, t in zip(point, twice, strict=True)]
    return Vector(tuple(part.value for part in _plus_cross(along, axis, twice)))
