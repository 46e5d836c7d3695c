"""Storing Python's and NumPy's objects in arrays of vectors or matrices.

Left to itself NumPy takes each number for a whole element, and so spreads components over the elements.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise._types.compounds import MatrixType, VectorType
from lanewise._types.dtypes import from_dtype
from lanewise._values.base import HostValue
from lanewise._values.views import as_scalars

NumpyArray = np.ndarray[Any, Any]


def shaped_element(dtype: np.dtype[Any]) -> VectorType | MatrixType | None:
    """Return the vector or matrix type that an array with this dtype holds."""
    element = from_dtype(dtype) if dtype.names and dtype.isnative and not dtype.hasobject else None
    return element if isinstance(element, VectorType | MatrixType) else None


def dtype_name(dtype: np.dtype[Any]) -> str:
    """Return the name for a message. NumPy would spell out each field of a vector."""
    return str(shaped_element(dtype) or dtype)


def as_elements(value: Any, dtype: np.dtype[Any]) -> NumpyArray:
    """Return `value` as an array of `dtype`. The last axes of an array of numbers are the components."""
    element = shaped_element(dtype)
    if element is None or isinstance(value, HostValue):
        return np.asarray(value, dtype)
    if isinstance(value, tuple | list) and _holds_elements(value, element):
        return np.stack([as_elements(part, dtype) for part in value])
    if hasattr(value, "__array__") and (value := np.asarray(value)).dtype.names:
        given = shaped_element(value.dtype)
        if given is None or value.dtype == dtype:
            return np.asarray(value, dtype)
        if given.shape != element.shape:
            raise TypeError(f"cannot store `{given}` elements in an array of `{element}`")
        value = as_scalars(value)
    return _packed(np.asarray(value, element.base.dtype), element).view(dtype)[..., 0]


def copy_elements(target: NumpyArray, source: NumpyArray) -> None:
    """As `np.copyto` for arrays of one dtype. NumPy would copy vectors a field at a time, which is slow."""
    if shaped_element(target.dtype):
        whole = np.dtype((np.void, target.itemsize))
        target, source = target.view(whole), source.view(whole)
    np.copyto(target, source)


def _holds_elements(value: object, element: VectorType | MatrixType) -> bool:
    """Say whether nested sequences start with a whole element, and not with a number or a matrix's row."""
    if isinstance(value, HostValue):
        return len(value._lanewise_type.shape) >= len(element.shape)
    if isinstance(value, tuple | list):
        return bool(value) and _holds_elements(value[0], element)
    return isinstance(value, np.ndarray | np.void) and bool(value.dtype.names)


def _packed(numbers: NumpyArray, element: VectorType | MatrixType) -> NumpyArray:
    """Return the components of each element side by side, along one last axis."""
    rank, count = len(element.shape), element.itemsize // element.base.itemsize
    if numbers.shape[-rank:] == element.shape:
        return np.ascontiguousarray(numbers).reshape(*numbers.shape[:-rank], count)
    if count == 1 or numbers.size <= 1:
        return np.repeat(numbers[..., np.newaxis], count, axis=-1)
    raise ValueError(
        f"cannot store numbers of shape {numbers.shape} in an array of `{element}`: the last axes are the "
        f"components, so the shape must end in {element.shape}\n"
        "  hint: to broadcast in another way, assign to `cuda.as_scalars(a)`"
    )
