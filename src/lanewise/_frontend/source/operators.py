"""Each of Python's operators in three forms: its node in a syntax tree, its sign, and its function."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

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
# The node for each sign that stands between two operands.
SYNTAX: dict[str, Any] = {sign: syntax for syntax, (sign, _) in (_OTHERS | _BINARY).items()}
IN_PLACE: dict[type[ast.AST], Operator] = {
    syntax: getattr(operator, f"i{name.rstrip('_')}") for syntax, (_, name) in _BINARY.items()
}
WITHOUT_ASSIGNMENT: dict[Hashable, Operator] = {IN_PLACE[syntax]: OPERATORS[syntax] for syntax in _BINARY}
# The function whose overloads serve an operator that has none of its own.
FALLBACKS: dict[Hashable, Operator] = WITHOUT_ASSIGNMENT | {operator.truth: bool}
SYMBOLS: dict[Hashable, str] = {getattr(operator, name): sign for sign, name in (_BINARY | _OTHERS).values()}
