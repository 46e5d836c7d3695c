"""Chooses the block for each pure computation, so that it is done once, and outside loops if it can be."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS


@dataclass(slots=True)
class _Level:
    block: ir.Block
    is_loop: bool = False
    is_rare: bool = False  # so what it computes should stay in it
    keys: list[Hashable] = field(default_factory=list)  # of what is known until it ends
    hoisted: int = 0  # out of this loop


class Placement:
    """The blocks of one function that are being written, from its `prologue` to the innermost.

    A statement is added to its block only when its own blocks are done. So whatever is added to an outer
    block meanwhile comes before it.
    """

    def __init__(self) -> None:
        self.prologue = ir.Block()
        self._levels = [_Level(self.prologue)]
        self._depths: dict[Value, int] = {}  # the level that defines each value; 0 for those from outside
        self._known: dict[Hashable, Value] = {}

    def add(self, statement: ir.Statement, depth: int = -1) -> None:
        depth %= len(self._levels)
        self._levels[depth].block.statements.append(statement)
        for value in walk.results(statement):
            self._depths[value] = depth

    @contextmanager
    def nested(self, is_loop: bool = False, is_rare: bool = False) -> Iterator[ir.Block]:
        self._levels.append(level := _Level(ir.Block([], ir.Yield()), is_loop, is_rare))
        yield level.block
        for key in self._levels.pop().keys:
            del self._known[key]

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Return what `make` gave for this key, if that is still visible."""
        if (known := self._known.get(key)) is None:
            known = self._known[key] = make()
            self._levels[-1].keys.append(key)
        return known

    def pure(
        self,
        key: Hashable,
        operands: Sequence[Value],
        make: Callable[[], ir.Statement],
        at_entry: bool = False,
    ) -> Value:
        """Return the result of a statement that has no effects, which `make` gives unless it is known."""
        if (known := self._known.get(key)) is None:
            depth, statement = 0 if at_entry else self._depth_for(operands), make()
            self.add(statement, depth)
            known = self._known[key] = walk.results(statement)[0]
            self._levels[depth].keys.append(key)
        return known

    def _depth_for(self, operands: Sequence[Value]) -> int:
        floor, loop = max((self._depths.get(each, 0) for each in operands), default=0), None
        for depth in range(len(self._levels) - 1, floor, -1):
            level = self._levels[depth]
            if level.is_rare or (level.is_loop and level.hoisted >= LIMITS.hoisted_operations):
                break
            loop = depth if level.is_loop else loop
        if loop is None:
            return len(self._levels) - 1
        self._levels[loop].hoisted += 1
        return loop - 1
