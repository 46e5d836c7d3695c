"""Checking the shape, dtype and strides that a user asks of a new array."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from lanewise._runtime.layout import ArrayLayout
from lanewise._types.base import declared_type
from lanewise._types.constructors import as_dtype
from lanewise._types.dtypes import element_named
from lanewise._types.numba import from_numba
from lanewise._types.typeof import refuse_unusable_dtype

Extents: TypeAlias = int | Sequence[int]


def requested_layout(shape: Extents, dtype: Any, strides: Extents | None, order: str) -> ArrayLayout:
    extents = _integers(shape, "shape")
    if extents and min(extents) < 0:
        raise ValueError(f"an array cannot have the shape {extents}")
    is_ours = declared_type(dtype) or from_numba(dtype) or (isinstance(dtype, str) and element_named(dtype))
    element = as_dtype(dtype) if is_ours else np.dtype(dtype)
    refuse_unusable_dtype(element)
    layout = ArrayLayout.dense(extents + element.shape, element.base, order)
    if strides is not None:
        layout = layout._replace(strides=_integers(strides, "strides"))
        if len(layout.strides) != len(layout.shape):
            raise ValueError(f"the shape {layout.shape} needs one stride for each axis, not {strides}")
    low, high = layout.bounds
    if high - low > sys.maxsize // 2:
        raise MemoryError(f"an array of shape {extents} is larger than any memory")
    return layout


def _integers(numbers: Any, what: str) -> tuple[int, ...]:
    if type(numbers) is int:
        return (numbers,)
    try:
        return tuple(map(operator.index, numbers if np.iterable(numbers) else [numbers]))
    except TypeError:
        raise TypeError(f"an array's {what} must be integers, not {numbers!r}") from None
