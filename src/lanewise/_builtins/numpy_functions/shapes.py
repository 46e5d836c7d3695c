"""Functions that give a view of an array, or one of its elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from lanewise._builtins.arrays.memory import advanced, locate, read, shown
from lanewise._builtins.arrays.sweeps import broadcast, fill
from lanewise._builtins.arrays.views import (
    Flat,
    complex_part,
    extents_in,
    flat_item,
    require,
    transpose,
    viewed,
)
from lanewise._builtins.containers.iteration import Zip
from lanewise._builtins.numbers.conversions import dtype_argument
from lanewise._ir.builder import Builder
from lanewise._language.bundles import Slice
from lanewise._language.constants import ONE, ZERO, integer, known_integer
from lanewise._language.items import NONE, Array, Item, Scalar, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.registry import DECLINED, rule
from lanewise._types.scalars import int64
from lanewise.errors import TypingError

_WHOLE, _BACKWARDS = Slice((NONE, NONE, NONE)), Slice((NONE, NONE, integer(-1)))


def _axes(given: Item, ndim: int) -> list[int]:
    """Return one axis or a tuple of them, counted from the start."""
    numbers = [known_integer(each) for each in (given.items if isinstance(given, Tuple) else (given,))]
    axes = [number % ndim for number in numbers if number is not None and -ndim <= number < ndim]
    if len(set(axes)) != len(numbers):
        raise TypingError(f"expected different axes of a {ndim}-D array, which are known while compiling")
    return axes


def _read_only(array: Array) -> Array:
    return replace(array, array_type=replace(array.type, readonly=True))


@rule(np.asarray, Array)
@rule(np.asanyarray, Array)
def _as_array(build: Builder, array: Array, /, dtype: Item = NONE) -> Item:
    if not is_none(dtype) and dtype_argument(dtype) != array.type.dtype:
        raise TypingError(
            f"converting `{array.name}` would have to allocate an array",
            hint="convert each element as you read it",
        )
    return array


@rule(np.expand_dims, Array)
def _expand(build: Builder, array: Array, /, axis: Item) -> Array:
    ndim = array.type.ndim + (len(axis.items) if isinstance(axis, Tuple) else 1)
    shape, strides = list(array.shape), list(array.strides)
    for place in sorted(_axes(axis, ndim)):
        shape.insert(place, ONE)
        strides.insert(place, ZERO)
    return viewed(array, shape, strides, "A")


def _at_least(new_axes: Sequence[tuple[int, ...]], build: Builder, *arrays: Item) -> Item:
    """`new_axes` has those that an array gains, for each number of axes that is too few."""
    results = [
        _expand(build, array, Tuple(tuple(map(integer, new_axes[array.type.ndim]))))
        if array.type.ndim < len(new_axes)
        else array
        for array in arrays
        if isinstance(array, Array)
    ]
    if len(results) < len(arrays):
        return DECLINED
    return results[0] if len(results) == 1 else Tuple(tuple(results))


rule(np.atleast_1d, Array)(partial(_at_least, [(0,)]))
rule(np.atleast_2d, Array)(partial(_at_least, [(0, 1), (0,)]))
rule(np.atleast_3d, Array)(partial(_at_least, [(0, 1, 2), (0, 2), (2,)]))


@rule(np.flip, Array)
def _flip(build: Builder, array: Array, /, axis: Item = NONE) -> Item:
    every = range(array.type.ndim)
    axes = every if is_none(axis) else _axes(axis, len(every))
    return locate(build, array, Tuple(tuple(_BACKWARDS if each in axes else _WHOLE for each in every)))


rule(np.flipud, Array)(lambda build, array, /: _flip(build, array, integer(0)))
rule(np.fliplr, Array)(lambda build, array, /: _flip(build, array, integer(1)))


@rule(np.swapaxes, Array)
def _swap(build: Builder, array: Array, /, axis1: Item, axis2: Item) -> Item:
    order = list(range(array.type.ndim))
    first, second = (_axes(Tuple((axis,)), len(order))[0] for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(build, array, *map(integer, order))


rule(np.real, Array)(partial(complex_part, 0))
rule(np.imag, Array)(partial(complex_part, 1))


@rule(np.broadcast_to, Array)
def _broadcast_to(build: Builder, array: Array, /, shape: Item) -> Item:
    extents = extents_in(build, shape)
    for extent in extents:
        require(build, build.op("le", 0, extent), "cannot broadcast to the shape ", *shown(extents))
    return _read_only(broadcast(build, array, viewed(array, extents, extents, "A")))


def broadcast_together(build: Builder, arrays: Sequence[Array]) -> list[Array]:
    """Return views of some arrays that all have one shape."""
    ndim, op = max((array.type.ndim for array in arrays), default=0), build.op
    columns = zip(*((ONE,) * (ndim - array.type.ndim) + array.shape for array in arrays), strict=True)
    shape = [
        reduce(lambda a, b: a if a is b else op("select", op("eq", a, 1), b, a), each) for each in columns
    ]
    return [broadcast(build, array, viewed(array, shape, shape, "A")) for array in arrays]


@rule(np.nditer, (Array, Tuple))
def _views(build: Builder, operand: Item, /) -> Item:
    """As in Numba, the order is Fortran's if more of the arrays have that layout than C's."""
    given = operand.items if isinstance(operand, Tuple) else (operand,)
    arrays = [each for each in given if isinstance(each, Array)]
    if len(arrays) < max(len(given), 1):
        return DECLINED
    layouts = [array.type.layout for array in arrays if array.type.ndim > 1]
    arrays = broadcast_together(build, arrays)
    if layouts.count("F") > layouts.count("C"):
        arrays = [transpose(build, array) for array in arrays]
    flats = tuple(Flat((array,), np.nditer) for array in arrays)
    return flats[0] if len(flats) == 1 else Zip(flats)


@rule(np.diagonal, Array)
def diagonal(build: Builder, array: Array, /, offset: Item | None = None) -> Item:
    offset = offset or integer(0)
    if array.type.ndim != 2 or not (isinstance(offset, Scalar) and offset.type.is_integer):
        return DECLINED
    op, (rows, columns) = build.op, array.shape
    shift = op("min", op("max", build.cast(offset.value, int64), op("neg", rows)), columns)
    top, left = op("max", op("neg", shift), 0), op("max", shift, 0)
    start = advanced(build, advanced(build, array.offset, top, array.strides[0]), left, array.strides[1])
    length = op("min", op("sub", rows, top), op("sub", columns, left))
    return _read_only(viewed(replace(array, offset=start), [length], [op("add", *array.strides)], "A"))


@rule(np.fill_diagonal, Array)
def _fill_diagonal(build: Builder, array: Array, /, val: Item) -> Item:
    if array.type.ndim != 2 or isinstance(val, Array | Tuple):
        return DECLINED
    length, stride = build.op("min", *array.shape), build.op("add", *array.strides)
    return fill(build, viewed(array, [length], [stride], "A"), val)


@rule(np.take, Array, Scalar)
def _take(build: Builder, array: Array, index: Scalar, /, axis: Item = NONE) -> Item:
    if is_none(axis):
        return read(build, flat_item(build, Flat((array,)), index))
    _axes(axis, array.type.ndim)
    return read(build, locate(build, array, index)) if array.type.ndim == 1 else DECLINED
