"""Calling the user's classes, and the methods of their built-in bases, such as `tuple.__new__`."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Hashable, Mapping, Sequence
from types import FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np

from lanewise._frontend.translate.objects import binary
from lanewise._frontend.translate.objects.protocols import inherited
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._language.constants import instance_of, item_of
from lanewise._language.items import NONE, Item, Static, Tuple
from lanewise._language.objects import class_of, python_value
from lanewise._language.optionals import underlying
from lanewise._types.classes import defines, fields_of, is_users

_BASES = (tuple, int, float, complex, np.number)
# What the special methods of the built-in classes do, besides those of the binary operators.
_FUNCTIONS: dict[str, Hashable] = {
    **{f"__{name}__": getattr(operator, name) for name in ("neg", "pos", "abs", "invert", "index")},
    **{f"__{name}__": getattr(operator, name) for name in ("getitem", "setitem", "contains")},
    **{f"__{function.__name__}__": function for function in (len, iter, bool, int, float, round)},
    **{f"__{function.__name__}__": function for function in (math.floor, math.ceil, math.trunc)},
    **{f"__i{name}__": function for function, name in binary.IN_PLACE.items()},
}


def try_call(
    site: CallSite, callee: Any, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item | None:
    """Call a class or a method of a built-in class, if `callee` is either."""
    if isinstance(callee, type):
        return _construct(site, callee, arguments, keywords)
    if not arguments:
        return None
    if isinstance(callee, WrapperDescriptorType | MethodDescriptorType) and not keywords:
        return _built_in_method(site, callee.__objclass__, callee.__name__, *arguments)
    cls = python_value(arguments[0]) if getattr(callee, "__name__", None) == "__new__" else None
    bases = filter(_has_built_in_new, cls.__mro__) if isinstance(cls, type) and is_users(cls) else ()
    if isinstance(cls, type) and any(callee is base.__new__ for base in bases):
        return _new(site, cls, callee, arguments[1:], keywords)
    return None


def _has_built_in_new(cls: type) -> bool:
    return issubclass(cls, _BASES) and not issubclass(cls, enum.Enum) and not defines(cls, "__new__")


def _construct(
    site: CallSite, cls: type, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item | None:
    if issubclass(cls, enum.Enum) or not (is_users(cls) or fields_of(cls)):
        return None
    if defines(cls, "__new__"):
        result = site.call(Static(cls.__new__), Static(cls), *arguments, **keywords)
    elif _has_built_in_new(cls) and not hasattr(cls, "_lanewise_type"):
        result = _new(site, cls, cls.__new__, arguments, keywords)
    else:
        return None
    if issubclass(class_of(result) or object, cls) and overrides(result, "__init__"):
        site.invoke(result, "__init__", *arguments, **keywords)
    return result


def _new(
    site: CallSite, cls: type, new: Any, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item:
    if isinstance(new, FunctionType):
        return _named_tuple(site, cls, new, arguments, keywords)
    held = site.call(Static(new.__self__), *arguments, **keywords)
    return instance_of(cls, held)


def _named_tuple(
    site: CallSite, cls: type, new: FunctionType, arguments: Sequence[Item], keywords: Mapping[str, Item]
) -> Item:
    fields = new.__code__.co_varnames[1 : new.__code__.co_argcount]
    given = dict(zip(fields, arguments, strict=False))
    defaults = dict(zip(reversed(fields), reversed(new.__defaults__ or ()), strict=False))
    names = given.keys() | keywords.keys() | defaults.keys()
    if len(arguments) > len(fields) or given.keys() & keywords.keys() or names != set(fields):
        raise site.error(f"`{cls.__name__}` takes one value for each of `{', '.join(fields)}`")
    given |= keywords
    return Tuple(tuple(given.get(name) or item_of(site.build, defaults[name], name) for name in fields), cls)


def _built_in_method(site: CallSite, base: type, name: str, owner: Item, *others: Item) -> Item | None:
    if not issubclass(binary.python_class(owner) or object, base):
        raise site.error(f"`{base.__name__}.{name}` cannot take `{owner.type}`")
    if name == "__init__":
        return NONE
    if base is object and name == "__eq__":
        return site.apply(operator.is_, owner, *others)
    if base is object and name != "__ne__":
        return binary.NOT_IMPLEMENTED if name.strip("_") in binary.FUNCTIONS else None
    stem = name.removeprefix("__").removesuffix("__")
    for operation, is_reflected in ((stem, False), (stem.removeprefix("r"), True)):
        if operation in binary.FUNCTIONS and len(others) == 1:
            return binary.inherited(site, operation, owner, others[0], is_reflected)
    if name not in _FUNCTIONS:
        method = site.rule(getattr, underlying(owner), Static(name))
        return method and site.call(method, *others)
    return inherited(site, _FUNCTIONS[name], binary.without_text_class(owner), *others)
