"""Finds where threads keep to their own elements, so that shadows need no atomics and stores can be undone.

The kernel is taken to have no races, apart from threads that store the same value in one element. So a
load can meet only loads, and a store only stores.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise._analysis.own_indices import OwnIndices
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value

_EXACT = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


class Owned(NamedTuple):
    """Memories, by their pointers."""

    loads: frozenset[Value]  # in which no two threads load the same element
    stores: frozenset[Value]  # in which no two threads store to the same element
    blocks: frozenset[Value]  # in which no two blocks use the same element


class Ownership:
    def __init__(self, function: ir.Function) -> None:
        self._function, self._indices = function, OwnIndices(function)
        self._accesses = defaultdict[Value, list[ir.Access]](list)
        for each in walk.statements(function.body):
            if isinstance(each, ir.Access):
                self._accesses[each.address.base].append(each)

    def at(self, grid: Sequence[int], block: Sequence[int], overlapping: Container[Value]) -> Owned:
        """Answer for one shape of launch. The `overlapping` arrays share memory, with others or within."""
        blocks = [("block", axis) for axis in range(3) if grid[axis] > 1]
        threads = blocks + [("thread", axis) for axis in range(3) if block[axis] > 1]
        found = [
            {root for root in self._arrays(kind, needed) if root not in overlapping}
            for kind, needed in ((ir.Load, threads), (ir.Store, threads), (ir.Access, blocks))
        ]
        for each in self._function.allocations:
            for kind, roots in zip((ir.Load, ir.Store), found, strict=False):
                accesses = [access for access in self._accesses[each.pointer] if isinstance(access, kind)]
                if each.space != "shared" or self._are_apart(accesses, block):
                    roots.add(each.pointer)
        return Owned(*map(frozenset, found))

    def _arrays(self, kind: Any, needed: Sequence[tuple[str, int]]) -> Iterator[Value]:
        """Yield the arrays whose accesses of one kind all tell these positions by the same indices."""
        parameters = self._function.parameters
        for array in self._function.arrays:
            root, strides = parameters[array.pointer], [parameters[at] for at in array.strides]
            accesses = (each for each in self._accesses[root] if isinstance(each, kind))
            owned = [self._indices.owned(each, strides, array.itemsize) for each in accesses]
            told = {position for _, position in set.intersection(*owned)} if owned else None
            if told is None or all(each in told or ("global", each[1]) in told for each in needed):
                yield root

    def _are_apart(self, accesses: Sequence[ir.Access], block: Sequence[int]) -> bool:
        """Work out each thread's bytes of a shared array, up to multiples of what is not known."""
        threads, known = np.indices(block).reshape(3, -1), dict[Value, tuple[Any, int]]()

        def offsets(value: Value) -> tuple[Any, int]:
            """Return a number for each thread, and a period by whose multiples the value may differ."""
            if isinstance(value, Constant):
                return np.int64(value.value), 0
            if value not in known:
                known[value] = computed(value)
            return known[value]

        def computed(value: Value) -> tuple[Any, int]:
            quantity, axis = self._indices.queries.get(value, ("", 0))
            if quantity in ("thread", "block_size"):
                return threads[axis] if quantity == "thread" else np.int64(block[axis]), 0
            operation = self._indices.operations.get(value)
            if not (operation and operation.name in _EXACT):
                return np.int64(0), 1
            (a, a_period), (b, b_period) = map(offsets, operation.operands)
            periods = a_period, b_period
            if operation.name == "mul":
                periods = a_period * math.gcd(b_period, *np.ravel(b)), b_period * math.gcd(*np.ravel(a))
            return _EXACT[operation.name](a, b), math.gcd(*periods)

        with np.errstate(over="ignore"):
            found = [offsets(each.address.offset) for each in accesses]
        period, count = math.gcd(*(each for _, each in found), 0) or 2**40, threads.shape[1]
        owners: dict[int, int] = {}
        for access, (starts, _) in zip(accesses, found, strict=True):
            for thread, start in enumerate(
                np.broadcast_to(starts + access.address.displacement, count).tolist()
            ):
                for byte in range(start, start + walk.moved(access)[0].type.itemsize):
                    if owners.setdefault(byte % period, thread) != thread:
                        return False
        return True
