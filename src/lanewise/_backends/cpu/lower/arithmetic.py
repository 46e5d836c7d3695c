"""Operations for a gang: on one scalar where that stands for all the lanes, and otherwise on vectors."""

from __future__ import annotations

from functools import reduce

from lanewise._backends.cpu.lower.gang import Gang, VectorBuilder
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Value
from lanewise._ir.primitives import LIBRARY
from lanewise._ir.terms import Term


def lower_operation(gang: Gang, operation: ir.Operation) -> None:
    result, shape = operation.result, gang.shapes[operation.result]
    gang.operations[result] = operation
    if shape.stride is None:
        is_call = operation.name in LIBRARY
        gang.define(result, _call_library(gang, operation) if is_call else gang.on_vectors(operation))
        return
    first = gang.code.apply(operation.name, tuple(map(gang.held, operation.operands)), result.type)
    if shape.guesses:
        holds = TRUE
        if (
            gang.shapes.rules.sure_stride(operation, [gang.shapes[each] for each in operation.operands])
            is None
        ):
            first, holds = _guess(gang, operation, Term(gang.code, first))
        gang.guesses[result] = reduce(gang.both, dict.fromkeys(map(gang.holds, operation.operands)), holds)
    gang.define(result, first)


def _guess(gang: Gang, operation: ir.Operation, first: Term) -> tuple[Value, Value]:
    """Return lane 0 of a result if it has its likely stride, and the test of whether it has."""
    code, name = gang.code, operation.name
    index = next(each for each in operation.operands if gang.shapes[each].stride)
    span = (gang.shapes[index].stride or 0) * (gang.lanes - 1)
    start = Term(code, gang.held(index))
    end = start + span
    lowest = start if span >= 0 else end
    if name == "wrap_index":  # lanes that overflow are out of range either way
        return start.value, (lowest >= 0).value
    if name == "in_range":
        extent = Term(code, gang.held(operation.operands[1]))
        return TRUE, lowest.apply("in_range", (extent - abs(span)).apply("max", 0)).value
    # What is left never moves faster than its operand, so the two ends of the gang vouch for the middle.
    operands = tuple(end.value if each is index else gang.held(each) for each in operation.operands)
    last = Term(code, code.apply(name, operands, first.type))
    in_step = last.equals(first + span if gang.shapes[operation.result].stride else first)
    if name == "and" and not isinstance(
        mask := operation.operands[operation.operands[0] is index], ir.Constant
    ):
        in_step &= (Term(code, gang.held(mask)) & gang.lanes - 1).equals(gang.lanes - 1)
    return first.value, (
        in_step if name == "cast" else in_step & (start <= end if span >= 0 else end <= start)
    ).value


def _call_library(gang: Gang, operation: ir.Operation) -> Value:
    gang.remark("library call")
    type = operation.result.type
    results = VectorBuilder(gang, type, len(operation.operands))
    with gang.each_lane(gang.mask, *map(gang.operand, operation.operands)) as (lane, scalars):
        results.put(lane, gang.code.apply(operation.name, tuple(scalars), type))
    return results.vector()
