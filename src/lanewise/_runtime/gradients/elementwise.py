"""Kernels that add and convert whole arrays of numbers, with any strides."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise._builtins.cuda.atomics import atomic
from lanewise._builtins.cuda.threads import grid
from lanewise._runtime.devices.selection import using
from lanewise._runtime.launch.jit import jit
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.arrays import array_over
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.constructors import from_dtype
from lanewise._types.scalars import ComplexType, ScalarType


def can_convert(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    first, second = from_dtype(source), from_dtype(target)
    is_widening = isinstance(first, ScalarType | ComplexType) and isinstance(second, ComplexType)
    return is_widening or (isinstance(first, ScalarType) and isinstance(second, ScalarType))


def converted(source: DeviceView, dtype: np.dtype[Any]) -> DeviceView:
    """Return the same numbers in a new array of another dtype."""
    target = DeviceView.allocate(source.device, ArrayLayout.dense(source.layout.shape, dtype), 0)
    if count := source.layout.size:
        with using(source.device):
            _convert.forall(count)(array_over(target).ravel(), array_over(source).copy().ravel())
    return target


@jit(check=False)
def _convert(target: Any, source: Any) -> None:
    if (index := grid(1)) < len(target):
        target[index] = source[index]


def add_floats(target: DeviceView, source: DeviceView) -> None:
    """Add an array of numbers to another of the same shape, whose dtype may differ."""
    layout, count = target.layout, target.layout.size
    if not count:
        return
    is_flat = layout.dtype == source.layout.dtype and layout.lies_like(source.layout)
    with using(target.device):
        if not layout.shape or (is_flat and layout.lies_like(layout.packed())):
            flat = (
                each._replace(layout=ArrayLayout.dense([count], each.layout.dtype))
                for each in (target, source)
            )
            _add_adjacent.forall(count)(*map(array_over, flat))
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
