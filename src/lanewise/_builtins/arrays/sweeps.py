"""Loops over every element of a view, all run by one thread: assignment to slices, and `a += b`."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from lanewise._builtins.arrays import overlap
from lanewise._builtins.arrays.memory import read, require_writable, row, shown, write
from lanewise._builtins.arrays.views import require
from lanewise._builtins.numbers.comparisons import any_of
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.constants import ZERO, integers
from lanewise._language.items import NONE, Array, Complex, Item, Record, Scalar, Time, Tuple
from lanewise._language.objects import field_names
from lanewise._language.registry import call, convert, rule
from lanewise._language.weak_typing import (
    MIXED,
)
from lanewise._types.compounds import MatrixType, RecordType, VectorType
from lanewise._types.scalars import ScalarType
from lanewise.errors import TypingError

_MOST_BUFFERED = 16  # elements that are read into registers before any is stored


def sweep(
    build: Builder,
    arrays: Sequence[Array],
    state: Values,
    step: Callable[[Sequence[Array], Values], Values],
) -> Values:
    """Apply `step` to the elements of arrays of one shape, in C order, and return the last state."""
    if not arrays[0].shape:
        return step(arrays, state)

    def trip(index: Value, *carried: Value) -> Values:
        inner = sweep(build, [row(build, array, index) for array in arrays], carried, step)
        return build.op("add", index, 1), *inner

    return build.repeat((ZERO, *state), lambda index, *_: build.op("lt", index, arrays[0].shape[0]), trip)[1:]


def fill(build: Builder, array: Array, value: Item) -> Item:
    if _are_components(value, array) and not isinstance(array.type.dtype, RecordType):
        value = convert(build, value, array.type.dtype)
    store_each(build, array, [value], lambda element: element)
    return NONE


rule(fill, Array)(fill)


def assign(build: Builder, target: Array, value: Item) -> None:
    """Do `target[...] = value`."""
    if not target.shape:
        write(build, target, read(build, value) if isinstance(value, Array) else value)
    elif isinstance(value, Tuple) and not _are_components(value, target):
        count, length = len(value.items), target.shape[0]
        require(build, build.op("eq", length, count), f"cannot assign {count} items to ", length, " elements")
        for index, item in zip(integers(tuple(range(count))), value.items, strict=True):
            stored = replace(target, shape=(index, *target.shape[1:]))
            for view in _views_in(item):
                if index != ZERO and overlap.may_share_memory(build, target, view):
                    overlap.refuse_unless(
                        build, build.op("not", overlap.meet(build, stored, view)), target, view
                    )
            assign(build, row(build, target, index), item)
    else:
        fill(build, target, value)


def _are_components(value: Item, target: Array) -> bool:
    """Say whether a row or a tuple makes one element: of numbers a vector, or of named fields a record."""
    element = target.type.dtype
    if isinstance(element, RecordType):
        return bool(field_names(value))
    if not isinstance(element, VectorType | MatrixType) or element.shape == (1,):
        return False
    if isinstance(value, Array):
        return bool(value.shape) and isinstance(value.type.dtype, ScalarType)
    return isinstance(value, Tuple) and {isinstance(item, Scalar) for item in value.items} == {True}


def _views_in(item: Item) -> Iterator[Array]:
    """Yield the memory that an item refers to, and has not read yet."""
    if isinstance(item, Array):
        yield item
    elif isinstance(item, Record):
        yield item.as_array()
    elif isinstance(item, Tuple):
        for part in item.items:
            yield from _views_in(part)


def store_each(
    build: Builder, target: Array, operands: Sequence[Item], function: Callable[..., Item]
) -> None:
    """Set each element of `target` to a function of the operands' elements, as if all were read first."""
    require_writable(target)
    sources = [broadcast(build, operand, target) for operand in operands if isinstance(operand, Array)]

    def result(elements: Sequence[Array]) -> Item:
        remaining = iter(elements)
        return function(
            *(read(build, next(remaining)) if isinstance(one, Array) else one for one in operands)
        )

    def step(elements: Sequence[Array], state: Values) -> Values:
        write(build, elements[0], result(elements[1:]))
        return ()

    arrays = [target, *sources]
    others = [one for one in sources if one.leaves() != target.leaves()]
    rivals = [one for one in others if overlap.may_share_memory(build, target, one)]
    extents = [int(extent.value) for extent in target.shape if isinstance(extent, Constant)]
    is_small = len(extents) == len(target.shape) and 0 < math.prod(extents) <= _MOST_BUFFERED
    # A few results can all be worked out before any is stored. Not so records, which are references.
    if not target.shape or (is_small and not isinstance(target.type.dtype, RecordType)):
        places = [integers(index) for index in itertools.product(*map(range, extents))]
        elements = [[reduce(partial(row, build), place, array) for array in arrays] for place in places]
        for (element, *_), item in zip(elements, [result(views[1:]) for views in elements], strict=True):
            write(build, element, item)
    elif rivals:
        build.branch(  # the usual case has a loop of its own, whose strides stay known
            any_of(build, (overlap.endangers(build, target, rival) for rival in rivals)),
            lambda: sweep(build, overlap.in_safe_order(build, arrays, rivals), (), step),
            lambda: sweep(build, arrays, (), step),
        )
    else:
        sweep(build, arrays, (), step)


def broadcast(build: Builder, array: Array, target: Array) -> Array:
    op, missing = build.op, target.type.ndim - array.type.ndim
    if missing < 0:
        raise TypingError(f"`{array.type}` has more axes than the `{target.type}` that it is assigned to")
    if array.shape == target.shape:
        return array
    strides: list[Value] = [ZERO] * missing
    for extent, stride, wanted in zip(array.shape, array.strides, target.shape[missing:], strict=True):
        same = op("eq", extent, wanted)
        message = "cannot broadcast the shape ", *shown(array.shape), " to ", *shown(target.shape)
        require(build, op("or", same, op("eq", extent, 1)), *message)
        strides.append(op("select", same, stride, ZERO))
    type = replace(array.type, ndim=target.type.ndim, layout="A")
    return replace(array, array_type=type, shape=target.shape, strides=tuple(strides))


def _in_place(key: Hashable, build: Builder, target: Array, value: Item) -> Item:
    store_each(build, target, [target, value], partial(call, build, key))
    return target


_NAMES = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"
IN_PLACE = {getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name) for name in _NAMES.split()}
for _key, _plain in IN_PLACE.items():
    rule(_key, Array, (Scalar, Complex, Time, Array), weak=MIXED)(partial(_in_place, _plain))
