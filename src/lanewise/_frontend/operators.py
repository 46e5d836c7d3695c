"""Applies the rules that syntax names, and words the error when none fits."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from lanewise._builtins.items import Item, Static
from lanewise._builtins.optionals import plain, present
from lanewise._builtins.registry import refusal, try_call
from lanewise._frontend.frame import Frame
from lanewise._frontend.syntax import Located
from lanewise._frontend.weak_operands import try_weakly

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
_TAKE_NONE = {operator.is_, operator.is_not, operator.truth, operator.not_, isinstance}
_TAKE_MEMBERS = {getattr, print}


def try_apply(frame: Frame, node: Located, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    build = frame.at(node)
    if key not in _TAKE_NONE:
        settle = present if key in _TAKE_MEMBERS else plain
        items = tuple(settle(build, item) for item in items)
        keywords = {name: settle(build, item) for name, item in keywords.items()}
    attempt: Callable[..., Item | None] = try_weakly if build.options.weak_literals else try_call
    result = attempt(build, key, *items, **keywords)
    if result is None and key in _WITHOUT_ASSIGNMENT:
        return attempt(build, _WITHOUT_ASSIGNMENT[key], *items, **keywords)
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
