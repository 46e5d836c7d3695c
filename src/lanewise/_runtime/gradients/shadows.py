"""The arrays that hold derivatives. Each buffer has one of the same size, made when it is first needed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lanewise._runtime.gradients.elementwise import add_floats
from lanewise._runtime.gradients.memories import Memory, Place, new_bytes
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.arrays import array_over, view_of
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.dtypes import ScalarField, scalar_fields, scalar_types


class Shadows:
    """If this `widens`, floats of 16 bits have their shadows in a second, wide plane: see `Extension`."""

    def __init__(self, widens: bool) -> None:
        self._widens = widens
        self._planes: WeakKeyDictionary[Memory, dict[bool, DeviceView]] = WeakKeyDictionary()

    def __contains__(self, place: Place) -> bool:
        """Say whether an array's shadow may be other than zero."""
        return place.memory.original in self._planes

    def plane(self, place: Place, is_wide: bool = False, is_zero: bool = True) -> DeviceView:
        """Return an array's part of one plane. A new plane holds zeros if it `is_zero`."""
        memory, scale = place.memory.original, 1 + is_wide
        if is_wide not in (planes := self._planes.setdefault(memory, {})):
            planes[is_wide] = new_bytes(memory.device, scale * memory.size, scale * memory.address, is_zero)
        if is_wide:
            element = np.dtype((np.void, 2 * place.layout.dtype.itemsize))
            place = Place(memory, 2 * place.offset, _doubled(place.layout, element))
        return place.within(planes[is_wide])

    def parts(self, place: Place, is_zero: bool = True) -> list[DeviceView]:
        """Return the shadows of an array's `float_parts`."""
        found = []
        for offset, layout in _float_layouts(place.layout):
            if is_wide := self._widens and layout.dtype.itemsize == 2:
                offset, layout = 2 * offset, _doubled(layout, np.dtype(np.float32))
            plane = self.plane(place, is_wide, is_zero)
            found.append(plane._replace(address=plane.address + offset, layout=layout))
        return found

    def gathered(self, place: Place) -> DeviceView:
        """Return an array's shadow in the array's own dtype. Call this once, when the sums are complete."""
        whole = self.plane(place)
        for target, source in zip(float_parts(whole), self.parts(place), strict=True):
            if target.layout.dtype != source.layout.dtype:
                add_floats(target, source)
        return whole

    def forget(self, memory: Memory) -> None:
        self._planes.pop(memory.original, None)

    def clear(self, place: Place) -> None:
        if place.is_whole:
            self.forget(place.memory)
        elif place in self:
            for part in self.parts(place):
                transfers.assign(part, np.zeros((), part.layout.dtype), 0)

    def add(self, place: Place, parts: Sequence[DeviceView]) -> None:
        """Add the parts of an array of the same shape and dtype, or of its shadow, from other memory."""
        is_first = place not in self and not place.layout.may_overlap_itself
        is_alike = is_first and all(each.layout.dtype.itemsize > 2 for each in parts)
        fills = place.is_whole and sum(each.layout.nbytes for each in parts) == place.layout.nbytes
        for target, source in zip(self.parts(place, not (is_alike and fills)), parts, strict=True):
            if is_first and target.layout.dtype == source.layout.dtype:
                transfers.copy(target, source, 0)
            else:
                add_floats(target, source)

    def taken(self, place: Place) -> list[DeviceView]:
        """Return the parts of an array's shadow as arrays of their own, and leave zeros."""
        parts = self.parts(place)
        if not place.is_whole:
            parts = [view_of(array_over(each).copy()) for each in parts]
        self.clear(place)
        return parts


def _doubled(layout: ArrayLayout, dtype: np.dtype[Any]) -> ArrayLayout:
    return ArrayLayout(layout.shape, tuple(2 * each for each in layout.strides), dtype)


@lru_cache(maxsize=1024)
def has_floats(dtype: np.dtype[Any]) -> bool:
    return any(each.is_float for each in scalar_types(dtype))


def float_parts(view: DeviceView) -> list[DeviceView]:
    """Return views of plain floats that together hold all those of an array."""
    return [
        view._replace(address=view.address + offset, layout=layout)
        for offset, layout in _float_layouts(view.layout)
    ]


def _float_layouts(layout: ArrayLayout) -> list[tuple[int, ArrayLayout]]:
    shape, strides, dtype = layout
    fields = [each for each in scalar_fields(dtype) if each.type.is_float]
    if len(fields) > 1 and len(scalar_types(dtype)) == 1:
        size, count = fields[0].type.itemsize, sum(math.prod(each.shape) for each in fields)
        fields = (
            [ScalarField(fields[0].type, 0, (count,), (size,))] if size * count == dtype.itemsize else fields
        )
    return [
        (each.offset, ArrayLayout(shape + each.shape, strides + each.strides, each.type.dtype))
        for each in fields
    ]
