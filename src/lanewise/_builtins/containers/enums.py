"""Members of enums. Those that are numbers or strings too reach most operators as these."""

from __future__ import annotations

import enum
import operator
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from lanewise._builtins.numbers.comparisons import any_of, truth
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Value
from lanewise._language.builder import KernelBuilder, reading
from lanewise._language.bundles import EnumMember, Optional
from lanewise._language.constants import integer, item_of
from lanewise._language.items import Item, Scalar, Static
from lanewise._language.joins import choose, common, type_key
from lanewise._language.objects import known_member, python_value
from lanewise._language.optionals import underlying
from lanewise._language.registry import DECLINED, call, convert, rule, try_call
from lanewise._types.classes import MISSING, defines, own_attributes
from lanewise._types.scalars import int64, uint64
from lanewise.errors import TypingError

_MIXED_IN = (int, float, complex, str, bytes, tuple)
_BITWISE = operator.and_, operator.or_, operator.xor
FLAG_OPERATORS = {*_BITWISE, operator.invert, operator.inv, operator.contains}


def is_flag(item: Item) -> bool:
    return isinstance(item, EnumMember) and issubclass(_family(item), enum.Flag)


def _family(member: EnumMember) -> Any:
    return member.tag


def _is(build: Builder, left: EnumMember, right: EnumMember) -> Value:
    if type_key(left) == type_key(right) and left.leaves() == right.leaves():
        return TRUE  # even if the value is a NaN
    return truth(build, call(build, operator.eq, *map(underlying, (left.parts[0], right.parts[0]))))


def _as_value(member: EnumMember) -> Item:
    """Return the number or string that a member is, besides being a member."""
    if (value := underlying(member)) is member:
        raise TypingError(
            f"the members of `{member.type}` differ from their `.value`, so kernels cannot compute with them",
            hint="use `.value`, or compare with another member",
        )
    return value


@rule(operator.eq, EnumMember, Item)
@rule(operator.eq, Item, EnumMember)
def _equal(build: Builder, left: Item, right: Item) -> Item:
    if isinstance(left, Optional) or isinstance(right, Optional):
        return DECLINED
    if isinstance(left, EnumMember) and isinstance(right, EnumMember) and left.tag is right.tag:
        return Scalar(_is(build, left, right))
    if any(isinstance(one, EnumMember) and not issubclass(_family(one), _MIXED_IN) for one in (left, right)):
        return Scalar(FALSE)
    values = (_as_value(one) if isinstance(one, EnumMember) else one for one in (left, right))
    return call(build, operator.eq, *values)


@rule(operator.ne, EnumMember, Item)
@rule(operator.ne, Item, EnumMember)
def _unequal(build: Builder, left: Item, right: Item) -> Item:
    return call(build, operator.not_, _equal(build, left, right))


@rule(operator.truth, EnumMember)
def _truth(build: Builder, member: EnumMember) -> Item:
    if is_flag(member):
        return Scalar(truth(build, member.parts[0]))
    return Scalar(truth(build, _as_value(member)) if issubclass(_family(member), _MIXED_IN) else TRUE)


def is_stored_on_members(member: EnumMember, name: str) -> bool:
    return name != "_value_" and any(name in own_attributes(one) for one in _family(member))


@rule(getattr, EnumMember, Static)
def _attribute(build: KernelBuilder, member: EnumMember, attribute: Static) -> Item:
    name = "_name_" if attribute.value == "name" else str(attribute.value)
    if name in ("value", "_value_"):
        return member.parts[0]
    if not is_stored_on_members(member, name):
        return DECLINED if underlying(member) is member else _of_value(build, member, attribute)
    known = known_member(member)
    members = list(_family(member)) if known is None else [known]
    if (known is None and is_flag(member)) or not all(name in own_attributes(one) for one in members):
        return DECLINED
    *others, result = (item_of(build, reading(build, getattr, one, name), name) for one in members)
    for one, item in zip(members, others, strict=False):
        result = choose(build, truth(build, _equal(build, member, item_of(build, one))), item, result)
    return result


def _of_value(build: Builder, member: EnumMember, name: Static) -> Item:
    value = underlying(member)
    if isinstance(value, Static) and hasattr(value.value, str(name.value)):
        return item_of(build, getattr(value.value, str(name.value)))
    return try_call(build, getattr, value, name) or DECLINED


