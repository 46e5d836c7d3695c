"""Finding the elements of arrays, and moving them in and out of memory one scalar at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from lanewise._builtins.arrays.slices import resolve
from lanewise._forks import IMPORTING
from lanewise._ir.builder import TRUE, Builder
from lanewise._ir.nodes import Address, Constant, Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import EnumMember, Slice
from lanewise._language.constants import ONE, ZERO, integers, struct_of
from lanewise._language.items import (
    Array,
    Characters,
    Complex,
    Item,
    Record,
    Scalar,
    Static,
    Time,
    Tuple,
    Vector,
    shaped,
)
from lanewise._language.objects import field_names
from lanewise._language.optionals import plain
from lanewise._language.registry import call, convert
from lanewise._types.base import ArrayType, ElementType, Layout
from lanewise._types.compounds import MatrixType, RecordType, TextType, VectorType
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, int64
from lanewise._types.structs import StructType
from lanewise.errors import TypingError


def address_of(array: Array, displacement: int = 0) -> Address:
    """Return the address of an array's first element."""
    return Address(array.base, array.offset, displacement)


def displaced(address: Address, distance: int) -> Address:
    return Address(address.base, address.offset, address.displacement + distance)


def load(build: Builder, address: Address, type: ElementType) -> Item:
    """Read any element but a record."""
    if isinstance(type, StructType):
        # Most of these loads go unused, so they must not make a function look large.
        with build.uncounted() if isinstance(build, KernelBuilder) else nullcontext():
            return struct_of(
                type, [load(build, displaced(address, at), part) for _, part, at in type.placed()]
            )
    if isinstance(type, ScalarType):
        return Scalar(build.load(address, type))
    if isinstance(type, TimeType):
        return Time((build.load(address, int64),), type)
    assert isinstance(type, ComplexType | VectorType | MatrixType | TextType)
    part = type.part if isinstance(type, ComplexType) else type.base
    places = range(0, type.itemsize, part.itemsize)
    components = tuple(build.load(displaced(address, place), part) for place in places)
    if isinstance(type, VectorType | MatrixType):
        return shaped(type, components)
    return Characters(components) if isinstance(type, TextType) else Complex(components)


def store_element(build: Builder, view: Array, item: Item, old: Item | None = None) -> None:
    """Write an item of the view's type. Skip what it shares with `old`, as others may be writing it."""
    before = old.leaves() if old else ()
    for at, value, was in itertools.zip_longest(_offsets(view.type.dtype, item), item.leaves(), before):
        if value is not was:
            build.store(address_of(view, at), value)


def _offsets(type: ElementType, item: Item) -> list[int]:
    if not isinstance(type, StructType):
        return [index * value.type.itemsize for index, value in enumerate(item.leaves())]
    fields = zip(type.placed(), item.children(), strict=True)
    return [start + at for (_, element, start), part in fields for at in _offsets(element, part)]


def read(build: Builder, view: Array) -> Item:
    """Return the element that a view with no axes holds; any other view stands for itself."""
    if view.shape:
        return view
    if isinstance(view.type.dtype, RecordType):
        return Record(view.type.dtype, view.base, view.offset, view.type.readonly, view.name)
    return load(build, address_of(view), view.type.dtype)


def write(build: Builder, view: Array, item: Item) -> None:
    """Convert an item to a view's element type, and store it in the view's first element."""
    require_writable(view)
    if isinstance(view.type.dtype, RecordType) and (names := field_names(item)):
        _write_fields(build, view, dict(zip(names, item.children(), strict=True)))
        return
    element = convert(build, item, view.type.dtype)
    if isinstance(element, Record):
        with IMPORTING:
            from lanewise._builtins.arrays.record_copies import copy_record  # which few kernels need

        copy_record(build, view, element.as_array())
    else:
        store_element(build, view, element)


def _write_fields(build: Builder, view: Array, values: dict[str, Item]) -> None:
    if values.keys() != set(view.type.dtype.dtype.names or ()):
        raise TypingError(
            f"cannot store the fields `{', '.join(values)}` in a `{view.type.dtype}`",
            hint="a named tuple or a struct must have the same fields as the record",
        )
    for name, value in values.items():
        is_member = isinstance(value, EnumMember)
        call(build, setattr, read(build, view), Static(name), value.children()[0] if is_member else value)


def require_writable(array: Array) -> None:
    if array.type.readonly:
        raise TypingError(
            f"cannot write to the read-only array `{array.name}`",
            hint="pass a writable array, such as `np.array(a)`, as an argument; a global array is a constant",
        )


def packed_strides(shape: Sequence[int], itemsize: int) -> Values:
    """Return the strides of an array in C order."""
    strides = []
    for extent in reversed(shape):
        strides.append(itemsize)
        itemsize *= extent
    return integers(tuple(reversed(strides)))


def shown(values: Sequence[Value]) -> list[str | Value]:
    """Return the parts of a message that shows a shape."""
    parts: list[str | Value] = [part for value in values for part in (", ", value)]
    return ["(", *parts[1:], ",)" if len(values) == 1 else ")"]


def advanced(build: Builder, offset: Value, index: Value, stride: Value) -> Value:
    """Return the offset `index` strides further on."""
    distance = build.op("mul", index, stride)
    return distance if offset == ZERO else build.op("add", offset, distance)


