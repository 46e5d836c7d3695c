"""The one type that items take where paths meet, and the conversions to it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce

import numpy as np

from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Bundle, Optional
from lanewise._language.casts import cast_number
from lanewise._language.items import (
    NONE,
    Array,
    Complex,
    Item,
    Matrix,
    Record,
    Scalar,
    Static,
    Time,
    Tuple,
    Vector,
)
from lanewise._language.objects import class_of
from lanewise._language.optionals import is_none, underlying, unwrapped
from lanewise._language.promotion import join_numbers
from lanewise._language.registry import Method, convert
from lanewise._language.weak import Weak, WeakScalar, is_negative, type_beside, with_weakness
from lanewise._types.classes import is_customised
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ScalarType, TimeType, int64, pointer
from lanewise.errors import TypingError


def type_key(item: Item) -> Hashable:
    """Return a key that is equal for items of one type. Unlike a type, it tells weak numbers apart."""
    if isinstance(item, Tuple):
        return item.named, tuple(map(type_key, item.items))
    if isinstance(item, Bundle):
        return type(item).__name__, item.tag, tuple(map(type_key, item.parts))
    if isinstance(item, Method):
        return item.key, type_key(item.owner)
    return (Weak, item.type) if isinstance(item, Weak) else item.type


def common(items: Sequence[Item | None]) -> Item:
    """Return a *model*: an item of the type that all of these convert to, whose leaves mean nothing.

    `None` stands for a variable that was not assigned. A number then reads as zero. An array has no such
    value, so it becomes optional, and reading it is an error at run time.
    """
    model = reduce(_join, (item for item in items if item is not None))
    if any(item is None for item in items) and any(leaf.type is pointer for leaf in model.leaves()):
        return _join(model, NONE)
    return model


def conform(build: KernelBuilder, item: Item | None, model: Item) -> Item:
    """Convert an item to the type of a model that `common` made of it."""
    if item is None or (is_none(item) and isinstance(model, Optional)):
        blanks = (
            build.root(leaf) if leaf.type is pointer else constant(leaf.type, 0) for leaf in model.leaves()
        )
        return model.rebuilt(blanks)
    if isinstance(model, Optional):
        flag = item.parts[0] if isinstance(item, Optional) else Scalar(TRUE)
        return Optional((flag, conform(build, unwrapped(item), model.parts[1])))
    if not isinstance(model, Bundle):
        item = underlying(item)
    if isinstance(model, Scalar | Complex):
        assert isinstance(item, Scalar | Complex)
        return cast_number(build, item, model.type)
    if isinstance(model, Time):
        return convert(build, item, model.type)
    if isinstance(model, Tuple | Bundle):
        pairs = zip(item.children(), model.children(), strict=True)
        return model.rebuilt(leaf for part, like in pairs for leaf in conform(build, part, like).leaves())
    return model.rebuilt(iter(item.leaves()))


def choose(build: KernelBuilder, condition: Value, if_true: Item, if_false: Item) -> Item:
    """Return one of two items without branching."""
    model = common([if_true, if_false])
    pairs = zip(
        conform(build, if_true, model).leaves(), conform(build, if_false, model).leaves(), strict=True
    )
    return model.rebuilt(_select(build, condition, *pair) for pair in pairs)


def _select(build: KernelBuilder, condition: Value, if_true: Value, if_false: Value) -> Value:
    if if_true == if_false:
        return if_true
    chosen = build.op("select", condition, if_true, if_false)
    return chosen if chosen is if_false else build.as_choice(chosen, if_true)


def _join(first: Item, second: Item) -> Item:
    if first is second or type_key(first) == type_key(second):
        readonly = isinstance(second, Record) and second.readonly
        negative = isinstance(second, WeakScalar) and is_negative(second)  # it must not become unsigned
        return second if readonly or negative else first
    if any(is_none(item) or isinstance(item, Optional) for item in (first, second)):
        held = reduce(_join, (unwrapped(item) for item in (first, second) if not is_none(item)))
        return Optional((Scalar(FALSE), held))
    match first, second:
        case (Scalar() | Complex(), Scalar() | Complex()):
            return _joined_number(first, second)
        case (Time() | Scalar(), Time() | Scalar()) if time := _joined_time(first, second):
            return time
        case Tuple(), Tuple() if len(first.items) == len(second.items) and first.named is second.named:
            return replace(first, items=tuple(map(_join, first.items, second.items)))
        case Bundle(), Bundle() if _same_kind(first, second):
            return replace(first, parts=tuple(map(_join, first.parts, second.parts)))
        case Array(), Array() if (first.type.dtype, first.type.ndim) == (second.type.dtype, second.type.ndim):
            layout = first.type.layout if first.type.layout == second.type.layout else "A"
            readonly = first.type.readonly or second.type.readonly
            return replace(first, array_type=replace(first.type, layout=layout, readonly=readonly))
    bases = _as_built_in(first), _as_built_in(second)
    if bases[0] is not first or bases[1] is not second:
        with suppress(TypingError):
            return _join(*bases)
    message = f"one path gives {_shown(first)} and another {_shown(second)}"
    raise TypingError(message, hint=_advice(first, second) or _advice(second, first))


def _as_built_in(item: Item) -> Item:
    """Drop a subclass that changes nothing of what its base does. A named tuple keeps its class."""
    cls = class_of(item)
    if cls is None or is_customised(cls):
        return item
    if isinstance(item, Tuple) and item.named and not hasattr(cls, "_fields"):
        return Tuple(item.items)
    return underlying(item)


def _joined_number(first: Scalar | Complex, second: Scalar | Complex) -> Item:
    typed, other = (second, first) if isinstance(first, Weak) else (first, second)
    gives_way = isinstance(other, Weak) and not isinstance(typed, Weak)
    type = join_numbers(typed.type, type_beside(other, typed.type) if gives_way else other.type)
    model = Scalar(Value(type)) if isinstance(type, ScalarType) else Complex((Value(type.part),) * 2)
    return with_weakness(model, isinstance(typed, Weak))


def _joined_time(first: Time | Scalar, second: Time | Scalar) -> Time | None:
    """Times of one kind take the finer unit. An integer counts ticks beside a duration, as in `total = 0`."""
    with suppress(TypeError, OverflowError):
        type = from_dtype(np.promote_types(first.type.dtype, second.type.dtype))
        if isinstance(type, TimeType) and all(np.can_cast(x.type.dtype, type.dtype) for x in (first, second)):
            return Time((Value(int64),), type)
    return None


def _same_kind(first: Bundle, second: Bundle) -> bool:
    return type(first) is type(second) and first.tag == second.tag and len(first.parts) == len(second.parts)


def _shown(item: Item) -> str:
    return (
        f"`{item.value!r}`" if isinstance(item, Static) and isinstance(item.value, str) else f"`{item.type}`"
    )


def _advice(first: Item, second: Item) -> str:
    """Return the hint for two items that have no common type."""
    if isinstance(first, Vector | Matrix) and isinstance(second, Scalar):
        return f"give it a {type(first).__name__.lower()} on every path, as in `{first.type}.splat(0)`"
    if isinstance(first, Vector) and isinstance(second, Vector) and first.type.length != second.type.length:
        return "give it one length on every path, or use two variables"
    if isinstance(first, Vector | Matrix) and isinstance(second, Vector | Matrix | Array):
        return f"convert one to the type of the other, as in `{first.type}(v)`"
    if isinstance(first, Static) and isinstance(second, Static):
        return "strings, types and functions must be known while compiling; use them inside each branch"
    return ""
