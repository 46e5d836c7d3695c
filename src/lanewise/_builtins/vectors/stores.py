"""`a[i] = v` and `a[i] += v` on arrays of scalars, whose rows act as vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

from lanewise._builtins.items import NONE, Array, Item
from lanewise._builtins.memory import locate, write
from lanewise._builtins.registry import call, rule
from lanewise._builtins.sweeps import store_each, sweep
from lanewise._builtins.vectors.operands import SHAPED, Shaped
from lanewise._builtins.vectors.operators import IN_PLACE
from lanewise._builtins.vectors.rows import read_block, write_block
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Values
from lanewise._types.scalars import ScalarType


@rule(operator.setitem, Array, Item, SHAPED)
def _assign(build: Builder, array: Array, index: Item, value: Shaped) -> Item:
    if not isinstance(array.type.dtype, ScalarType):
        return NotImplemented
    view = locate(build, array, index)
    if view.shape:
        _store_in_each_block(build, view, value, lambda block: value)
    else:
        write(build, view, value)  # for its error
    return NONE


def _update(key: Hashable, build: Builder, target: Array, value: Shaped) -> Item:
    def updated(block: Array) -> Item:
        return call(build, key, value.rebuilt(iter(read_block(build, block, value.type.shape))), value)

    if isinstance(target.type.dtype, ScalarType):
        _store_in_each_block(build, target, value, updated)
    else:
        store_each(build, target, [target, value], partial(call, build, key))
    return target


def _store_in_each_block(
    build: Builder, view: Array, model: Shaped, content: Callable[[Array], Item]
) -> None:
    """The last axes of `view` make blocks that are shaped like `model`. The others broadcast, as in NumPy."""
    shape = model.type.shape
    split = max(view.type.ndim - len(shape), 0)

    def step(elements: Sequence[Array], state: Values) -> Values:
        block = _axes(replace(view, offset=elements[0].offset), slice(split, None))
        write_block(build, block, shape, content(block).leaves())
        return state

    sweep(build, [_axes(view, slice(split))], (), step)


def _axes(array: Array, kept: slice) -> Array:
    type = replace(array.type, ndim=len(array.shape[kept]), layout="A")
    return replace(array, array_type=type, shape=array.shape[kept], strides=array.strides[kept])


for _key in IN_PLACE:
    rule(_key, Array, SHAPED)(partial(_update, _key))
