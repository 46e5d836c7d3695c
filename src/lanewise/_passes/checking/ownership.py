"""Finds the arrays in which each thread keeps to elements of its own, as in `out[y, x, c]`.

No race can happen there, so they need no shadow memory.
"""

from __future__ import annotations

from collections.abc import Iterator

from lanewise._analysis import pointers
from lanewise._analysis.loops import counter_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._passes.checking.roles import Access
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.inline import inline_calls
from lanewise._passes.use_ranges import use_ranges


def owning_axes(function: ir.Function, assumptions: Assumptions) -> list[frozenset[int]]:
    """Return, for each array, the axes of the grid along which two threads never share an element.

    That holds unless the array overlaps itself or another. The strides must not have been built in yet.
    """
    for step in (inline_calls, remove_dead_code, use_ranges):
        function = step(function, Assumptions(narrow=assumptions.narrow))
    roots, indices = pointers.roots(function), _Indices(function)
    accesses = [each for each in walk.statements(function.body) if isinstance(each, Access)]
    found = []
    for array in function.arrays:
        root, strides = function.parameters[array.pointer], [function.parameters[at] for at in array.strides]
        pairs = [
            indices.owned(each, strides, array.itemsize) if each.address.base is root else set()
            for each in accesses
            if root in roots[each.address.base]
        ]
        found.append(frozenset(axis for _, axis in set.intersection(*pairs)) if pairs else frozenset())
    return found


class _Indices:
    def __init__(self, function: ir.Function) -> None:
        statements = list(walk.statements(function.body))
        self.operations = {each.result: each for each in statements if isinstance(each, ir.Operation)}
        self.queries = {
            each.result: (each.quantity, each.axis) for each in statements if isinstance(each, ir.Query)
        }
        # The values that no two threads along an axis of the grid ever share, with that axis.
        self.own = {value: axis for value, (quantity, axis) in self.queries.items() if quantity == "global"}
        for loop in statements:
            if isinstance(loop, ir.Loop) and (counter := counter_of(loop)) and counter.start in self.own:
                axis, factors = self.own[counter.start], self._parts("mul", counter.step)
                if sorted(self.queries.get(each, ("", 0)) for each in factors) == [
                    ("block_size", axis),
                    ("grid_size", axis),
                ]:
                    self.own[counter.value] = axis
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

    def owned(self, access: Access, strides: list[Value], itemsize: int) -> set[tuple[Value, int]]:
        """Return the stride of each axis whose index is the thread's own, with the axis of the grid."""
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