@rule(operator.getitem, Static, Static)
def _by_name(build: Builder, family: Static, name: Static) -> Item:
    if not isinstance(family.value, enum.EnumType):
        return DECLINED
    members: Any = family.value.__members__
    if not isinstance(name.value, str) or name.value not in members:
        raise TypingError(f"`{family.type}` has no member `{name.value}`")
    return item_of(build, members[name.value])


@rule(operator.call, Static, (Scalar, Static, EnumMember))
def _by_value(build: Builder, callee: Static, value: Item) -> Item:
    family: Any = callee.value
    if not isinstance(family, enum.EnumType):
        return DECLINED
    if isinstance(value, EnumMember) and value.tag is family:
        return value
    if (known := python_value(value)) is not MISSING:
        with suppress(ValueError):  # which is raised below, if a thread gets here
            return item_of(build, callee.value(known))  # type: ignore[operator]
    elif defines(family, "_missing_"):
        raise TypingError(
            f"`{callee.type}` defines `_missing_`, so it takes only a constant",
            hint="choose the member with `if`",
        )
    if not isinstance(value, Scalar):
        raise TypingError(f"`{callee.type}` has no member with this value")
    if issubclass(family, enum.Flag):
        return _flag(build, family, value) if not value.type.is_float else DECLINED
    members: Any = family
    values = [item_of(build, member._value_) for member in members]
    matches = (truth(build, call(build, operator.eq, value, one)) for one in values)
    build.check(any_of(build, matches), ValueError, value.value, f" is no `{callee.type}`")
    return EnumMember((convert(build, value, common(values).type) if values else value,), members)


def _flag(build: Builder, family: Any, number: Scalar) -> Item:
    """Return the flag for an integer, under the class's rule for bits that have no name."""
    op, value = build.op, build.cast(number.value, uint64 if number.type is uint64 else int64)
    named = reduce(operator.or_, (member._value_ for member in family.__members__.values()), 0)
    if family._boundary_ is enum.CONFORM:
        value = op("and", value, named)
    elif family._boundary_ is not enum.KEEP:
        fits = op("eq", op("and", value, named), value)
        build.check(fits, ValueError, value, f" is no `{family.__name__}`")
    elif value.type.signed:  # Python keeps the low bits of a negative number
        width = op("sub", 64, op("leading_zeros", op("neg", value)))
        count = integer(named.bit_length()).value
        width = op("select", op("lt", value, -(1 << min(named.bit_length(), 63))), width, count)
        value = op("select", op("lt", value, 0), op("add", value, op("shl", 1, width)), value)
    return EnumMember((Scalar(value),), family)


def _combine(key: Any, build: Builder, left: Item, right: Item) -> Item:
    flags = [one for one in (left, right) if isinstance(one, EnumMember) and is_flag(one)]
    if len(flags) == 2 and flags[0].tag is flags[1].tag:
        return EnumMember((call(build, key, flags[0].parts[0], flags[1].parts[0]),), flags[0].tag)
    operands = underlying(left), underlying(right)
    result = None if any(isinstance(one, EnumMember) for one in operands) else try_call(build, key, *operands)
    if flags and isinstance(result, Scalar) and not (isinstance(left, EnumMember) and not is_flag(left)):
        return _flag(build, flags[0].tag, result)
    return result or DECLINED


for _key in _BITWISE:
    rule(_key, EnumMember, Item)(partial(_combine, _key))
    rule(_key, Item, EnumMember)(partial(_combine, _key))


@rule(operator.invert, EnumMember)
@rule(operator.inv, EnumMember)
def _invert(build: Builder, member: EnumMember) -> Item:
    if not is_flag(member):
        return DECLINED
    if (known := known_member(member)) is not None:
        return item_of(build, operator.invert(known))  # type: ignore[arg-type]
    family, inverted = _family(member), Scalar(build.op("not", member.leaves()[0]))
    if family._boundary_ in (enum.KEEP, enum.EJECT):
        return _flag(build, family, inverted)
    return EnumMember((Scalar(build.op("and", inverted.value, (~family(0))._value_)),), family)


@rule(operator.contains, EnumMember, EnumMember)
def _contains(build: Builder, whole: EnumMember, part: EnumMember) -> Item:
    if not is_flag(whole) or whole.tag is not part.tag:
        return DECLINED
    return _equal(build, _combine(operator.and_, build, whole, part), part)
