"""Finds the arrays in which each thread keeps to elements of its own, as in `out[y, x, c]`.

No race can happen there, so they need no shadow memory.
"""

from __future__ import annotations

from lanewise._analysis import pointers
from lanewise._analysis.own_indices import OwnIndices
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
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
    roots, indices = pointers.roots(function), OwnIndices(function)
    accesses = [each for each in walk.statements(function.body) if isinstance(each, Access)]
    found = []
    for array in function.arrays:
        root, strides = function.parameters[array.pointer], [function.parameters[at] for at in array.strides]
        pairs = [
            indices.owned(each, strides, array.itemsize) if each.address.base is root else set()
            for each in accesses
            if root in roots[each.address.base]
        ]
        common = set.intersection(*pairs) if pairs else set()
        found.append(frozenset(axis for _, (quantity, axis) in common if quantity == "global"))
    return found
