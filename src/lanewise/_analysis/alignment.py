"""Proves which power of two divides each integer and pointer, so that accesses can be wide."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from lanewise._ir import nodes as ir
from lanewise._ir import walk

WIDEST = 16  # in bytes: the widest access, and so the most that is worth knowing

_WEAKEST_OPERAND = frozenset({"add", "sub", "neg", "abs", "min", "max", "or", "xor", "mod", "wrap_index"})


class Alignments:
    """Starts from the best case and weakens it until every definition agrees, so loops keep their facts."""

    def __init__(self, function: ir.Function, given: Mapping[ir.Value, int]) -> None:
        operations = {s.result: s for s in walk.statements(function.body) if isinstance(s, ir.Operation)}
        merges = walk.sources(function.body)
        users = defaultdict[ir.Value, list[ir.Value]](list)
        for value, inputs in (*merges.items(), *((v, each.operands) for v, each in operations.items())):
            for source in inputs:
                users[source].append(value)
        pending = [*reversed(merges), *reversed(operations)]
        self._known = {**given, **dict.fromkeys(pending, WIDEST)}
        while pending:
            value = pending.pop()
            if value in merges:
                multiple = min(map(self.of, merges[value]), default=WIDEST)
            else:
                multiple = self._of_operation(operations[value])
            if multiple < self._known[value]:
                self._known[value] = multiple
                pending += users[value]

    def of(self, value: ir.Value) -> int:
        if value.type.is_float:
            return 1
        if isinstance(value, ir.Constant):
            return math.gcd(int(value.value), WIDEST)
        return self._known.get(value, 1)

    def at(self, address: ir.Address, step: int = 0) -> int:
        """Return the alignment of the byte that lies `step` past an address."""
        return math.gcd(self.of(address.base), self.of(address.offset), address.displacement + step)

    def _of_operation(self, operation: ir.Operation) -> int:
        if operation.result.type.kind == "bool":
            return 1
        first, last = operation.operands[0], operation.operands[-1]
        match operation.name:
            case "mul":
                return self.of(first) * self.of(last)
            case "shl" if isinstance(last, ir.Constant) and last.value >= 0:
                return self.of(first) << min(int(last.value), WIDEST)
            case "shl" | "cast" | "bitcast":
                return self.of(first)
            case "and":
                return max(self.of(first), self.of(last))
            case "select":
                return min(map(self.of, operation.operands[1:]))
            case name if name in _WEAKEST_OPERAND:
                return min(self.of(first), self.of(last))
        return 1
