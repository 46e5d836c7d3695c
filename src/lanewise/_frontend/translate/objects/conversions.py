"""The methods that Python calls on its own: to iterate over an object, to index with it or to show it."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lanewise._builtins.cuda.instructions import selp
from lanewise._builtins.numbers.conversions import named_type
from lanewise._frontend.translate.objects import binary
from lanewise._frontend.translate.objects.site import CallSite, first_method, overrides
from lanewise._frontend.translate.rules import REARRANGING
from lanewise._language.bundles import EnumMember, Formatted, Struct
from lanewise._language.intrinsic import Intrinsic
from lanewise._language.items import Item, Scalar, Static, Tuple
from lanewise._language.objects import class_of, classes_in
from lanewise._language.optionals import present, underlying
from lanewise._types.classes import defines
from lanewise._types.scalars import ComplexType, ScalarType
from lanewise._types.structs import StructValue

ITERATING = {tuple, list, iter, next, zip, enumerate, itertools.product, sum, math.prod, min, max, any, all}
_INDEXING = {range, slice, operator.index}
_ACCESSES = {operator.getitem, operator.setitem}
_ON_OWN_VALUE = {  # these have had their chance to call a method, and use no other
    *binary.NAMES,
    *binary.IN_PLACE,
    *_INDEXING,
    *(operator.neg, operator.pos, operator.invert, operator.inv, operator.abs, operator.contains),
    *(abs, round, int, float, complex, math.floor, math.ceil, math.trunc),
}
_TO_NUMBER = "__index__", "__int__", "__float__", "__complex__"
_TO_KIND = {"b": ("__bool__",), "i": ("__int__",), "u": ("__int__",), "f": ("__float__",)}
_TO_ARRAY = "__array__", "__array_ufunc__", "__array_function__", "__iter__"


def iterated(site: CallSite, iterable: Item) -> Item:
    """Return what a loop over an item runs over."""
    if overrides(iterable, "__iter__"):
        result = present(site.build, site.invoke(iterable, "__iter__"))
        if overrides(result, "__next__", "__iter__"):
            raise site.error(
                f"kernels cannot iterate over `{iterable.type}`, whose iterator is an object with state",
                hint="let `__iter__` return `iter(...)` of a tuple, a range or an array",
            )
        return result
    held = underlying(iterable)
    return held if isinstance(held, Tuple | Static) else iterable


def shown(site: CallSite, item: Item, *methods: str) -> Item:
    """Return what stands for an item in a message: the text from the first of these methods that it has."""
    item = present(site.build, item)
    name = next((name for name in methods if overrides(item, name)), None)
    if name == "__repr__" and name != methods[0] and isinstance(item, EnumMember | Static):
        name = None  # these have a `__str__` of their own, or Python falls back by itself
    if name is not None:
        text = site.invoke(item, name, *[Static("")] * (name == "__format__"))
        if not (isinstance(text, Formatted) or (isinstance(text, Static) and isinstance(text.value, str))):
            raise site.error(f"`{name}` of `{item.type}` must return a string, not `{text.type}`")
        return text
    if isinstance(item, Tuple):
        return replace(item, items=tuple(shown(site, part, "__repr__") for part in item.items))
    return item


def for_rule(
    site: CallSite, key: Hashable, items: Sequence[Item], keywords: Mapping[str, Item]
) -> list[Item]:
    """Return the operands for a rule, which knows no methods. Refuse those that it would get wrong."""
    operands = list(items)
    if key is print:
        return [shown(site, item, "__str__", "__repr__") for item in items]
    if key in ITERATING and items and not (key in (min, max) and len(items) > 1):
        count = len(items) if key in (zip, itertools.product) else 1
        operands[:count] = [iterated(site, item) for item in items[:count]]
    elif key is operator.contains and items and not hasattr(class_of(items[0]), "__contains__"):
        operands[0] = iterated(site, items[0])
    elif key is reversed:
        _refuse(site, "`reversed`", filter(None, map(class_of, items)), ("__len__", "__getitem__"))
    elif key in _INDEXING:
        operands = [_as_index(site, item) for item in items]
    elif key in _ACCESSES and len(items) > 1:
        operands[1] = as_indices(site, items[0], items[1])
    elif key is selp and items:
        operands[0] = Scalar(site.truth(items[0]))
    elif getattr(key, "__module__", None) in ("math", "cmath") and key is not math.dist:
        operands = [_as_number(site, item) for item in items]
    _refuse_hidden_calls(site, key, [*operands, *keywords.values()])
    return operands


def _as_index(site: CallSite, item: Item) -> Item:
    if isinstance(underlying(item), Scalar) and issubclass(class_of(item) or int, int):
        return item  # Python never asks an `int`
    if not overrides(item, "__index__"):
        return item
    index = underlying(site.invoke(item, "__index__"))
    if not isinstance(index, Scalar) or index.type.is_float:
        raise site.error(f"`__index__` of `{item.type}` must return an integer, not `{index.type}`")
    return index


def as_indices(site: CallSite, owner: Item, index: Item) -> Item:
    if (
        not isinstance(underlying(index), Tuple)
        or isinstance(underlying(owner), Tuple)
        or class_of(index) is list
    ):
        return _as_index(site, index)
    parts = site.apply(tuple, index) if overrides(index, "__iter__") else underlying(index)
    assert isinstance(parts, Tuple)
    return Tuple(tuple(_as_index(site, part) for part in parts.items))


def _as_number(site: CallSite, item: Item) -> Item:
    if issubclass(class_of(item) or int, int | float | complex | np.number):
        return item
    name = first_method(item, "__float__", "__index__")
    return item if name is None else site.apply(float if name == "__float__" else operator.index, item)


def _refuse_hidden_calls(site: CallSite, key: Hashable, items: Sequence[Item]) -> None:
    """Refuse operands with methods that NumPy or `math` would call, in ways that kernels do not imitate."""
    if not items or isinstance(key, Intrinsic) or key in REARRANGING | ITERATING:
        return
    if key in _ACCESSES or key is setattr:
        owner = underlying(items[0])
        element = None if isinstance(owner, Struct) else getattr(owner.type, "dtype", None)
        _refuse_conversions(site, "a store", items[2:], element)
    elif key is operator.call:
        target = named_type(items[0].value) if isinstance(items[0], Static) else None
        _refuse_conversions(site, f"`{items[0].type}`", items[1:], target)
    elif key not in _ON_OWN_VALUE:
        _refuse_conversions(site, f"`{getattr(key, '__name__', key)}`", items, None)


def _refuse_conversions(site: CallSite, user: str, items: Sequence[Item], target: object) -> None:
    kind = target.dtype.kind if isinstance(target, ScalarType | ComplexType) else ""
    for cls in {cls for item in items for cls in classes_in(item)}:
        if issubclass(cls, tuple) and not issubclass(cls, StructValue):
            _refuse(site, user, [cls], _TO_ARRAY)
        elif issubclass(cls, int | float | complex | np.number):
            _refuse(site, user, [cls], _TO_KIND.get(kind, _TO_NUMBER))


def _refuse(site: CallSite, user: str, classes: Iterable[type], names: Sequence[str]) -> None:
    for cls, name in itertools.product(classes, names):
        if defines(cls, name):
            raise site.error(
                f"`{cls.__name__}` defines `{name}`, which {user} cannot call in a kernel",
                hint="convert the value first, as with `float(x)` or `tuple(t)`",
            )
