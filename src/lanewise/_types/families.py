"""Numba's classes of types, such as `types.Array`. Each makes types, and serves `isinstance`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from lanewise._types import constructors, scalars
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import PointerType, RecordType, TextType, TupleType
from lanewise._types.dtypes import element_named
from lanewise._types.numba import numba_classes
from lanewise._types.scalars import ComplexType, ScalarType, TimeType


class TypeFamily(type):
    """A class whose instances are the types that pass a test."""

    _includes: Callable[[object], bool]
    _make: Callable[..., Type]

    def __instancecheck__(cls, candidate: object) -> bool:
        return cls._includes(candidate) or cls.__name__ in numba_classes(candidate)

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls._make(*arguments, **keywords)


def _family(name: str, make: Callable[..., Type], includes: Callable[[Any], bool]) -> TypeFamily:
    members = {"__module__": "lanewise.types", "__doc__": make.__doc__, "_make": make, "_includes": includes}
    return TypeFamily(name, (), members)


def family(name: str, includes: Callable[[Any], bool]) -> TypeFamily:
    """Return a class that serves only `isinstance`."""

    def make(*arguments: object) -> Type:
        """A class of types, for `isinstance`."""
        raise TypeError(f"`types.{name}` serves `isinstance`, and cannot make a type")

    return _family(name, make, includes)


def _numbers(name: str, members: Iterable[Type]) -> TypeFamily:
    known = tuple(members)

    def make(name: str) -> Type:
        """Return the number type of this name."""
        found = element_named(name)
        if found is None or found not in known:
            raise ValueError(f"expected one of {', '.join(map(str, known))}, not {name!r}")
        return found

    def includes(type: object) -> bool:
        """Choosers write `getattr(x, "dtype", x)`, which gives a dtype for our number types."""
        type = element_named(type.name) if isinstance(type, np.dtype) else type
        type = getattr(type, "literal_type", type) if isinstance(type, Type) else type
        return isinstance(type, ScalarType | ComplexType) and type in known

    return _family(name, make, includes)


def _tuples(name: str, make: Callable[..., Type], *, named: bool, uniform: bool) -> TypeFamily:
    def includes(type: object) -> bool:
        if not isinstance(type, TupleType) or named != hasattr(type.named, "_fields"):
            return False
        return uniform == (len(set(type.items)) == 1)

    return _family(name, make, includes)


def _texts(name: str, kind: Literal["S", "U"]) -> TypeFamily:
    def make(count: int) -> Type:
        """Return the type of a string that is stored in `count` characters."""
        return constructors.from_dtype(np.dtype((kind, count)))

    return _family(name, make, lambda type: isinstance(type, TextType) and type.kind == kind)


def _times(name: str, kind: Literal["M", "m"]) -> TypeFamily:
    def make(unit: str) -> Type:
        """Return the type of a time that is counted in a unit such as "s" or "D"."""
        return constructors.from_dtype(TimeType(kind, unit).dtype)

    return _family(name, make, lambda type: isinstance(type, TimeType) and type.kind == kind)


_COMPLEXES = scalars.complex64, scalars.complex128

Boolean = _numbers("Boolean", [scalars.boolean])
Integer = _numbers("Integer", scalars.INTEGERS)
Float = _numbers("Float", scalars.FLOATS)
Complex = _numbers("Complex", _COMPLEXES)
Number = _numbers("Number", (*scalars.INTEGERS, *scalars.FLOATS, *_COMPLEXES))
Array = _family("Array", constructors.array_of, lambda type: isinstance(type, ArrayType))
CPointer = _family(
    "CPointer", constructors.pointer_to, lambda type: isinstance(type, PointerType) and type.dtype is not None
)
Record = _family("Record", constructors.from_dtype, lambda type: isinstance(type, RecordType))
Tuple = _tuples("Tuple", constructors.tuple_of, named=False, uniform=False)
UniTuple = _tuples("UniTuple", constructors.uniform_tuple_of, named=False, uniform=True)
NamedTuple = _tuples("NamedTuple", constructors.named_tuple_of, named=True, uniform=False)
NamedUniTuple = _tuples("NamedUniTuple", constructors.named_uniform_tuple_of, named=True, uniform=True)
CharSeq = _texts("CharSeq", "S")
UnicodeCharSeq = _texts("UnicodeCharSeq", "U")
NPDatetime = _times("NPDatetime", "M")
NPTimedelta = _times("NPTimedelta", "m")
