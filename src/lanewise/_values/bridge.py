"""Runs a rule of the kernel language on Python objects: with constant operands, it folds to its answer."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

import lanewise._builtins.catalogue  # noqa: F401 (declares the rules)
from lanewise._builtins.vectors.operands import NumpyScalar
from lanewise._builtins.vectors.products import rows_of
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE, Builder, Shown
from lanewise._language import registry
from lanewise._language.bundles import EnumMember, Struct
from lanewise._language.constants import item_of
from lanewise._language.items import Complex, Item, Matrix, Scalar, Static, Time, Tuple, Vector
from lanewise._types.compounds import MATRIX_SIDES, VECTOR_LENGTHS, RecordType
from lanewise._types.dtypes import from_dtype
from lanewise._types.structs import StructValue
from lanewise._types.typeof import refuse_unusable
from lanewise._values.base import CLASSES, HostValue
from lanewise.errors import InternalError, TypingError

_LARGEST_ARRAY = MATRIX_SIDES[-1] ** 2


class NoRule(TypingError):
    """No rule takes these arguments."""


class _ConstantBuilder(Builder):
    """A builder for constants, which leave nothing to emit."""

    def check(
        self,
        condition: ir.Value,
        error: type[BaseException],
        *message: str | ir.Value | Shown,
        bounds: bool = False,
    ) -> None:
        if condition != TRUE:
            raise error(
                "".join(str(_number(part)) if isinstance(part, ir.Value) else str(part) for part in message)
            )

    def emit(self, statement: ir.Statement) -> None:
        raise InternalError(f"a `{type(statement).__name__}` did not fold on the host")


def run(key: Hashable, /, *arguments: object, **keywords: object) -> Any:
    """Apply the rule for `key`."""
    build = _ConstantBuilder()
    named = {name: _item(build, value) for name, value in keywords.items()}
    items = [_item(build, value) for value in arguments]
    if (result := registry.try_call(build, key, *items, **named)) is None:
        raise NoRule(registry.refusal(key, items, named))
    return object_of(result)


def _item(build: Builder, value: object) -> Item:
    if isinstance(value, HostValue | StructValue):
        return item_of(build, value)
    if isinstance(value, tuple | list | range):
        return Tuple(tuple(_item(build, part) for part in value))
    if isinstance(value, np.ndarray):
        return _array(build, value)
    if isinstance(value, np.void) and isinstance(from_dtype(value.dtype), RecordType):
        raise TypingError("a plain record is no vector", hint="pass its fields, as in `float32x3(*record)`")
    item = item_of(build, value)
    return NumpyScalar(item.value) if isinstance(item, Scalar) and isinstance(value, np.generic) else item


def _array(build: Builder, array: np.ndarray[Any, Any]) -> Item:
    """A row acts as a vector and a small 2-D array as a matrix, as they do in kernels."""
    refuse_unusable(array)
    if not array.ndim:
        return _item(build, array[()])
    if array.size > _LARGEST_ARRAY:
        raise TypingError(
            f"an array of shape {array.shape} cannot act as a vector or a matrix",
            hint="take one row of it; for whole arrays, use NumPy on `cuda.as_scalars(a)`",
        )
    parts = Tuple(tuple(_item(build, part) for part in array))
    if len(array) in VECTOR_LENGTHS and all(isinstance(part, Scalar) for part in parts.items):
        return Vector(parts.leaves())
    if array.ndim == 2 and set(array.shape) <= set(MATRIX_SIDES) and isinstance(parts.items[0], Vector):
        return Matrix(parts.leaves(), array.shape[1])
    return parts


def object_of(item: Item) -> Any:
    """Return the Python object for an item that is made of constants."""
    match item:
        case Scalar():
            return _number(item.value)
        case Complex():
            return item.type.dtype.type(complex(*map(_number, item.components)))
        case Time():
            return item.type.from_ticks(_number(*item.components))
        case Vector():
            return tuple.__new__(CLASSES[item.type], map(_number, item.components))
        case Matrix():
            return tuple.__new__(CLASSES[item.type], [object_of(Vector(row)) for row in rows_of(item)])
        case Tuple():
            return tuple.__new__(item.named or tuple, map(object_of, item.items))
        case Struct():
            return item.struct_type.cls(*map(object_of, item.parts))
        case EnumMember(parts=(value,), tag=type() as family):
            return family(object_of(value))
        case registry.Method():
            return partial(run, item.key, object_of(item.owner))
        case Static():
            return item.value
    raise InternalError(f"a `{item.type}` has no value on the host")


def _number(value: ir.Value) -> Any:
    assert isinstance(value, ir.Constant)
    return value.type.dtype.type(value.value)
