"""Items that stand for another item: one that may be `None`, and a member of an `IntEnum`."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import TypeGuard

from lanewise._builtins.bundles import Member, Optional
from lanewise._builtins.items import Item, Scalar, Static, Tuple
from lanewise._builtins.registry import DECLINED, call, convert, rule
from lanewise._ir.builder import FALSE, Builder
from lanewise._types.base import Type


def is_none(item: Item) -> bool:
    return isinstance(item, Static) and item.value is None


def is_plain_integer(item: Item) -> TypeGuard[Member]:
    """Return whether an item is an enum member that Python also takes as an `int`."""
    return isinstance(item, Member) and isinstance(item.tag, type) and issubclass(item.tag, int)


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
    return _without_members(item)


def _without_members(item: Item) -> Item:
    if isinstance(item, Tuple):
        return replace(item, items=tuple(map(_without_members, item.items)))
    return item.parts[0] if is_plain_integer(item) else item


@rule(convert, (Optional, Member), Static)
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