def row(build: Builder, array: Array, index: Value) -> Array:
    """Return `array[index]` as a view, for an int64 index that is known to be in range."""
    layout: Layout = "C" if array.type.layout == "C" else "A"
    type = replace(array.type, ndim=array.type.ndim - 1, layout=layout)
    offset = advanced(build, array.offset, index, array.strides[0])
    return Array(type, array.base, offset, array.shape[1:], array.strides[1:], array.name)


def index_parts(index: Item) -> tuple[Item, ...]:
    """Return what an index says about each axis."""
    if isinstance(index, Vector):
        return tuple(map(Scalar, index.components))
    if isinstance(index, Tuple) and index.named is list:
        raise TypingError(
            "kernels cannot index with a list, which picks several items in NumPy",
            hint="for one index to each axis, write a tuple",
        )
    if isinstance(index, Tuple):
        return tuple(part for item in index.items for part in index_parts(item))
    return (index,)


def locate(build: Builder, array: Array, index: Item) -> Array:
    """Return the view that `array[index]` names, with its bounds checked. An element has no axes."""
    parts = _spelled_out(array, tuple(plain(build, part) for part in index_parts(index)))
    offset = array.offset
    shape: list[Value] = []
    strides: list[Value] = []
    axes = iter(range(array.type.ndim))
    for part in parts:
        if isinstance(part, Static):  # `None` adds an axis
            shape.append(ONE)
            strides.append(ZERO)
            continue
        axis = next(axes)
        extent, stride = array.shape[axis], array.strides[axis]
        if isinstance(part, Scalar):
            offset = advanced(build, offset, _checked(build, array, axis, part.value), stride)
            continue
        assert isinstance(part, Slice)
        start, count, step = resolve(build, part, extent)
        offset = offset if start == ZERO else advanced(build, offset, start, stride)
        shape.append(count)
        strides.append(stride if step == ONE else build.op("mul", stride, step))
    rest = list(axes)
    extents: Values = (*shape, *(array.shape[axis] for axis in rest))
    steps: Values = (*strides, *(array.strides[axis] for axis in rest))
    type = ArrayType(array.type.dtype, len(extents), _layout(array.type, parts), array.type.readonly)
    return Array(type, array.base, offset, extents, steps, array.name)


def _checked(build: Builder, array: Array, axis: int, index: Value) -> Value:
    where = f"axis {axis} of `{array.name}`, whose shape is "
    return position_in(build, index, array.shape[axis], where, *shown(array.shape))


def position_in(build: Builder, index: Value, extent: Value, *where: str | Value) -> Value:
    """Return an index as an int64 counted from the start, after checking that it is in range."""
    position = counted_from_start(build, index, extent)
    inside = build.op("in_range", position, extent)
    build.check(inside, IndexError, "index ", index, " is out of bounds for ", *where, bounds=True)
    return position


def counted_from_start(build: Builder, index: Value, extent: Value) -> Value:
    """Return an index as an int64. A negative one counts from the end, unless the options forbid that."""
    position = build.cast(index, int64)
    if not index.type.signed or (isinstance(index, Constant) and build.op("le", 0, index) == TRUE):
        return position
    if isinstance(index, Constant) or not isinstance(build, KernelBuilder) or build.options.wraparound:
        return build.op("wrap_index", position, extent)
    if build.options.wraparound is False:
        return position
    wrapped = build.op("wrap_index", position, extent)
    build.tell_checker("wrapped_index", position, wrapped)
    return wrapped


def _spelled_out(array: Array, parts: tuple[Item, ...]) -> tuple[Item, ...]:
    """Check the types and the number of indices, and replace `...` with whole slices."""
    used, ellipses = 0, []
    for place, part in enumerate(parts):
        if isinstance(part, Slice) or (isinstance(part, Scalar) and part.type.is_integer):
            used += 1
        elif isinstance(part, Static) and part.value is ...:
            ellipses.append(place)
        elif not (isinstance(part, Static) and part.value is None):
            is_number = isinstance(part, Scalar)
            hint = "convert it with `int(...)`, or divide with `//`" if is_number else ""
            if isinstance(part, Array):
                hint = "picking several elements would allocate an array; loop over the indices"
            raise TypingError(f"an index must be an integer or a slice, not `{part.type}`", hint=hint)
    if used > array.type.ndim:
        raise TypingError(
            f"too many indices for `{array.name}`", label=f"{used} for the {array.type.ndim}-D `{array.type}`"
        )
    if len(ellipses) > 1:
        raise TypingError("an index can have only one `...`")
    if not ellipses:
        return parts
    whole = (Slice((Static(None),) * 3),) * (array.type.ndim - used)
    return *parts[: ellipses[0]], *whole, *parts[ellipses[0] + 1 :]


def _layout(type: ArrayType, parts: Sequence[Item]) -> Layout:
    """Return the layout of the view that an index gives.

    It is contiguous if the index has integers on the slowest axes, then at most one slice with no step, and
    then only whole axes.
    """
    kinds = "".join(map(_kind, parts)).ljust(type.ndim, ":")
    rest = (kinds if type.layout == "C" else kinds[::-1]).lstrip("i")
    if not rest:
        return "C"
    if type.layout == "A" or rest.removeprefix("s").strip(":"):
        return "A"
    return "C" if len(rest) == 1 else type.layout


def _kind(part: Item) -> str:
    """Return "i" for an integer, ":" for a whole axis, "s" for a slice with no step, and "?" for the rest."""
    if not isinstance(part, Slice):
        return "i" if isinstance(part, Scalar) else "?"
    given = [isinstance(bound, Scalar) for bound in part.parts]
    return "?" if given[2] else "s" if any(given) else ":"
