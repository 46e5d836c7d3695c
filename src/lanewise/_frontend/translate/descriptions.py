"""The type of an item as the chooser of an overload sees it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from lanewise._builtins.containers.iteration import Range
from lanewise._builtins.numbers.conversions import named_type
from lanewise._ir.nodes import Constant
from lanewise._language.bundles import EnumMember, Instance, Invocable, Optional, Slice
from lanewise._language.items import Item, Scalar, Static, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.registry import Method
from lanewise._types import kinds
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import MatrixType, TupleType, VectorType
from lanewise._types.scalars import ComplexType, ScalarType, boolean, int64
from lanewise._types.structs import StructType
from lanewise._values.classes import CLASSES


def described(item: Item, literals: bool) -> Any:
    """With `literals`, a constant integer, bool or string has a type of its own."""
    match item:
        case Scalar(Constant() as known) if literals and item.type in (int64, boolean):
            return kinds.literal(bool(known.value) if item.type is boolean else known.value)
        case Static(str(text)):
            return kinds.literal(text) if literals else kinds.unicode_type
        case Static(value) if (named := named_type(value)) and not is_none(item):
            if isinstance(value, np.dtype):
                return kinds.DType(_public(named))
            is_number = isinstance(named, ScalarType | ComplexType)
            return (kinds.NumberClass if is_number else kinds.TypeRef)(_public(named))
        case Static(type() as cls):
            return kinds.TypeRef(cls)
        case Static(value) if callable(value):
            return kinds.Function(item.type)
        case Invocable() | Method():
            return kinds.Function(item.type)
        case Tuple(items, cls):
            return TupleType(tuple(described(each, literals) for each in items), cls)
        case Instance(parts):
            return described(parts[0], literals)
        case Optional(parts):
            return kinds.Optional(described(parts[1], False))
        case EnumMember(parts, type() as cls):
            kind = kinds.IntEnumMember if issubclass(cls, int) else kinds.EnumMember
            return kind(cls, described(parts[0], False))
        case Slice(parts):
            return kinds.SliceType(*(("slice<a:b>", 2) if is_none(parts[2]) else ("slice<a:b:c>", 3)))
        case Range(_, variable):
            return kinds.RangeType(variable)
    return _public(item.type)


def _public(type: Type) -> Any:
    """Users know a vector, a matrix or a struct by its class."""
    if isinstance(type, ArrayType):
        return replace(type, dtype=_public(type.dtype))
    if isinstance(type, VectorType | MatrixType):
        return CLASSES[type]
    return type.cls if isinstance(type, StructType) else type
