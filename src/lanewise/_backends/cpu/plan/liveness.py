"""Finds where a kernel's threads are suspended, and which values they still need afterwards."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._ir.primitives import LIBRARY
from lanewise._limits import LIMITS

Path: TypeAlias = tuple[tuple[ir.Block, int], ...]  # blocks and positions in them, from the outermost in


class LiveValues:
    """For each suspension, the path to it and the values that must be spilled there.

    A value is live from its definition to its last use, or to the end of the loop that uses it. Times come
    from a clock that ticks as the walk goes through the statements.
    """

    def __init__(self, body: ir.Block, differs: Callable[[Value], bool]) -> None:
        """`differs` says whether a value may differ within a team. Any other is cheap to keep."""
        self._differs = differs
        self._needs: dict[Value, tuple[Value, ...]] = {}  # the kept values that each recipe starts from
        self.paths: dict[ir.Suspend, Path] = {}
        self.recipes: dict[Value, ir.Operation | ir.Query] = {}  # for the values that are cheap to recompute
        self._steps: dict[Value, frozenset[Value]] = {}  # all the values that each recipe computes or reloads
        self._clock = 0
        self._born: dict[Value, int] = {}
        self._last_use: dict[Value, int] = {}
        # For each loop around the current statement: when it began, and the earlier values that it uses.
        self._loops: list[tuple[int, list[Value]]] = []
        self._times: list[int] = []  # of the suspensions
        self._block(body, ())
        self.kept: dict[ir.Suspend, list[Value]] = {each: [] for each in self.paths}  # the values to spill
        lists = list(self.kept.values())
        for value, last in self._last_use.items():
            if value not in self.recipes:
                first, end = (bisect.bisect_left(self._times, time) for time in (self._born[value], last))
                for kept in lists[first:end]:
                    kept.append(value)

    def is_defined(self, value: Value) -> bool:
        """Say whether a statement of the body defines a value, which parameters and constants are not."""
        return value in self._born

    def _block(self, block: ir.Block, path: Path, carried: Sequence[Value] = ()) -> None:
        self._define(carried)
        for position, statement in enumerate(block.statements):
            self._use(walk.operands(statement))
            if isinstance(statement, ir.Suspend):
                self.paths[statement] = (*path, (block, position))
                self._times.append(self._clock)
            elif isinstance(statement, ir.Loop):
                self._loops.append((self._clock, []))
                self._block(statement.body, (*path, (block, position)), statement.carried)
                self._use(self._loops.pop()[1])
            elif isinstance(statement, ir.Operation | ir.Query):
                self._price(statement)
            else:
                for inner in walk.blocks(statement):
                    self._block(inner, (*path, (block, position)))
            self._define(walk.results(statement))
        self._use(walk.operands(block.end))

    def _define(self, values: Sequence[Value]) -> None:
        self._clock += 1
        self._born.update(dict.fromkeys(values, self._clock))

    def _use(self, values: Sequence[Value]) -> None:
        self._clock += 1
        for value in (each for used in values for each in (used, *self._needs.get(used, ()))):
            if value in self._born:
                self._last_use[value] = self._clock
                if self._loops and self._born[value] <= self._loops[-1][0]:
                    self._loops[-1][1].append(value)  # the next trip needs it too

    def _price(self, statement: ir.Operation | ir.Query) -> None:
        """Make a statement the recipe for its result, if it and all that it needs are cheap to run again."""
        most = LIMITS.recomputed_cost
        inputs = [value for value in walk.operands(statement) if value in self._born]
        kept = [each for each in inputs if each not in self.recipes]
        if kept and (any(map(self._differs, kept)) or not self._differs(statement.result)):
            return
        steps = frozenset([statement.result]).union(*(self._steps.get(value, [value]) for value in inputs))
        # What the team shares is computed once for all its gangs. An index that is spilled loses its shape.
        cost = sum(1 if not self._differs(each) else 5 if each.type.is_float else 3 for each in steps)
        if cost <= most and not (isinstance(statement, ir.Operation) and statement.name in LIBRARY):
            self._steps[statement.result] = steps
            self.recipes[statement.result] = statement
            self._needs[statement.result] = (
                *kept,
                *(each for value in inputs for each in self._needs.get(value, ())),
            )
