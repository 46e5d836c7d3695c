"""Which axis of the launch should lie along the lanes: the one along which accesses are adjacent.

This is an estimate, which bears on speed alone.
"""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value

_FAR = 1 << 20  # stands for a step that is large or unknown
_NEAR = 32  # bytes
_KEEPS_STEP = frozenset(
    {"cast", "add", "sub", "neg", "abs", "min", "max", "mod", "and", "wrap_index", "select"}
)


def axes_by_preference(function: ir.Function) -> list[int]:
    indices = [
        each
        for each in walk.statements(function.body)
        if isinstance(each, ir.Query) and each.quantity in ("thread", "block", "global")
    ]
    used = {query.axis for query in indices}
    if len(used) < 2:
        return sorted(range(3), key=lambda axis: axis not in used)
    costs = {}
    for axis in used:
        steps = {query.result: 1 for query in indices if query.axis == axis}
        costs[axis] = _cost(function.body, steps)
    return sorted(range(3), key=lambda axis: (axis not in used, costs.get(axis, 0)))


def _cost(block: ir.Block, steps: dict[Value, int]) -> int:
    """Weigh the accesses of a block. `steps` says how far each value moves from one lane to the next."""
    total = 0
    for statement in block.statements:
        match statement:
            case ir.Operation():
                steps[statement.result] = _step(statement, steps)
            case ir.Load() | ir.Store() | ir.Atomic():
                step = steps.get(statement.address.offset, 0)
                total += (
                    0 if step == 0 else 1 if step <= _NEAR else 6 if isinstance(statement, ir.Load) else 9
                )
                steps.update(dict.fromkeys(walk.results(statement), _FAR if step else 0))
            case ir.Loop():
                steps.update(
                    zip(statement.carried, [steps.get(v, 0) for v in statement.initial], strict=True)
                )
                total += 8 * _cost(statement.body, steps)
            case ir.If() | ir.Scope():
                for inner in walk.blocks(statement):
                    total += _cost(inner, steps)
                    if isinstance(inner.end, ir.Yield):
                        for result, value in zip(statement.results, inner.end.values, strict=True):
                            steps[result] = max(steps.get(result, 0), steps.get(value, 0))
    return total


def _step(operation: ir.Operation, steps: dict[Value, int]) -> int:
    operands = operation.operands[1:] if operation.name == "select" else operation.operands
    step, last = max(steps.get(operand, 0) for operand in operands), operands[-1]
    if not step or operation.name in _KEEPS_STEP:
        return step
    if operation.name == "mul" and isinstance(last, Constant) and last.type.is_integer:
        return step * abs(int(last.value))
    return _FAR
