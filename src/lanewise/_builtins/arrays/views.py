"""Other views of an array's memory: transposed, reshaped, flat, or of another type."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from lanewise._builtins.arrays.memory import advanced, index_parts, position_in, read, shown, write
from lanewise._builtins.numbers.comparisons import all_of
from lanewise._builtins.numbers.conversions import dtype_argument
from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.slopes import REINTERPRET
from lanewise._language.bundles import Bundle
from lanewise._language.constants import ONE, integer, known_integer
from lanewise._language.items import NONE, Array, Item, Scalar, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.registry import DECLINED, rule
from lanewise._language.weak_typing import COUNT
from lanewise._types.base import ElementType, Layout
from lanewise._types.dtypes import scalar_types
from lanewise._types.scalars import ComplexType, int64
from lanewise.errors import TypingError


class Flat(Bundle):
    """An array whose elements are counted in C order. With a tag, a loop gets views of them."""


def require(build: Builder, condition: Value, *message: str | Value) -> None:
    """Check a condition on shapes: while compiling if it is known by then, or else at run time."""
    if condition == FALSE:
        known = (str(part.value) if isinstance(part, Constant) else part for part in message)
        raise TypingError("".join(part if isinstance(part, str) else "?" for part in known))
    build.check(condition, ValueError, *message)


def size_of(build: Builder, array: Array) -> Value:
    return _product(build, array.shape)


def _product(build: Builder, values: Sequence[Value]) -> Value:
    return reduce(partial(build.op, "mul"), values) if values else ONE


def viewed(array: Array, shape: Sequence[Value], strides: Sequence[Value], layout: Layout) -> Array:
    type = replace(array.type, ndim=len(shape), layout=layout)
    return replace(array, array_type=type, shape=tuple(shape), strides=tuple(strides))


def transpose(build: Builder, array: Array, *axes: Item) -> Array:
    ndim = array.type.ndim
    if not axes or (len(axes) == 1 and is_none(axes[0])):
        flipped: dict[Layout, Layout] = {"C": "F", "F": "C"} if ndim > 1 else {}
        layout = flipped.get(array.type.layout, array.type.layout)
        return viewed(array, array.shape[::-1], array.strides[::-1], layout)
    given = [known_integer(axis) for axis in index_parts(Tuple(axes))]
    order = [axis % ndim for axis in given if axis is not None and -ndim <= axis < ndim]
    if len(given) != ndim or sorted(order) != list(range(ndim)):
        raise TypingError(f"`transpose` takes each of the {ndim} axes once, as a constant")
    return viewed(array, [array.shape[axis] for axis in order], [array.strides[axis] for axis in order], "A")


def extents_in(build: Builder, shape: Item) -> list[Value]:
    extents = []
    for part in index_parts(shape):
        if not (isinstance(part, Scalar) and part.type.is_integer):
            raise TypingError(f"a shape is made of integers, not `{part.type}`")
        extents.append(build.cast(part.value, int64))
    return extents


def reshape(build: Builder, array: Array, *shape: Item) -> Array:
    op, size, extents = build.op, size_of(build, array), extents_in(build, Tuple(shape))
    refusal = (f"cannot reshape `{array.name}` from ", *shown(array.shape), " to ", *shown(extents))
    free = [op("eq", extent, -1) for extent in extents]
    for first, second in itertools.combinations(free, 2):
        require(build, op("not", op("and", first, second)), *refusal)
    rest = op("floordiv", size, op("abs", _product(build, extents)))
    extents = [op("select", is_free, rest, extent) for is_free, extent in zip(free, extents, strict=True)]
    left = size  # dividing, since a product could wrap round to the right size
    for extent in extents:
        require(build, op("le", 0, extent), *refusal)
        left = op("floordiv", left, op("max", extent, 1))
    fits = op("and", op("eq", _product(build, extents), size), op("eq", left, op("min", size, 1)))
    require(build, fits, *refusal)
    stride = _flat_stride(build, array)
    strides = [_product(build, [stride, *extents[axis + 1 :]]) for axis in range(len(extents))]
    return viewed(array, extents, strides, "C" if array.type.layout == "C" else "A")


def ravel(build: Builder, array: Array) -> Array:
    layout: Layout = "C" if array.type.layout == "C" else "A"
    return viewed(array, [size_of(build, array)], [_flat_stride(build, array)], layout)


def _flat_stride(build: Builder, array: Array) -> Value:
    """Return the one stride that steps through all the elements in C order."""
    if len(array.shape) == 1:
        return array.strides[0]
    refusal = f"`{array.name}` is not contiguous in C order, so it cannot change shape"
    require(build, is_contiguous(build, array), refusal)
    return integer(array.type.dtype.itemsize).value


def is_contiguous(build: Builder, array: Array) -> Value:
    """Return whether the elements lie side by side in C order."""
    if array.type.layout == "C":
        return TRUE
    op, expected, axes = build.op, integer(array.type.dtype.itemsize).value, []
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        axes.append(op("or", op("eq", stride, expected), op("eq", extent, 1)))
        expected = op("mul", expected, extent)
    return op("or", all_of(build, axes), op("eq", size_of(build, array), 0))


def mark_reinterpreted(build: Builder, array: Array, element: ElementType) -> None:
    """Tell differentiation if an array's memory is to be used as scalars of other types."""
    if build.differentiates and scalar_types(element.dtype) != scalar_types(array.type.dtype.dtype):
        build.block.statements.append(ir.Instruction(REINTERPRET, (array.base,), (), build.span))


