"""Items that stand for another item: one that may be `None`, and an instance of a subclass."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from lanewise._ir.builder import Builder
from lanewise._language.bundles import EnumMember, Instance, Optional
from lanewise._language.constants import item_of
from lanewise._language.intrinsic import Axes
from lanewise._language.items import Item, Static, Tuple
from lanewise._types.classes import built_in_value


def is_none(item: Item) -> bool:
    return isinstance(item, Static) and item.value is None


def underlying(item: Item) -> Item:
    """Return the built-in value of an instance of a subclass, such as the integer of an `IntEnum`."""
    if isinstance(item, Instance) or (isinstance(item, EnumMember) and _members_are_values(item.tag)):
        return underlying(item.parts[0])
    return item


@lru_cache(maxsize=256)
def _members_are_values(family: Any) -> bool:
    """An enum's `__new__` may give a member another `value` than the number or string that it is."""
    members = family.__members__.values()
    if issubclass(family, str):
        return all(str.__eq__(one, one._value_) is True for one in members)
    if issubclass(family, bytes):
        return all(bytes.__eq__(one, one._value_) is True for one in members)
    is_mixed = issubclass(family, int | float | complex | tuple)
    return is_mixed and all(built_in_value(one) == one._value_ for one in members)


def unwrapped(item: Item) -> Item:
    """Return what an optional item holds, with no check. Any other item stands for itself."""
    return item.parts[1] if isinstance(item, Optional) else item


def present(build: Builder, item: Item) -> Item:
    """Return what an optional item holds, after checking that it holds something."""
    if not isinstance(item, Optional):
        return item
    flag, held = item.parts
    build.check(
        flag.leaves()[0], TypeError, f"expected `{held.type}`, but this is None or was never assigned"
    )
    return held


def plain(build: Builder, item: Item) -> Item:
    """Return an item as a rule sees it: checked to be no `None`, and without the user's subclasses."""
    return without_subclasses(with_axes_read(build, present(build, item)))


def with_axes_read(build: Builder, item: Item) -> Item:
    """Turn `cuda.threadIdx` and its kin into tuples. Until it is used as one, no axis of it is read."""
    if isinstance(item, Static) and isinstance(item.value, Axes):
        return item_of(build, (item.value.x, item.value.y, item.value.z))
    return item


def without_subclasses(item: Item) -> Item:
    """Apply `underlying` to an item, and to the items of a tuple."""
    item = underlying(item)
    return (
        replace(item, items=tuple(map(without_subclasses, item.items))) if isinstance(item, Tuple) else item
    )
