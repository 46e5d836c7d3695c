"""Viewing arrays of scalars as arrays of vectors, and back. Nothing here copies.

The `*_layout` functions work on shape and strides alone, so they serve every kind of array.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lanewise._types.base import ElementType
from lanewise._types.compounds import MATRIX_SIDES, VECTOR_LENGTHS, MatrixType, VectorType
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ScalarType

Extents = tuple[int, ...]


class Layout(NamedTuple):
    """How to read the memory that starts at an array's first element. Strides are in bytes."""

    shape: Extents
    strides: Extents
    element: ElementType


def vector_layout(shape: Extents, strides: Extents, element: ElementType) -> Layout:
    """Turn the last axis into the components of a vector. An array of vectors stays as it is."""
    if isinstance(element, VectorType):
        return Layout(shape, strides, element)
    if isinstance(element, MatrixType):
        return vector_layout(*scalar_layout(shape, strides, element))
    if not isinstance(element, ScalarType):
        raise TypeError(
            f"cannot view `{element}` elements as vectors: components are bools, integers or floats"
        )
    if not shape or shape[-1] not in VECTOR_LENGTHS:
        raise ValueError(
            f"cannot view an array of shape {shape} as vectors: its last axis must have a length from 1 "
            "to 16\n  hint: give the components an axis of their own first, as in `a.reshape(-1, 3)`"
        )
    vector = VectorType(element, shape[-1])
    _require_adjacent(shape, strides, element, vector)
    return Layout(shape[:-1], strides[:-1], vector)


def matrix_layout(shape: Extents, strides: Extents, element: ElementType) -> Layout:
    """Turn the last two axes into the rows and columns of a matrix. An array of matrices stays as it is."""
    if isinstance(element, MatrixType):
        return Layout(shape, strides, element)
    if isinstance(element, VectorType):
        return matrix_layout(*scalar_layout(shape, strides, element))
    if not isinstance(element, ScalarType):
        raise TypeError(
            f"cannot view `{element}` elements as matrices: components are bools, integers or floats"
        )
    if len(shape) < 2 or not set(shape[-2:]) <= set(MATRIX_SIDES):
        raise ValueError(
            f"cannot view an array of shape {shape} as matrices: its last two axes must have lengths from 2 "
            "to 8\n  hint: give the rows and the columns axes of their own first, as in `a.reshape(-1, 3, 3)`"
        )
    matrix = MatrixType(element, *shape[-2:])
    if strides[-2:] != (matrix.row.itemsize, element.itemsize) and 0 not in shape:
        raise ValueError(
            f"cannot view this array as `{matrix}`: its last two axes are not contiguous in row order\n"
            f"  hint: copy it first with `np.ascontiguousarray(a)`, or read each one with `{matrix}(a[i])`"
        )
    return Layout(shape[:-2], strides[:-2], matrix)


def scalar_layout(shape: Extents, strides: Extents, element: ElementType) -> Layout:
    """Give the components of a vector one axis, and those of a matrix two. Scalars stay as they are."""
    if isinstance(element, MatrixType):
        return scalar_layout((*shape, element.rows), (*strides, element.row.itemsize), element.row)
    if isinstance(element, VectorType):
        return Layout((*shape, element.length), (*strides, element.base.itemsize), element.base)
    if not isinstance(element, ScalarType):
        raise TypeError(f"cannot view `{element}` elements as scalars: they are neither vectors nor matrices")
    return Layout(shape, strides, element)


def view_layout(shape: Extents, strides: Extents, element: ElementType, target: ElementType) -> Layout:
    """Regroup the bytes of the last axis into elements of type `target`, as NumPy's `view` does."""
    if target.itemsize == element.itemsize:
        return Layout(shape, strides, target)
    if not shape:
        raise ValueError(f"cannot view a `{element}` array with no axes as `{target}`: the sizes differ")
    _require_adjacent(shape, strides, element, target)
    count, spare = divmod(shape[-1] * element.itemsize, target.itemsize)
    if spare:
        raise ValueError(
            f"cannot view this array as `{target}`: its last axis holds {shape[-1] * element.itemsize} "
            f"bytes, which is no multiple of {target.itemsize}\n"
            "  hint: slice the axis to a length that divides evenly"
        )
    return Layout((*shape[:-1], count), (*strides[:-1], target.itemsize), target)


def as_vectors(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """View a NumPy array of shape `(..., N)` as vectors of length N."""
    vector = vector_layout(array.shape, array.strides, from_dtype(array.dtype)).element
    return as_scalars(array).view(vector.dtype)[..., 0]


def as_matrices(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """View a NumPy array of shape `(..., rows, columns)` as matrices."""
    shape, _, matrix = matrix_layout(array.shape, array.strides, from_dtype(array.dtype))
    scalars = as_scalars(array)
    return scalars.reshape(*shape, scalars.shape[-2] * scalars.shape[-1]).view(matrix.dtype)[..., 0]


def as_scalars(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """View a NumPy array of vectors or matrices as their components."""
    element = from_dtype(array.dtype)
    shape, _, base = scalar_layout(array.shape, array.strides, element)
    if base is element:
        return array
    return array[..., np.newaxis].view(base.dtype).reshape(shape)  # splitting an axis never copies


def _require_adjacent(shape: Extents, strides: Extents, element: ElementType, target: ElementType) -> None:
    if strides[-1] != element.itemsize and shape[-1] > 1 and 0 not in shape:
        raise ValueError(
            f"cannot view this array as `{target}`: its last axis is not contiguous (it steps {strides[-1]} "
            f"bytes between elements of {element.itemsize})\n"
            "  hint: copy it first with `np.ascontiguousarray(a)`, or read its rows, as in `float32x3(a[i])`"
        )
