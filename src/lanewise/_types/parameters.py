"""The layout of a kernel's parameters: which scalars stand for each argument, and in what order.

The front end declares parameters by this layout, and a launch supplies their numbers in it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import MatrixType, PointerType, RecordType, StaticType, TupleType, VectorType
from lanewise._types.ranking import passed
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, int64, pointer
from lanewise.errors import TypingError

_T = TypeVar("_T")


def flattened(types: Iterable[Type]) -> Iterator[Type]:
    """Yield the types of the values that are passed. A tuple or a struct passes its items in order."""
    for type in map(passed, types):
        if isinstance(type, PointerType):
            yield ArrayType(type.element, 0 if type.is_bare else 1, "C")
            yield from () if type.is_bare else [int64]
        else:
            yield from flattened(type.items) if isinstance(type, TupleType) else [type]


def has_pointers(*types: Type) -> bool:
    return any(
        has_pointers(*t.items) if isinstance(t, TupleType) else isinstance(t, PointerType) for t in types
    )


def with_bare_pointers(type: Type) -> Type:
    """Return a type as other PTX passes it."""
    if isinstance(type, TupleType):
        return replace(type, items=tuple(map(with_bare_pointers, type.items)))
    return replace(type, is_bare=True) if isinstance(type, PointerType) else type


def parameter_types(type: Type, name: str = "an argument") -> tuple[ScalarType, ...]:
    """Return the parameters for one of the `flattened` types."""
    match type:
        case ScalarType():
            return (type,)
        case ComplexType():
            return type.part, type.part
        case TimeType():
            return (int64,)
        case VectorType() | MatrixType():  # a matrix goes row by row
            return (type.base,) * (type.itemsize // type.base.itemsize)
        case ArrayType():
            return pointer, *(int64,) * (2 * type.ndim)
        case RecordType():
            return (pointer,)
        case StaticType():
            return ()
    raise TypingError(f"a kernel cannot take `{type}` for {name}")


def array_parts(parameters: Sequence[_T]) -> tuple[_T, tuple[_T, ...], tuple[_T, ...]]:
    """Split the parameters of an array into its pointer, its shape and its strides."""
    ndim = len(parameters) // 2
    return parameters[0], tuple(parameters[1 : 1 + ndim]), tuple(parameters[1 + ndim :])


def parameter_places(types: Iterable[Type]) -> Iterator[tuple[Type, slice]]:
    """Yield each of the `flattened` types, with the place of its parameters among all."""
    start = 0
    for type in flattened(types):
        stop = start + len(parameter_types(type))
        yield type, slice(start, stop)
        start = stop


def array_types(types: Iterable[Type]) -> list[ArrayType]:
    """Return the arrays among these types, in order. A record counts as an array with no axes."""
    return [
        type if isinstance(type, ArrayType) else ArrayType(type, 0, "C")
        for type in flattened(types)
        if isinstance(type, ArrayType | RecordType)
    ]
