"""The shape, strides and dtype of an array, and those of its views. Nothing here touches memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


class ArrayLayout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, array: Any) -> ArrayLayout:
        return cls(array.shape, array.strides, array.dtype)

    @classmethod
    def dense(cls, shape: Sequence[int], dtype: np.dtype[Any], order: str = "C") -> ArrayLayout:
        if order not in ("C", "F"):
            raise ValueError(f"order must be 'C' or 'F', not {order!r}")
        shape, axes = tuple(shape), range(len(shape))
        return cls(shape, _dense_strides(shape, axes[::-1] if order == "C" else axes, dtype.itemsize), dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def bounds(self) -> tuple[int, int]:
        """The offsets from the first element of the lowest byte, and of the byte after the highest."""
        return _bounds(self.shape, self.strides, self.dtype.itemsize)

    @property
    def may_overlap_itself(self) -> bool:
        reach = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < reach:
                return True
            reach += (extent - 1) * stride
        return False

    @property
    def is_packed(self) -> bool:
        """Whether the elements lie as those of a copy would."""
        return _is_contiguous(self, "C") or self.lies_like(self.packed())

    def is_contiguous(self, order: str) -> bool:
        return _is_contiguous(self, order)

    def lies_like(self, other: ArrayLayout | np.ndarray[Any, Any]) -> bool:
        """Whether each element of an array of the same shape is at the same offset."""
        if self.strides == other.strides:
            return True
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(extent == 1 or ours == theirs for extent, ours, theirs in axes)

    def packed(self) -> ArrayLayout:
        """Return the layout of a copy: without gaps, and with the axes in the same order in memory."""
        if self.is_contiguous("C") or 0 in self.strides:
            return ArrayLayout.dense(self.shape, self.dtype)
        fastest_first = sorted(range(len(self.shape)), key=lambda axis: (abs(self.strides[axis]), -axis))
        return self._replace(strides=_dense_strides(self.shape, tuple(fastest_first), self.dtype.itemsize))

    def indexed(self, key: object) -> tuple[int, ArrayLayout]:
        """Return the byte offset and the layout of `array[key]`, by NumPy's rules for basic indexing."""
        if isinstance(key, str):
            return self._field(key)
        parts = list(key) if isinstance(key, tuple) else [key]
        used = sum(part is not None and part is not Ellipsis for part in parts)
        if used > len(self.shape):
            raise IndexError(
                f"too many indices: the array has {len(self.shape)} axes, and {used} are indexed"
            )
        gaps = [place for place, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
        if len(gaps) > 1:
            raise IndexError("an index can have only one `...`")
        parts[gaps[0] : gaps[0] + 1] = [slice(None)] * (len(self.shape) - used)

        offset, shape, strides = 0, [], []
        axes = enumerate(zip(self.shape, self.strides, strict=True))
        for part in parts:
            if part is None:
                shape.append(1)
                strides.append(0)
                continue
            axis, (extent, stride) = next(axes)
            if isinstance(part, slice):
                taken = range(extent)[part] or range(0)
                offset += taken.start * stride
                shape.append(len(taken))
                strides.append(stride * taken.step if len(taken) > 1 else stride)
            else:
                offset += _position(part, axis, extent) * stride
        return offset, ArrayLayout(tuple(shape), tuple(strides), self.dtype)

    def _field(self, name: str) -> tuple[int, ArrayLayout]:
        if not self.dtype.fields or name not in self.dtype.fields:
            raise KeyError(f"the dtype `{self.dtype}` has no field {name!r}")
        dtype, offset, *_ = self.dtype.fields[name]
        inner = ArrayLayout.dense(dtype.shape, dtype.base)
        return offset, ArrayLayout(self.shape + inner.shape, self.strides + inner.strides, inner.dtype)

    def permuted(self, axes: Sequence[int]) -> ArrayLayout:
        """Return the layout with these axes, in this order."""
        shape = tuple(self.shape[axis] for axis in axes)
        return ArrayLayout(shape, tuple(self.strides[axis] for axis in axes), self.dtype)

    def broadcast(self, shape: tuple[int, ...]) -> ArrayLayout:
        """Return the layout that repeats this array to fill `shape`, as an assignment does."""
        extents = (1,) * len(shape) + self.shape
        spare = len(self.shape)
        axes = list(zip(extents[spare:], ((0,) * len(shape) + self.strides)[spare:], shape, strict=True))
        if math.prod(extents[:spare]) != 1 or any(extent not in (1, wanted) for extent, _, wanted in axes):
            raise ValueError(f"cannot broadcast an array of shape {self.shape} to the shape {shape}")
        return ArrayLayout(
            shape, tuple(stride if extent > 1 else 0 for extent, stride, _ in axes), self.dtype
        )

    def reshaped(self, shape: Iterable[int], order: str) -> ArrayLayout | None:
        """Return the layout of a view with another shape, or None if the strides allow none."""
        dense = ArrayLayout.dense(self._completed(shape), self.dtype, order)
        if self.is_contiguous(order):
            return dense
        step = -1 if order == "C" else 1
        old = [axis for axis in zip(self.shape, self.strides, strict=True) if axis[0] != 1][::-step]
        strides, left, stride = [], 1, self.dtype.itemsize
        for extent in dense.shape[::step]:  # from the innermost axis, splitting and merging the old axes
            while left % extent:
                next_extent, next_stride = old.pop()
                if left == 1:
                    stride = next_stride
                elif next_stride != stride * left:
                    return None
                left *= next_extent
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return dense._replace(strides=tuple(strides[::step]))

    def _completed(self, shape: Iterable[int]) -> list[int]:
        """Return a new shape for the same elements, with its `-1` worked out."""
        extents = list(map(operator.index, shape))
        if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0:
            extents[extents.index(-1)] = self.size // known
        if math.prod(extents) != self.size or min(extents, default=0) < 0:
            raise ValueError(f"cannot reshape an array of size {self.size} to the shape {tuple(shape)}")
        return extents


# These are cached because working them out takes longer than copying a small array.
@lru_cache(maxsize=1024)
def _bounds(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = sum(reach for reach in reaches if reach < 0)
    return low, sum(reaches) - low + itemsize


@lru_cache(maxsize=1024)
def _is_contiguous(layout: ArrayLayout, order: str) -> bool:
    return 0 in layout.shape or layout.lies_like(ArrayLayout.dense(layout.shape, layout.dtype, order))


@lru_cache(maxsize=1024)
def _dense_strides(
    shape: tuple[int, ...], fastest_first: range | tuple[int, ...], itemsize: int
) -> tuple[int, ...]:
    strides, stride = [0] * len(shape), itemsize
    for axis in fastest_first:
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return tuple(strides)


def _position(part: Any, axis: int, extent: int) -> int:
    if isinstance(part, bool | np.bool) or not hasattr(part, "__index__") or getattr(part, "ndim", 0) != 0:
        raise IndexError(
            f"a device array is indexed by integers, slices, `...` and `None`, not by a "
            f"`{type(part).__name__}`; for other kinds of indexing, call `copy_to_host()` first"
        )
    position = operator.index(part)
    if not -extent <= position < extent:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {extent}")
    return position % extent
