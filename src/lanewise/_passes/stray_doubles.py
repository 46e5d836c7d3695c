"""Finds the float64 arithmetic that a float32 kernel never asked for."""

from __future__ import annotations

from collections import defaultdict

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._types.scalars import float64

_MOVES = frozenset({"cast", "bitcast", "select"})


def stray_doubles(function: ir.Function) -> list[ir.Operation]:
    """Return the float64 operations in a kernel that reads or writes narrower floats.

    Those are left out that are connected to float64 memory, or to a conversion that the user wrote.
    """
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
    inputs = walk.inputs(function.body)
    neighbours = defaultdict[ir.Value, list[ir.Value]](list)
    defined = inputs.keys() | moved
    for value, operands in inputs.items():
        for operand in operands:
            if value.type is operand.type is float64 and operand in defined:
                neighbours[value].append(operand)
                neighbours[operand].append(value)
    casts = (each for each in operations if each.name == "cast")
    written = (
        each.result for each in casts if each.span and each.span.with_caller(None) in function.conversions
    )
    meant = walk.closure([*moved, *written], neighbours)
    return [
        each
        for each in operations
        if each.result.type is float64 and each.name not in _MOVES and each.result not in meant
    ]
