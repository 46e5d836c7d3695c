"""Indexing arrays, and their attributes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from lanewise._builtins.arrays import overlap, reductions, views
from lanewise._builtins.arrays.memory import index_parts, locate, read
from lanewise._builtins.arrays.pointers import pointer_to
from lanewise._builtins.arrays.records import field_of_each
from lanewise._builtins.arrays.sweeps import assign, fill
from lanewise._builtins.numbers.comparisons import all_of
from lanewise._forks import IMPORTING
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._language.bundles import Bundle
from lanewise._language.constants import integer
from lanewise._language.items import NONE, Array, Item, Matrix, Scalar, Static, Tuple, Vector
from lanewise._language.registry import DECLINED, Method, convert, rule
from lanewise._language.weak_typing import (
    COUNT,
)
from lanewise._types.base import ArrayType
from lanewise._types.compounds import RecordType
from lanewise._types.scalars import ScalarType
from lanewise._types.structs import StructType


class Flags(Bundle):
    """The `flags` of an array."""


_EXTENTS: dict[str, Callable[[Builder, Array], Item]] = {
    "shape": lambda build, array: Tuple(tuple(map(Scalar, array.shape))),
    "strides": lambda build, array: Tuple(tuple(map(Scalar, array.strides))),
    "ndim": lambda build, array: integer(array.type.ndim),
    "size": lambda build, array: Scalar(views.size_of(build, array)),
    "itemsize": lambda build, array: integer(array.type.dtype.itemsize),
    "nbytes": lambda build, array: Scalar(
        build.op("mul", views.size_of(build, array), array.type.dtype.itemsize)
    ),
}
_ATTRIBUTES: dict[str, Callable[[Builder, Array], Item]] = {
    "dtype": lambda build, array: Static(array.type.dtype.dtype),
    "T": views.transpose,
    "flags": lambda build, array: Flags((array,)),
    "flat": lambda build, array: views.Flat((array,)),
    "ctypes": pointer_to,
    "real": partial(views.complex_part, 0),
    "imag": partial(views.complex_part, 1),
}
_AS_FUNCTIONS = "clip", "copy", "diagonal", "round", "searchsorted", "swapaxes", "take", "trace"


def item(build: Builder, array: Array) -> Item:
    size = views.size_of(build, array)
    views.require(build, build.op("eq", size, 1), f"`item` takes one element, and `{array.name}` has ", size)
    return read(build, views.viewed(array, (), (), "C"))


_METHODS: dict[str, Hashable] = {
    **views.METHODS,
    **reductions.METHODS,
    **{name: getattr(np, name) for name in _AS_FUNCTIONS},
    "fill": fill,
    "item": rule(item, Array)(item),
}

for _name in ("shape", "ndim", "size"):
    rule(getattr(np, _name), Array)(_EXTENTS[_name])


@rule(getattr, Array, Static, weak=COUNT)
def _extent(build: Builder, array: Array, name: Static) -> Item:
    return _EXTENTS[str(name.value)](build, array) if name.value in _EXTENTS else DECLINED


@rule(getattr, Array, Static)
def _attribute(build: Builder, array: Array, name: Static) -> Item:
    key = str(name.value)
    if key in _ATTRIBUTES:
        return _ATTRIBUTES[key](build, array)
    if isinstance(array.type.dtype, RecordType | StructType) and key in (array.type.dtype.dtype.names or ()):
        return field_of_each(build, array, name)
    return Method(_METHODS[key], array) if key in _METHODS else DECLINED


@rule(getattr, Flags, Static)
@rule(operator.getitem, Flags, Static)
def _flag(build: Builder, flags: Flags, name: Static) -> Item:
    (array,) = flags.parts
    assert isinstance(array, Array)
    match str(name.value).lower():
        case "c_contiguous" | "contiguous":
            return Scalar(views.is_contiguous(build, array))
        case "f_contiguous":
            return Scalar(views.is_contiguous(build, views.transpose(build, array)))
    return DECLINED


@rule(operator.is_, Array, Array)
def _are_one(build: Builder, first: Array, second: Array) -> Item:
    """As in Numba, two views are the same array if they have the same elements in the same places."""
    if (first.type.dtype, first.type.ndim) != (second.type.dtype, second.type.ndim):
        return Scalar(FALSE)
    if first.leaves() == second.leaves():
        return Scalar(TRUE)
    sizes = map(partial(build.op, "eq"), (*first.shape, *first.strides), (*second.shape, *second.strides))
    return Scalar(all_of(build, [build.op("eq", overlap.bytes_between(build, first, second), 0), *sizes]))


@rule(len, Array, weak=COUNT)
def _length(build: Builder, array: Array) -> Item:
    return Scalar(array.shape[0]) if array.shape else DECLINED


def _view(build: Builder, array: Array, index: Item) -> Array:
    if isinstance(index, Static) and isinstance(index.value, str):
        return field_of_each(build, array, index)
    return locate(build, array, index)


@rule(operator.getitem, Array)
def _item(build: Builder, array: Array, index: Item) -> Item:
    return read(build, _view(build, array, index))


@rule(operator.setitem, Array)
def _assign(build: Builder, array: Array, index: Item, value: Item) -> Item:
    if isinstance(value, Vector | Matrix) and isinstance(array.type.dtype, ScalarType):
        return DECLINED  # a row acts as a vector
    if any(isinstance(part, Array) for part in index_parts(index)):
        with IMPORTING:
            from lanewise._builtins.arrays.selections import assign_selected  # which few kernels need

        assign_selected(build, array, index, value)
    else:
        assign(build, _view(build, array, index), value)
    return NONE


@rule(convert, Array, Static)
def _convert(build: Builder, array: Array, target: Static) -> Item:
    """Any layout serves, since the strides are always carried along."""
    type = target.value
    if isinstance(type, ArrayType) and (type.dtype, type.ndim) == (array.type.dtype, array.type.ndim):
        return array
    return DECLINED
