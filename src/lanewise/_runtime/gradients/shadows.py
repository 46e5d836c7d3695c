"""The arrays that hold derivatives. Each buffer has one of the same size, made when it is first needed."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lanewise._builtins.cuda.atomics import atomic
from lanewise._builtins.cuda.threads import grid
from lanewise._runtime.devices.selection import using
from lanewise._runtime.gradients.memories import Memory, Place, new_bytes
from lanewise._runtime.launch.jit import jit
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.arrays import array_over
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.dtypes import ScalarField, scalar_fields, scalar_types


class Shadows:
    def __init__(self) -> None:
        self._buffers: WeakKeyDictionary[Memory, DeviceView] = WeakKeyDictionary()

    def __contains__(self, place: Place) -> bool:
        """Say whether an array's shadow may be other than zero."""
        return place.memory.original in self._buffers

    def __getitem__(self, place: Place) -> DeviceView:
        return self._made(place, is_zero=True)

    def _made(self, place: Place, is_zero: bool) -> DeviceView:
        memory = place.memory.original
        if memory not in self._buffers:
            self._buffers[memory] = new_bytes(memory.device, memory.size, memory.address, is_zero)
        return place.within(self._buffers[memory])

    def forget(self, memory: Memory) -> None:
        self._buffers.pop(memory.original, None)

    def clear(self, place: Place) -> None:
        if place.is_whole:
            self.forget(place.memory)
        elif place in self:
            for part in float_parts(self[place]):
                transfers.assign(part, np.zeros((), part.layout.dtype), 0)

    def add(self, place: Place, addend: DeviceView) -> None:
        """Add an array of the same shape and dtype, which is in other memory."""
        parts = float_parts(addend)
        is_first = place not in self and not place.layout.may_overlap_itself
        fills = (
            is_first and place.is_whole and sum(each.layout.nbytes for each in parts) == place.layout.nbytes
        )
        for target, source in zip(float_parts(self._made(place, is_zero=not fills)), parts, strict=True):
            if is_first:
                transfers.copy(target, source, 0)
            elif target.layout.size:
                _add_floats(target, source)

    def taken(self, place: Place) -> DeviceView:
        """Return an array's shadow as an array of its own, and leave zeros."""
        found = self[place]
        if not place.is_whole:
            found = DeviceView.allocate(found.device, place.layout.packed(), 0, overwritten=True)
            transfers.copy(found, self[place], 0)
        self.clear(place)
        return found


@lru_cache(maxsize=1024)
def has_floats(dtype: np.dtype[Any]) -> bool:
    return any(each.is_float for each in scalar_types(dtype))


def float_parts(view: DeviceView) -> list[DeviceView]:
    """Return views of plain floats that together hold all those of an array."""
    shape, strides, dtype = view.layout
    fields = [each for each in scalar_fields(dtype) if each.type.is_float]
    if len(fields) > 1 and len(scalar_types(dtype)) == 1:
        size, count = fields[0].type.itemsize, sum(math.prod(each.shape) for each in fields)
        fields = (
            [ScalarField(fields[0].type, 0, (count,), (size,))] if size * count == dtype.itemsize else fields
        )
    return [
        view._replace(
            address=view.address + each.offset,
            layout=ArrayLayout(shape + each.shape, strides + each.strides, each.type.dtype),
        )
        for each in fields
    ]


def _add_floats(target: DeviceView, source: DeviceView) -> None:
    layout, count = target.layout, target.layout.size
    with using(target.device):
        if layout.lies_like(source.layout) and layout.lies_like(layout.packed()):
            flat = ArrayLayout.dense([count], layout.dtype)
            _add_adjacent.forall(count)(
                *(array_over(each._replace(layout=flat)) for each in (target, source))
            )
        else:
            _add_anywhere.forall(count)(array_over(target), array_over(source), layout.may_overlap_itself)


@jit(check=False)
def _add_adjacent(target: Any, source: Any) -> None:
    if (index := grid(1)) < len(target):
        target[index] += source[index]


@jit(check=False)
def _add_anywhere(target: Any, source: Any, repeats: Any) -> None:
    if (index := grid(1)) < target.size:
        _add_element(target, source, index, repeats)


def _add_element(target: Any, source: Any, index: Any, repeats: Any) -> None:
    if target.ndim > 1:
        row = target.size // len(target)
        _add_element(target[index // row], source[index // row], index % row, repeats)
    elif repeats:
        atomic.add(target, index, source[index])
    else:
        target[index] += source[index]
