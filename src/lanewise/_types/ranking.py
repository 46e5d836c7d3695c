"""The order in which a function's signatures suit the types of some arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from lanewise._types.base import ArrayType, ElementType, Type
from lanewise._types.compounds import (
    InstanceType,
    MatrixType,
    PointerType,
    StaticType,
    TupleType,
    VectorType,
    WeakType,
)
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, int64, uint64
from lanewise._types.structs import StructType, StructValue

Types: TypeAlias = tuple[Type, ...]
_Casting: TypeAlias = Literal["no", "safe"]

_UFUNC_ROUNDS: tuple[tuple[_Casting, bool], ...] = ("no", False), ("no", True), ("safe", True)
_UNITS = ("generic", "Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as")


class Harshness(IntEnum):
    """What a conversion does to a value, from the mildest up. The first four are Numba's ranks."""

    EXACT = 0
    WIDENS = 1  # within one kind of number
    SAFE = 2
    NARROWS = 3
    FORCED = 4  # drops a fraction or changes what the value is; a call may do this, and a launch may not


class _Distance(NamedTuple):
    """How far a type is from a declared one. `size` only breaks ties."""

    harshness: Harshness
    changes_kind: bool = False
    size: int = 0


def ranked(given: Types, candidates: Sequence[Types]) -> list[int]:
    """Return the places of the candidates, the best first. The harshest conversions count the most."""

    def rank(place: int) -> tuple[list[Harshness], int, int]:
        distances = [_distance(*pair) for pair in paired(given, candidates[place])]
        return (
            sorted(filter(None, (distance.harshness for distance in distances)), reverse=True),
            sum(distance.changes_kind for distance in distances),
            sum(distance.size for distance in distances),
        )

    return sorted(range(len(candidates)), key=rank)


def ufunc_loop(given: Types, candidates: Sequence[Types]) -> int | None:
    """Return the place of the loop that NumPy would pick: an exact one, or else the first that is safe.

    A weak number suits any loop of its own kind or a higher one.
    """
    for casting, yields in _UFUNC_ROUNDS:
        for place, candidate in enumerate(candidates):
            if len(given) == len(candidate) and all(
                _can_cast(held(type), declared, casting) or (yields and _gives_way(type, declared))
                for type, declared in zip(given, candidate, strict=True)
            ):
                return place
    return None


def harshness(given: Type, declared: Type) -> Harshness:
    return _distance(given, declared).harshness


def paired(given: Types, declared: Types) -> Iterator[tuple[Type, Type]]:
    """Yield each type with the one that is declared for it. Tuples of one length go item by item."""
    if len(given) != len(declared):
        yield TupleType(given), TupleType(declared)
        return
    for type, wanted in zip(map(passed, given), map(passed, declared), strict=True):
        if isinstance(type, TupleType) and isinstance(wanted, TupleType) and _struct(type) is _struct(wanted):
            yield from paired(type.items, wanted.items)
        else:
            yield type, wanted


def held(type: Type) -> Type:
    """Return the type of the value that an argument passes."""
    return held(type.held) if isinstance(type, WeakType | InstanceType) else type


def passed(type: Type) -> Type:
    """As `held`, but a struct is the tuple of its fields."""
    inner = held(type)
    if isinstance(type, InstanceType) and isinstance(inner, TupleType) and issubclass(type.cls, StructValue):
        return TupleType(inner.items, type.cls)
    return inner.as_tuple if isinstance(inner, StructType) else inner


def _struct(type: TupleType) -> object:
    return type.named if issubclass(type.named or tuple, StructValue) else None


def _distance(given: Type, declared: Type) -> _Distance:
    given = held(given)
    if given == declared:
        return _Distance(Harshness.EXACT)
    if isinstance(given, StaticType) and isinstance(given.value, int):  # a member of an `IntEnum`
        return _distance(int64, declared)
    if isinstance(given, ScalarType | ComplexType) and isinstance(declared, ScalarType | ComplexType):
        return _between_numbers(given, declared)
    if isinstance(given, TimeType) and isinstance(declared, TimeType) and _can_cast(given, declared, "safe"):
        return _Distance(Harshness.WIDENS, size=_UNITS.index(np.datetime_data(declared.dtype)[0]))
    if isinstance(declared, PointerType) and isinstance(given, PointerType | ArrayType):
        if given.dtype == declared.dtype or None in (given.dtype, declared.dtype):
            return _Distance(Harshness.SAFE, given.dtype != declared.dtype, size=2)
    elif isinstance(declared, PointerType) and given in (int64, uint64):  # an address
        return _Distance(Harshness.NARROWS, True)
    if isinstance(given, VectorType | MatrixType) and isinstance(declared, VectorType | MatrixType):
        between_bases = _between_numbers(given.base, declared.base)
        return _Distance(Harshness.FORCED, between_bases.harshness > Harshness.SAFE, between_bases.size)
    if isinstance(given, ArrayType) and isinstance(declared, ArrayType):
        has_layout = declared.layout in ("A", given.layout) or (given.ndim < 2 and given.layout != "A")
        if (given.dtype, given.ndim) == (declared.dtype, declared.ndim) and has_layout:
            return _Distance(Harshness.SAFE, size=given.layout != declared.layout)
    return _Distance(Harshness.FORCED)


def _between_numbers(given: ScalarType | ComplexType, declared: ScalarType | ComplexType) -> _Distance:
    if _kind_order(given) > max(_kind_order(declared), 1):
        harshness = Harshness.FORCED
    elif not np.can_cast(given.dtype, declared.dtype):
        harshness = Harshness.NARROWS
    else:
        harshness = Harshness.WIDENS if _kind(given) == _kind(declared) else Harshness.SAFE
    return _Distance(
        harshness, _kind_order(given) != _kind_order(declared), abs(declared.itemsize - given.itemsize)
    )


def _can_cast(given: Type, declared: Type, casting: _Casting) -> bool:
    return (
        isinstance(given, ElementType)
        and isinstance(declared, ElementType)
        and np.can_cast(given.dtype, declared.dtype, casting)
    )


def _gives_way(given: Type, declared: Type) -> bool:
    """Return whether a weak number can take a declared type, which is of its own kind or a higher one."""
    number = held(given)
    return (
        isinstance(given, WeakType)
        and isinstance(number, ScalarType | ComplexType)
        and isinstance(declared, ScalarType | ComplexType)
        and _kind_order(number) <= _kind_order(declared)
    )


def _kind(type: ScalarType | ComplexType) -> str:
    return type.kind if isinstance(type, ScalarType) else "complex"


def _kind_order(type: ScalarType | ComplexType) -> int:
    return {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}[_kind(type)]
