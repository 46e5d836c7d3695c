"""Builtins over tuples whose items have methods of the user's. They call these in Python's order."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from typing import Any

from lanewise._frontend.translate.objects.site import CallSite
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Value
from lanewise._language.bundles import EnumMember
from lanewise._language.constants import item_of
from lanewise._language.items import Item, Scalar, Static, Tuple
from lanewise._language.objects import classes_in, python_value
from lanewise._language.optionals import underlying
from lanewise._types.classes import is_customised


def has_methods(*items: Item) -> bool:
    """Return whether a rule could miss a method of one of these items, or of an item inside one."""
    return any(is_customised(cls) for item in items for cls in set(classes_in(item)))


def compare(
    site: CallSite, relation: Callable[..., Any], left: Sequence[Item], right: Sequence[Item]
) -> Item:
    """Compare two tuples: the first items that differ decide, and otherwise the lengths do."""
    if not left or not right:
        return Scalar(TRUE if relation(len(left), len(right)) else FALSE)
    if relation in (operator.eq, operator.ne):
        differ = _any(site, [partial(_differ, site, *pair) for pair in zip(left, right, strict=False)])
        differ = differ if len(left) == len(right) else TRUE
        return Scalar(differ if relation is operator.ne else site.build.op("not", differ))
    return site.branch(
        _same(site, left[0], right[0]),
        partial(compare, site, relation, left[1:], right[1:]),
        partial(site.apply, relation, left[0], right[0]),
    )


def contains(site: CallSite, items: Sequence[Item], wanted: Item) -> Item:
    return Scalar(_any(site, [partial(_same, site, item, wanted) for item in items]))


def fold(site: CallSite, key: Hashable, /, *arguments: Item, **keywords: Item) -> Item | None:
    """Apply `sum`, `min` or one of their kin."""
    whole = underlying(arguments[0]) if arguments else None
    items = whole.items if isinstance(whole, Tuple) else None
    if key in (min, max) and not keywords:
        rivals = arguments if len(arguments) > 1 else items
        beats = operator.lt if key is min else operator.gt
        return reduce(partial(_better, site, beats), rivals) if rivals else None
    starts = [*arguments[1:], *keywords.values()]
    if items is None or keywords.keys() - {"start"}:
        return None
    if key in (sum, math.prod) and len(starts) < 2:
        start = starts[0] if starts else item_of(site.build, int(key is math.prod))
        return reduce(partial(site.apply, operator.add if key is sum else operator.mul), items, start)
    if key is any and not starts:
        return Scalar(_any(site, [partial(site.truth, item) for item in items]))
    if key is all and not starts:
        return Scalar(site.build.op("not", _any(site, [partial(_is_false, site, item) for item in items])))
    return None


def _better(site: CallSite, beats: Hashable, best: Item, rival: Item) -> Item:
    return site.branch(site.truth(site.apply(beats, rival, best)), lambda: rival, lambda: best)


def _any(site: CallSite, tests: Sequence[Callable[[], Value]]) -> Value:
    """Make the tests in turn, until one holds."""

    def further(found: Value, test: Callable[[], Value]) -> Value:
        return site.branch(found, lambda: Scalar(TRUE), lambda: Scalar(test())).leaves()[0]

    none_yet: Value = FALSE
    return reduce(further, tests, none_yet)


def _same(site: CallSite, first: Item, second: Item) -> Value:
    """Return whether two items are equal. As in Python, an object equals itself without being asked."""
    if isinstance(first, Static) and python_value(second) is first.value:
        return TRUE
    are_members = isinstance(first, EnumMember) and isinstance(second, EnumMember)
    tests = [operator.is_, operator.eq] if are_members else [operator.eq]
    return _any(site, [partial(_holds, site, test, first, second) for test in tests])


def _holds(site: CallSite, relation: Hashable, first: Item, second: Item) -> Value:
    return site.truth(site.apply(relation, first, second))


def _differ(site: CallSite, first: Item, second: Item) -> Value:
    same = _same(site, first, second)
    return site.build.op("not", same)


def _is_false(site: CallSite, item: Item) -> Value:
    truth = site.truth(item)
    return site.build.op("not", truth)
