"""Says how the backward kernel can get back what the forward kernel has read from each memory.

An array that the kernel only reads is kept by the runtime, and read again. Shared and local arrays are filled
again by the replay. Whatever else is needed, the forward kernel *records*.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._passes.gradients.ownership import Owned
from lanewise._passes.gradients.trips import Numbered


class Memories:
    def __init__(
        self, numbered: Numbered, changing: Iterable[Value], owned: Owned, communicates: bool
    ) -> None:
        """`changing` are the arrays that cannot be read again."""
        function, self._members = numbered.function, numbered.members
        statements = list(walk.statements(function.body))
        atomics = {each.address.base for each in statements if isinstance(each, ir.Atomic)}
        shared = {each.pointer for each in function.allocations if each.space == "shared"}
        # What these hold depends on the order of the threads, which a replay would not repeat.
        self.unsteady = {*changing, *(shared if communicates else shared & atomics)}
        self.replayed = {each.pointer for each in function.allocations} - self.unsteady
        self.shared = shared - self.unsteady
        counters = {each.total.base for each in numbered.trips.values()}
        self._undoable = self.replayed & (owned.stores | counters)

        # Places count statements in program order.
        self.starts = {each: place for place, each in enumerate(statements)}
        self.ends: dict[ir.Statement, int] = {}
        for each in reversed(statements):
            lasts = (block.statements[-1] for block in walk.blocks(each) if block.statements)
            self.ends[each] = max(map(self.ends.__getitem__, lasts), default=self.starts[each])
        self._waits = [
            self.starts[each] for each in statements if isinstance(each, ir.Barrier | ir.BlockCount | ir.Warp)
        ]
        self._stores = defaultdict[Value, list[int]](list)
        self._earliest: dict[ir.Statement, int] = {}  # of each load: the first place that may run after it
        self._first_loads: dict[Value, int] = {}  # the least of those for each memory
        loop_start = loop_end = -1
        for place, each in enumerate(statements):
            if isinstance(each, ir.Loop) and place > loop_end:
                loop_start, loop_end = place, self.ends[each]
            elif isinstance(each, ir.Store | ir.Atomic):
                self._stores[each.address.base].append(place)
            elif isinstance(each, ir.Load):
                self._earliest[each] = loop_start if place <= loop_end else place
                self._first_loads.setdefault(each.address.base, self._earliest[each])

    def is_recorded(self, statement: ir.Statement) -> bool:
        """Say whether only the forward kernel can know what a statement gives."""
        match statement:
            case ir.Load(address):
                return address.base in self.unsteady
            case ir.Warp(name, _, results):
                return name == "active" or not self._members.isdisjoint(results)
            case ir.Operation(name):
                return name == "address"  # the backward kernel may read a copy
        return isinstance(statement, ir.Atomic)

    def is_steady(self, root: Value) -> bool:
        return not self._stores[root] and root not in self.unsteady

    def is_undone(self, store: ir.Store) -> bool:
        """Say whether the backward kernel puts back what a store has overwritten."""
        root = store.address.base
        return root in self._undoable and self._first_loads.get(root, math.inf) < self.starts[store]

    def can_reload(self, load: ir.Load, place: int) -> bool:
        """Say whether a load gives its value again once everything after `place` has been undone."""
        root, start = load.address.base, self.starts[load]
        stores = self._stores[root]
        if not stores or stores[-1] < self._earliest[load]:
            return True
        hazards = (stores, self._waits) if root in self.shared else (stores,)
        return root in self._undoable and all(bisect(each, start) == bisect(each, place) for each in hazards)
