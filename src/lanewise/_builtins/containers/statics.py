"""What is settled while compiling: `None`, strings, types, identity and `isinstance`."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, UnionType
from typing import Any, get_args

import numpy as np

from lanewise._builtins.containers.tuples import known_slice
from lanewise._builtins.numbers.conversions import dtype_argument, named_type
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Constant
from lanewise._language.builder import reading
from lanewise._language.bundles import EnumMember, Formatted, Instance, Optional, Slice
from lanewise._language.constants import item_of, known_integer
from lanewise._language.items import Array, Characters, Complex, Item, Record, Scalar, Static, Time, Tuple
from lanewise._language.objects import class_of, python_value
from lanewise._language.optionals import is_none, plain, underlying, unwrapped
from lanewise._language.registry import DECLINED, call, rule
from lanewise._language.weak_typing import (
    ARITHMETIC,
    COMPARISON,
    COUNT,
)
from lanewise._types.base import ElementType, declared_type
from lanewise._types.classes import MISSING, defines, is_users
from lanewise._types.families import TypeFamily
from lanewise._types.overloads import literally
from lanewise._types.scalars import TimeType
from lanewise.errors import TypingError


def _answer(value: object) -> Scalar:
    return Scalar(TRUE if value else FALSE)


def _negated(key: Callable[..., Any], build: Builder, left: Item, right: Item) -> Item:
    return call(build, operator.not_, call(build, key, left, right))


def _is_text(item: Item) -> bool:
    return isinstance(item, Static) and isinstance(item.value, str | bytes)


@rule(operator.truth, Static, weak=ARITHMETIC)
def _truth(build: Builder, item: Static) -> Item:
    return DECLINED if isinstance(item.value, set | dict) else _answer(reading(build, bool, item.value))


@rule(operator.is_, Item, Item, weak=ARITHMETIC)
def _is(build: Builder, left: Item, right: Item) -> Item:
    for first, second in ((left, right), (right, left)):
        if isinstance(first, Optional) and is_none(second):
            return call(build, operator.not_, first.parts[0])
    if isinstance(left, Static) or isinstance(right, Static):
        return _answer(isinstance(left, Static) and isinstance(right, Static) and _are_one(left, right))
    if isinstance(left, Optional) or isinstance(right, Optional):
        return DECLINED
    if isinstance(left, EnumMember) and isinstance(right, EnumMember):  # their values may differ in type
        return call(build, operator.eq, left, right) if left.tag is right.tag else _answer(False)
    if isinstance(left, EnumMember) != isinstance(right, EnumMember):
        # An `IntEnum` that has been joined with an integer is an integer.
        left, right = plain(build, left), plain(build, right)
    if isinstance(left, Instance) and isinstance(right, Instance) and left.tag is right.tag:
        left, right = underlying(left), underlying(right)
    if isinstance(left, Array | Record):
        return _answer(True) if left.leaves() == right.leaves() else DECLINED
    return call(build, operator.eq, left, right) if left.type == right.type else _answer(False)


def _are_one(left: Static, right: Static) -> bool:
    """Return `left is right`. All the names of one type count as one object, and so do equal strings."""
    if left.type == right.type:
        return True
    type = named_type(left.value)
    return type is not None and type == named_type(right.value)


@rule(operator.eq, Static, Item, weak=COMPARISON)
@rule(operator.eq, Item, Static, weak=COMPARISON)
def _equal(build: Builder, left: Item, right: Item) -> Item:
    if any(isinstance(item, Characters | Optional | EnumMember) for item in (left, right)):
        return DECLINED
    if isinstance(left, Static) and isinstance(right, Static):
        if named_type(left.value) is not None and named_type(right.value) is not None:
            return _answer(_are_one(left, right))
        return _in_python(_are_equal, build, left, right)
    known, other = (left, right) if isinstance(left, Static) else (right, left)
    assert isinstance(known, Static)
    if isinstance(other, Time) and known.value is not None:  # NumPy would convert a string or a Python date
        raise TypingError(
            f"cannot compare `{other.type}` with `{known.type}`",
            hint=f"convert it with `np.{other.type.dtype.type.__name__}`",
        )
    if isinstance(known.value, numbers.Number | range) or (_is_text(known) and isinstance(other, Formatted)):
        if python_value(other) is MISSING:
            return DECLINED
        return _answer(reading(build, _are_equal, known.value, python_value(other)))
    return _answer(False)


def _are_equal(first: object, second: object) -> bool:
    return bool(first == second)


rule(operator.is_not, Item, Item, weak=ARITHMETIC)(partial(_negated, operator.is_))
rule(operator.ne, Static, Item, weak=COMPARISON)(partial(_negated, operator.eq))
rule(operator.ne, Item, Static, weak=COMPARISON)(partial(_negated, operator.eq))


def _in_python(function: Callable[..., Any], build: Builder, *arguments: Item) -> Item:
    """Let Python work out an operation whose operands are all known while compiling, such as strings."""
    values: list[object] = []
    for item in arguments:
        if isinstance(item, Static):
            values.append(item.value)
        elif isinstance(item, Slice):
            values.append(known_slice(item))
        elif known_integer(item) is not None:
            values.append(known_integer(item))
        else:
            raise TypingError("strings exist only while compiling, so they combine only with constants")
    try:
        result = reading(build, function, *values)
    except (LookupError, TypeError, ValueError) as error:
        raise TypingError(str(error)) from None
    return item_of(build, result)


def _text_operator(key: Callable[..., Any], build: Builder, text: Item, *others: Item) -> Item:
    return _in_python(key, build, text, *others) if _is_text(text) else DECLINED


for _name in ("lt", "le", "gt", "ge", "contains"):
    rule(getattr(operator, _name), Static, weak=COMPARISON)(partial(_text_operator, getattr(operator, _name)))
for _key in (operator.add, operator.getitem, ord, str, tuple):
    rule(_key, Static)(partial(_text_operator, _key))
rule(len, Static, weak=COUNT)(partial(_text_operator, len))


@rule(operator.call, Static)
def _text_method(build: Builder, callee: Static, /, *arguments: Item) -> Item:
    method = callee.value
    if isinstance(method, BuiltinMethodType) and isinstance(method.__self__, str):
        return _in_python(method, build, *arguments)
    return DECLINED


def _describe(function: Callable[..., Any], build: Builder, dtype: Item) -> Item:
    element = dtype.type if isinstance(dtype, Scalar | Complex | Time) else dtype_argument(dtype)
    return _in_python(function, build, Static(element.dtype))


for _describer in (np.dtype, np.finfo, np.iinfo):
    rule(_describer, Item)(partial(_describe, _describer))


@rule(getattr, Static, Static)
def _scalar_class(build: Builder, owner: Static, name: Static) -> Item:
    """Let `a.dtype.type` build vectors too."""
    is_dtype = name.value == "type" and isinstance(owner.value, np.dtype)
    return Static(dtype_argument(owner)) if is_dtype else DECLINED


@rule(literally, Item)
def _literally(build: Builder, item: Item) -> Item:
    if not all(isinstance(leaf, Constant) and not leaf.type.is_float for leaf in item.leaves()):
        raise TypingError("`literally` takes an integer, a bool or a string that is known while compiling")
    return item


@rule(type, Item)
def _type(build: Builder, item: Item) -> Item:
    if cls := class_of(item):
        return Static(cls)
    return Static(item.type) if isinstance(item.type, ElementType) else DECLINED


@rule(operator.or_, Static, Static)
def _union(build: Builder, left: Static, right: Static) -> Item:
    are_classes = all(isinstance(one.value, type | UnionType | None) for one in (left, right))
    return _in_python(operator.or_, build, left, right) if are_classes else DECLINED


@rule(isinstance, Item, (Static, Tuple))
def _is_instance(build: Builder, item: Item, classes: Item) -> Item:
    if isinstance(item, Optional):
        if_held, if_none = (
            _answer(_belongs(case, classes)).value for case in (unwrapped(item), Static(None))
        )
        return Scalar(build.op("select", item.leaves()[0], if_held, if_none))
    return _answer(_belongs(item, classes))


def _belongs(item: Item, classes: Item) -> bool:
    """Return `isinstance(item, classes)`."""
    if isinstance(classes, Tuple):
        return any(_belongs(item, one) for one in classes.items)
    wanted = classes.value if isinstance(classes, Static) else None
    if isinstance(wanted, UnionType):
        return any(_belongs(item, Static(one)) for one in get_args(wanted))
    own = class_of(item)
    if isinstance(wanted, type) and is_users(wanted) and declared_type(wanted) is None:
        if defines(type(wanted), "__instancecheck__") and not isinstance(item, Static):
            raise TypingError(f"`{classes.type}` defines `__instancecheck__`, which kernels cannot call")
    elif (named := named_type(wanted)) is not None and not (isinstance(named, TimeType) and not named.unit):
        return underlying(item).type == named
    if isinstance(wanted, TypeFamily):
        return isinstance((underlying(item) if isinstance(item, Instance) else item).type, wanted)
    if not isinstance(wanted, type):
        raise TypingError(f"`isinstance` takes a type, not `{classes.type}`")
    if isinstance(item, Static):
        return isinstance(item.value, wanted)
    if isinstance(item, Scalar | Complex | Characters | Time):
        own = item.type.dtype.type
    return issubclass(own or (np.ndarray if isinstance(item, Array) else object), wanted)
