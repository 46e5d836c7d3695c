"""The elements of arrays of strings: they can be stored, compared and measured."""

from __future__ import annotations

import itertools
import operator
from functools import partial

from lanewise._builtins.numbers.comparisons import all_of, any_of
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.constants import ZERO
from lanewise._language.items import Characters, Item, Scalar, Static
from lanewise._language.registry import DECLINED, convert, rule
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


def _same(build: Builder, left: Item, right: Item) -> Value:
    type = left.type if isinstance(left, Characters) else right.type
    assert isinstance(type, TextType)
    first, second = _characters(left, type), _characters(right, type)
    if first is None or second is None:
        return FALSE
    pairs = itertools.zip_longest(first, second, fillvalue=Constant(type.base, 0))
    return all_of(build, (build.op("eq", *pair) for pair in pairs))


def _compare(wanted: Value, build: Builder, left: Item, right: Item) -> Item:
    return Scalar(build.op("eq", _same(build, left, right), wanted))


for _patterns in ((Characters, (Characters, Static)), (Static, Characters)):
    rule(operator.eq, *_patterns)(partial(_compare, TRUE))
    rule(operator.ne, *_patterns)(partial(_compare, FALSE))


@rule(len, Characters, weak=COUNT)
def _length(build: Builder, text: Characters) -> Item:
    length: Value = ZERO
    for count, code in enumerate(text.components, 1):
        length = build.op("select", build.op("ne", code, 0), Constant(int64, count), length)
    return Scalar(length)


@rule(operator.truth, Characters)
def _truth(build: Builder, text: Characters) -> Item:
    return Scalar(any_of(build, (build.op("ne", code, 0) for code in text.components)))
