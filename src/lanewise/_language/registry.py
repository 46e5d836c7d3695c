"""The one table of what kernels can do with items.

A key is the Python object that the user's code names: `operator.add`, `len`, `math.sin`, `np.sqrt`. A rule
takes a builder and items, checks their types, emits IR and returns an item. It raises `TypingError` with no
span, since the front end knows the place. Given constants a rule emits nothing, which lets host values run
on the same rules.

Syntax uses these keys besides the functions of `operator`:

    getattr             (owner, Static(name)) -> item; a method is a `Method`
    setattr             (owner, Static(name), value) -> NONE after a store to memory, or else a changed copy
                        of the owner, which the front end assigns to wherever the owner came from
    operator.setitem    (owner, index, value) -> as for `setattr`
    operator.iadd, ...  (target, value); without a rule, the plain operator serves
    operator.truth      (item) -> the bool `Scalar` that a condition tests
    operator.call       (Static(callee), *arguments), for a callee that is no key itself, such as a type
    tuple               (item) -> its parts as a `Tuple`, if their number is known while compiling
    convert             (item, Static(type)) -> the item as a store or a signature converts it
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self, TypeAlias, TypeVar

from lanewise._ir.builder import Builder
from lanewise._language.items import Composite, Item, Static
from lanewise._language.weak_typing import TYPED, WeakTyping
from lanewise._types.base import Type, by_value
from lanewise._types.compounds import StaticType
from lanewise.errors import TypingError

Rule: TypeAlias = Callable[..., Any]
Pattern: TypeAlias = type[Item] | tuple[type[Item], ...]
_R = TypeVar("_R", bound=Rule)

_RULES: dict[Hashable, list[tuple[tuple[Pattern, ...], Rule, WeakTyping]]] = {}
DECLINED: Item = NotImplemented  # what a rule returns to leave the call to the other rules


def rule(key: Hashable, *patterns: Pattern, weak: WeakTyping = TYPED) -> Callable[[_R], _R]:
    """Declare a rule for `key`, tried when the leading arguments are instances of `patterns`.

    `weak` says how it treats Python's numbers under `weak_literals`. By default they count as 64-bit numbers.
    """

    def declare(function: _R) -> _R:
        _RULES.setdefault(key, []).append((patterns, function, weak))
        return function

    return declare


def has_rules(key: object) -> bool:
    try:
        return key in _RULES
    except TypeError:  # unhashable
        return False


def try_call(build: Builder, key: Hashable, /, *arguments: Item, **keywords: Item) -> Item | None:
    """Apply the first rule that takes these arguments, if there is one."""
    for function, _ in _fitting(key, arguments, keywords):
        result: Item = function(build, *arguments, **keywords)
        if result is not DECLINED:
            return result
    return None


def try_weakly(build: Builder, key: Hashable, /, *arguments: Item, **keywords: Item) -> Item | None:
    """As `try_call`, for a call in the user's code under `weak_literals`."""
    for function, weak in _fitting(key, arguments, keywords):
        result = weak.apply(function, build, arguments, keywords)
        if result is not DECLINED:
            return result
    return None


def _fitting(
    key: Hashable, arguments: Sequence[Item], keywords: Iterable[str]
) -> Iterator[tuple[Rule, WeakTyping]]:
    for patterns, function, weak in _RULES.get(key, ()):
        matches = len(patterns) <= len(arguments) and all(map(isinstance, arguments, patterns))
        if matches and _accepts(function, len(arguments), tuple(keywords)):
            yield function, weak


@lru_cache(maxsize=4096)
def _accepts(function: Rule, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(Builder, *range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def call(build: Builder, key: Hashable, /, *arguments: Item, **keywords: Item) -> Item:
    """Apply the first rule that takes these arguments, or say that none does."""
    result = try_call(build, key, *arguments, **keywords)
    if result is None:
        raise TypingError(refusal(key, arguments, keywords))
    return result


def refusal(key: Hashable, arguments: Sequence[Item], keywords: Mapping[str, Item]) -> str:
    given = [f"`{item.type}`" for item in arguments]
    given += [f"`{name}={item.type}`" for name, item in keywords.items()]
    return f"`{getattr(key, '__name__', key)}` cannot take {_listed(given)}"


def convert(build: Builder, item: Item, type: Type) -> Item:
    """Convert an item to `type`, as a store or a signature does."""
    result = item if item.type == type else try_call(build, convert, item, Static(type))
    if result is None:
        raise TypingError(f"cannot convert `{item.type}` to `{type}`")
    return result


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:]))) or "no arguments"


@by_value
class Method(Composite):
    """A method that has been looked up but not called: calling it applies `key` to `owner` and the rest."""

    key: Hashable
    owner: Item

    @property
    def type(self) -> StaticType:
        return StaticType(self.key)

    def children(self) -> tuple[Item, ...]:
        return (self.owner,)

    def with_children(self, children: tuple[Item, ...]) -> Self:
        return replace(self, owner=children[0])
