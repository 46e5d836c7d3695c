"""Copies between views with any strides, on a device whose memory the host cannot touch."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from lanewise._builtins.cuda.threads import grid, gridsize
from lanewise._frontend.function import SourceFunction
from lanewise._frontend.kernel import translate
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Number
from lanewise._options import Options
from lanewise._runtime.devices.protocol import Arguments, Device, Launch, Program
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.base import ArrayType
from lanewise._types.compounds import TupleType
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import int64

_THREADS, _MOST_BLOCKS = 256, 4096


def _copy_words(
    target: Any, target_start: int, source: Any, source_start: int, count: int, axes: Any
) -> None:
    for word in range(grid(1), count, gridsize(1)):
        rest, to, origin = word, target_start, source_start
        for extent, target_step, source_step in axes:
            to += rest % extent * target_step
            origin += rest % extent * source_step
            rest //= extent
        target[to] = source[origin]


@cache
def _program(device: Device, width: int, axes: int) -> Program:
    """Compile the kernel for words of `width` bytes. `cuda.jit` cannot serve, as it is built on copies."""
    words, options = ArrayType(from_dtype(np.dtype(f"u{width}")), 1, "C"), Options()
    types = words, int64, words, int64, int64, TupleType((TupleType((int64,) * 3),) * axes)
    function = translate(SourceFunction(_copy_words, options), types, options)
    strides = tuple((array.strides[0], width) for array in function.arrays)
    alignments = tuple((array.pointer, width) for array in function.arrays)
    return device.compile(function, Assumptions(strides, alignments), options)


def copy_strided(target: DeviceView, source: DeviceView, stream: int) -> None:
    """Copy between views that do not overlap, in the widest words that their alignment allows."""
    shape, target_strides, dtype = target.layout
    source_strides = source.layout.strides
    width = math.gcd(8, dtype.itemsize, target.address, source.address, *target_strides, *source_strides)
    axes = [(dtype.itemsize // width, 1, 1)]
    for extent, to, origin in zip(shape, target_strides, source_strides, strict=True):
        axes.append((extent, to // width, origin // width))
    axes.sort(key=lambda axis: abs(axis[1]))  # neighbouring threads write neighbouring words
    count = target.layout.nbytes // width

    parameters = [*_words(target, width), *_words(source, width), count]
    parameters += (number for axis in axes for number in axis)
    views = target, source
    arguments = Arguments(parameters, [(*view.bounds, None) for view in views], views, False, False)
    program, blocks = _program(target.device, width, len(axes)), min(-(-count // _THREADS), _MOST_BLOCKS)
    with target.device.using((target.owner, source.owner), stream) as order:
        program.run(Launch((blocks, 1, 1), (_THREADS, 1, 1), 0, order.stream), arguments)


def _words(view: DeviceView, width: int) -> list[Number]:
    """Return the parameters of an array of all the words that a view spans, and its first element's index."""
    low, high = view.bounds
    return [low, (high - low) // width, width, (view.address - low) // width]
