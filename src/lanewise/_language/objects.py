"""The Python class that an item is an instance of, and the Python object that a constant item is."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Any

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant
from lanewise._language.bundles import EnumMember, Instance, Optional, Slice, Struct
from lanewise._language.constants import item_of
from lanewise._language.items import Complex, Item, Matrix, Scalar, Static, Time, Tuple, Vector
from lanewise._types.base import declared_type
from lanewise._types.classes import MISSING, fields_of
from lanewise._types.scalars import boolean, complex128, float64, int64


def class_of(item: Item) -> type | None:
    """Return the Python class of an item, if it has one in which methods can be looked up."""
    if isinstance(item, Static):
        return type(item.value)
    if isinstance(item, Tuple):
        return item.named or tuple
    return (
        item.tag if isinstance(item, EnumMember | Instance | Struct) and isinstance(item.tag, type) else None
    )


def classes_in(item: Item) -> Iterator[type]:
    """Yield the class of an item, and those of the items inside it."""
    if cls := class_of(item):
        yield cls
    if isinstance(item, Tuple | Optional | Instance | Struct):
        for part in item.items if isinstance(item, Tuple) else item.parts:
            yield from classes_in(part)


def python_value(item: Item) -> Any:
    """Return the object that an item stands for, or `MISSING` if that is not known while compiling."""
    match item:
        case Static():
            return item.value
        case EnumMember():
            return MISSING if (member := known_member(item)) is None else member
        case Scalar(Constant(value=number)):
            return number if item.type in (boolean, int64, float64) else item.type.dtype.type(number)
        case Complex((Constant(value=real), Constant(value=imaginary))):
            return complex(real, imaginary) if item.type == complex128 else item.type(real, imaginary)
        case Time((Constant(value=ticks),)):
            return item.type.from_ticks(ticks)
        case Tuple(parts) | Slice(parts):
            values = list(map(python_value, parts))
            if all(value is not MISSING for value in values):
                if class_of(item) is list:
                    return values
                return (
                    tuple.__new__(item.named or tuple, values) if isinstance(item, Tuple) else slice(*values)
                )
    return MISSING


def known_member(member: EnumMember) -> enum.Enum | None:
    """Return the member that an item is, if that is known while compiling."""
    family: Any = member.tag
    if isinstance(member.parts[0], Vector | Matrix):
        vectors = (one for one in family if declared_type(type(one._value_)))
        return next((one for one in vectors if item_of(Builder(), one._value_) == member.parts[0]), None)
    value = python_value(member.parts[0])
    if value is MISSING:
        return None
    if issubclass(family, enum.Flag):
        found: enum.Enum = family(int(value))
        return found
    return next((one for one in family if one._value_ is value or bool(one._value_ == value)), None)


def field_names(item: Item) -> tuple[str, ...]:
    """Return the fields of a struct or a named tuple. Any other item has none."""
    if isinstance(item, Struct):
        return item.struct_type.names
    return fields_of(item.named) if isinstance(item, Tuple) else ()
