"""Tuples, named tuples, and lists, which are tuples in all but their class."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from lanewise._builtins.arrays.memory import load, position_in
from lanewise._builtins.numbers.comparisons import all_of, any_of, truth
from lanewise._builtins.numbers.conversions import named_type
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.evaluate import to_bits
from lanewise._ir.nodes import Address, Constant, Value
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Choice, EnumMember, Invocable, Slice
from lanewise._language.constants import LONGEST_TUPLE, integer, known_integer
from lanewise._language.items import Array, Complex, Item, Matrix, Scalar, Static, Time, Tuple, Vector
from lanewise._language.joins import choose, common
from lanewise._language.registry import DECLINED, Method, call, convert, rule, try_call
from lanewise._language.weak_typing import (
    ALL,
    ARITHMETIC,
    COMPARISON,
    COUNT,
    REARRANGES,
    SEARCH,
    WeakTyping,
)
from lanewise._limits import LIMITS
from lanewise._types.classes import fields_of
from lanewise._types.compounds import TupleType
from lanewise.errors import TypingError

LONGEST_UNROLLED = 16


@rule(tuple, Tuple, weak=REARRANGES)
def _parts(build: Builder, whole: Tuple) -> Item:
    return Tuple(whole.items)


@rule(list, weak=REARRANGES)
def _list(build: Builder, whole: Item | None = None, /) -> Item:
    parts = Tuple(()) if whole is None else try_call(build, tuple, whole)
    return Tuple(parts.items, list) if isinstance(parts, Tuple) else DECLINED


def _like(whole: Tuple, items: tuple[Item, ...]) -> Tuple:
    return Tuple(items, list if whole.named is list else None)


def is_sequence_of(build: Builder, item: Item, count: Item) -> Item:
    """Return whether a pattern of so many items may match."""
    if isinstance(item, Tuple | Vector | Matrix):
        return call(build, operator.eq, call(build, len, item), count)
    if isinstance(item, Scalar | Complex | Time | EnumMember | Array):
        return Scalar(FALSE)
    raise TypingError(f"kernels cannot match the items of `{item.type}`", hint="make it a tuple first")


rule(is_sequence_of)(is_sequence_of)


@rule(len, Tuple, weak=COUNT)
def _length(build: Builder, whole: Tuple) -> Item:
    return integer(len(whole.items))


@rule(operator.truth, Tuple, weak=ARITHMETIC)
def _truth(build: Builder, whole: Tuple) -> Item:
    return Scalar(TRUE if whole.items else FALSE)


def known_slice(part: Slice) -> slice:
    bounds = [known_integer(bound) for bound in part.parts]
    if any(
        known is None and isinstance(bound, Scalar) for known, bound in zip(bounds, part.parts, strict=True)
    ):
        raise TypingError("the bounds of this slice must be constants")
    if bounds[2] == 0:
        raise TypingError("the step of a slice cannot be zero")
    return slice(*bounds)


@rule(operator.getitem, Tuple, Slice, weak=REARRANGES)
def _slice(build: Builder, whole: Tuple, part: Slice) -> Item:
    return _like(whole, whole.items[known_slice(part)])


@rule(operator.getitem, Tuple, Scalar, weak=REARRANGES)
def _item(build: KernelBuilder, whole: Tuple, index: Scalar) -> Item:
    count, known = len(whole.items), known_integer(index)
    if not index.type.is_integer:
        return DECLINED
    if known is not None and -count <= known < count:
        return whole.items[known]
    if known is not None or not count:
        raise TypingError(f"this index is out of range for a tuple of {count}")
    position = position_in(build, index.value, integer(count).value, f"a tuple of {count}")
    if all(map(_is_function, whole.items)):
        return Choice((Scalar(position), *whole.items))
    try:
        return item_at(build, whole, position)
    except TypingError:
        raise TypingError(
            f"the items of `{whole.type}` differ in type, so its index must be a constant"
        ) from None


def _is_function(item: Item) -> bool:
    if isinstance(item, Static):
        return callable(item.value) and named_type(item.value) is None
    return isinstance(item, Invocable | Method)


def item_at(build: KernelBuilder, whole: Tuple, position: Value) -> Item:
    """Return the item at a place that is in range, but may be known only at run time."""
    if isinstance(position, Constant) and 0 <= position.value < len(whole.items):
        return whole.items[int(position.value)]
    with build.uncounted():  # a limit on effort chooses this code, and must not decide what is inlined
        return _look_up(build, whole, position)


def _look_up(build: KernelBuilder, whole: Tuple, position: Value) -> Item:
    model, items = common(whole.items), whole.items
    if isinstance(model, Scalar) and len(items) > LIMITS.selected_items:
        type = model.type
        values = [convert(build, item, type).leaves()[0] for item in items]
        table = [to_bits(value.value, type) for value in values if isinstance(value, Constant)]
        if len(table) == len(items):
            data = np.array(table, f"u{type.itemsize}").tobytes()
            base = build.allocate_once(data, "constant", len(data), 16, "tuple", data=data)
            found = load(build, Address(base, build.op("mul", position, type.itemsize)), type)
            return model.rebuilt(iter(found.leaves()))
    result = items[0]
    for place, item in enumerate(items[1:], 1):
        result = choose(build, build.op("eq", position, place), item, result)
    return result


@rule(operator.setitem, Tuple)
def _assign(build: Builder, whole: Tuple, index: Item, value: Item) -> Item:
    if whole.named is list:
        raise _changed_list()
    raise TypingError("cannot assign to an item of a tuple", hint="use `cuda.local.array(size, dtype)`")


@rule(operator.iadd, Tuple)
@rule(operator.imul, Tuple)
def _extend(build: Builder, whole: Tuple, other: Item) -> Item:
    if whole.named is list:  # every other name for the list would have to change too
        raise _changed_list()
    return DECLINED


def _changed_list() -> TypingError:
    return TypingError(
        "a list cannot change in a kernel",
        hint="build it whole, as with a comprehension; for items that change, use a vector or "
        "`cuda.local.array(size, dtype)`",
    )


@rule(operator.add, Tuple, Tuple, weak=REARRANGES)
def _concatenate(build: Builder, left: Tuple, right: Tuple) -> Item:
    _check_length(len(left.items) + len(right.items))
    return _like(left, left.items + right.items)


@rule(operator.mul, Tuple, Scalar, weak=REARRANGES)
@rule(operator.mul, Scalar, Tuple, weak=REARRANGES)
def _repeat(build: Builder, left: Item, right: Item) -> Item:
    whole, times = (left, known_integer(right)) if isinstance(left, Tuple) else (right, known_integer(left))
    if times is None or not isinstance(whole, Tuple):
        return DECLINED
    _check_length(max(len(whole.items), 1) * times)
    return _like(whole, whole.items * times)


def _check_length(count: int) -> None:
    if count > LONGEST_TUPLE:
        raise TypingError(
            f"a tuple made in a kernel has at most {LONGEST_TUPLE:,} items", hint="use an array"
        )


def _holds(build: Builder, relation: Callable[..., Any], left: Item, right: Item) -> Value:
    return truth(build, call(build, relation, left, right))


@rule(operator.eq, Tuple, Tuple, weak=COMPARISON)
def _equal(build: Builder, left: Tuple, right: Tuple) -> Scalar:
    if len(left.items) != len(right.items) or (left.named is list) != (right.named is list):
        return Scalar(FALSE)
    answers = map(partial(_holds, build, operator.eq), left.items, right.items)
    return Scalar(all_of(build, answers))


@rule(operator.ne, Tuple, Tuple, weak=COMPARISON)
def _unequal(build: Builder, left: Tuple, right: Tuple) -> Item:
    return Scalar(build.op("not", _equal(build, left, right).value))


def _ordered(relation: Callable[..., Any], build: Builder, left: Tuple, right: Tuple) -> Item:
    result: Value = TRUE if relation(len(left.items), len(right.items)) else FALSE
    for pair in reversed(list(zip(left.items, right.items, strict=False))):
        result = build.op("select", _holds(build, operator.eq, *pair), result, _holds(build, relation, *pair))
    return Scalar(result)


for _relation in (operator.lt, operator.le, operator.gt, operator.ge):
    rule(_relation, Tuple, Tuple, weak=COMPARISON)(partial(_ordered, _relation))


@rule(operator.contains, Tuple, weak=SEARCH)
def _contains(build: Builder, whole: Tuple, wanted: Item) -> Item:
    answers = (_holds(build, operator.eq, wanted, item) for item in whole.items)
    return Scalar(any_of(build, answers))


def index_of(build: Builder, whole: Tuple, wanted: Item) -> Item:
    place = integer(-1).value
    for at, item in reversed(list(enumerate(whole.items))):
        place = build.op("select", _holds(build, operator.eq, wanted, item), integer(at).value, place)
    build.check(build.op("le", 0, place), ValueError, "`index` did not find the value in the tuple")
    return Scalar(place)


rule(index_of, Tuple, weak=WeakTyping("weak", ALL, in_tuples=True, compares=True))(index_of)


@rule(sum, Tuple, weak=WeakTyping("python", ALL, in_tuples=True, start=0))
def _sum(build: Builder, whole: Tuple, /, start: Item | None = None) -> Item:
    return reduce(partial(call, build, operator.add), whole.items, start or integer(0))


@rule(math.prod, Tuple, weak=WeakTyping("python", ALL, in_tuples=True, start=1))
def _product(build: Builder, whole: Tuple, /, *, start: Item | None = None) -> Item:
    return reduce(partial(call, build, operator.mul), whole.items, start or integer(1))


@rule(math.dist, Tuple, Tuple, weak=WeakTyping("math", ALL, in_tuples=True))
def _distance(build: Builder, start: Tuple, end: Tuple) -> Item:
    if len(start.items) != len(end.items):
        return DECLINED
    return call(build, math.hypot, *map(partial(call, build, operator.sub), start.items, end.items))


def _quantify(combine: Callable[..., Value], build: Builder, whole: Tuple) -> Item:
    return Scalar(combine(build, (truth(build, item) for item in whole.items)))


rule(any, Tuple)(partial(_quantify, any_of))
rule(all, Tuple)(partial(_quantify, all_of))


@rule(convert, Tuple, Static)
def _convert(build: Builder, whole: Tuple, target: Static) -> Item:
    type = target.value
    if not isinstance(type, TupleType) or len(type.items) != len(whole.items):
        return DECLINED
    return Tuple(tuple(map(partial(convert, build), whole.items, type.items)), type.named)


def replace_fields(build: Builder, whole: Tuple, /, **changes: Item) -> Item:
    values = dict(zip(fields_of(whole.named), whole.items, strict=True))
    for name in changes.keys() - values.keys():
        raise TypingError(f"`{whole.type}` has no field `{name}`")
    return replace(whole, items=tuple((values | changes).values()))


rule(replace_fields, Tuple, weak=REARRANGES)(replace_fields)


@rule(getattr, Tuple, Static, weak=REARRANGES)
def _field(build: Builder, whole: Tuple, name: Static) -> Item:
    fields = fields_of(whole.named)
    if whole.named is list and name.value in (
        "append",
        "extend",
        "insert",
        "pop",
        "remove",
        "clear",
        "sort",
        "reverse",
    ):
        raise _changed_list()
    if name.value in fields:
        return whole.items[fields.index(name.value)]
    if name.value == "index":
        return Method(index_of, whole)
    return Method(replace_fields, whole) if fields and name.value == "_replace" else DECLINED
