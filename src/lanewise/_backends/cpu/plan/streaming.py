"""Finds the arrays whose stores may be *streamed*: sent to memory without passing through the caches.

A plain store first fetches the cache line that it will overwrite. That is wasted on an output which is too
large to be still in the cache when the next kernel reads it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._limits import LIMITS

LINE = 64  # bytes in a cache line


def find_outputs(function: ir.Function, statements: Sequence[ir.Statement]) -> dict[int, float]:
    """Map the number of each array that is only stored to, to the bytes that one thread may store there."""
    stores, otherwise = defaultdict[Value, list[ir.Store]](list), walk.read_by_others(statements, ir.Store)
    for each in statements:
        if isinstance(each, ir.Store):
            stores[each.address.base].append(each)
    strides = walk.asks_for(statements, "grid_size")
    return {
        number: math.inf if strides else sum(value.type.itemsize for each in own for value in each.values)
        for number, array in enumerate(function.arrays)
        if array.shape and (base := function.parameters[array.pointer]) not in otherwise
        if 0 < len(own := stores[base]) <= LIMITS.streamed_stores
    }


def is_large(array: ir.ArrayParameter, parameter: Callable[[int], Term]) -> Term:
    """`parameter` reads an int64 of the launch."""
    first, *others = map(parameter, array.shape)
    return math.prod(others, start=first * array.itemsize) >= LIMITS.streamed_bytes
