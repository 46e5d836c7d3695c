"""The functions that make types from other types and from dtypes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from lanewise._types import dtypes
from lanewise._types.base import ArrayType, ElementType, Layout, Type, declared_type
from lanewise._types.compounds import PointerType, TupleType, none
from lanewise._types.numba import from_numba
from lanewise.errors import TypingError


def described_type(description: object) -> Type:
    """Return the type that one of our type objects, or one of Numba's, stands for."""
    found = declared_type(description) or from_numba(description)
    if found is None:
        raise TypingError(
            f"`{description!r}` is not a type", hint="write types as `float32` or `int64[:, ::1]`"
        )
    return found


def from_dtype(dtype: Any) -> ElementType:
    """Return the type of the elements of an array with this dtype."""
    return dtypes.element_type(from_numba(dtype) or dtype)


def as_dtype(element: Any) -> np.dtype[Any]:
    """Return the NumPy dtype of an array with elements of this type."""
    return from_dtype(element).dtype


def array_of(dtype: Any, ndim: int, layout: Layout, readonly: bool = False) -> ArrayType:
    """Return an array type. `layout` is "C", "F", or "A" for any strides."""
    if layout not in ("C", "F", "A"):
        raise ValueError(f"an array's layout is 'C', 'F' or 'A', not {layout!r}")
    return ArrayType(from_dtype(dtype), ndim, layout, readonly)


def pointer_to(dtype: Any) -> PointerType:
    """Return the type of a pointer to elements of this type."""
    element = declared_type(dtype) or from_numba(dtype) or dtype
    return PointerType(None if element is none else from_dtype(element))


def tuple_of(types: Iterable[object]) -> TupleType:
    """Return the type of a tuple with items of these types."""
    return TupleType(tuple(map(described_type, types)))


def uniform_tuple_of(dtype: object, count: int) -> TupleType:
    """Return the type of a tuple of `count` items of one type."""
    return tuple_of([dtype] * count)


def named_tuple_of(types: Iterable[object], cls: type) -> TupleType:
    """Return the type of an instance of the named tuple class `cls`."""
    return TupleType(tuple_of(types).items, cls)


def named_uniform_tuple_of(dtype: object, count: int, cls: type) -> TupleType:
    """Return the type of an instance of `cls`, whose `count` items have one type."""
    return named_tuple_of([dtype] * count, cls)
