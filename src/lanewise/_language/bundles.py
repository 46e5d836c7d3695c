"""Items that are made of other items: structs, slices, enum members and so on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self, cast

from lanewise._ir.nodes import Value
from lanewise._language.items import Array, Composite, Item, Scalar
from lanewise._types.base import Type, by_value
from lanewise._types.compounds import PointerType
from lanewise._types.structs import StructType, StructValue


@by_value
class BundleType(Type):
    """The type of a `Bundle`."""

    name: str
    parts: tuple[Type, ...]
    tag: Hashable

    def __str__(self) -> str:
        if isinstance(self.tag, type):
            return self.tag.__name__
        if self.name == "optional":
            return f"{self.parts[1]} or None"
        return f"{self.name}({', '.join(map(str, self.parts))})"


@by_value
class Bundle(Composite):
    """The base of these items. Where paths meet, two of one class and one `tag` join part by part."""

    parts: tuple[Item, ...]
    tag: Hashable = None

    @property
    def type(self) -> BundleType:
        return BundleType(self.__class__.__name__.lower(), tuple(part.type for part in self.parts), self.tag)

    def children(self) -> tuple[Item, ...]:
        return self.parts

    def with_children(self, children: tuple[Item, ...]) -> Self:
        return replace(self, parts=children)


class Slice(Bundle):
    """Start, stop and step: each an integer or `NONE`."""


class EnumMember(Bundle):
    """A member of the enum class `tag`. The one part is its value."""


class Instance(Bundle):
    """The built-in value of an instance of the subclass `tag`, then the names of its own attributes."""


class Struct(Bundle):
    """An instance of the struct `tag`. The parts are its fields."""

    @property
    def type(self) -> Any:
        return self.struct_type

    @property
    def struct_type(self) -> StructType:
        return StructType(cast(type[StructValue], self.tag))


class Element(Bundle):
    """What `self` holds in a method that was called on a struct in memory: its view, which has no axes."""

    @property
    def view(self) -> Array:
        return cast(Array, self.parts[0])


class Pointer(Bundle):
    """The parts are an array with one axis, of all that the pointer may reach, and its index there."""

    @classmethod
    def into(cls, memory: Array, index: Value, type: PointerType) -> Self:
        return cls((memory, Scalar(index)), PointerType(type.dtype))

    @property
    def type(self) -> Any:
        return self.tag

    @property
    def memory(self) -> Array:
        return cast(Array, self.parts[0])

    @property
    def index(self) -> Value:
        return self.parts[1].leaves()[0]


class Changed(Bundle):
    """What a method that has changed its struct gives: its own result, and then the changed struct."""


class Returned(Bundle):
    """A function's result, and then the `nonlocal` variables that it hands back. The tag has their names."""


class Invocable(Bundle):
    """A function that depends on values that are known only at run time."""


class Choice(Invocable):
    """One of several functions. The parts are the position of the chosen one, and then all of them."""


class Formatted(Bundle):
    """The pieces of an f-string."""


class Specified(Bundle):
    """A field of an f-string. The tag is its format specification."""


class Optional(Bundle):
    """An item or `None`. The parts are a bool that says whether there is an item, and that item."""
