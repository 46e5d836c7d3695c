"""Indexing arrays, and their attributes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from lanewise._builtins.arrays import reductions, views
from lanewise._builtins.arrays.memory import locate, read
from lanewise._builtins.arrays.pointers import pointer_to
from lanewise._builtins.arrays.records import field_of_each
from lanewise._builtins.arrays.sweeps import assign, fill
from lanewise._ir.builder import Builder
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
    "flat": lambda build, array: views.Flat((array,)),
    "ctypes": pointer_to,
    "real": partial(views.complex_part, 0),
    "imag": partial(views.complex_part, 1),
}
_METHODS: dict[str, Hashable] = {**views.METHODS, **reductions.METHODS, "fill": fill, "copy": np.copy}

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
    assign(build, _view(build, array, index), value)
    return NONE


@rule(convert, Array, Static)
def _convert(build: Builder, array: Array, target: Static) -> Item:
    """Any layout serves, since the strides are always carried along."""
    type = target.value
    if isinstance(type, ArrayType) and (type.dtype, type.ndim) == (array.type.dtype, array.type.ndim):
        return array
    return DECLINED
