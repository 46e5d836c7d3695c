"""Finds the gathers and scatters whose lanes probably follow a pattern that a few wide accesses can serve.

A *run* is a group of neighbouring lanes that access adjacent elements. `lower/patterns.py` makes the
accesses.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._types.scalars import int32

# These may break a run here and there, but most neighbouring lanes stay adjacent or become equal.
_BREAKING = frozenset({"floordiv", "mod", "shr", "and", "min", "max", "select", "wrap_index", "abs"})
_SHORT_ROW = 8  # gangs; in longer rows most gangs have one quotient
_KEEPING = frozenset({"add", "sub", "mul", "shl", "cast"})  # these pass their operand's pattern on


def find_broken_runs(body: ir.Block, shapes: Shapes) -> dict[Value, int]:
    """Find the integers that are probably one or two runs: wrapped, clamped or looked-up positions.

    Return the stride that each has within a run.
    """
    found: dict[Value, int] = {}
    for each in walk.statements(body):
        if isinstance(each, ir.Load) and len(each.results) == 1 and each.results[0].type.is_integer:
            shape, size = shapes[each.address.offset], each.results[0].type.itemsize
            if shape.stride == size and size >= 2:
                found[each.results[0]] = 1
        elif (
            isinstance(each, ir.Operation)
            and each.result.type.is_integer
            and shapes[each.result].stride is None
        ):
            operands = each.operands[each.name == "select" :]
            strides = [found.get(value, shapes[value].stride) for value in operands]
            is_broken = each.name in _BREAKING or not found.keys().isdisjoint(operands)
            known = [stride for stride in strides if stride is not None]
            if is_broken and known == strides and (stride := _stride_in_run(each, known)) is not None:
                found[each.result] = stride
    return found


def _stride_in_run(operation: ir.Operation, strides: list[int]) -> int | None:
    name, last = operation.name, operation.operands[-1]
    if name in ("floordiv", "shr") or (name in _KEEPING and not any(strides)):
        return 0
    if name in _BREAKING or name == "cast":
        return max(strides, key=abs)
    if name in ("add", "sub"):
        return strides[0] + strides[1] if name == "add" else strides[0] - strides[1]
    if name in ("mul", "shl") and isinstance(last, ir.Constant):
        return strides[0] * (int(last.value) if name == "mul" else 1 << int(last.value) % 64)
    return None


def find_butterflies(body: ir.Block, shapes: Shapes) -> set[Value]:
    """Return the offsets that come from `t ^ j`, where `t` has stride 1 and `j` is uniform."""
    found: set[Value] = set()
    for each in walk.statements(body):
        if isinstance(each, ir.Operation):
            strides = {shapes[value].stride for value in each.operands}
            is_kept = each.name in _KEEPING and not found.isdisjoint(each.operands)
            if is_kept or (each.name == "xor" and strides == {0, 1}):
                found.add(each.result)
    return found


def find_weak_guesses(body: ir.Block, shapes: Shapes) -> set[Value]:
    """Return the guesses that rest on `&` or `>>` by an unknown amount, and so may fail in every gang."""
    found: set[Value] = set()
    for each in walk.statements(body):
        if isinstance(each, ir.Operation) and shapes[each.result].guesses:
            is_open = each.name in ("and", "shr") and not isinstance(each.operands[1], ir.Constant)
            if is_open or not found.isdisjoint(each.operands):
                found.add(each.result)
    return found


class RowSplit(NamedTuple):
    """An integer that comes from `k // width` and `k % width`, in a gang that spans at most two such rows.

    It has this `stride` among the lanes in each row. `division` is the operation that tells the rows apart.
    """

    stride: int
    division: ir.Operation


def find_row_splits(body: ir.Block, shapes: Shapes) -> dict[Value, RowSplit]:
    """Find the integers that come from `k // c` and `k % c`, where `k` has stride 1 and `c` is small."""
    found: dict[Value, RowSplit] = {}
    lanes, seen = shapes.rules.lanes, shapes.rules.ranges.seen
    for each in walk.statements(body):
        if not isinstance(each, ir.Operation) or shapes[each.result].is_exact or each not in seen:
            continue
        name, (left, right) = each.name, (each.operands[0], each.operands[-1])
        known = int(right.value) if isinstance(right, ir.Constant) else None
        if name in ("floordiv", "mod") and known and lanes <= known < _SHORT_ROW * lanes:
            if (
                shapes[left].is_exact
                and shapes[left].stride == 1
                and seen[each][0].high < left.type.maxval - lanes
            ):
                found[each.result] = RowSplit(int(name == "mod"), each)
            continue
        moving = [found[value].division for value in each.operands if value in found]
        if not moving or any(other.operands != moving[0].operands for other in moving):
            continue
        strides = [found[value].stride if value in found else shapes[value].stride for value in each.operands]
        if not all(value in found or shapes[value].is_exact for value in each.operands):
            continue
        first, last = strides[0] or 0, strides[-1] or 0
        if name in ("add", "sub"):
            found[each.result] = RowSplit(first + last if name == "add" else first - last, moving[0])
        elif name == "mul" and (known is not None or not (first or last)):
            found[each.result] = RowSplit(first * (known or 0), moving[0])
        elif name == "cast" and each.result.type.is_integer and each.result.type.itemsize >= 4:
            wraps = not any(
                seen[each][0].fits(type, margin=abs(first) * lanes) for type in (left.type, int32)
            )
            found |= {} if wraps else {each.result: RowSplit(first, moving[0])}
    return {value: each for value, each in found.items() if abs(each.stride) <= 8}
