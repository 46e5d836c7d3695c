"""Finds the axes of an array that an access indexes by the thread's position, as in `out[y, x, c]`.

The strides must not have been built in yet.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from lanewise._analysis.loops import counter_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value

Position: TypeAlias = tuple[ir.Quantity, int]  # a query and its axis
_POSITIONS = "global", "block", "thread"


class OwnIndices:
    def __init__(self, function: ir.Function) -> None:
        statements = list(walk.statements(function.body))
        self.operations = {each.result: each for each in statements if isinstance(each, ir.Operation)}
        self.queries = {
            each.result: (each.quantity, each.axis) for each in statements if isinstance(each, ir.Query)
        }
        # The values from which a query's answer could be told, with that query.
        self.own = {value: query for value, query in self.queries.items() if query[0] in _POSITIONS}
        for loop in statements:
            if isinstance(loop, ir.Loop) and (counter := counter_of(loop)) and counter.start in self.own:
                (quantity, axis), factors = self.own[counter.start], self._parts("mul", counter.step)
                if quantity == "global" and sorted(self.queries.get(each, ("", 0)) for each in factors) == [
                    ("block_size", axis),
                    ("grid_size", axis),
                ]:
                    self.own[counter.value] = quantity, axis
        for result, operation in self.operations.items():
            if operation.name == "wrap_index" and operation.operands[0] in self.own:  # which is not negative
                self.own[result] = self.own[operation.operands[0]]

    def _parts(self, name: str, value: Value) -> Iterator[Value]:
        """Take a sum or a product apart."""
        pending = [value]
        while pending:
            operation = self.operations.get(value := pending.pop())
            if operation and operation.name == name:
                pending += operation.operands
            else:
                yield value

    def owned(
        self, access: ir.Load | ir.Store | ir.Atomic, strides: list[Value], itemsize: int
    ) -> set[tuple[Value, Position]]:
        """Return the stride of each axis whose index is the thread's own, with the query that it tells."""
        within, indices = access.address.displacement, {stride: list[list[Value]]() for stride in strides}
        for term in self._parts("add", access.address.offset):
            if isinstance(term, Constant):
                within += int(term.value)
                continue
            factors = list(self._parts("mul", term))
            stride = next((each for each in factors if each in indices), None)
            if stride is None:
                return set()
            factors.remove(stride)
            indices[stride].append(factors)
        if not 0 <= within <= itemsize - walk.moved(access)[0].type.itemsize:
            return set()
        return {
            (stride, self.own[terms[0][0]])
            for stride, terms in indices.items()
            if len(terms) == 1 and len(terms[0]) == 1 and terms[0][0] in self.own
        }
