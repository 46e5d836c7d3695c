"""Arguments of the user's subclasses. A launch wraps each in a tuple, whose class remembers the subclass."""

from __future__ import annotations

import enum
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from lanewise._types.classes import defines, is_users, own_attributes

_BUILT_IN = (tuple, int, float, complex, np.number)


class Wrapped(tuple[Any]):
    """Holds the built-in value of an instance, which the rest of a launch treats like any other."""

    __slots__ = ()
    cls: ClassVar[type]
    attributes: ClassVar[tuple[str, ...]]


def needs_wrapping(value: object) -> bool:
    """Return whether a value has a subclass or attributes that the type of its built-in value would lose."""
    cls: Any = type(value)
    kind = _kind(cls) if issubclass(cls, _BUILT_IN) else "never"  # the cache keeps no other class alive
    return kind == "always" or (kind == "with attributes" and bool(own_attributes(value)))


def wrapped(instance: object, held: object) -> Wrapped:
    cls: Any = type(instance)
    return _wrapper(cls, own_attributes(instance))((held,))


@lru_cache(maxsize=256)
def _kind(cls: type) -> str:
    if not is_users(cls) or issubclass(cls, enum.Enum):
        return "never"
    if issubclass(cls, tuple):
        return "always" if defines(cls, "__iter__", "__len__", "__getattr__") else "with attributes"
    return "always"


@lru_cache(maxsize=256)
def _wrapper(cls: type, attributes: tuple[str, ...]) -> type[Wrapped]:
    members = {"__slots__": (), "__module__": __name__, "cls": cls, "attributes": attributes}
    return type("Wrapped", (Wrapped,), members)
