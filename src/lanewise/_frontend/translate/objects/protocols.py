"""Which special method each operator and builtin calls."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from lanewise._frontend.translate.objects import binary, sequences
from lanewise._frontend.translate.objects.attributes import written
from lanewise._frontend.translate.objects.conversions import for_rule
from lanewise._frontend.translate.objects.site import CallSite, first_method, is_not_implemented, overrides
from lanewise._ir.builder import FALSE
from lanewise._language.bundles import Optional
from lanewise._language.items import NONE, Array, Item, Matrix, Scalar, Tuple, Vector
from lanewise._language.objects import classes_in
from lanewise._language.optionals import is_none, present, underlying, unwrapped
from lanewise._language.weak import python_number
from lanewise._types.classes import is_users
from lanewise._types.scalars import int64

# The methods that each function tries. The first that a class has is called.
_METHODS: dict[Hashable, tuple[str, ...]] = {
    operator.neg: ("__neg__",),
    operator.pos: ("__pos__",),
    operator.invert: ("__invert__",),
    operator.inv: ("__invert__",),
    operator.abs: ("__abs__",),
    abs: ("__abs__",),
    round: ("__round__",),
    math.floor: ("__floor__",),
    math.ceil: ("__ceil__",),
    math.trunc: ("__trunc__",),
    operator.getitem: ("__getitem__",),
    operator.setitem: ("__setitem__",),
    operator.contains: ("__contains__",),
    reversed: ("__reversed__",),
    len: ("__len__",),
    int: ("__int__", "__index__"),
    float: ("__float__", "__index__"),
    complex: ("__complex__", "__float__", "__index__"),
}
_FOLDS = {sum, math.prod, min, max, any, all}
_TRUTHS = {operator.truth, operator.not_, bool}
_NEVER_OVERRIDDEN = {operator.is_, operator.is_not, isinstance, type, getattr}


def involves_objects(*items: Item) -> bool:
    return any(is_users(cls) for item in items for cls in classes_in(item))


def dispatch(site: CallSite, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    """Apply an operator or a builtin to operands of the user's classes. `None` means that nothing fits."""
    if key in _NEVER_OVERRIDDEN:
        return site.rule(key, *items, **keywords)
    if key in _TRUTHS and len(items) == 1 and not keywords:
        truth = _truth(site, items[0])
        return site.rule(key, truth) if truth else None
    tests_for_none = key in (operator.eq, operator.ne) and any(map(is_none, items))
    if tests_for_none and not any(overrides(unwrapped(item), "__eq__", "__ne__") for item in items):
        return site.rule(key, *items, **keywords)
    items = tuple(present(site.build, item) for item in items)
    result = _by_method(site, key, *items, **keywords)
    if result is not None:
        return None if is_not_implemented(result) and key is not operator.getitem else result
    return inherited(site, key, *for_rule(site, key, items, keywords), **keywords)


def inherited(site: CallSite, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    """Do what the built-in base class does, which may still ask the items of a tuple."""
    first = underlying(items[0]) if items else NONE
    searches = key is operator.contains and len(items) == 2
    if searches and isinstance(first, Tuple) and sequences.has_methods(*first.items, items[1]):
        return sequences.contains(site, first.items, items[1])
    if key in _FOLDS and not isinstance(first, Array) and sequences.has_methods(*items, *keywords.values()):
        return sequences.fold(site, key, *items, **keywords)
    return site.rule(key, *items, **keywords)


def _by_method(site: CallSite, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    if key in binary.NAMES and len(items) == 2 and not keywords:
        return binary.operate(site, binary.NAMES[key], *items)
    if key in binary.IN_PLACE and len(items) == 2 and not keywords:
        return _in_place(site, key, *items)
    if key is setattr and len(items) == 3:
        return written(site, *items)
    name = first_method(items[0], *_METHODS.get(key, ())) if items else None
    if name is None or (key in (len, int, float, complex) and (len(items) > 1 or keywords)):
        return None
    arguments = [item for item in (*items[1:], *keywords.values()) if not (key is round and is_none(item))]
    result = site.invoke(items[0], name, *arguments)
    if key is len:
        return _length(site, items[0], result)
    if key is operator.contains:
        return Scalar(site.truth(result))
    if key is operator.setitem:
        return NONE
    if key in (int, float, complex):
        return site.rule(key, result) or binary.NOT_IMPLEMENTED
    return result


def _in_place(site: CallSite, key: Hashable, target: Item, value: Item) -> Item | None:
    name = binary.IN_PLACE[key]
    if overrides(target, f"__i{name}__"):
        result = replace(site, assigns_result=True).invoke(target, f"__i{name}__", value)
        if not is_not_implemented(result):
            return result
    elif isinstance(underlying(target), Array | Vector | Matrix):
        updated = inherited(site, key, *for_rule(site, key, (target, value), {}))
        if updated is not None:
            return updated
    return dispatch(site, binary.FUNCTIONS[name], target, value) or binary.NOT_IMPLEMENTED


def _truth(site: CallSite, item: Item) -> Item | None:
    if isinstance(item, Optional) and overrides(item.parts[1], "__bool__", "__len__"):
        held = partial(site.apply, operator.truth, item.parts[1])
        return site.branch(item.leaves()[0], held, partial(Scalar, FALSE))
    name = first_method(item, "__bool__", "__len__")
    if name is None:
        return site.rule(operator.truth, item)
    result = site.invoke(item, name)
    if name == "__len__":
        return Scalar(site.truth(_length(site, item, result)))
    if not (isinstance(result, Scalar) and result.type.kind == "bool"):
        raise site.error(f"`__bool__` of `{item.type}` must return a bool, not `{result.type}`")
    return result


def _length(site: CallSite, owner: Item, result: Item) -> Item:
    count = underlying(result)
    if not isinstance(count, Scalar) or count.type.is_float:
        raise site.error(f"`__len__` of `{owner.type}` must return an integer, not `{result.type}`")
    build = site.build
    length = build.cast(count.value, int64)
    build.check(build.op("le", 0, length), ValueError, f"`__len__` of `{owner.type}` returned ", length)
    return python_number(build, Scalar(length))
