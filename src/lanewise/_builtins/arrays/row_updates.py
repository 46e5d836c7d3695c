"""`a[i] = v` and `a[i] += v` on arrays of scalars, whose last axes act as a vector or a matrix."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial

from lanewise._builtins.arrays.memory import locate, row, write
from lanewise._builtins.arrays.sweeps import IN_PLACE, store_each
from lanewise._builtins.vectors.operators import keep_fractions
from lanewise._builtins.vectors.rows import write_block
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value, Values
from lanewise._language.constants import ZERO
from lanewise._language.items import NONE, Array, Item, Matrix, Vector
from lanewise._language.registry import DECLINED, call, rule
from lanewise._types.scalars import ScalarType


@rule(operator.setitem, Array, Item, (Vector, Matrix))
def _assign(build: Builder, array: Array, index: Item, value: Vector | Matrix) -> Item:
    if not isinstance(array.type.dtype, ScalarType):
        return DECLINED
    view = locate(build, array, index)
    if view.shape:
        _store_blocks(build, view, value.type.shape, lambda block: value)
    else:
        write(build, view, value)  # for its error
    return NONE


def _update(key: Hashable, build: Builder, target: Array, value: Vector | Matrix) -> Item:
    keep_fractions(key, target, value)
    apply = partial(call, build, IN_PLACE[key])
    if isinstance(target.type.dtype, ScalarType):
        _store_blocks(build, target, value.type.shape, lambda block: apply(block, value))
    else:
        store_each(build, target, [target, value], apply)
    return target


def _store_blocks(build: Builder, view: Array, shape: tuple[int, ...], new: Callable[[Array], Item]) -> None:
    """Store in each block of this shape. The axes before those broadcast, as in NumPy."""
    if view.type.ndim <= len(shape):
        write_block(build, view, shape, new(view).leaves())
        return

    def trip(index: Value) -> Values:
        _store_blocks(build, row(build, view, index), shape, new)
        return (build.op("add", index, 1),)

    build.repeat((ZERO,), lambda index: build.op("lt", index, view.shape[0]), trip)


for _key in IN_PLACE:
    rule(_key, Array, (Vector, Matrix))(partial(_update, _key))
