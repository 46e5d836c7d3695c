"""Arguments that hold arrays inside tuples, lists, dicts and structs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lanewise._types.structs import StructValue


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def _children(tree: Any) -> dict[Any, Any]:
    """Return the parts of a container by their keys, if there is an array somewhere in it."""
    parts: dict[Any, Any] = {}
    if isinstance(tree, StructValue):
        parts = {field.name: getattr(tree, field.name) for field in tree._lanewise_fields}
    elif isinstance(tree, tuple | list | dict):
        parts = dict(tree if isinstance(tree, dict) else enumerate(tree))
    return parts if any(_is_array(each) or _children(each) for each in parts.values()) else {}


def leaves(tree: Any) -> list[Any]:
    """Return the arrays in a container, and whatever else lies beside them."""
    return all_leaves(parts.values()) if (parts := _children(tree)) else [tree]


def all_leaves(arguments: Iterable[Any]) -> list[Any]:
    return [leaf for each in arguments for leaf in leaves(each)]


def positions(arguments: Iterable[Any]) -> list[int]:
    """Return the position of the argument that each of `all_leaves` comes from."""
    return [position for position, each in enumerate(arguments) for _ in leaves(each)]


def rebuilt(tree: Any, new: Iterator[Any]) -> Any:
    """Return a like container with other leaves."""
    return emptied(tree, keeps_structs=True)(new)


def emptied(tree: Any, keeps_structs: bool = False) -> Callable[[Iterator[Any]], Any]:
    """Return a function that makes a like container from leaves, and has no hold on the old ones.

    A struct's fields cannot hold None, so a dict may take its place.
    """
    cls, forms = type(tree), {key: emptied(each, keeps_structs) for key, each in _children(tree).items()}

    def filled(new: Iterator[Any]) -> Any:
        parts = {key: form(new) for key, form in forms.items()}
        if issubclass(cls, StructValue | dict):
            return cls(**parts) if keeps_structs and not issubclass(cls, dict) else parts
        return getattr(cls, "_make", cls)(parts.values())

    return filled if forms else next


def matching(tree: Any, other: Any) -> Iterator[Any]:
    """Yield the part of `other` for each leaf of `tree`. None stands for all the leaves below it."""
    if not (parts := _children(tree)):
        yield other
        return
    given = dict.fromkeys(parts) if other is None else other if isinstance(other, dict) else _children(other)
    if not given and isinstance(other, tuple | list):
        given = dict(enumerate(other))
    if given.keys() != parts.keys():
        raise TypeError(f"the tangent of a `{type(tree).__name__}` needs the same items: {list(parts)}")
    for key, each in parts.items():
        yield from matching(each, given[key])
