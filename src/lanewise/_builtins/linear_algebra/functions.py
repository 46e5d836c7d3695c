"""NumPy's names for linear algebra, with its order of results, and the like functions of `lanewise.vec`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from lanewise._builtins.linear_algebra import inverses
from lanewise._builtins.linear_algebra.decompositions import (
    householder,
    singular,
    symmetric_eigen,
    with_rotations,
)
from lanewise._builtins.linear_algebra.slopes import polar_slopes, with_slopes
from lanewise._builtins.linear_algebra.tables import (
    dot,
    flipped,
    float_base,
    known_flag,
    matrix_of,
    rows_and_base,
    table_of,
    total,
    values_of,
    vector_of,
)
from lanewise._builtins.vectors import geometry
from lanewise._builtins.vectors.indexing import transposed
from lanewise._builtins.vectors.operands import SHAPED, Shaped, as_float, at_least_float32
from lanewise._builtins.vectors.products import rows_of
from lanewise._builtins.vectors.quaternion_products import terms
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._language.items import NONE, Array, Item, Matrix, Scalar, Tuple, Vector
from lanewise._language.objects import python_value
from lanewise._language.promotion import join_scalars
from lanewise._language.registry import DECLINED, Pattern, Rule, call, rule
from lanewise._types.compounds import MATRIX_SIDES
from lanewise._types.scalars import ScalarType, boolean
from lanewise.errors import TypingError

LINEAR_ALGEBRA: set[object] = set()  # NumPy's functions that have a rule here


def _numpy(key: object, pattern: Pattern = (*SHAPED, Array)) -> Callable[[Rule], Rule]:
    LINEAR_ALGEBRA.add(key)
    return rule(key, pattern)


@cache
def _result_class(function: Callable[..., object]) -> type:
    """Return the named tuple that one of NumPy's functions gives."""
    return type(function(np.eye(1)))


_numpy(np.linalg.det)(lambda build, a: inverses.det(build, a, "np.linalg.det"))
_numpy(np.linalg.inv)(lambda build, a: inverses.inverse(build, a, "np.linalg.inv"))
_numpy(np.linalg.solve)(inverses.solve)
_numpy(np.linalg.cholesky)(inverses.cholesky)


@_numpy(np.transpose, Matrix)
def _transpose(build: Builder, a: Matrix) -> Item:
    return transposed(a)


@_numpy(np.diagonal, Matrix)
@_numpy(np.diag, Matrix)
def _diagonal(build: Builder, a: Matrix) -> Vector:
    return Vector(tuple(row[k] for k, row in enumerate(rows_of(a)[: a.columns])))


@_numpy(np.diag, Vector)
def _diagonal_matrix(build: Builder, v: Vector) -> Item:
    _require_sides("np.diag", v)
    places, zero = range(v.type.length), constant(v.type.base, 0)
    return Matrix(tuple(v.components[i] if i == j else zero for i in places for j in places), len(places))


@_numpy(np.trace, Matrix)
def _trace(build: Builder, a: Matrix) -> Item:
    return call(build, np.sum, _diagonal(build, a))


@_numpy(np.outer)
def _outer(build: Builder, a: Item, b: Item) -> Item:
    return _outer_in(build, reduce(join_scalars, _require_sides("np.outer", a, b)), a, b)


def outer(build: Builder, a: Item, b: Item) -> Item:
    base = reduce(join_scalars, _require_sides("vec.outer", a, b))
    return _outer_in(build, at_least_float32(as_float(base)), a, b)


def _outer_in(build: Builder, base: ScalarType, a: Item, b: Item) -> Item:
    left, right = (terms(build, item.leaves(), base) for item in (a, b))
    return matrix_of([[row * column for column in right] for row in left], base)


def _require_sides(name: str, *items: Item) -> list[ScalarType]:
    """Return the bases of vectors that are to be the sides of a matrix."""
    types = [item.type for item in items if isinstance(item, Vector) and item.type.length in MATRIX_SIDES]
    if len(types) < len(items) or (name != "np.diag" and any(type.base is boolean for type in types)):
        given = " and ".join(f"`{item.type}`" for item in items)
        raise TypingError(f"cannot apply `{name}` to {given}", label="it takes vectors of 2 to 8 numbers")
    return [type.base for type in types]


