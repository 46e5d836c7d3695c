"""Copies between regions with any strides, on a device whose memory the host cannot touch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lanewise._builtins.cuda.threads import grid, gridsize
from lanewise._runtime.devices.selection import using
from lanewise._runtime.devices.streams import Stream
from lanewise._runtime.launch.jit import jit
from lanewise._runtime.layout import Geometry
from lanewise._runtime.memory.arrays import DeviceNDArray
from lanewise._runtime.memory.transfers import Region


@jit
def _copy_words(
    target: Any, source: Any, target_start: int, source_start: int, count: int, axes: Any
) -> None:
    for word in range(grid(1), count, gridsize(1)):
        rest, to, origin = word, target_start, source_start
        for extent, target_step, source_step in axes:
            to += rest % extent * target_step
            origin += rest % extent * source_step
            rest //= extent
        target[to] = source[origin]


def copy_strided(target: Region, source: Region, stream: int) -> None:
    """Copy between regions that do not overlap, in the widest words that their alignment allows."""
    shape, target_strides, dtype = target.geometry
    source_strides = source.geometry.strides
    width = math.gcd(8, dtype.itemsize, target.address, source.address, *target_strides, *source_strides)
    axes = [(dtype.itemsize // width, 1, 1)]
    for extent, to, origin in zip(shape, target_strides, source_strides, strict=True):
        axes.append((extent, to // width, origin // width))
    axes.sort(key=lambda axis: abs(axis[1]))  # neighbouring threads write neighbouring words
    count = target.geometry.nbytes // width
    (target_words, target_start), (source_words, source_start) = _words(target, width), _words(source, width)
    with using(target.device):
        launch = _copy_words[min(-(-count // 256), 4096), 256, Stream(stream)]
        launch(target_words, source_words, target_start, source_start, count, tuple(axes))


def _words(region: Region, width: int) -> tuple[DeviceNDArray, int]:
    """Return all the words that a region spans, and the index among them of its first element."""
    low, high = region.span
    geometry = Geometry.dense([(high - low) // width], np.dtype(f"u{width}"))
    return DeviceNDArray._over(region._replace(address=low, geometry=geometry)), (
        region.address - low
    ) // width
