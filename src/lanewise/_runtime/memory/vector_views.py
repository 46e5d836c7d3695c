"""Viewing any kind of array as vectors or matrices, and back."""

from __future__ import annotations

from typing import Any

from lanewise._runtime.addresses import HostArray
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over, find_array, view_of
from lanewise._types.dtypes import from_dtype
from lanewise._values import views


def as_vectors(array: Any) -> Any:
    """View an array of shape `(..., N)` as vectors of length N, without a copy."""
    found = _viewable(array)
    if isinstance(found, DeviceNDArray):
        return _laid_out(found, views.vector_layout(found.shape, found.strides, from_dtype(found.dtype)))
    return views.as_vectors(found)


def as_matrices(array: Any) -> Any:
    """View an array of shape `(..., rows, columns)` as matrices, without a copy."""
    found = _viewable(array)
    if isinstance(found, DeviceNDArray):
        return _laid_out(found, views.matrix_layout(found.shape, found.strides, from_dtype(found.dtype)))
    return views.as_matrices(found)


def as_scalars(array: Any) -> Any:
    """View an array of vectors or matrices as its components, along new last axes, without a copy."""
    found = _viewable(array)
    if isinstance(found, DeviceNDArray):
        return _laid_out(found, views.scalar_layout(found.shape, found.strides, from_dtype(found.dtype)))
    return views.as_scalars(found)


def _viewable(array: object) -> HostArray | DeviceNDArray:
    found = find_array(array)
    if found is None:
        raise TypeError(f"a `{type(array).__name__}` cannot be viewed; make it an array with `np.array(...)`")
    return found


def _laid_out(array: DeviceNDArray, new: views.Layout) -> DeviceNDArray:
    return array_over(view_of(array)._replace(layout=ArrayLayout(new.shape, new.strides, new.element.dtype)))
