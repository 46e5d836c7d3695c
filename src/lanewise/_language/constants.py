"""From the Python objects that a kernel names to items, and from constant items back."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import EnumMember, Instance, Slice, Struct
from lanewise._language.intrinsic import Register
from lanewise._language.items import (
    Array,
    Complex,
    Item,
    Matrix,
    Record,
    Scalar,
    Static,
    Time,
    Tuple,
    shaped,
)
from lanewise._language.registry import call
from lanewise._language.weak import python_number
from lanewise._types.base import ArrayType, Layout, declared_type
from lanewise._types.classes import built_in_value, own_attributes, tuple_class
from lanewise._types.compounds import MatrixType, RecordType, VectorType
from lanewise._types.dtypes import from_dtype
from lanewise._types.instances import needs_wrapping
from lanewise._types.parameters import array_parts, parameter_types
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, boolean, float64, int64, uint64
from lanewise._types.structs import Field, StandIn, StructType, StructValue
from lanewise._types.typeof import typeof
from lanewise.errors import TypingError

ZERO, ONE = Constant(int64, 0), Constant(int64, 1)
LONGEST_TUPLE = 2**16
_ARRAY_PROTOCOLS = "__cuda_array_interface__", "__dlpack__"


def item_of(build: Builder, value: object, name: str = "constant") -> Item:
    """Return the item for a literal, a global or a closure variable. An array is called `name`."""
    if isinstance(value, StandIn):
        value = value.frozen
    if isinstance(value, enum.Enum):
        return EnumMember((item_of(build, value._value_),), type(value))
    if needs_wrapping(value):
        held = _built_in(build, built_in_value(value), name)
        return instance_of(type(value), held, own_attributes(value))
    return _built_in(build, value, name)


def instance_of(cls: type, held: Item, attributes: Sequence[str] = ()) -> Item:
    """Return the item for an instance of a subclass, which has the value of `held`."""
    if isinstance(held, Tuple) and issubclass(cls, StructValue):
        return struct_of(cls._lanewise_type, held.items)
    if isinstance(held, Tuple):
        held = Tuple(held.items, cls)
        if not attributes:
            return held
    return Instance((held, *map(Static, sorted(attributes))), cls)


def struct_of(type: StructType, stored: Iterable[Item]) -> Struct:
    """Return a struct, given its fields as they are stored."""
    return Struct(tuple(map(_as_field, type.fields, stored)), type.cls)


def _as_field(field: Field, item: Item) -> Item:
    if isinstance(field.type, ArrayType):
        given = item.type
        if not (
            isinstance(given, ArrayType) and (given.dtype, given.ndim) == (field.type.dtype, field.type.ndim)
        ):
            raise TypingError(
                f"the field `{field.name}` is declared as `{field.type}`, and was given `{given}`",
                hint="convert the array with `astype`, or change the annotation",
            )
    return EnumMember((item,), field.family) if field.family else item


def _built_in(build: Builder, value: object, name: str) -> Item:
    if isinstance(value, np.generic) and not isinstance(value, str | bytes):
        return _numpy_scalar(build, value, name)
    if isinstance(value, int | float | complex):
        return python_number(build, _python_scalar(value))
    if isinstance(value, tuple):
        return _tuple(build, value, name)
    if type(value) is list:
        return _list(build, value, name)
    if isinstance(value, slice):
        return Slice(tuple(item_of(build, part) for part in (value.start, value.stop, value.step)))
    if isinstance(value, Register):
        return python_number(build, call(build, value))
    if isinstance(value, np.ndarray) and not hasattr(value, _ARRAY_PROTOCOLS[0]):  # a mapped array has it
        return _host_array(build, value, name)
    if any(hasattr(type(value), protocol) for protocol in _ARRAY_PROTOCOLS) or _has_own_interface(value):
        return _device_array(build, value, name)
    return Static(value)


def integer(value: int) -> Scalar:
    return Scalar(Constant(int64, value))


def integers(values: tuple[int, ...]) -> Values:
    return tuple(Constant(int64, value) for value in values)


def known_integer(item: Item) -> int | None:
    """Return the value of an integer that is known while compiling."""
    if isinstance(item, Scalar) and isinstance(item.value, Constant) and item.type.is_integer:
        return int(item.value.value)
    return None


def unknown_array(build: KernelBuilder, type: ArrayType, name: str) -> Array:
    """Return an array whose pointer, shape and strides are new values, to serve as parameters."""
    base, shape, strides = array_parts([build.parameter(scalar) for scalar in parameter_types(type)])
    return Array(type, base, ZERO, shape, strides, name)


def _python_scalar(value: complex) -> Item:
    if isinstance(value, bool):
        return Scalar(Constant(boolean, value))
    if isinstance(value, int):
        return _integer(int(value))
    if isinstance(value, float):
        return Scalar(Constant(float64, float(value)))
    return Complex((Constant(float64, value.real), Constant(float64, value.imag)))


def _integer(value: int) -> Scalar:
    if not int64.minval <= value <= uint64.maxval:
        shown = value if value.bit_length() < 200 else "this integer"
        raise TypingError(f"{shown} does not fit in 64 bits", hint="write it as a float")
    return Scalar(Constant(int64 if value <= int64.maxval else uint64, value))


def _number(type: ScalarType, value: Any) -> Constant:
    return constant(type, float(value) if type.is_float else int(value))


def _numpy_scalar(build: Builder, value: Any, name: str) -> Item:
    element = from_dtype(value.dtype)
    if isinstance(element, ScalarType):
        return Scalar(_number(element, value))
    if isinstance(element, ComplexType):
        return Complex((_number(element.part, value.real), _number(element.part, value.imag)))
    if isinstance(element, TimeType):
        return Time((_number(int64, value.view(np.int64)),), element)
    if isinstance(element, RecordType):
        return Record(element, _host_array(build, value, name).base, ZERO, True, name)
    if isinstance(element, StructType):
        return item_of(build, element.cls(value), name)
    assert isinstance(element, VectorType | MatrixType)
    scalars = np.frombuffer(value.tobytes(), element.base.dtype)
    return shaped(element, tuple(_number(element.base, scalar) for scalar in scalars))


def _tuple(build: Builder, value: tuple[Any, ...], name: str) -> Item:
    declared = declared_type(type(value))
    if isinstance(declared, VectorType):
        return shaped(declared, tuple(_number(declared.base, component) for component in value))
    if isinstance(declared, MatrixType):
        components = tuple(_number(declared.base, component) for row in value for component in row)
        return Matrix(components, declared.columns)
    items = tuple(item_of(build, part, f"{name}[{index}]") for index, part in enumerate(value))
    return (
        struct_of(declared, items) if isinstance(declared, StructType) else Tuple(items, tuple_class(value))
    )


def _list(build: Builder, value: list[Any], name: str) -> Item:
    if len(value) > LONGEST_TUPLE:
        raise TypingError(
            f"the list `{name}` has more than {LONGEST_TUPLE:,} items", hint="make it a NumPy array"
        )
    return Tuple(tuple(item_of(build, part, f"{name}[{index}]") for index, part in enumerate(value)), list)


def _host_array(build: Builder, value: Any, name: str) -> Array:
    """Copy an array into constant memory."""
    if not isinstance(build, KernelBuilder):
        raise TypingError("an array cannot be used here")
    if id(value) not in build.host_arrays:
        if hasattr(value, "mask"):
            raise TypingError(f"`{name}` is a masked array", hint=f"use `{name}.filled(value)`")
        element = from_dtype(value.dtype)
        layout: Layout = "F" if value.flags.f_contiguous and not value.flags.c_contiguous else "C"
        copy = np.array(value, order=layout)
        data = copy.tobytes(layout) or bytes(1)
        base = build.allocate_once(id(value), "constant", len(data), 16, name, data=data)
        type = ArrayType(element, copy.ndim, layout, readonly=True)
        array = Array(type, base, ZERO, integers(copy.shape), integers(copy.strides), name)
        build.host_arrays[id(value)] = value, array
    return build.host_arrays[id(value)][1]


def _has_own_interface(value: object) -> bool:
    return not isinstance(value, type) and _ARRAY_PROTOCOLS[0] in getattr(value, "__dict__", ())


def _device_array(build: Builder, value: Any, name: str) -> Item:
    """Refer to a device's memory, ours or another library's, by its address."""
    if not isinstance(build, KernelBuilder):
        raise TypingError("an array cannot be used here")
    if id(value) not in build.device_arrays:
        view = build.device_view(value)
        build.device_arrays[id(value)] = value, view, unknown_array(build, view._array_type, name)
    _, view, array = build.device_arrays[id(value)]
    element = typeof(view)
    return (
        Record(element, array.base, ZERO, array.type.readonly, name)
        if isinstance(element, RecordType)
        else array
    )
