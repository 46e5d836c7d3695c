"""Items that are made of other items and never lie in memory: slices, ranges, enum members and so on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

from lanewise._language.items import Composite, Item
from lanewise._types.base import Type


@dataclass(frozen=True, repr=False)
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


@dataclass(frozen=True, repr=False)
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


class Formatted(Bundle):
    """The pieces of an f-string."""


class Optional(Bundle):
    """An item or `None`. The parts are a bool that says whether there is an item, and that item."""
