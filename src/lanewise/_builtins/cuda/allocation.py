"""The arrays that a kernel owns: `cuda.shared.array`, `cuda.local.array` and `cuda.const.array_like`."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from lanewise._builtins.arrays.memory import index_parts, packed_strides, read, row
from lanewise._builtins.arrays.overlap import bytes_between
from lanewise._builtins.arrays.sweeps import assign
from lanewise._builtins.numbers.comparisons import any_of
from lanewise._builtins.numbers.conversions import dtype_argument
from lanewise._ir.nodes import Constant, Space, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import ZERO, integer, integers, known_integer
from lanewise._language.intrinsic import Namespace, intrinsic
from lanewise._language.items import NONE, Array, Item, Record, Scalar, Static, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.registry import rule
from lanewise._types.base import ArrayType
from lanewise.errors import TypingError

_WIDEST_ACCESS = 16
_GREATEST_ALIGNMENT = 4096
_GREATEST_SIZE = 2**31 - 1


@intrinsic("shared.array")
def _shared_array(build: KernelBuilder, shape: Item, dtype: Item, alignment: Item = NONE) -> Item:
    """Return an array that the threads of a block share. With the shape 0, the launch gives its size."""
    # All calls of the function that holds this line get the same array, as in CUDA C.
    return _allocate(build, "shared", build.instance, shape, dtype, alignment)


@intrinsic("local.array")
def _local_array(build: KernelBuilder, shape: Item, dtype: Item, alignment: Item = NONE) -> Item:
    """Return an array that belongs to this thread."""
    return _allocate(build, "local", build.path, shape, dtype, alignment)


@intrinsic("const.array_like", (Array, Record))
def _constant_array(build: KernelBuilder, ndarray: Array | Record) -> Item:
    """Return a read-only copy, made while compiling, of an array that a global or a closure holds."""
    if isinstance(ndarray, Record):
        return replace(ndarray, readonly=True)
    return replace(ndarray, array_type=replace(ndarray.type, readonly=True))


def copy(build: KernelBuilder, array: Array) -> Array:
    """Copy into a new local array."""
    if not all(isinstance(extent, Constant) for extent in array.shape):
        raise TypingError(
            f"cannot copy `{array.name}`, whose shape is known only at run time",
            hint="assign it to a `cuda.local.array` with `own[:] = ...`",
        )
    # In a loop, variables may still hold the copies of earlier trips. So there is room for each.
    earlier = [view for view in build.held_views() if not build.is_root(view.base)]
    shape = Tuple((integer(len(earlier) + 1), *map(Scalar, array.shape)))
    rooms = _allocate(build, "local", build.path, shape, Static(array.type.dtype), NONE, is_fresh=not earlier)
    free, distances = integer(len(earlier)).value, [bytes_between(build, rooms, view) for view in earlier]
    for place in range(len(earlier)):
        start = build.op("mul", rooms.strides[0], place)
        inside = (build.op("in_range", build.op("sub", each, start), rooms.strides[0]) for each in distances)
        free = build.op("select", any_of(build, inside), free, place)
    assign(build, own := row(build, rooms, free), array)
    return own


@rule(np.copy, Record)
def _copy_record(build: KernelBuilder, record: Record) -> Item:
    return read(build, copy(build, record.as_array()))


rule(np.copy, Array)(copy)


def _allocate(
    build: KernelBuilder,
    space: Space,
    owner: Hashable,
    shape: Item,
    dtype: Item,
    alignment: Item,
    is_fresh: bool = True,
) -> Array:
    extents, element = _extents(space, shape), dtype_argument(dtype)
    size, name = math.prod(extents) * element.itemsize, f"{space} array"
    if max(size, *extents, 0) > _GREATEST_SIZE:
        raise TypingError(f"this {space} array is too large", hint="allocate it on the host, and pass it in")
    boundary = max(_alignment(alignment), element.alignment, math.gcd(size, _WIDEST_ACCESS))
    place = build.span and (build.span.line, build.span.column, build.span.end_column)
    dynamic = space == "shared" and extents == (0,)
    key = space, owner, place, extents, element
    if space == "local" and build.on_stack:
        base, offset = build.on_stack(key, size, boundary)
    else:
        strides = tuple(math.prod(extents[axis + 1 :]) * element.itemsize for axis in range(len(extents)))
        room = None if dynamic else size
        base = build.allocate_once(key, space, room, boundary, name, strides=strides)
        offset = ZERO
        if space == "local":
            build.local_arrays.append(base)
    if space == "local" and is_fresh:
        build.tell_checker("new_array", base, offset, details=(size,))
    sizes: Values = integers(extents)
    if dynamic:
        sizes = (build.op("floordiv", build.query("shared_bytes"), element.itemsize),)
    return Array(
        ArrayType(element, len(sizes), "C"),
        base,
        offset,
        sizes,
        packed_strides(extents, element.itemsize),
        name,
    )


def _extents(space: Space, shape: Item) -> tuple[int, ...]:
    extents = []
    for part in index_parts(Tuple(shape.items) if isinstance(shape, Tuple) else shape):
        extent = known_integer(part)
        if extent is None:
            is_integer = isinstance(part, Scalar) and part.type.is_integer
            dynamic = "; for a size given at the launch, use the shape 0" if space == "shared" else ""
            raise TypingError(
                f"the shape of a {space} array must be made of constant integers",
                label="not known while compiling" if is_integer else f"got `{part.type}`",
                hint=f"use a literal, a global or a closure variable{dynamic}",
            )
        if extent < 0:
            raise TypingError(f"the shape of a {space} array cannot hold {extent}")
        extents.append(extent)
    return tuple(extents)


def _alignment(item: Item) -> int:
    boundary = 1 if is_none(item) else known_integer(item)
    if boundary is None or boundary.bit_count() != 1 or not 0 < boundary <= _GREATEST_ALIGNMENT:
        raise TypingError(f"`alignment` must be a constant power of two, at most {_GREATEST_ALIGNMENT}")
    return boundary


shared = Namespace("shared", "Memory that the threads of a block share.", _shared_array)
local = Namespace("local", "Memory that belongs to one thread.", _local_array)
const = Namespace("const", "Read-only memory that is filled while compiling.", _constant_array)
