"""Arithmetic on literals alone, which CPython does before Numba sees it: `2**-1` is 0.5."""

from __future__ import annotations

import ast
from typing import Any, TypeAlias

from lanewise._frontend.source.operators import OPERATORS

Literal: TypeAlias = bool | int | float | complex

_GREATEST_BITS = 128  # CPython's limit


def folded(syntax: ast.AST, *operands: Any) -> Literal | None:
    """Return the result, unless CPython leaves this operation for run time."""
    if len(operands) == 2 and all(isinstance(operand, int) for operand in operands) and all(operands):
        left, right = operands
        size: dict[type[ast.AST], int] = {
            ast.Mult: left.bit_length() + right.bit_length(),
            ast.Pow: left.bit_length() * right,
            ast.LShift: left.bit_length() + right,
        }
        if size.get(type(syntax), 0) > _GREATEST_BITS:
            return None
    if isinstance(syntax, ast.Invert) and isinstance(operands[0], bool):
        return ~int(operands[0])
    try:
        result: Literal = OPERATORS[type(syntax)](*operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return result


def exact(constant: object) -> object:
    """Return a key that tells 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(constant, frozenset | tuple):
        return type(constant)(map(exact, constant))
    return hex(constant) if type(constant) is int else repr(constant)
