"""Applies a rule to the built-in values of its operands."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence

from lanewise._builtins.containers.enums import FLAG_OPERATORS, is_flag
from lanewise._builtins.containers.iteration import literal_unroll
from lanewise._builtins.containers.tuples import replace_fields
from lanewise._language.builder import KernelBuilder
from lanewise._language.items import NONE, Item, Matrix, Tuple, Vector
from lanewise._language.optionals import is_none, plain, present, underlying, with_axes_read
from lanewise._language.registry import try_call, try_weakly

_TAKE_NONE = {operator.is_, operator.is_not, operator.truth, operator.not_, isinstance, replace_fields}
_TAKE_OBJECTS = {getattr, print, type}
# These only move the items of tuples about, so the items keep their classes.
REARRANGING = {tuple, list, len, iter, reversed, zip, enumerate, itertools.product, literal_unroll}


def try_rule(build: KernelBuilder, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    if key not in _TAKE_NONE and not (key in (operator.eq, operator.ne) and any(map(is_none, items))):
        items = _operands(build, key, [present(build, item) for item in items])
        keywords = {name: plain(build, item) for name, item in keywords.items()}
    attempt: Callable[..., Item | None] = try_weakly if build.options.weak_literals else try_call
    return attempt(build, key, *items, **keywords)


def _operands(build: KernelBuilder, key: Hashable, items: Sequence[Item]) -> tuple[Item, ...]:
    """Strip the user's subclasses and enums from the operands, as far as this rule does not need them."""
    if key is not getattr:
        items = [with_axes_read(build, item) for item in items]
    first, *rest = items or (NONE,)
    on_flags = is_flag(first) or (key is not operator.contains and any(map(is_flag, rest)))
    if key in _TAKE_OBJECTS or (key in FLAG_OPERATORS and on_flags):
        return tuple(items)
    values = tuple(map(underlying, items))
    if key is operator.getitem and isinstance(underlying(first), Tuple):
        return values[0], *(plain(build, index) for index in rest)
    has_vectors = any(isinstance(value, Vector | Matrix) for value in values)
    if key in REARRANGING or (key in (operator.add, operator.mul) and not has_vectors):
        return values
    return tuple(plain(build, value) for value in values)
