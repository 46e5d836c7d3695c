"""Guesses which gathers and scatters will turn out to be a run or two of adjacent elements."""

from __future__ import annotations

from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value

# Each leaves most neighbours in step, as a sum does, or makes them equal.
_BREAKING = frozenset({"floordiv", "mod", "shr", "and", "min", "max", "select", "wrap_index", "abs"})
_KEEPING = frozenset({"add", "sub", "mul", "shl", "cast"})


def find_broken_runs(body: ir.Block, shapes: Shapes) -> set[Value]:
    """Return the varying integers that come from the thread's position by wrapping, clamping or a table."""
    found: set[Value] = set()
    for each in walk.statements(body):
        if isinstance(each, ir.Load) and len(each.results) == 1 and each.results[0].type.is_integer:
            shape, size = shapes[each.address.offset], each.results[0].type.itemsize
            if shape.stride == size and size >= 2:
                found.update(each.results)
        elif (
            isinstance(each, ir.Operation)
            and each.result.type.is_integer
            and shapes[each.result].stride is None
        ):
            operands = each.operands[each.name == "select" :]
            varying = [value for value in operands if shapes[value].stride is None]
            if found.issuperset(varying) and (each.name in _BREAKING or (varying and each.name in _KEEPING)):
                found.add(each.result)
    return found


def find_butterflies(body: ir.Block, shapes: Shapes) -> set[Value]:
    """Return the offsets that come from `t ^ j`, where `t` counts the lanes and `j` is uniform."""
    found: set[Value] = set()
    for each in walk.statements(body):
        if isinstance(each, ir.Operation):
            strides = {shapes[value].stride for value in each.operands}
            is_kept = each.name in _KEEPING and not found.isdisjoint(each.operands)
            if is_kept or (each.name == "xor" and strides == {0, 1}):
                found.add(each.result)
    return found
