"""Items that stand for another item: one that may be `None`, and an instance of a subclass."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from lanewise._builtins.bundles import Instance, Member, Optional
from lanewise._builtins.items import NONE, Item, Scalar, Static, Tuple
from lanewise._builtins.registry import DECLINED, call, convert, rule
from lanewise._ir.builder import FALSE, Builder
from lanewise._types.base import Type
from lanewise._types.classes import built_in_value


def is_none(item: Item) -> bool:
    return isinstance(item, Static) and item.value is None


def underlying(item: Item) -> Item:
    """Return the built-in value of an instance of a subclass, such as the integer of an `IntEnum`."""
    if isinstance(item, Instance) or (isinstance(item, Member) and _members_are_values(item.tag)):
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
    """Return an item as an operator or a builtin sees it."""
    if isinstance(item, Optional):
        item = present(build, item)
    return _without_subclasses(item)


def _without_subclasses(item: Item) -> Item:
    item = underlying(item)
    return (
        replace(item, items=tuple(map(_without_subclasses, item.items))) if isinstance(item, Tuple) else item
    )


@rule(convert, (Optional, Member, Instance), Static)
def _convert(build: Builder, item: Item, target: Static) -> Item:
    settled = plain(build, item)
    return (
        DECLINED
        if settled is item or not isinstance(target.value, Type)
        else convert(build, settled, target.value)
    )


@rule(operator.truth, Optional)
def _truth(build: Builder, item: Optional) -> Item:
    flag, held = item.parts
    return Scalar(
        *build.branch(flag.leaves()[0], lambda: call(build, operator.truth, held).leaves(), lambda: [FALSE])
    )


@rule(operator.truth, Instance)
def _truth_of_instance(build: Builder, item: Instance) -> Item:
    return call(build, operator.truth, underlying(item))


@rule(operator.eq, Optional, Item)
def _equal(build: Builder, item: Optional, other: Item) -> Item:
    """Tuples compare their items with this. Elsewhere an operand must hold something."""
    flag, held = item.parts
    if_held, if_none = (
        call(build, operator.eq, _without_subclasses(case), other).leaves()[0] for case in (held, NONE)
    )
    return Scalar(build.op("select", flag.leaves()[0], if_held, if_none))


rule(operator.eq, Item, Optional)(lambda build, other, item: _equal(build, item, other))
