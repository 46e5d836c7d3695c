"""Lowers operations: to one scalar where that stands for all the lanes, and otherwise to vectors."""

from __future__ import annotations

from functools import reduce

from lanewise._backends.cpu.lower.comparisons import narrow_comparison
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
        if operation.name in LIBRARY:
            gang.define(result, _call_library(gang, operation))
        else:
            gang.define(result, narrow_comparison(gang, operation) or gang.on_vectors(operation))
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
    span = gang.shapes[index].known_stride * (gang.lanes - 1)
    start = Term(code, gang.held(index))
    end = start + span
    lowest = start if span >= 0 else end
    if name == "wrap_index":  # lanes that overflow are out of range either way
        return start.value, (lowest >= 0).value
    if name == "in_range":
        extent = Term(code, gang.held(operation.operands[1]))
        return TRUE, lowest.apply("in_range", (extent - abs(span)).apply("max", 0)).value
    # The other operations never grow faster than their operand. So if the first and the last lane differ as
    # the guess says, the lanes in between do too.
    operands = tuple(end.value if each is index else gang.held(each) for each in operation.operands)
    last = Term(code, code.apply(name, operands, first.type))
    in_step = last.equals(first + span if gang.shapes[operation.result].stride else first)
    other = operation.operands[operation.operands[0] is index] if name == "and" else None
    if other and not isinstance(other, ir.Constant):  # it must keep the bits in which the lanes differ
        in_step &= (Term(code, gang.held(other)) & gang.lanes - 1).equals(gang.lanes - 1)
    if name != "cast":
        in_step &= start <= end if span >= 0 else end <= start
    return first.value, in_step.value


def _call_library(gang: Gang, operation: ir.Operation) -> Value:
    """Call a function of C's math library for each lane that is on."""
    gang.remark("library call")
    type = operation.result.type
    results = VectorBuilder(gang, type, len(operation.operands))
    with gang.each_lane(gang.mask, *map(gang.operand, operation.operands)) as (lane, scalars):
        results.put(lane, gang.code.apply(operation.name, tuple(scalars), type))
    return results.vector()
