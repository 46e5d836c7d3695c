"""The operator `@`: dot products and matrix products."""

from __future__ import annotations

import operator
from functools import reduce

from lanewise._builtins.vectors.componentwise import declare
from lanewise._builtins.vectors.construction import construct
from lanewise._builtins.vectors.operands import SHAPED, Operands, Shaped, cast_all
from lanewise._builtins.vectors.quaternion_products import turned
from lanewise._builtins.vectors.reductions import inner, total_type
from lanewise._builtins.vectors.rows import read_block
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Values
from lanewise._language.items import Array, Item, Matrix, Quaternion, Scalar, Tuple, Vector
from lanewise._language.promotion import join_scalars
from lanewise._types.compounds import VectorType
from lanewise._types.scalars import boolean
from lanewise.errors import TypingError


def rows_of(matrix: Matrix) -> list[Values]:
    width = matrix.columns
    return [matrix.components[start : start + width] for start in range(0, len(matrix.components), width)]


def columns_of(matrix: Matrix) -> list[Values]:
    return [matrix.components[start :: matrix.columns] for start in range(matrix.columns)]


def vector_operands(build: Builder, name: str, *items: Item) -> Operands:
    """Return the operands of a function of whole vectors, which takes neither scalars nor matrices."""
    operands = Operands(build, name, items)
    if not isinstance(operands.model, Vector) or any(isinstance(item, Scalar) for item in items):
        scaling = isinstance(operands.model, Vector) and name in ("@", "vec.dot")
        raise operands.error("it takes vectors", "to scale a vector, write `v * s`" if scaling else "")
    return operands


def dot_product(operands: Operands) -> Item:
    build, total = operands.build, total_type(operands.number_base())
    operands.require_fit(total)
    return Scalar(build.cast(inner(build, *operands.working(total)), total))


def matmul(build: Builder, left: Item, right: Item) -> Item:
    if isinstance(left, Quaternion) and not isinstance(right, Quaternion):
        return turned(build, left, right)
    if isinstance(left, Matrix):
        return _product(build, left, _facing(build, right, left, left.columns))
    if isinstance(right, Matrix):
        return _product(build, _facing(build, left, right, right.type.rows), right)
    return dot_product(vector_operands(build, "@", left, right))


def _facing(build: Builder, item: Item, matrix: Matrix, length: int) -> Shaped:
    """Return the other operand of a product with `matrix`, whose summed axis must have this length."""
    if isinstance(item, Array) and item.type.ndim == 1:
        return Vector(read_block(build, item, (length,)))
    if isinstance(item, Tuple):
        base, floats = matrix.type.base, [leaf.type for leaf in item.leaves() if leaf.type.is_float]
        base = base if base.is_float or not floats else reduce(join_scalars, floats)
        return construct(build, VectorType(base, length), [item])
    if isinstance(item, SHAPED) and not isinstance(item, Quaternion):
        return item
    hint = "to scale a matrix, write `m * s`" if isinstance(item, Scalar) else ""
    if isinstance(item, Quaternion):
        hint = "make the quaternion a matrix first, with `q.to_matrix()`"
    if isinstance(item, Array):
        hint = f"make the array a matrix first, as in `{matrix.type}(a)`"
    raise TypingError(f"`@` cannot multiply a `{matrix.type}` with `{item.type}`", hint=hint)


def _product(build: Builder, left: Shaped, right: Shaped) -> Item:
    width, height = left.type.shape[-1], right.type.shape[0]
    if width != height:
        vector = next((item for item in (left, right) if isinstance(item, Vector)), None)
        is_short = vector is not None and vector.type.length == max(width, height) - 1
        raise TypingError(
            f"cannot apply `@` to `{left.type}` and `{right.type}`",
            label=f"the inner sizes are {width} and {height}",
            hint=f"write `{left.type.base}x{max(width, height)}(v, 1)` for a point; a direction takes 0"
            if is_short
            else "the left side needs as many columns as the right side has rows",
        )
    if boolean in (left.type.base, right.type.base):
        raise TypingError(
            f"cannot apply `@` to `{left.type}` and `{right.type}`", label="a mask has no arithmetic"
        )
    base = join_scalars(left.type.base, right.type.base)
    left, right = (item.rebuilt(iter(cast_all(build, item.components, base))) for item in (left, right))
    rows = rows_of(left) if isinstance(left, Matrix) else [left.components]
    columns = columns_of(right) if isinstance(right, Matrix) else [right.components]
    components = tuple(inner(build, row, column) for row in rows for column in columns)
    return Matrix(components, len(columns)) if len(rows) > 1 and len(columns) > 1 else Vector(components)


declare(operator.matmul, matmul, 2)
