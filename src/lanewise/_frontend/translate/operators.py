"""Applies the rules that syntax names, and words the error when none fits."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Hashable
from functools import partial

from lanewise._forks import IMPORTING
from lanewise._frontend.function import SourceFunction
from lanewise._frontend.source.operators import FALLBACKS, SYMBOLS, WITHOUT_ASSIGNMENT
from lanewise._frontend.source.syntax import Located
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.host_only import launch_refusal
from lanewise._frontend.translate.iterators import MAKERS, use_up
from lanewise._frontend.translate.objects.conversions import ITERATING
from lanewise._frontend.translate.objects.protocols import dispatch, involves_objects
from lanewise._frontend.translate.objects.site import CallSite
from lanewise._frontend.translate.rules import try_rule
from lanewise._language.items import Item, Static
from lanewise._language.objects import python_value
from lanewise._language.registry import refusal

_REFUSALS: dict[tuple[Hashable, int], str] = {
    (operator.getitem, 2): "cannot index `{0}` with `{1}`",
    (operator.setitem, 3): "cannot assign `{2}` to an item of `{0}`",
    (operator.truth, 1): "`{0}` cannot be used as a condition",
    (operator.contains, 2): "cannot look for `{1}` in `{0}`",
}


def try_apply(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    """Apply an operator or a builtin, the user's special methods first. Return None if nothing fits."""
    if key in ITERATING or key is operator.contains:
        for item in items if key in (zip, itertools.product) else items[:1]:
            use_up(frame, node, item)
    if _is_overloaded(frame, key):
        with IMPORTING:
            from lanewise._frontend.translate import overloads

        built_in = partial(_dispatched, frame, node, key, *items, **keywords)
        result = overloads.call(CallSite(frame, node), key, items, keywords, built_in)
    else:
        result = _dispatched(frame, node, key, *items, **keywords)
    if result is not None and key in MAKERS:
        frame.translation.iterators[id(result)] = result
    return result


def _is_overloaded(frame: Frame, key: Hashable) -> bool:
    table = frame.translation.overloads
    return bool(table) and not frame.is_builtin and (id(key) in table or id(FALLBACKS.get(key, key)) in table)


def _dispatched(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    if involves_objects(*items, *keywords.values()):
        return dispatch(CallSite(frame, node), key, *items, **keywords)
    build = frame.at(node)
    result = try_rule(build, key, *items, **keywords)
    if result is None and key in WITHOUT_ASSIGNMENT:
        return try_rule(build, WITHOUT_ASSIGNMENT[key], *items, **keywords)
    return result


def apply(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item:
    """As `try_apply`, but raise an error if nothing fits."""
    result = try_apply(frame, node, key, *items, **keywords)
    if result is not None:
        return result
    if key is operator.getitem and items and isinstance(python_value(items[0]), SourceFunction):
        raise launch_refusal()
    key, types = WITHOUT_ASSIGNMENT.get(key, key), [item.type for item in items]
    if (key, len(items)) in _REFUSALS:
        message = _REFUSALS[key, len(items)].format(*types)
    elif key in SYMBOLS:
        message = f"cannot apply `{SYMBOLS[key]}` to {' and '.join(f'`{type}`' for type in types)}"
    else:
        message = refusal(key, items, keywords)
    raise frame.error(node, message, hint=container_hint(*items))


def container_hint(*items: Item) -> str:
    if any(isinstance(item, Static) and isinstance(item.value, set | dict) for item in items):
        return "kernels cannot use sets or dicts; make it a tuple or a NumPy array"
    return ""
