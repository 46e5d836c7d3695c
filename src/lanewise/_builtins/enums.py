"""Members of enums. Those of an `IntEnum` reach operators as plain integers."""

from __future__ import annotations

import enum
import operator
from typing import Any

from lanewise._builtins.bundles import Member
from lanewise._builtins.comparisons import any_of, truth
from lanewise._builtins.constants import item_of
from lanewise._builtins.items import Item, Scalar, Static
from lanewise._builtins.registry import DECLINED, call, convert, rule
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise.errors import TypingError


def known_member(build: Builder, member: Member) -> enum.Enum | None:
    """Return the member that an item is, if that is known while compiling."""
    family: Any = member.tag
    known = (one for one in family if _equal(build, member, item_of(build, one)).leaves() == (TRUE,))
    return next(known, None)


@rule(operator.eq, Member, Item)
@rule(operator.eq, Item, Member)
def _equal(build: Builder, left: Item, right: Item) -> Item:
    if isinstance(left, Member) and isinstance(right, Member) and left.tag is right.tag:
        return call(build, operator.eq, left.parts[0], right.parts[0])
    return Scalar(FALSE)


@rule(operator.ne, Member, Item)
@rule(operator.ne, Item, Member)
def _unequal(build: Builder, left: Item, right: Item) -> Item:
    return call(build, operator.not_, _equal(build, left, right))


@rule(operator.truth, Member)
def _truth(build: Builder, member: Member) -> Item:
    by_value = isinstance(member.tag, type) and issubclass(member.tag, int | enum.Flag)
    return Scalar(truth(build, member.parts[0]) if by_value else TRUE)


@rule(getattr, Member, Static)
def _attribute(build: Builder, member: Member, name: Static) -> Item:
    if name.value == "name" and (known := known_member(build, member)) is not None:
        return Static(known.name)
    return member.parts[0] if name.value == "value" else DECLINED


@rule(operator.getitem, Static, Static)
def _by_name(build: Builder, family: Static, name: Static) -> Item:
    if not isinstance(family.value, enum.EnumType):
        return DECLINED
    members: Any = family.value.__members__
    if not isinstance(name.value, str) or name.value not in members:
        raise TypingError(f"`{family.type}` has no member `{name.value}`")
    return item_of(build, members[name.value])


@rule(operator.call, Static, Scalar)
def _by_value(build: Builder, family: Static, value: Scalar) -> Item:
    if not isinstance(family.value, enum.EnumType):
        return DECLINED
    members: Any = family.value
    values = [item_of(build, member.value) for member in members]
    matches = (truth(build, call(build, operator.eq, value, known)) for known in values)
    build.check(any_of(build, matches), ValueError, value.value, f" is no `{family.type}`")
    return Member((convert(build, value, values[0].type) if values else value,), members)
