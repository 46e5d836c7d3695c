"""Lowers operations: to one scalar where that stands for all the lanes, and otherwise to vectors."""

from __future__ import annotations

from functools import reduce

from lanewise._backends.cpu.lower.comparisons import narrow_comparison
from lanewise._backends.cpu.lower.gang import Gang, VectorBuilder
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Value, Values
from lanewise._ir.primitives import LIBRARY
from lanewise._ir.terms import Term

_RIM = 4096


def lower_operation(gang: Gang, operation: ir.Operation) -> None:
    result, shape = operation.result, gang.shapes[operation.result]
    gang.operations[result] = operation
    if shape.stride is None:
        if operation.name in LIBRARY:
            gang.define(result, _call_library(gang, operation))
        else:
            gang.define(result, narrow_comparison(gang, operation) or gang.on_vectors(operation))
        return
    if shape.guesses and gang.shapes[operation.operands[0]].stride is None:
        quotient, test = operation.operands[2], gang.held(gang.shapes.rules.by_minus_one[result])
        gang.guesses[result] = gang.both(gang.holds(quotient), gang.code.op("not", test))
        gang.define(result, gang.held(quotient))
        return
    first = gang.code.apply(operation.name, tuple(map(gang.held, operation.operands)), result.type)
    if shape.guesses:
        holds = TRUE
        if (
            gang.shapes.rules.sure_stride(operation, [gang.shapes[each] for each in operation.operands])
            is None
        ):
            first, holds = _guess(gang, operation)
        gang.guesses[result] = reduce(
            gang.both, dict.fromkeys(map(gang.holds, _guessed(gang, operation))), holds
        )
    gang.define(result, first)


def _guessed(gang: Gang, operation: ir.Operation) -> Values:
    """Return the values whose guesses must hold too. An index that is already in range is not wrapped."""
    wrap = gang.operations.get(operation.operands[0]) if operation.name == "in_range" else None
    if wrap and wrap.name == "wrap_index" and gang.shapes[wrap.operands[0]].stride:
        return (*wrap.operands, operation.operands[1])
    return operation.operands


def _guess(gang: Gang, operation: ir.Operation) -> tuple[Value, Value]:
    """Return lane 0 of a result if it has its likely stride, and the test of whether it has."""
    code, name, type = gang.code, operation.name, operation.result.type
    index = next(each for each in operation.operands if gang.shapes[each].stride)
    stride, origin = gang.shapes[index].known_stride, code.term(gang.held(index))
    before, last = (each.cast(index.type) for each in _tested_lanes(gang, operation))
    start, span = origin + before * stride, (last - before) * stride
    end = start + span
    lowest, highest = (start, end) if stride > 0 else (end, start)
    if name == "wrap_index":  # lanes that overflow are out of range either way
        return origin.value, (lowest >= 0).value
    if name == "in_range":
        extent = code.term(gang.held(operation.operands[1]))
        return TRUE, lowest.apply("in_range", (extent - abs(span)).apply("max", 0)).value

    def at(end: Term) -> Term:
        operands = tuple(end.value if each is index else gang.held(each) for each in operation.operands)
        return code.term(code.apply(name, operands, type))

    first, moves = at(start), bool(gang.shapes[operation.result].stride)
    other = operation.operands[operation.operands[0] is index] if name != "cast" else None
    if name in ("floordiv", "mod") and stride > 0 and other and not isinstance(other, ir.Constant):
        divisor = code.term(gang.held(other))  # one division serves for all the lanes
        in_step = (divisor > span) & ((first if moves else start - first * divisor) < divisor - span)
    else:
        # These operations never grow faster than their operand. So if the first and the last lane differ as
        # the guess says, the lanes in between do too.
        in_step = at(end).equals(first + (last - before).cast(type) * stride if moves else first)
    if name == "and" and other and not isinstance(other, ir.Constant):  # it must keep the bits that differ
        in_step &= (code.term(gang.held(other)) & gang.lanes - 1).equals(gang.lanes - 1)
    if name != "cast":
        in_step &= lowest <= highest
    return (first - before.cast(type) * stride if moves else first).value, in_step.value


def _tested_lanes(gang: Gang, operation: ir.Operation) -> tuple[Term, Term]:
    """Return the first and the last lane for which a guess must hold.

    At an edge, and for an index that can be just below zero, it is mostly the lanes that are off that fail.
    """
    seen = gang.shapes.rules.ranges.seen.get(operation) if operation.name == "wrap_index" else None
    if gang.context.is_usual and not (seen and seen[0].low >= -_RIM):
        return gang.code.term(0), gang.code.term(gang.lanes - 1)
    return gang.first_lane(), gang.last_lane()


def _call_library(gang: Gang, operation: ir.Operation) -> Value:
    """Call a function of C's math library for each lane that is on."""
    gang.remark("library call")
    type = operation.result.type
    results = VectorBuilder(gang, type, len(operation.operands))
    with gang.each_lane(gang.mask, *map(gang.operand, operation.operands)) as (lane, scalars):
        results.put(lane, gang.code.apply(operation.name, tuple(scalars), type))
    return results.vector()
