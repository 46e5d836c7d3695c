"""Ranks the axes of a launch by how well each would serve as the lane axis.

The best is one along which neighbouring threads access neighbouring elements. So this estimates how far each
access moves from one thread to the next, along each axis. A wrong estimate costs only speed.
"""

from __future__ import annotations

from collections import defaultdict

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value

_FAR = 1 << 20  # stands for a step that is large or unknown
NEAR = 32  # bytes
_KEEPS_STEP = frozenset(
    {"cast", "add", "sub", "neg", "abs", "min", "max", "mod", "and", "wrap_index", "select"}
)


class AccessSteps:
    """The step of each access along each axis, in bytes. A value with no recorded step does not move."""

    def __init__(self, function: ir.Function) -> None:
        self._body = function.body
        self._tiles = {each.pointer for each in function.allocations if each.space == "shared" and each.size}
        self._indices = [
            each
            for each in walk.statements(function.body)
            if isinstance(each, ir.Query) and each.quantity in ("thread", "block", "global")
        ]
        used = {query.axis for query in self._indices}
        self._weights: dict[ir.Access, int] = {}  # more than 1 inside loops
        self._steps = {axis: self.along(axis) for axis in used if len(used) > 1}
        self.best_axes = sorted(range(3), key=lambda axis: (axis not in used, self._cost(axis)))

    def along(self, axis: int) -> dict[Value, int]:
        """Return how far each value moves along an axis."""
        own = [each for each in self._indices if each.axis == axis]
        # The index of the block moves from lane to lane only where a block is one thread long.
        steps = {each.result: 1 for each in [each for each in own if each.quantity != "block"] or own}
        self._follow(self._body, steps, 1)
        return steps

    def favours_bands(self, along: int, across: int) -> bool:
        """Say whether to walk several rows together, since the next row reuses this one's cache lines."""
        return across in self._steps and any(
            self._moves(access, across) <= NEAR and self._moves(access, along) > (NEAR if weight == 1 else 0)
            for access, weight in self._weights.items()
        )

    def _moves(self, access: ir.Access, axis: int) -> int:
        return self._steps.get(axis, {}).get(access.address.offset, 0)

    def _cost(self, axis: int) -> int:
        moving = {access: step for access in self._weights if (step := self._moves(access, axis))}
        steps = defaultdict[Value, set[int]](set)
        for access, step in moving.items():
            steps[access.address.base].add(step)

        def cost(access: ir.Access, step: int) -> int:
            is_tile = access.address.base in self._tiles
            if step <= NEAR:
                return 8 * len(walk.moved(access)) if is_tile else 8
            if is_tile and steps[access.address.base] == {step} and step < _FAR:
                return 9 * len(walk.moved(access))  # `prepare/layouts.py` makes a wide access of each scalar
            return 48 if isinstance(access, ir.Load) else 72

        return sum(self._weights[access] * cost(access, step) for access, step in moving.items())

    def _follow(self, block: ir.Block, steps: dict[Value, int], weight: int) -> None:
        for statement in block.statements:
            match statement:
                case ir.Operation():
                    steps[statement.result] = _step(statement, steps)
                case ir.Load() | ir.Store() | ir.Atomic():
                    self._weights[statement] = weight
                    moves = steps.get(statement.address.offset, 0)
                    steps.update(dict.fromkeys(walk.results(statement), _FAR if moves else 0))
                case ir.Loop():
                    first = [steps.get(value, 0) for value in statement.initial]
                    steps.update(zip(statement.carried, first, strict=True))
                    self._follow(statement.body, steps, 8 * weight)
                case ir.If() | ir.Scope():
                    for inner in walk.blocks(statement):
                        self._follow(inner, steps, weight)
                        if isinstance(inner.end, ir.Yield):
                            for result, value in zip(statement.results, inner.end.values, strict=True):
                                steps[result] = max(steps.get(result, 0), steps.get(value, 0))


def _step(operation: ir.Operation, steps: dict[Value, int]) -> int:
    operands = operation.operands[1:] if operation.name == "select" else operation.operands
    step, last = max(steps.get(operand, 0) for operand in operands), operands[-1]
    if not step or operation.name in _KEEPS_STEP:
        return step
    if operation.name == "mul" and isinstance(last, Constant) and last.type.is_integer:
        return step * abs(int(last.value))
    return _FAR