def view(build: Builder, array: Array, dtype: Item) -> Array:
    op, element = build.op, dtype_argument(dtype)
    old, new = array.type.dtype.itemsize, element.itemsize
    recast = replace(array, array_type=replace(array.type, dtype=element))
    mark_reinterpreted(build, array, element)
    if old == new:
        return recast
    refusal = f"cannot view `{array.name}` as `{element}`: "
    if not array.shape or not new:
        raise TypingError(f"{refusal}it has no axis to regroup")
    extent, stride = array.shape[-1], array.strides[-1]
    if array.type.layout != "C":
        packed = op("or", op("eq", stride, old), op("le", extent, 1))
        require(build, packed, f"{refusal}its last axis is not contiguous")
    length = op("mul", extent, old)
    whole = op("eq", op("mod", length, new), 0)
    require(build, whole, f"{refusal}its last axis has ", length, f" bytes, which is no multiple of {new}")
    shape, strides = (
        (*array.shape[:-1], op("floordiv", length, new)),
        (*array.strides[:-1], integer(new).value),
    )
    return viewed(recast, shape, strides, "C" if array.type.layout == "C" else "A")


METHODS = {method.__name__: rule(method, Array)(method) for method in (transpose, reshape, ravel, view)}
for _method in (transpose, reshape, ravel):
    rule(getattr(np, _method.__name__), Array)(_method)


def complex_part(index: int, build: Builder, array: Array) -> Item:
    number = array.type.dtype
    if not isinstance(number, ComplexType):
        return DECLINED if index else array
    offset = build.op("add", array.offset, index * number.part.itemsize)
    return replace(array, array_type=replace(array.type, dtype=number.part, layout="A"), offset=offset)


def flat_element(build: Builder, array: Array, position: Value) -> Array:
    """Return the element at a place in C order that is known to be in range."""
    offset = array.offset
    for extent, stride in zip(array.shape[:0:-1], array.strides[:0:-1], strict=True):
        offset = advanced(build, offset, build.op("mod", position, extent), stride)
        position = build.op("floordiv", position, extent)
    offset = advanced(build, offset, position, array.strides[0]) if array.shape else offset
    return viewed(replace(array, offset=offset), (), (), "C")


def flat_item(build: Builder, flat: Flat, index: Scalar) -> Array:
    (array,) = flat.parts
    assert isinstance(array, Array)
    if not index.type.is_integer:
        raise TypingError(f"an index must be an integer, not `{index.type}`")
    size = size_of(build, array)
    position = position_in(build, index.value, size, f"`{array.name}.flat`, whose size is ", size)
    return flat_element(build, array, position)


@rule(len, Flat, weak=COUNT)
def _flat_length(build: Builder, flat: Flat) -> Item:
    (array,) = flat.parts
    assert isinstance(array, Array)
    return Scalar(size_of(build, array))


@rule(operator.getitem, Flat, Scalar)
def _read_flat(build: Builder, flat: Flat, index: Scalar) -> Item:
    return read(build, flat_item(build, flat, index))


@rule(operator.setitem, Flat, Scalar)
def _write_flat(build: Builder, flat: Flat, index: Scalar, value: Item) -> Item:
    write(build, flat_item(build, flat, index), value)
    return NONE