@_numpy(np.linalg.norm, SHAPED)
def _norm(build: Builder, x: Shaped, ord: Item = NONE) -> Item:
    order, base = python_value(ord), float_base("np.linalg.norm", x)
    if order is None or order == ("fro" if isinstance(x, Matrix) else 2):
        return geometry.length(build, Vector(x.components))
    rows = table_of(build, x if isinstance(x, Matrix) else Matrix(x.components, 1), base)
    if order in (math.inf, -math.inf):
        sizes = [total(map(abs, row)) for row in rows]
    elif order == 1 or (order == -1 and isinstance(x, Matrix)):
        sizes = [total(map(abs, column)) for column in flipped(rows)]
    elif order in (2, -2, "nuc") and isinstance(x, Matrix):
        sizes = singular(rows).values
    else:
        return DECLINED
    pick = np.sum if order == "nuc" else np.max if order > 0 else np.min
    return Scalar(build.cast(call(build, pick, Vector(values_of(sizes))).leaves()[0], base))


@_numpy(np.linalg.qr)
def _qr(build: Builder, a: Item, mode: Item | None = None) -> Item:
    rows, base = rows_and_base("np.linalg.qr", build, a)
    chosen = "reduced" if mode is None else python_value(mode)
    if chosen not in ("reduced", "complete", "r"):
        return DECLINED
    q, r, _ = householder(flipped(rows))
    kept = len(rows) if chosen == "complete" else min(len(rows), len(rows[0]))
    factors = matrix_of(flipped(q[:kept]), base), matrix_of(flipped(r)[:kept], base)
    return factors[1] if chosen == "r" else Tuple(factors, _result_class(np.linalg.qr))


@_numpy(np.linalg.svd)
def _svd(build: Builder, a: Item, full_matrices: Item | None = None, compute_uv: Item | None = None) -> Item:
    rows, base = rows_and_base("np.linalg.svd", build, a)
    left, values, right, *_ = singular(rows)
    if not known_flag("compute_uv", compute_uv, True):
        return vector_of(values, base)
    kept = None if known_flag("full_matrices", full_matrices, True) else len(values)
    parts = matrix_of(flipped(left[:kept]), base), vector_of(values, base), matrix_of(right[:kept], base)
    return Tuple(parts, _result_class(np.linalg.svd))


@_numpy(np.linalg.svdvals)
def _svdvals(build: Builder, a: Item) -> Item:
    rows, base = rows_and_base("np.linalg.svdvals", build, a)
    return vector_of(singular(rows).values, base)


@_numpy(np.linalg.eigh)
def _eigh(build: Builder, a: Item, UPLO: Item | None = None) -> Item:
    rows, base = rows_and_base("np.linalg.eigh", build, a, square=True)
    triangle = "L" if UPLO is None else str(python_value(UPLO)).upper()
    if triangle not in ("L", "U"):
        return DECLINED
    values, vectors = symmetric_eigen(rows if triangle == "L" else flipped(rows))
    return Tuple((vector_of(values, base), matrix_of(flipped(vectors), base)), _result_class(np.linalg.eigh))


@_numpy(np.linalg.eigvalsh)
def _eigvalsh(build: Builder, a: Item, UPLO: Item | None = None) -> Item:
    found = _eigh(build, a, UPLO)
    return found.items[0] if isinstance(found, Tuple) else DECLINED


def signed_svd(build: Builder, m: Item) -> Item:
    rows, base = rows_and_base("vec.signed_svd", build, m, square=True)
    left, values, right = with_rotations(singular(rows))
    return Tuple((matrix_of(flipped(left), base), vector_of(values, base), matrix_of(right, base)))


def polar(build: Builder, m: Item) -> Item:
    rows, base = rows_and_base("vec.polar", build, m, square=True)
    left, values, right = with_rotations(singular(rows))
    u, v, places = flipped(left), flipped(right), range(len(rows))
    lower = [[dot(map(operator.mul, v[i], values), v[j]) for j in range(i + 1)] for i in places]
    stretch = [[lower[max(i, j)][min(i, j)] for j in places] for i in places]
    rotation = [[dot(row, other) for other in v] for row in u]
    return Tuple(
        tuple(matrix_of(part, base) for part in with_slopes((rotation, stretch), [rows], polar_slopes))
    )
