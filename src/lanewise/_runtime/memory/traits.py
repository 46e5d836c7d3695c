"""What the choice of a kernel's variant needs to know about one array."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lanewise._analysis.alignment import WIDEST
from lanewise._ir.assumptions import NARROW_BYTES, NARROW_COUNT
from lanewise._limits import LIMITS
from lanewise._runtime.devices.protocol import ByteRange, Device
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.base import ArrayType, Layout
from lanewise._types.dtypes import from_dtype
from lanewise._types.typeof import refuse_unusable_dtype


@dataclass(eq=False, repr=False)
class ArrayTraits:
    """Arrays with equal traits share one object, so that a launch can hash it by its identity."""

    type: ArrayType
    device: Device | None  # None for a host array
    is_record: bool
    is_mapped: bool
    orders: str  # those of "C" and "F" in which it is contiguous
    dense_axis: int | None  # the last axis, or else the first, if its elements are adjacent
    small_extent: int | None  # of the last axis, if that is dense and not the only one
    dense_rows: bool  # whether those small rows are adjacent too
    alignments: tuple[int, ...]  # of the address, then of each stride, up to `WIDEST`
    narrow: bool  # whether its extents and byte offsets fit 32 bits, as `Assumptions.narrow` asks


_shared_traits = lru_cache(maxsize=4096)(ArrayTraits)

# The traits, the shape followed by the strides, and the bounds in bytes from the first element.
Description: TypeAlias = tuple[ArrayTraits, tuple[int, ...], int, int]


@lru_cache(maxsize=4096)
def describe(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: np.dtype[Any],
    writeable: bool,
    misalignment: int,
    device: Device | None = None,
    is_record: bool = False,
    is_mapped: bool = False,
) -> Description:
    """Describe an array whose address is `misalignment` past a multiple of `WIDEST`."""
    refuse_unusable_dtype(dtype)
    layout = ArrayLayout(shape, strides, dtype)
    orders = "".join(filter(layout.is_contiguous, "CF"))
    order: Layout = "C" if "C" in orders else "F" if orders else "A"
    if orders:  # NumPy leaves any stride on an axis of one element
        strides = ArrayLayout.dense(shape, dtype, order).strides
    ends = (0,) if order == "F" else (len(shape) - 1, 0)
    dense_axis = next((axis for axis in ends if shape and strides[axis] == dtype.itemsize), None)
    is_small = len(shape) > 1 and dense_axis == len(shape) - 1 and 0 < shape[-1] <= LIMITS.small_extent
    low, high = layout.bounds
    traits = _shared_traits(
        ArrayType(from_dtype(dtype), len(shape), order, not writeable),
        device,
        is_record,
        is_mapped,
        orders,
        dense_axis,
        shape[-1] if is_small else None,
        is_small and strides[-2] == shape[-1] * dtype.itemsize,
        tuple(math.gcd(number, WIDEST) for number in (misalignment, *strides)),
        max((high - low, *map(abs, strides))) <= NARROW_BYTES and max(shape, default=0) <= NARROW_COUNT,
    )
    return traits, shape + strides, low, high


class ArrayBinding(NamedTuple):
    """All that a launch takes from one array."""

    traits: ArrayTraits
    parameters: tuple[int, ...]  # the address, the shape and the strides
    range: ByteRange
    home: int  # as `Device.home_of` gives it

    def packed(self) -> bytes:
        """Return these as words, for the native code in `launch/shortcuts.ll`."""
        low, high, _ = self.range
        return struct.pack(
            f"{4 + len(self.parameters)}q", id(self.traits), self.home, low, high, *self.parameters
        )


def binding_of(view: DeviceView, is_record: bool) -> ArrayBinding:
    address = view.address
    traits, numbers, low, high = describe(
        *view.layout, not view.readonly, address % WIDEST, view.device, is_record, view.is_mapped
    )
    byte_range = address + low, address + high, view.written
    return ArrayBinding(traits, (address, *numbers), byte_range, view.device.home_of(view.owner))
