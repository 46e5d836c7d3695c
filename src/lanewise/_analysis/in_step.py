"""Whether a kernel may count on the threads of a warp running in step.

Textbook reductions let one warp read and write shared memory with no barrier in between. Any kernel in which
one thread might read what another writes before the next barrier is taken to be of that kind. So is one
that clears an array, and goes on to store to other threads' elements.
"""

from __future__ import annotations

from typing import NamedTuple

from lanewise._analysis import pointers
from lanewise._analysis.alignment import Alignments
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value


class _Touch(NamedTuple):
    """An access to a shared array. Its `offset` is None if that has changed since, or is not known."""

    kind: type
    array: Value | None  # None for dynamic shared memory, of which all arrays are views
    offset: Value | None
    start: int
    end: int
    clears: bool  # it stores a constant, on every path from there to here


class _Found(Exception):
    pass


def relies_on_step(function: ir.Function) -> bool:
    try:
        _Search(function).block(function.body, frozenset())
    except _Found:
        return True
    return False


class _Search:
    """Carries the accesses since the last barrier through the kernel."""

    def __init__(self, function: ir.Function) -> None:
        self.roots = pointers.roots(function)
        self.arrays = {
            each.pointer: None if each.size is None else each.pointer
            for each in function.allocations
            if each.space == "shared"
        }
        self.alignments = Alignments(function, {})
        self.breaks: dict[ir.Label, frozenset[_Touch]] = {}
        called = (
            each
            for callee in walk.subroutines(function.body).values()
            for each in walk.statements(callee.body)
        )
        self.called = {touch._replace(offset=None) for each in called for touch in self._touches(each)}
        self.went_round: set[ir.Loop] = set()

    def block(self, block: ir.Block, since: frozenset[_Touch]) -> frozenset[_Touch]:
        for statement in block.statements:
            if isinstance(statement, ir.Barrier | ir.BlockCount):
                since = frozenset()
            elif isinstance(statement, ir.If):
                either = self.block(statement.then_block, since) | self.block(statement.else_block, since)
                since = frozenset(each if each in since else each._replace(clears=False) for each in either)
            elif isinstance(statement, ir.Scope):
                since = self.block(statement.body, since) | self.breaks.get(statement.label, frozenset())
            elif isinstance(statement, ir.Loop):
                since = self._loop(statement, since)
            else:
                for touch in self.called if isinstance(statement, ir.Call) else self._touches(statement):
                    if any(self._conflict(touch, earlier) for earlier in since):
                        raise _Found
                    since |= {touch}
        if isinstance(block.end, ir.Break):
            self.breaks[block.end.label] = since | self.breaks.get(block.end.label, frozenset())
        return since if isinstance(block.end, ir.Yield) else frozenset()

    def _loop(self, loop: ir.Loop, since: frozenset[_Touch]) -> frozenset[_Touch]:
        again = self.block(loop.body, since)
        if again and loop not in self.went_round:
            self.went_round.add(loop)
            inner = {
                *loop.carried,
                *(value for each in walk.statements(loop.body) for value in walk.results(each)),
            }
            self.block(
                loop.body,
                frozenset(each._replace(offset=None) if each.offset in inner else each for each in again),
            )
        return self.breaks.get(loop.label, frozenset())

    def _touches(self, access: ir.Statement) -> list[_Touch]:
        if not isinstance(access, ir.Load | ir.Store | ir.Atomic):
            return []
        scalars, start = walk.moved(access), access.address.displacement
        end = start + len(scalars) * scalars[0].type.itemsize
        arrays = (
            self.arrays[root] for root in self.roots.get(access.address.base, ()) if root in self.arrays
        )
        clears = isinstance(access, ir.Store) and all(isinstance(each, ir.Constant) for each in scalars)
        return [_Touch(type(access), array, access.address.offset, start, end, clears) for array in arrays]

    def _conflict(self, a: _Touch, b: _Touch) -> bool:
        """`b` is the earlier."""
        if (a.kind is b.kind and (a.clears or not b.clears)) or a.array is not b.array:
            return False
        if a.offset is None or a.offset != b.offset:
            return True
        if (a.start, a.end) == (b.start, b.end):
            return False  # the thread's own element
        # The components of the thread's own row cannot be another thread's.
        return max(a.end, b.end) - min(a.start, b.start) > self.alignments.of(a.offset)
