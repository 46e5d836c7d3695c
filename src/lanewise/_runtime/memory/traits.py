"""What the choice of a kernel's variant needs to know about one array."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from lanewise._ir.assumptions import NARROW_BYTES, NARROW_COUNT
from lanewise._limits import LIMITS
from lanewise._runtime.device import Device
from lanewise._runtime.layout import Geometry
from lanewise._types.base import ArrayType, Layout
from lanewise._types.dtypes import from_dtype
from lanewise._types.typeof import refuse_unusable_dtype

WIDEST_ACCESS = 16  # in bytes: more alignment than this gains nothing


@dataclass(frozen=True, eq=False, slots=True)
class Form:
    """The traits of an array that may shape code. Like arrays share one form, which is quick to hash."""

    type: ArrayType
    device: Device | None  # None for a host array
    is_record: bool
    orders: str  # those of "C" and "F" in which it is contiguous
    dense_axis: int | None  # the last axis, or else the first, if its elements are adjacent
    small_extent: int | None  # of the last axis, if that is dense and not the only one
    dense_rows: bool  # whether those small rows are adjacent too
    alignments: tuple[int, ...]  # of the address, then of each stride, up to `WIDEST_ACCESS`
    narrow: bool


_shared_form = lru_cache(maxsize=4096)(Form)

# The form, the shape followed by the strides, and the bounds in bytes from the first element.
Description: TypeAlias = tuple[Form, tuple[int, ...], int, int]


@lru_cache(maxsize=4096)
def describe(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    writeable: bool,
    misalignment: int,
    device: Device | None = None,
    is_record: bool = False,
) -> Description:
    """Describe an array whose address is `misalignment` past a multiple of `WIDEST_ACCESS`."""
    refuse_unusable_dtype(dtype)
    geometry = Geometry(shape, strides, dtype)
    orders = "".join(filter(geometry.is_contiguous, "CF"))
    layout: Layout = "C" if "C" in orders else "F" if orders else "A"
    if orders:  # NumPy leaves any stride on an axis of one element
        strides = Geometry.dense(shape, dtype, layout).strides
    ends = (0,) if layout == "F" else (len(shape) - 1, 0)
    dense_axis = next((axis for axis in ends if shape and strides[axis] == dtype.itemsize), None)
    is_small = len(shape) > 1 and dense_axis == len(shape) - 1 and 0 < shape[-1] <= LIMITS.small_extent
    low, high = geometry.bounds
    form = _shared_form(
        ArrayType(from_dtype(dtype), len(shape), layout, not writeable),
        device,
        is_record,
        orders,
        dense_axis,
        shape[-1] if is_small else None,
        is_small and strides[-2] == shape[-1] * dtype.itemsize,
        tuple(math.gcd(number, WIDEST_ACCESS) for number in (misalignment, *strides)),
        max((high - low, *map(abs, strides))) <= NARROW_BYTES and max(shape, default=0) <= NARROW_COUNT,
    )
    return form, shape + strides, low, high
