"""Whether two accesses may touch the same bytes."""

from __future__ import annotations

from typing import NamedTuple

from lanewise._analysis import pointers
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._types.scalars import ScalarType


class Row(NamedTuple):
    """What accesses have in common if they differ only in their displacement."""

    base: Value
    offset: Value
    type: ScalarType


def row_of(access: ir.Load | ir.Store) -> Row:
    return Row(access.address.base, access.address.offset, walk.moved(access)[0].type)


class Aliases:
    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        self._roots = pointers.roots(function)
        self._parameters = frozenset(() if assumptions.disjoint else function.parameters)
        self._dynamic = frozenset(each.pointer for each in function.allocations if each.size is None)
        self._shared = frozenset(each.pointer for each in function.allocations if each.space == "shared")

    def may_overlap(self, a: Row, a_at: int, b: Row, b_at: int) -> bool:
        """Say whether one thread's scalars at these two displacements may have a byte in common."""
        if a.base is b.base and a.offset == b.offset:
            return a_at < b_at + b.type.itemsize and b_at < a_at + a.type.itemsize
        return self.may_share(a.base, b.base)

    def may_communicate(self, a: Row, a_at: int, b: Row, b_at: int) -> bool:
        """As `may_overlap`, but in shared memory the two may belong to different threads.

        The threads of a warp run in step, so `s[t + 1]` reads what the next thread has just stored in `s[t]`.
        """
        if self._shared.isdisjoint(self._roots.get(a.base, self._shared)):
            return self.may_overlap(a, a_at, b, b_at)
        return self.may_share(a.base, b.base)

    def may_share(self, a: Value, b: Value) -> bool:
        """Say whether two pointers may lead into the same memory."""
        left, right = self._roots.get(a), self._roots.get(b)
        if left is None or right is None or left & right:
            return True
        return any(left & pool and right & pool for pool in (self._parameters, self._dynamic))
