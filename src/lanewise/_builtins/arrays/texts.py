"""The elements of arrays of strings: they can be stored, compared and measured."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable
from functools import partial

from lanewise._builtins.arrays.memory import position_in
from lanewise._builtins.numbers.comparisons import all_of, any_of
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.constants import ZERO
from lanewise._language.items import Characters, Item, Scalar, Static, Tuple
from lanewise._language.registry import DECLINED, Method, call, convert, rule
from lanewise._language.weak_typing import (
    COUNT,
)
from lanewise._types.compounds import TextType
from lanewise._types.scalars import int64


def _characters(item: Item, type: TextType) -> Values | None:
    """Return the codes of an item's characters, if it is a string of the same kind as `type`."""
    if isinstance(item, Characters):
        return item.components if item.type.kind == type.kind else None
    value = item.value if isinstance(item, Static) else None
    if isinstance(value, str) and type.kind == "U":
        return tuple(Constant(type.base, ord(character)) for character in value)
    if isinstance(value, bytes) and type.kind == "S":
        return tuple(Constant(type.base, byte) for byte in value)
    return None


@rule(convert, (Characters, Static), Static)
def _convert(build: Builder, item: Item, target: Static) -> Item:
    """Cut or pad the string, as NumPy does."""
    type = target.value
    if not isinstance(type, TextType) or (codes := _characters(item, type)) is None:
        return DECLINED
    return Characters((*codes, *[Constant(type.base, 0)] * type.length)[: type.length])


def _paired(left: Item, right: Item) -> list[tuple[Value, Value]] | None:
    """Return the codes of two strings side by side, padded with zeros, or None if their kinds differ."""
    type = left.type if isinstance(left, Characters) else right.type
    assert isinstance(type, TextType)
    first, second = _characters(left, type), _characters(right, type)
    if first is None or second is None:
        return None
    return list(itertools.zip_longest(first, second, fillvalue=Constant(type.base, 0)))


def _same(build: Builder, left: Item, right: Item) -> Value:
    pairs = _paired(left, right)
    return FALSE if pairs is None else all_of(build, (build.op("eq", *pair) for pair in pairs))


def _compare(wanted: Value, build: Builder, left: Item, right: Item) -> Item:
    return Scalar(build.op("eq", _same(build, left, right), wanted))


for _patterns in ((Characters, (Characters, Static)), (Static, Characters)):
    rule(operator.eq, *_patterns)(partial(_compare, TRUE))
    rule(operator.ne, *_patterns)(partial(_compare, FALSE))


def _ordered(key: Hashable, build: Builder, left: Item, right: Item) -> Item:
    if (pairs := _paired(left, right)) is None:
        return DECLINED
    return call(build, key, *(Tuple(tuple(map(Scalar, codes))) for codes in zip(*pairs, strict=True)))


for _key in (operator.lt, operator.le, operator.gt, operator.ge):
    rule(_key, Characters, (Characters, Static))(partial(_ordered, _key))
    rule(_key, Static, Characters)(partial(_ordered, _key))


@rule(operator.getitem, Characters, Scalar)
def _byte(build: Builder, text: Characters, index: Scalar) -> Item:
    if text.type.kind != "S" or not index.type.is_integer:
        return DECLINED
    (length,) = _length(build, text).leaves()
    place = position_in(build, index.value, length, "a string of length ", length)
    code = text.components[0]
    for at, other in enumerate(text.components[1:], 1):
        code = build.op("select", build.op("eq", place, at), other, code)
    return Scalar(code)


def isascii(build: Builder, text: Characters) -> Item:
    return Scalar(all_of(build, (build.op("lt", code, 128) for code in text.components)))


rule(isascii, Characters)(isascii)


@rule(getattr, Characters, Static)
def _method(build: Builder, text: Characters, name: Static) -> Item:
    return Method(isascii, text) if name.value == "isascii" else DECLINED


@rule(len, Characters, weak=COUNT)
def _length(build: Builder, text: Characters) -> Item:
    length: Value = ZERO
    for count, code in enumerate(text.components, 1):
        length = build.op("select", build.op("ne", code, 0), Constant(int64, count), length)
    return Scalar(length)


@rule(operator.truth, Characters)
def _truth(build: Builder, text: Characters) -> Item:
    return Scalar(any_of(build, (build.op("ne", code, 0) for code in text.components)))
