"""Pointers: `p[i]`, `a.ctypes`, `carray` and `farray`.

A pointer is an index into an array that holds all the memory it may reach. So its accesses are that array's,
and whatever the passes and the launcher work out about arrays holds for pointers too.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from lanewise._builtins.arrays import overlap, views
from lanewise._builtins.arrays.memory import read, row, shown, write
from lanewise._builtins.numbers.conversions import dtype_argument, named_type
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._language.bundles import Pointer
from lanewise._language.constants import ZERO, integers
from lanewise._language.intrinsic import intrinsic
from lanewise._language.items import NONE, Array, Item, Scalar, Static
from lanewise._language.optionals import is_none
from lanewise._language.registry import DECLINED, convert, rule
from lanewise._types.base import ArrayType, ElementType, by_value
from lanewise._types.compounds import PointerType
from lanewise._types.scalars import ScalarType, int64, uint64
from lanewise.errors import TypingError


@by_value
class _Address(Scalar):
    """The integer `a.ctypes.data`. It can become a pointer again until it is changed or joined."""

    origin: Pointer

    def rebuilt(self, leaves: Iterator[Value]) -> Any:
        return Scalar(next(leaves))


def pointer_to(build: Builder, array: Array) -> Pointer:
    """Return a pointer to the first element of a view, which reaches all the bytes that the view spans."""
    op, element, size = build.op, array.type.dtype, views.size_of(build, array)
    if array.type.layout != "A":
        return Pointer.into(_run(array, element, array.offset, size), ZERO, PointerType(element))
    low, high = overlap.reach(build, array)
    span = op("select", op("eq", size, 0), 0, op("sub", high, low))
    return _regrouped(build, array, op("add", array.offset, low), op("neg", low), span, PointerType(element))


def _run(like: Array, element: ElementType, offset: Value, count: Value) -> Array:
    type = ArrayType(element, 1, "C", like.type.readonly)
    return Array(type, like.base, offset, (count,), integers((element.itemsize,)), like.name)


def _regrouped(
    build: Builder, like: Array, start: Value, before: Value, span: Value, type: PointerType
) -> Pointer:
    """Return a pointer that lies `before` bytes into a range of `span` bytes."""
    op, size = build.op, type.element.itemsize
    spare = op("mod", before, size)
    count = op("max", op("floordiv", op("sub", span, spare), size), 0)
    memory = _run(like, type.element, op("add", start, spare), count)
    return Pointer.into(memory, op("floordiv", before, size), type)


def _retyped(build: Builder, pointer: Pointer, type: PointerType) -> Pointer:
    memory, size = pointer.memory, pointer.type.element.itemsize
    if type.element == pointer.type.element:
        return Pointer.into(memory, pointer.index, type)
    views.mark_reinterpreted(build, memory, type.element)
    before, span = (build.op("mul", count, size) for count in (pointer.index, *memory.shape))
    return _regrouped(build, memory, memory.offset, before, span, type)


def address_in(build: Builder, pointer: Pointer) -> Scalar:
    first = row(build, pointer.memory, pointer.index)
    address = build.op("add", build.apply("address", (first.base,), int64), first.offset)
    return _Address(build.cast(address, uint64), pointer)


@rule(convert, (Pointer, Array, Scalar), Static)
def _convert(build: Builder, item: Item, target: Static) -> Item:
    type = target.value
    if isinstance(item, Pointer) and isinstance(type, ScalarType) and type.is_integer:
        return convert(build, address_in(build, item), type)
    if not isinstance(type, PointerType):
        return DECLINED
    if isinstance(item, Array | _Address):
        item = pointer_to(build, item) if isinstance(item, Array) else item.origin
    if not isinstance(item, Pointer):
        raise TypingError(
            f"a kernel cannot make a pointer of `{item.type}`, since it would not know whose memory that is",
            hint="point into an array with `a[i:].ctypes`, or declare the kernel's argument as a `CPointer`",
        )
    is_allowed = None in (item.type.dtype, type.dtype) or item.type.dtype == type.dtype
    return _retyped(build, item, type) if is_allowed else DECLINED


@rule(operator.call, Static)
def _call_type(build: Builder, callee: Static, value: Item, /) -> Item:
    type = named_type(callee.value)
    return convert(build, value, type) if isinstance(type, PointerType) else DECLINED


@rule(getattr, Pointer, Static)
def _attribute(build: Builder, pointer: Pointer, name: Static) -> Item:
    return address_in(build, pointer) if name.value == "data" else DECLINED


def _require_inside(build: Builder, pointer: Pointer, is_inside: Value, *what: str | Value) -> None:
    first, end = build.op("neg", pointer.index), build.op("sub", *pointer.memory.shape, pointer.index)
    where = f" is out of bounds for the pointer `{pointer.memory.name}`, whose memory is the range "
    build.check(is_inside, IndexError, *what, where, first, ":", end, bounds=True)


def element_at(build: Builder, pointer: Pointer, index: Item) -> Array:
    """Return the view that `pointer[index]` names. As in C, a negative index goes backwards."""
    if pointer.type.dtype is None:
        raise TypingError("cannot index a `void*`", hint="give it a type with `carray(p, shape, dtype)`")
    if not (isinstance(index, Scalar) and index.type.is_integer):
        raise TypingError(f"the index of a pointer must be an integer, not `{index.type}`")
    position = build.op("add", pointer.index, build.cast(index.value, int64))
    is_inside = build.op("in_range", position, *pointer.memory.shape)
    _require_inside(build, pointer, is_inside, "index ", index.value)
    return row(build, pointer.memory, position)


@rule(operator.getitem, Pointer)
def _read(build: Builder, pointer: Pointer, index: Item) -> Item:
    return read(build, element_at(build, pointer, index))


@rule(operator.setitem, Pointer)
def _write(build: Builder, pointer: Pointer, index: Item, value: Item) -> Item:
    write(build, element_at(build, pointer, index), value)
    return NONE


@intrinsic("carray")
def carray(build: Builder, ptr: Item, shape: Item, dtype: Item = NONE) -> Item:
    """Return the memory at a pointer as an array in C order. A `voidptr` needs the `dtype`."""
    return _array_at(build, ptr, shape, dtype, "C")


@intrinsic("farray")
def farray(build: Builder, ptr: Item, shape: Item, dtype: Item = NONE) -> Item:
    """Return the memory at a pointer as an array in Fortran order. A `voidptr` needs the `dtype`."""
    return _array_at(build, ptr, shape, dtype, "F")


def _array_at(build: Builder, given: Item, shape: Item, dtype: Item, order: Literal["C", "F"]) -> Array:
    if not is_none(dtype):
        element = dtype_argument(dtype)
    elif isinstance(given, Pointer) and given.type.dtype:
        element = given.type.dtype
    else:
        raise TypingError(f"a `{given.type}` does not say what it points to", hint="give a `dtype` too")
    pointer, extents = convert(build, given, PointerType(element)), views.extents_in(build, shape)
    assert isinstance(pointer, Pointer)
    for extent in extents:
        views.require(build, build.op("le", 0, extent), "an array cannot have the shape ", *shown(extents))
    _require_inside(build, pointer, _fits(build, pointer, extents), "the shape ", *shown(extents))
    step, strides = integers((element.itemsize,))[0], []
    for extent in extents if order == "F" else extents[::-1]:
        strides.append(step)
        step = build.op("mul", step, extent)
    first = row(build, pointer.memory, pointer.index)
    return replace(
        first,
        array_type=replace(first.type, ndim=len(extents), layout=order if extents[1:] else "C"),
        shape=tuple(extents),
        strides=tuple(strides if order == "F" else strides[::-1]),
    )


def _fits(build: Builder, pointer: Pointer, extents: Sequence[Value]) -> Value:
    """Divide the room by the extents, since their product could wrap round."""
    op, room = build.op, build.op("sub", *pointer.memory.shape, pointer.index)
    for extent in extents[1:]:
        room = op("floordiv", room, op("max", extent, 1))
    fits = op("le", extents[0] if extents else 1, room)
    for extent in extents[1:]:
        fits = op("or", fits, op("eq", extent, 0))
    return fits
