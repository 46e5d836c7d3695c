"""Vectors and matrices as sequences: indices, slices, `len` and unpacking."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lanewise._builtins.arrays.memory import counted_from_start, index_parts
from lanewise._builtins.vectors.operands import SHAPED, Shaped
from lanewise._builtins.vectors.products import columns_of, rows_of
from lanewise._builtins.vectors.reductions import REDUCTIONS, fold
from lanewise._builtins.vectors.swizzles import with_components
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.bundles import Slice
from lanewise._language.constants import integer, known_integer
from lanewise._language.items import Item, Matrix, Scalar, Static, Tuple, Vector, shaped
from lanewise._language.registry import Method, call, convert, rule
from lanewise._language.weak_typing import (
    COUNT,
)
from lanewise._types.compounds import MatrixType
from lanewise._types.scalars import int64
from lanewise.errors import TypingError


class OutOfRange(TypingError, IndexError):
    """A constant index is past the end, which Python code expects to be an `IndexError`."""


@rule(len, SHAPED, weak=COUNT)
def _length(build: Builder, item: Shaped) -> Item:
    return integer(item.type.shape[0])


@rule(tuple, Vector)
def _components(build: Builder, vector: Vector) -> Item:
    return Tuple(tuple(map(Scalar, vector.components)))


@rule(tuple, Matrix)
def _rows(build: Builder, matrix: Matrix) -> Item:
    return Tuple(tuple(map(Vector, rows_of(matrix))))


def _as_for_tuples(key: Hashable, build: Builder, vector: Vector, *others: Item) -> Item:
    return call(build, key, _components(build, vector), *others)


for _key in (sum, any, all, math.prod):
    rule(_key, Vector)(partial(_as_for_tuples, _key))


@rule(operator.contains, Vector)
def _contains(build: Builder, vector: Vector, wanted: Item) -> Item:
    if not isinstance(wanted, Scalar):
        return _as_for_tuples(operator.contains, build, vector, wanted)
    return Scalar(fold(build, "or", call(build, np.equal, vector, wanted).leaves()))


@rule(operator.getitem, Vector)
def _read_vector(build: Builder, vector: Vector, index: Item) -> Item:
    if isinstance(index, Slice):
        part = tuple(vector.components[place] for place in _sliced(vector, index))
        return Vector(part) if part else Tuple(())
    return Scalar(_pick(build, _position(build, vector, index), vector.components))


@rule(operator.setitem, Vector)
def _write_vector(build: Builder, vector: Vector, index: Item, value: Item) -> Item:
    if isinstance(index, Slice):
        places = _sliced(vector, index)
        return with_components(build, vector, places, value) if places else vector
    position = _position(build, vector, index)
    new = with_components(build, vector, [0], value).components[:1]
    return vector.rebuilt(iter(_put(build, position, [(old,) for old in vector.components], new)))


@rule(operator.getitem, Matrix)
def _read_matrix(build: Builder, matrix: Matrix, index: Item) -> Item:
    first, *rest = _matrix_index(matrix, index)
    if block := _block(matrix, first, *rest):
        return shaped(block.type, tuple(matrix.components[place] for place in block.places))
    if isinstance(first, Slice):
        return _read_matrix(build, transposed(matrix), Tuple((*rest, first)))
    row = _row(build, matrix, _position(build, matrix, first))
    return _read_vector(build, row, *rest) if rest else row


@rule(operator.setitem, Matrix)
def _write_matrix(build: Builder, matrix: Matrix, index: Item, value: Item) -> Item:
    first, *rest = _matrix_index(matrix, index)
    if block := _block(matrix, first, *rest):
        changes = dict(zip(block.places, convert(build, value, block.type).leaves(), strict=True))
        return matrix.rebuilt(changes.get(place, old) for place, old in enumerate(matrix.components))
    if isinstance(first, Slice):
        changed = _write_matrix(build, transposed(matrix), Tuple((*rest, first)), value)
        assert isinstance(changed, Matrix)
        return transposed(changed)
    position = _position(build, matrix, first)
    if rest:
        value = _write_vector(build, _row(build, matrix, position), rest[0], value)
    row = convert(build, value, matrix.type.row).leaves()
    return Matrix(_put(build, position, rows_of(matrix), row), matrix.columns)


@rule(getattr, Matrix, Static)
def _matrix_attribute(build: Builder, matrix: Matrix, name: Static) -> Item:
    if name.value in ("T", "mT"):
        return transposed(matrix)
    if name.value in REDUCTIONS:
        return Method(REDUCTIONS[str(name.value)], matrix)
    hint = "it has rows `m[i]`, scalars `m[i, j]`, `m.T` and reductions; the rest is in `np.linalg`"
    raise TypingError(f"`{matrix.type}` has no attribute `{name.value}`", hint=hint)


def transposed(matrix: Matrix) -> Matrix:
    return Matrix(tuple(value for column in columns_of(matrix) for value in column), matrix.type.rows)


def _matrix_index(matrix: Matrix, index: Item) -> tuple[Item, ...]:
    parts = index_parts(index)
    if not 1 <= len(parts) <= 2:
        raise TypingError(f"a `{matrix.type}` takes one index or two, not {len(parts)}")
    return parts


class _Block(NamedTuple):
    """A smaller matrix within a matrix, and the places of its components there."""

    type: MatrixType
    places: list[int]


def _block(matrix: Matrix, first: Item, second: Item | None = None) -> _Block | None:
    """Return the block that an index names, unless it lies in one row or one column."""
    if not (isinstance(first, Slice) and isinstance(second, Slice | None)):
        return None
    rows = _sliced(matrix, first)
    columns = range(matrix.columns) if second is None else _sliced(matrix, second, axis=1)
    if min(len(rows), len(columns)) < 2:
        raise TypingError(
            f"this block of a `{matrix.type}` is {len(rows)} by {len(columns)}, which is no matrix",
            hint="one row or one column is a vector; take it with an integer, as in `m[0, :3]` or `m[:3, 0]`",
        )
    places = [row * matrix.columns + column for row in rows for column in columns]
    return _Block(MatrixType(matrix.type.base, len(rows), len(columns)), places)


def _row(build: Builder, matrix: Matrix, position: Value) -> Vector:
    return Vector(tuple(_pick(build, position, column) for column in columns_of(matrix)))


def _sliced(item: Shaped, index: Slice, axis: int = 0) -> list[int]:
    bounds = [known_integer(part) for part in index.parts]
    if any(
        isinstance(part, Scalar) and bound is None for part, bound in zip(index.parts, bounds, strict=True)
    ):
        raise TypingError(f"a slice of a `{item.type}` needs bounds that are known while compiling")
    if bounds[2] == 0:
        raise TypingError("slice step cannot be zero")
    return list(range(item.type.shape[axis])[slice(*bounds)])


def _position(build: Builder, item: Shaped, index: Item) -> Value:
    """Return an index as an int64 from 0 on, once it is checked."""
    if not (isinstance(index, Scalar) and index.type.is_integer):
        raise TypingError(f"the index of a `{item.type}` must be an integer, not `{index.type}`")
    extent = item.type.shape[0]
    position = counted_from_start(build, index.value, Constant(int64, extent))
    inside = build.op("in_range", position, extent)
    problem = f" is out of range for a `{item.type}`"
    if isinstance(inside, Constant) and not inside.value:
        raise OutOfRange(f"index {known_integer(index)}{problem}", hint=f"the indices are 0 to {extent - 1}")
    build.check(inside, IndexError, "index ", index.value, problem, bounds=True)
    return position


def _pick(build: Builder, position: Value, values: Values) -> Value:
    """Choose with selects, which keeps the components in registers."""
    picked = values[0]
    for place, value in enumerate(values[1:], 1):
        picked = build.op("select", build.op("eq", position, place), value, picked)
    return picked


def _put(build: Builder, position: Value, groups: Sequence[Values], new: Values) -> Values:
    """Return the groups end to end, with `new` instead of the one at `position`."""
    values: list[Value] = []
    for place, group in enumerate(groups):
        here = build.op("eq", position, place)
        values += [build.op("select", here, *pair) for pair in zip(new, group, strict=True)]
    return tuple(values)
