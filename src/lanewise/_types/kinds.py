"""The types and classes of types that only the choosers of overloads meet, under Numba's names.

Each class takes the same arguments as Numba's of that name.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from lanewise._types import scalars
from lanewise._types.base import ArrayType, Type
from lanewise._types.classes import fields_of
from lanewise._types.compounds import StaticType, TupleType, none
from lanewise._types.families import Array, UniTuple, family


@dataclass(frozen=True, repr=False)
class Kind(Type):
    """The base of the types that are defined here."""

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments()))})"

    def _arguments(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True, repr=False)
class Literal(Kind):
    """The type of one constant. It has the attributes of `literal_type` too."""

    literal_value: Any

    @property
    def literal_type(self) -> Type:
        if isinstance(self.literal_value, str):
            return unicode_type
        if isinstance(self.literal_value, bool):
            return scalars.boolean
        return scalars.int64 if self.literal_value <= scalars.int64.maxval else scalars.uint64

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "literal_")):
            raise AttributeError(name)
        return getattr(self.literal_type, name)


class IntegerLiteral(Literal):
    """The type of one integer."""


class BooleanLiteral(Literal):
    """The type of `True` or of `False`."""


class StringLiteral(Literal):
    """The type of one string."""


@dataclass(frozen=True, repr=False)
class UnicodeType(Kind):
    """The type of all strings."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Omitted(Kind):
    """Choosers test for this, but never get it: a parameter that is left out has its default value."""

    value: Any


@dataclass(frozen=True, repr=False)
class Optional(Kind):
    """The type of what may be `None`."""

    type: Any


@dataclass(frozen=True, repr=False)
class TypeRef(Kind):
    """The type of a type that is passed as an argument."""

    instance_type: Any


@dataclass(frozen=True, repr=False)
class NumberClass(Kind):
    """The type of a number type, such as `np.float32`, that is passed as an argument."""

    instance_type: Any

    @property
    def dtype(self) -> Any:
        return self.instance_type


@dataclass(frozen=True, repr=False)
class DType(Kind):
    """The type of a dtype, such as `a.dtype`."""

    dtype: Any


@dataclass(frozen=True, repr=False)
class EnumMember(Kind):
    """The type of the members of an enum, whose values have the type `dtype`."""

    instance_class: type
    dtype: Any


class IntEnumMember(EnumMember):
    """The type of the members of an `IntEnum`."""


@dataclass(frozen=True, repr=False)
class SliceType(Kind):
    """The type of a slice of two or three members."""

    name: str
    members: int

    @property
    def has_step(self) -> bool:
        return self.members == 3


@dataclass(frozen=True, repr=False)
class RangeType(Kind):
    """The type of a `range` whose items have the type `dtype`."""

    dtype: Any


@dataclass(frozen=True, repr=False)
class Function(Kind):
    """The type of one function."""

    key: Any


def literal(value: object) -> Literal:
    """Return the type that has only this integer, bool or string."""
    for cls, kind in ((bool, BooleanLiteral), (int, IntegerLiteral), (str, StringLiteral)):
        if isinstance(value, cls):
            return kind(value)
    raise TypeError(f"a literal is an integer, a bool or a string, not `{type(value).__name__}`")


def unliteral(type: Any) -> Any:
    """Return a type without the literals in it."""
    if isinstance(type, TupleType):
        return TupleType(tuple(map(unliteral, type.items)), type.named)
    return getattr(type, "literal_type", type)


def _is_tuple(type: object, named: bool) -> bool:
    return isinstance(type, TupleType) and named == bool(fields_of(type.named))


unicode_type = string = UnicodeType("unicode_type")
Callable = Dispatcher = Function
Buffer = ArrayCompatible = Array

NoneType = family("NoneType", lambda type: isinstance(type, StaticType) and type == none)
DTypeSpec = family("DTypeSpec", lambda type: isinstance(type, DType | NumberClass))
BaseTuple = family("BaseTuple", lambda type: isinstance(type, TupleType))
BaseAnonymousTuple = family("BaseAnonymousTuple", lambda type: _is_tuple(type, named=False))
BaseNamedTuple = family("BaseNamedTuple", lambda type: _is_tuple(type, named=True))
List = family("List", lambda type: isinstance(type, TupleType) and type.named is list)
Sequence = family("Sequence", lambda type: isinstance(type, (UniTuple, List)))
IterableType = family("IterableType", lambda type: isinstance(type, (ArrayType, RangeType, Sequence)))

signed_domain = frozenset(type for type in scalars.INTEGERS if type.signed)
integer_domain = frozenset(scalars.INTEGERS)
unsigned_domain = integer_domain - signed_domain
real_domain = frozenset((scalars.float32, scalars.float64))
complex_domain = frozenset((scalars.complex64, scalars.complex128))
number_domain = integer_domain | real_domain | complex_domain
