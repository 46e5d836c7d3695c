"""Applies the rules that syntax names, and words the error when none fits."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from lanewise._builtins.items import Item, Static
from lanewise._builtins.registry import refusal
from lanewise._frontend.frame import Frame
from lanewise._frontend.iterators import MAKERS, use_up
from lanewise._frontend.objects.conversions import ITERATING
from lanewise._frontend.objects.protocols import dispatch, involves_objects
from lanewise._frontend.objects.site import Site
from lanewise._frontend.rules import try_rule
from lanewise._frontend.syntax import Located

Operator: TypeAlias = Callable[..., Any]

_BINARY: dict[type[ast.AST], tuple[str, str]] = {
    ast.Add: ("+", "add"),
    ast.Sub: ("-", "sub"),
    ast.Mult: ("*", "mul"),
    ast.Div: ("/", "truediv"),
    ast.FloorDiv: ("//", "floordiv"),
    ast.Mod: ("%", "mod"),
    ast.Pow: ("**", "pow"),
    ast.MatMult: ("@", "matmul"),
    ast.LShift: ("<<", "lshift"),
    ast.RShift: (">>", "rshift"),
    ast.BitAnd: ("&", "and_"),
    ast.BitOr: ("|", "or_"),
    ast.BitXor: ("^", "xor"),
}
_OTHERS: dict[type[ast.AST], tuple[str, str]] = {
    ast.UAdd: ("+", "pos"),
    ast.USub: ("-", "neg"),
    ast.Invert: ("~", "invert"),
    ast.Eq: ("==", "eq"),
    ast.NotEq: ("!=", "ne"),
    ast.Lt: ("<", "lt"),
    ast.LtE: ("<=", "le"),
    ast.Gt: (">", "gt"),
    ast.GtE: (">=", "ge"),
    ast.Is: ("is", "is_"),
    ast.IsNot: ("is not", "is_not"),
    ast.In: ("in", "contains"),
}
OPERATORS: dict[type[ast.AST], Operator] = {
    syntax: getattr(operator, name) for syntax, (_, name) in (_BINARY | _OTHERS).items()
}
SYNTAX: dict[str, Any] = {
    sign: syntax for syntax, (sign, _) in (_OTHERS | _BINARY).items()
}  # of two operands
IN_PLACE: dict[type[ast.AST], Operator] = {
    syntax: getattr(operator, f"i{name.rstrip('_')}") for syntax, (_, name) in _BINARY.items()
}
_WITHOUT_ASSIGNMENT: dict[Hashable, Operator] = {IN_PLACE[syntax]: OPERATORS[syntax] for syntax in _BINARY}
_SYMBOLS: dict[Hashable, str] = {getattr(operator, name): sign for sign, name in (_BINARY | _OTHERS).values()}

_REFUSALS: dict[tuple[Hashable, int], str] = {
    (operator.getitem, 2): "cannot index `{0}` with `{1}`",
    (operator.setitem, 3): "cannot assign `{2}` to an item of `{0}`",
    (operator.truth, 1): "`{0}` cannot be used as a condition",
    (operator.contains, 2): "cannot look for `{1}` in `{0}`",
}


def try_apply(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    if key in ITERATING or key is operator.contains:
        for item in items if key is zip else items[:1]:
            use_up(frame, node, item)
    result = _dispatched(frame, node, key, *items, **keywords)
    if result is not None and key in MAKERS:
        frame.translation.iterators[id(result)] = result
    return result


def _dispatched(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    if involves_objects(*items, *keywords.values()):
        return dispatch(Site(frame, node), key, *items, **keywords)
    build = frame.at(node)
    result = try_rule(build, key, *items, **keywords)
    if result is None and key in _WITHOUT_ASSIGNMENT:
        return try_rule(build, _WITHOUT_ASSIGNMENT[key], *items, **keywords)
    return result


def apply(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item:
    result = try_apply(frame, node, key, *items, **keywords)
    if result is not None:
        return result
    key, types = _WITHOUT_ASSIGNMENT.get(key, key), [item.type for item in items]
    if (key, len(items)) in _REFUSALS:
        message = _REFUSALS[key, len(items)].format(*types)
    elif key in _SYMBOLS:
        message = f"cannot apply `{_SYMBOLS[key]}` to {' and '.join(f'`{type}`' for type in types)}"
    else:
        message = refusal(key, items, keywords)
    raise frame.error(node, message, hint=container_hint(*items))


def container_hint(*items: Item) -> str:
    if any(isinstance(item, Static) and isinstance(item.value, list | set | dict) for item in items):
        return "kernels cannot use lists, sets or dicts; make it a tuple or a NumPy array"
    return ""
