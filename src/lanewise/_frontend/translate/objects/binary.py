"""Operators of two operands: each operand's method is tried in Python's order, until one answers."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from lanewise._frontend.translate.objects import sequences
from lanewise._frontend.translate.objects.site import CallSite, is_not_implemented, overrides
from lanewise._ir.builder import FALSE
from lanewise._language.bundles import EnumMember, Struct
from lanewise._language.items import Array, Complex, Item, Matrix, Scalar, Static, Tuple, Vector
from lanewise._language.objects import class_of
from lanewise._language.optionals import underlying
from lanewise._types.classes import ARITHMETIC, find, is_users
from lanewise._types.structs import StructValue

NOT_IMPLEMENTED = Static(NotImplemented)

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(operator, f"__{name}__", divmod) for name in (*ARITHMETIC, *_MIRRORED)
}
NAMES: dict[Hashable, str] = {function: name for name, function in FUNCTIONS.items()} | {pow: "pow"}
IN_PLACE: dict[Hashable, str] = {
    getattr(operator, f"__i{name}__"): name for name in ARITHMETIC if name != "divmod"
}
_NUMBERS = (bool, int, float, complex)  # each takes those before it as operands


def operate(site: CallSite, name: str, left: Item, right: Item) -> Item | None:
    """Apply the operator whose method is `__<name>__`. If every method declines, return `NOT_IMPLEMENTED`."""
    forward, backward = f"__{name}__", f"__{_MIRRORED.get(name, f'r{name}')}__"
    also = ("__eq__",) if name == "ne" else ()
    if not (overrides(left, forward, *also) or overrides(right, backward, *also)):
        return _on_tuples(site, name, left, right)
    turns = [(left, forward, right, False), (right, backward, left, True)]
    if _goes_first(name, left, right, backward):
        turns.reverse()
    elif name not in _MIRRORED and python_class(left) is python_class(right):
        turns.pop()
    for owner, method, other, is_reflected in turns:
        if overrides(owner, method):
            result = site.invoke(owner, method, other)
        else:
            result = inherited(site, name, owner, other, is_reflected)
        if not is_not_implemented(result):
            return result
    if name not in ("eq", "ne"):
        return NOT_IMPLEMENTED
    if class_of(left) is class_of(right) and not isinstance(left, Static | EnumMember):
        return NOT_IMPLEMENTED  # Python compares their identities, which a kernel's values do not have
    is_same = (
        site.truth(site.apply(operator.is_, left, right)) if class_of(left) is class_of(right) else FALSE
    )
    return Scalar(is_same if name == "eq" else site.build.op("not", is_same))


def inherited(site: CallSite, name: str, owner: Item, other: Item, is_reflected: bool) -> Item:
    """Return what the method of the built-in base class gives."""
    cls = python_class(owner)
    if name == "ne" and cls and _built_in(cls, "__ne__") is object.__ne__ and overrides(owner, "__eq__"):
        equal = site.invoke(owner, "__eq__", other)
        return equal if is_not_implemented(equal) else site.apply(operator.not_, equal)
    is_sequence = _is_sequence(cls or object)
    if is_sequence and name == "add" and is_reflected:
        return NOT_IMPLEMENTED
    if not _takes(name, owner, other):
        if is_sequence and name in ("add", "mul"):  # these raise, and do not give the other operand its turn
            raise site.error(
                f"cannot {'add' if name == 'add' else 'multiply'} `{owner.type}` and `{other.type}`"
            )
        return NOT_IMPLEMENTED
    left, right = (other, owner) if is_reflected else (owner, other)
    left, right = without_text_class(left), without_text_class(right)
    return _on_tuples(site, name, left, right) or site.rule(FUNCTIONS[name], left, right) or NOT_IMPLEMENTED


def without_text_class(item: Item) -> Item:
    """Return a string without its subclass, whose methods Python would call when a rule computes with it."""
    if isinstance(item, Static) and isinstance(item.value, str):
        return Static(str.__str__(item.value))
    return item


def _on_tuples(site: CallSite, name: str, left: Item, right: Item) -> Item | None:
    first, second = underlying(left), underlying(right)
    if name in ("eq", "ne") and isinstance(first, Struct) and class_of(first) is class_of(second):
        first, second = Tuple(first.parts), Tuple(second.children())
    if not (name in _MIRRORED and isinstance(first, Tuple) and isinstance(second, Tuple)):
        return None
    if not sequences.has_methods(*first.items, *second.items):
        return None
    return sequences.compare(site, FUNCTIONS[name], first.items, second.items)


def python_class(item: Item) -> type | None:
    """Return the class that an item would have in Python, where a kernel's numbers count as Python's."""
    if isinstance(item, Scalar):
        return float if item.type.is_float else int if item.type.is_integer else bool
    return complex if isinstance(item, Complex) else np.ndarray if isinstance(item, Array) else class_of(item)


def _is_sequence(cls: type) -> bool:
    return issubclass(cls, tuple | str) and not issubclass(cls, StructValue)


def _built_in(cls: type, method: str) -> object:
    """Return the method that a class inherits from a base that is not the user's."""
    return next(vars(base)[method] for base in cls.__mro__ if method in vars(base) and not is_users(base))


def _goes_first(name: str, left: Item, right: Item, backward: str) -> bool:
    """Return whether the right operand is asked before the left one."""
    first, second = python_class(left), python_class(right)
    if first is None or second is None or first is second:
        return False
    if issubclass(second, first):
        return name in _MIRRORED or find(second, backward)[0] is not find(first, backward)[0]
    # Joining or repeating a sequence is the last resort, unless its class has methods for the operator.
    is_sequence = _is_sequence(first) and not overrides(left, f"__{name}__", backward)
    return is_sequence and name in ("add", "mul")


def _takes(name: str, owner: Item, other: Item) -> bool:
    """Return whether the built-in method of `owner` knows such an operand."""
    own, others = python_class(owner), python_class(other) or object
    if own is None or issubclass(own, np.ndarray | np.number):
        return True  # NumPy's classes and vectors leave it to their rules
    if issubclass(own, _NUMBERS):
        return _rank(others) <= max(_rank(own), 1)
    if issubclass(own, StructValue):
        return name in ("eq", "ne") and own is others
    if issubclass(own, tuple):
        is_shaped = isinstance(other, Vector | Matrix)  # whose reflected methods take tuples
        return is_shaped or issubclass(others, int if name == "mul" else tuple)
    if issubclass(own, str):
        return issubclass(others, str) and isinstance(underlying(other), Static)
    return issubclass(own, enum.Flag) and name in ("and", "or", "xor")


def _rank(cls: type) -> int:
    return next((rank for rank, number in enumerate(_NUMBERS) if issubclass(cls, number)), len(_NUMBERS))
