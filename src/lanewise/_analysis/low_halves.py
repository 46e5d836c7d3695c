"""Finds the 64-bit integers of which nothing but the low 32 bits is ever used."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from lanewise._analysis.intervals import whole
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import int64


def find_full_uses(
    function: ir.Function, is_modular: Callable[[ir.Operation], bool], shuffles_meet: bool
) -> set[Value]:
    """Return the values whose high halves may matter. Any others can be computed modulo 2**32.

    `shuffles_meet` says that a thread at one shuffle may exchange with a thread at another of the same kind.
    """
    needs, full = defaultdict(list, walk.sources(function.body)), list[Value]()
    exchanges: dict[str | ir.Warp, Value] = {}
    reloads = defaultdict[ir.Slot, list[Value]](list)
    for each in walk.statements(function.body):
        # A slot's bounds must stay true when it holds only a low half.
        if isinstance(each, ir.Reload) and each.slot.owner == "thread" and each.slot.bounds == whole(int64):
            reloads[each.slot].append(each.result)
    for each in walk.statements(function.body):
        operands = walk.operands(each)
        if isinstance(each, ir.Operation):
            if _keeps_low_half(each):
                continue
            passed = () if not is_modular(each) else operands[:1] if each.name == "shl" else operands
            needs[each.result] += passed
            full += operands[len(passed) :]
        elif isinstance(each, ir.Warp) and each.name.startswith("shuffle"):
            # Of those that may meet, all are wide or none is.
            first = exchanges.setdefault(each.name if shuffles_meet else each, each.results[0])
            needs[first] += operands[1], *each.results
            needs[each.results[0]].append(first)
            full += operands[::2]
        elif isinstance(each, ir.Spill) and each.slot in reloads:
            for reloaded in reloads[each.slot]:
                needs[reloaded].append(each.value)
        elif isinstance(each, ir.Subroutine):
            full += walk.operands(each.body.end)
        elif not isinstance(each, ir.Loop):
            full += operands
    return walk.closure(full, needs)


def _keeps_low_half(operation: ir.Operation) -> bool:
    type, last = operation.result.type, operation.operands[-1]
    if not (type.is_integer and last.type.is_integer and last.type.bitwidth == 64):
        return False
    if operation.name == "cast":
        return type.bitwidth <= 32
    return operation.name == "and" and isinstance(last, Constant) and 0 <= last.value < 2**32
