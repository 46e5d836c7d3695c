"""Building structs, and reading and replacing their fields."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar

from lanewise._builtins.numbers.conversions import named_type
from lanewise._forks import IMPORTING
from lanewise._ir.builder import FALSE, Builder
from lanewise._language.bundles import EnumMember, Struct
from lanewise._language.constants import item_of
from lanewise._language.items import Item, Record, Scalar, Static, Tuple
from lanewise._language.registry import DECLINED, Method, call, convert, rule
from lanewise._language.weak import with_weakness
from lanewise._types.structs import Field, StructType
from lanewise.errors import TypingError

_T = TypeVar("_T")


def _for_field(build: Builder, owner: StructType, field: Field, value: Item) -> Item:
    """Convert a value to the type of a field."""
    try:
        if field.family is None:
            return with_weakness(convert(build, value, field.type), False)
        member = call(build, operator.call, Static(field.family), value)
        return EnumMember((convert(build, member.children()[0], field.type),), field.family)
    except TypingError as error:
        raise TypingError(f"field `{field.name}` of `{owner}`: {error.message}", hint=error.hint) from None


def no_field(type: StructType, name: str) -> TypingError:
    with IMPORTING:
        import difflib  # slow to import, and needed only here

    close = difflib.get_close_matches(name, type.names, n=1)
    hint = f"did you mean `{close[0]}`?" if close else f"its fields are `{', '.join(type.names)}`"
    return TypingError(f"`{type}` has no field `{name}`", hint=hint)


def by_field(type: StructType, arguments: Sequence[_T], keywords: Mapping[str, _T]) -> dict[str, _T]:
    """Match the arguments of a call of the class with its fields. Those that are left out have defaults."""
    given = dict(zip(type.names, arguments, strict=False))
    usage = f"its fields are `{', '.join(type.names)}`"
    if len(arguments) > len(type.names):
        raise TypingError(
            f"`{type}` has {len(type.names)} fields, but got {len(arguments)} values", hint=usage
        )
    for name in keywords:
        if name not in type.names:
            raise no_field(type, name)
        if name in given:
            raise TypingError(f"`{type}` got two values for `{name}`")
    given |= keywords
    for name in type.names:
        if name not in given and name not in type.cls._lanewise_defaults:
            raise TypingError(f"`{type}` needs a value for `{name}`", hint=usage)
    return given


@rule(operator.call, Static)
def _construct(build: Builder, callee: Static, /, *arguments: Item, **keywords: Item) -> Item:
    type = named_type(callee.value)
    if not isinstance(type, StructType):
        return DECLINED
    require_decorated(callee.value)
    match arguments:
        case [Struct() as other] if other.tag is type.cls and not keywords:
            return other
        case [Record() as record] if record.type.dtype.names == type.names and not keywords:
            arguments = tuple(call(build, operator.getitem, record, Static(name)) for name in type.names)
    given, defaults = by_field(type, arguments, keywords), type.cls._lanewise_defaults
    values = (given.get(name) or item_of(build, defaults[name], name) for name in type.names)
    return Struct(tuple(map(partial(_for_field, build, type), type.fields, values)), type.cls)


def require_decorated(cls: object) -> None:
    if isinstance(cls, type) and "_lanewise_type" not in vars(cls):
        raise TypingError(f"`{cls.__name__}` derives from a struct, so it needs `@cuda.struct` too")


@rule(convert, Struct, Static)
def _convert(build: Builder, struct: Struct, target: Static) -> Item:
    type = target.value
    if not isinstance(type, StructType) or str(type) != str(struct.type):
        return DECLINED
    if type.cls is not struct.tag:
        raise TypingError(
            f"there are two classes called `{type}`, and one cannot stand for the other",
            hint=f"if the class was defined again, view older arrays with `a.view({type}.dtype)`",
        )
    return struct


def replace(build: Builder, struct: Struct, /, **changes: Item) -> Item:
    type, parts = struct.struct_type, list(struct.parts)
    for name, value in changes.items():
        if name not in type.names:
            raise no_field(type, name)
        place = type.names.index(name)
        parts[place] = _for_field(build, type, type.fields[place], value)
    return struct.with_children(tuple(parts))


rule(replace, Struct)(replace)


@rule(getattr, Struct, Static)
def _read(build: Builder, struct: Struct, name: Static) -> Item:
    type = struct.struct_type
    if name.value in type.names:
        return struct.parts[type.names.index(str(name.value))]
    if name.value == "replace":
        return Method(replace, struct)
    if hasattr(type.cls, "__getattr__"):
        return DECLINED
    raise no_field(type, str(name.value))


@rule(setattr, Struct, Static)
def _write(build: Builder, struct: Struct, name: Static, value: Item) -> Item:
    return replace(build, struct, **{str(name.value): value})


@rule(operator.eq, Struct, Struct)
def _equal(build: Builder, left: Struct, right: Struct) -> Item:
    if left.tag is not right.tag:
        return Scalar(FALSE)
    return call(build, operator.eq, Tuple(left.parts), Tuple(right.parts))


@rule(operator.ne, Struct, Struct)
def _unequal(build: Builder, left: Struct, right: Struct) -> Item:
    return call(build, operator.not_, _equal(build, left, right))
