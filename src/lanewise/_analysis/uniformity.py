"""Which values differ between threads that run together, and where those threads can part ways."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Generic, Literal, TypeAlias, TypeVar

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value

_Shape = TypeVar("_Shape")
# Each place that threads can go to from inside a statement, and whether only some of them might.
_Jumps: TypeAlias = dict[ir.Label | Literal["exit", "wait"], bool]
_WAITS = (ir.Barrier, ir.BlockCount, ir.Suspend)


class Uniformity(Generic[_Shape]):
    """Finds a *shape* for every value: how it differs between the threads that are there when it is visible.

    A subclass says what shapes there are, and what each statement does to them. Loops start from the best
    case and give ground until nothing contradicts it.
    """

    varying: _Shape

    def __init__(self, body: ir.Block, given: dict[Value, _Shape]) -> None:
        self.shapes = given
        self.divergent: set[ir.Statement] = set()  # threads take different arms, or finish at different times
        self.leaky: set[ir.Statement] = set()  # some threads may jump out of it while others go on after it
        self.out_of_step: set[ir.Statement] = set()  # loops where threads may wait on different trips
        self._breaks: dict[ir.Label, list[list[_Shape]]] = {}
        self._some_have_ended = self._waits_after_exit = False
        jumps, edges = self._block(body)
        self.yielded = edges[0] if edges else []
        # Whether the threads that start together come to each barrier together, every one of them.
        self.stay_together = not (jumps.get("wait") or self._waits_after_exit)

    def of_constant(self, value: Constant) -> _Shape:
        raise NotImplementedError

    def of_results(self, statement: ir.Statement) -> Sequence[_Shape]:
        """Return the shapes that a statement without blocks gives."""
        raise NotImplementedError

    def merged(self, first: _Shape, second: _Shape) -> _Shape:
        """Return the shape of a value that has one of these, the same one in all the threads."""
        raise NotImplementedError

    def is_uniform(self, value: Value) -> bool:
        raise NotImplementedError

    def __getitem__(self, value: Value) -> _Shape:
        return self.of_constant(value) if isinstance(value, Constant) else self.shapes[value]

    def _block(self, block: ir.Block) -> tuple[_Jumps, list[list[_Shape]]]:
        """Return where threads may jump to, and the shapes that the block yields, if it does."""
        jumps: _Jumps = {}
        for statement in block.statements:
            if isinstance(statement, ir.If | ir.Loop | ir.Scope):
                _add(jumps, self._construct(statement))
                continue
            if results := walk.results(statement):
                self.shapes.update(zip(results, self.of_results(statement), strict=True))
            if isinstance(statement, _WAITS):
                self._waits_after_exit |= self._some_have_ended
                jumps.setdefault("wait", False)
        edge = [self[value] for value in walk.operands(block.end)]
        if isinstance(block.end, ir.Yield):
            return jumps, [edge]
        if isinstance(block.end, ir.Break):
            self._breaks.setdefault(block.end.label, []).append(edge)
        if not walk.has_raised(block):  # that ends the whole launch
            jumps.setdefault(block.end.label if isinstance(block.end, ir.Break) else "exit", False)
        return jumps, []

    def _construct(self, statement: ir.If | ir.Loop | ir.Scope) -> _Jumps:
        if isinstance(statement, ir.If):
            (jumps, edges), (more_jumps, more_edges) = map(self._block, walk.blocks(statement))
            _add(jumps, more_jumps)
            edges += more_edges
            parts = not self.is_uniform(statement.condition)
        else:
            jumps, edges = self._loop(statement) if isinstance(statement, ir.Loop) else self._scope(statement)
            parts = jumps.pop(statement.label, False)
        if parts:
            self.divergent.add(statement)
            jumps = dict.fromkeys(jumps, True)
        mixes = parts and (len(edges) > 1 or not isinstance(statement, ir.If))
        for index, result in enumerate(statement.results):
            self.shapes[result] = self.varying if mixes else self._merged_all([edge[index] for edge in edges])
        if any(partial for place, partial in jumps.items() if place != "wait"):
            self.leaky.add(statement)
        if jumps.get("exit"):
            self._some_have_ended = True
            self._waits_after_exit |= isinstance(statement, ir.Loop) and "wait" in jumps
        return jumps

    def _scope(self, scope: ir.Scope) -> tuple[_Jumps, list[list[_Shape]]]:
        self._breaks[scope.label] = []
        jumps, edges = self._block(scope.body)
        return jumps, edges + self._breaks[scope.label]

    def _loop(self, loop: ir.Loop) -> tuple[_Jumps, list[list[_Shape]]]:
        """An inner loop starts from what it came to on the last visit, so a nest is not exponential."""
        first = [self[value] for value in loop.initial]
        shapes = [
            self.merged(self.shapes.get(value, new), new)
            for value, new in zip(loop.carried, first, strict=True)
        ]
        while True:
            self.shapes.update(zip(loop.carried, shapes, strict=True))
            self._breaks[loop.label] = []
            jumps, edges = self._block(loop.body)
            following = list(map(self.merged, shapes, edges[0])) if edges else shapes
            if following == shapes:
                break
            shapes = following
        if jumps.get("wait"):
            self.out_of_step.add(loop)
        return jumps, self._breaks[loop.label]

    def _merged_all(self, shapes: Sequence[_Shape]) -> _Shape:
        result = shapes[0] if shapes else self.varying
        for shape in shapes:
            result = self.merged(result, shape)
        return result


def _add(jumps: _Jumps, more: _Jumps) -> None:
    for place, partial in more.items():
        jumps[place] = partial or jumps.get(place, False)


class Dependence(Uniformity[bool]):
    """Says of each value whether it may depend on the thread.

    `indices` are the queries that tell the threads apart. Memory can change between one thread's read and
    the next thread's, so a load depends on the thread unless `memory_is_steady`. A parameter does so only
    if it is among the `dependent` ones. Given an `axis`, the threads differ only along that.
    """

    varying = True

    def __init__(
        self,
        function: ir.Function,
        indices: Collection[ir.Quantity],
        memory_is_steady: bool = False,
        dependent: Collection[Value] = (),
        axis: int | None = None,
    ) -> None:
        self._indices, self._memory_is_steady, self._axis = indices, memory_is_steady, axis
        given = (*function.parameters, *(each.pointer for each in function.allocations))
        super().__init__(function.body, {value: value in dependent for value in given})

    def of_constant(self, value: Constant) -> bool:
        return False

    def of_results(self, statement: ir.Statement) -> Sequence[bool]:
        if isinstance(statement, ir.Query):
            is_along = self._axis in (None, statement.axis) or statement.quantity in ("lane", "gang_lane")
            return [is_along and statement.quantity in self._indices]
        follows = isinstance(statement, ir.Operation) or (
            self._memory_is_steady and isinstance(statement, ir.Load)
        )
        depends = not follows or any(self[value] for value in walk.operands(statement))
        return [depends] * len(walk.results(statement))

    def merged(self, first: bool, second: bool) -> bool:
        return first or second

    def is_uniform(self, value: Value) -> bool:
        return not self[value]
