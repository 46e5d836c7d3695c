"""Items that are made of other items and never lie in memory: slices, ranges, enum members and so on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

from lanewise._language.items import Composite, Item
from lanewise._types.base import Type


@dataclass(frozen=True, repr=False)
class BundleType(Type):
    name: str
    parts: tuple[Type, ...]
    tag: Hashable

    def __str__(self) -> str:
        if isinstance(self.tag, type):
            return self.tag.__name__
        if self.name == "optional":
            return f"{self.parts[1]} or None"
        return f"{self.name}({', '.join(map(str, self.parts))})"


@dataclass(frozen=True)
class Bundle(Composite):
    """Two bundles of one class and one tag join part by part."""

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


class Member(Bundle):
    """The value of a member of the enum class `tag`."""


class Instance(Bundle):
    """The built-in value of an instance of the subclass `tag`, then the names of its own attributes."""


class Formatted(Bundle):
    """The pieces of an f-string."""


class Optional(Bundle):
    """A bool, and the item that stands here if it is true. Otherwise `None` does."""
