"""Where a thread is in its launch."""

from __future__ import annotations

from functools import partial

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant, Quantity, Value
from lanewise._language.constants import known_integer
from lanewise._language.intrinsic import Axes, Register, intrinsic
from lanewise._language.items import Item, Scalar, Static, Tuple
from lanewise._language.optionals import with_axes_read
from lanewise._language.registry import DECLINED, rule
from lanewise._language.weak_typing import (
    COUNT,
)
from lanewise._types.scalars import int32
from lanewise.errors import TypingError


def _read(quantity: Quantity, axis: int, build: Builder) -> Item:
    return Scalar(build.cast(build.query(quantity, axis), int32))


def _register(name: str, doc: str, quantity: Quantity, axis: int = 0) -> Register:
    register = Register(name, doc)
    rule(register)(partial(_read, quantity, axis))
    return register


def _axes(name: str, doc: str, quantity: Quantity) -> Axes:
    return Axes(name, doc, *(_register(f"{name}.{x}", doc, quantity, axis) for axis, x in enumerate("xyz")))


threadIdx = _axes("threadIdx", "This thread's place in its block, as int32.", "thread")
blockIdx = _axes("blockIdx", "This block's place in the grid, as int32.", "block")
blockDim = _axes("blockDim", "The number of threads along each axis of a block, as int32.", "block_size")
gridDim = _axes("gridDim", "The number of blocks along each axis of the grid, as int32.", "grid_size")
laneid = _register("laneid", "This thread's place in its warp, as int32.", "lane")
warpsize = Register("warpsize", "The number of threads in a warp: 32, as int32.")
rule(warpsize)(lambda build: Scalar(Constant(int32, 32)))


@rule(tuple, Static, weak=COUNT)
def _all_axes(build: Builder, axes: Static) -> Item:
    return with_axes_read(build, axes) if isinstance(axes.value, Axes) else DECLINED


def _dimensions(ndim: Item) -> range:
    count = known_integer(ndim)
    if count not in (1, 2, 3):
        raise TypingError("the number of dimensions must be the constant 1, 2 or 3")
    return range(count)


def _packed(values: list[Value]) -> Item:
    return Scalar(values[0]) if len(values) == 1 else Tuple(tuple(map(Scalar, values)))


@intrinsic("grid", weak=COUNT)
def grid(build: Builder, ndim: Item) -> Item:
    """Return this thread's place in the whole grid: an int64 if `ndim` is 1, or else a tuple of them."""
    return _packed([build.query("global", axis) for axis in _dimensions(ndim)])


@intrinsic("gridsize", weak=COUNT)
def gridsize(build: Builder, ndim: Item) -> Item:
    """Return the number of threads along the whole grid: an int64 if `ndim` is 1, or else a tuple of them."""
    axes = _dimensions(ndim)
    return _packed([build.op("mul", build.query("block_size", x), build.query("grid_size", x)) for x in axes])
