"""Expressions that Python folds into a given constant."""

from __future__ import annotations

import ast
import math
from typing import Any


def as_expression(value: Any) -> ast.expr:
    """Return a tree whose text means `value` in any place: a bare `-1` would not, before `**`."""
    if isinstance(value, tuple):
        return ast.Tuple([as_expression(item) for item in value])
    if isinstance(value, frozenset):
        return ast.Set([as_expression(item) for item in value])
    if isinstance(value, complex):
        return _complex(value)
    if isinstance(value, float) and math.isnan(value):
        made = ast.BinOp(ast.Constant(math.inf), ast.Sub(), ast.Constant(math.inf))
        same_sign = math.copysign(1, value) == math.copysign(1, math.inf - math.inf)
        return made if same_sign else ast.UnaryOp(ast.USub(), made)
    if (isinstance(value, int) and value < 0) or (isinstance(value, float) and math.copysign(1, value) < 0):
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)


def _complex(value: complex) -> ast.expr:
    """Try each form, since they differ in the signs of their zeros."""
    size = complex(0, abs(value.imag))
    forms: dict[str, ast.expr] = {}
    for negated in (True, False):
        real = -value.real if negated else value.real
        for number, form in (
            (real + size, ast.BinOp(as_expression(real), ast.Add(), ast.Constant(size))),
            (real - size, ast.BinOp(as_expression(real), ast.Sub(), ast.Constant(size))),
        ):
            forms[repr(-number if negated else number)] = ast.UnaryOp(ast.USub(), form) if negated else form
    forms |= {repr(size): ast.Constant(size), repr(-size): ast.UnaryOp(ast.USub(), ast.Constant(size))}
    return forms.get(repr(value), ast.Constant(value))
