"""Finds the float64 arithmetic that a float32 kernel never asked for."""

from __future__ import annotations

import re
from collections import defaultdict

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._types.scalars import float64

_MOVES = frozenset({"cast", "bitcast", "select"})
_WRITTEN_OUT = re.compile(r"[\w.]*(float64|double|complex128)\w*\(")


def stray_doubles(function: ir.Function) -> list[ir.Operation]:
    """What comes from float64 memory or a written-out conversion, or goes to such memory, is meant."""
    statements = list(walk.statements(function.body))
    moved = [
        value
        for each in statements
        if isinstance(each, ir.Load | ir.Store | ir.Atomic)
        for value in (*walk.operands(each), *walk.results(each))
    ]
    if not any(value.type.is_float and value.type is not float64 for value in moved):
        return []
    operations = [each for each in statements if isinstance(each, ir.Operation)]
    inputs = walk.sources(function.body) | {each.result: list(each.operands) for each in operations}
    neighbours = defaultdict[ir.Value, list[ir.Value]](list)
    defined = inputs.keys() | moved
    for value, operands in inputs.items():
        for operand in operands:
            if value.type is operand.type is float64 and operand in defined:
                neighbours[value].append(operand)
                neighbours[operand].append(value)
    meant = walk.closure([*moved, *(each.result for each in operations if _is_written_out(each))], neighbours)
    return [
        each
        for each in operations
        if each.result.type is float64 and each.name not in _MOVES and each.result not in meant
    ]


def _is_written_out(operation: ir.Operation) -> bool:
    span = operation.span
    if operation.name != "cast" or span is None:
        return False
    text = span.text[span.column : span.end_column]
    return bool(_WRITTEN_OUT.match(text)) and text.endswith(")")
