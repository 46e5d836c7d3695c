"""Loops over every element of a view, all run by one thread: assignment to slices, and `a += b`."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial, reduce

from lanewise._builtins.comparisons import all_of, any_of
from lanewise._builtins.constants import ZERO, integers
from lanewise._builtins.items import NONE, Array, Complex, Item, Scalar, Tuple
from lanewise._builtins.memory import read, require_writable, row, shown, write
from lanewise._builtins.registry import call, rule
from lanewise._builtins.views import require
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise.errors import TypingError

_MOST_BUFFERED = 16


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
    store_each(build, array, [value], lambda element: element)
    return NONE


rule(fill, Array)(fill)


def assign(build: Builder, target: Array, value: Item) -> None:
    """Do `target[...] = value`."""
    if not target.shape:
        write(build, target, read(build, value) if isinstance(value, Array) else value)
    elif isinstance(value, Tuple):
        count, length = len(value.items), target.shape[0]
        require(build, build.op("eq", length, count), f"cannot assign {count} items to ", length, " elements")
        for index, item in zip(integers(tuple(range(count))), value.items, strict=True):
            assign(build, row(build, target, index), item)
    else:
        fill(build, target, value)


def store_each(
    build: Builder, target: Array, operands: Sequence[Item], function: Callable[..., Item]
) -> None:
    """Set each element of `target` to a function of the operands' elements, as if all were read first."""
    require_writable(target)
    sources = [_broadcast(build, operand, target) for operand in operands if isinstance(operand, Array)]

    def result(elements: Sequence[Array]) -> Item:
        remaining = iter(elements)
        return function(
            *(read(build, next(remaining)) if isinstance(one, Array) else one for one in operands)
        )

    def step(elements: Sequence[Array], state: Values) -> Values:
        write(build, elements[0], result(elements[1:]))
        return ()

    arrays = [target, *sources]
    rivals = [one for one in sources if one.base is target.base and one.leaves() != target.leaves()]
    extents = [int(extent.value) for extent in target.shape if isinstance(extent, Constant)]
    if len(extents) == len(target.shape) and all(extents) and math.prod(extents) <= _MOST_BUFFERED:
        places = [integers(index) for index in itertools.product(*map(range, extents))]
        elements = [[reduce(partial(row, build), place, array) for array in arrays] for place in places]
        for (element, *_), item in zip(elements, [result(views[1:]) for views in elements], strict=True):
            write(build, element, item)
    else:
        sweep(build, _in_safe_order(build, arrays, rivals) if rivals else arrays, (), step)


def _broadcast(build: Builder, array: Array, target: Array) -> Array:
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


def _reach(build: Builder, array: Array) -> tuple[Value, Value]:
    """Return the offsets of a view's first byte and of the byte after its last."""
    op = build.op
    low, high = array.offset, op("add", array.offset, array.type.dtype.itemsize)
    for extent, stride in zip(array.shape, array.strides, strict=True):
        distance = op("mul", op("sub", extent, 1), stride)
        low, high = op("add", low, op("min", distance, 0)), op("add", high, op("max", distance, 0))
    return low, high


def _in_safe_order(build: Builder, arrays: Sequence[Array], rivals: Sequence[Array]) -> list[Array]:
    """Walk memory in the direction that reads each rival, a view of the target's memory, before writing it.

    There is no room for a copy, so views that overlap must have equal strides.
    """
    op = build.op
    turned = op("lt", op("abs", arrays[0].strides[0]), op("abs", arrays[0].strides[-1]))
    arrays, rivals = ([_turned(build, array, turned) for array in group] for group in (arrays, rivals))
    target = arrays[0]
    sizes = [op("abs", stride) for stride in target.strides]
    ordered = all_of(build, (op("le", inner, outer) for outer, inner in itertools.pairwise(sizes)))
    low, high = _reach(build, target)
    empty = any_of(build, (op("eq", extent, 0) for extent in target.shape))
    rising: Value = FALSE
    falling: Value = FALSE
    for rival in rivals:
        rival_low, rival_high = _reach(build, rival)
        meets = op("and", op("and", op("lt", low, rival_high), op("lt", rival_low, high)), op("not", empty))
        alike = all_of(build, [ordered, *map(partial(op, "eq"), target.strides, rival.strides)])
        rising = op("or", rising, op("and", meets, op("lt", target.offset, rival.offset)))
        falling = op("or", falling, op("and", meets, op("lt", rival.offset, target.offset)))
        safe = op("or", op("not", meets), op("and", alike, op("not", op("and", rising, falling))))
        build.check(safe, ValueError, f"`{target.name}` overlaps `{rival.name}`; copy through a local array")
    flips = [op("xor", falling, op("lt", stride, 0)) for stride in target.strides]
    return [_flipped(build, array, flips) for array in arrays]


def _turned(build: Builder, array: Array, turned: Value) -> Array:
    """Return the array transposed if `turned` holds."""
    either = partial(build.op, "select", turned)
    shape, strides = (tuple(map(either, values[::-1], values)) for values in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides)


def _flipped(build: Builder, array: Array, flips: Sequence[Value]) -> Array:
    op, offset, strides = build.op, array.offset, []
    for flip, extent, stride in zip(flips, array.shape, array.strides, strict=True):
        offset = op("add", offset, op("select", flip, op("mul", op("sub", extent, 1), stride), 0))
        strides.append(op("select", flip, op("neg", stride), stride))
    return replace(array, offset=offset, strides=tuple(strides))


def _in_place(key: Hashable, build: Builder, target: Array, value: Item) -> Item:
    store_each(build, target, [target, value], partial(call, build, key))
    return target


_NAMES = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"
IN_PLACE = {getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name) for name in _NAMES.split()}
for _key, _plain in IN_PLACE.items():
    rule(_key, Array, (Scalar, Complex, Array))(partial(_in_place, _plain))
