"""Compares the lanes with a scalar in 32 bits, where the kernel compares in 64.

Python's numbers make `a[i] < limit` such a comparison, and so does `i < n`. The scalar is brought into the
range of the lanes once, and twice as many of them then fit a register.
"""

from __future__ import annotations

from lanewise._backends.cpu.lower.gang import Gang
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._passes.algebra import holds_all
from lanewise._types.scalars import float32, float64, int32, int64

_FAR = 2**62  # lanes within this distance of zero cannot overflow


def narrow_comparison(gang: Gang, operation: ir.Operation) -> Value | None:
    """Return the mask of a varying comparison, or None if it must be made as it is written."""
    if operation.name not in ("lt", "le", "eq", "ne") or operation.operands[0].type not in (int64, float64):
        return None
    uniform = [gang.shapes[each].is_uniform for each in operation.operands]
    if not any(uniform):
        return None
    side, code = int(uniform[0]), gang.code  # that of the lanes
    lanes, limit = operation.operands[side], code.term(gang.held(operation.operands[1 - side]))
    shape, made = gang.shapes[lanes], gang.operations.get(lanes)
    if shape.is_exact:
        seen, span = gang.shapes.rules.ranges.seen.get(operation), abs(shape.known_stride) * gang.lanes
        if not (seen and seen[side].low > -_FAR and seen[side].high < _FAR and span < 2**30):
            return None
        first = code.term(gang.held(lanes))
        distance = limit.apply("max", first - span).apply("min", first + span) - first
        return _compared(
            operation, side, code.term(gang.steps(int32, shape.known_stride)), distance.cast(int32)
        )
    if not (made and made.name == "cast" and (source := made.operands[0]).type.bitwidth <= 32):
        return None
    if lanes.type is float64:
        is_single = source.type is float32
        return _of_floats(operation, side, code.term(gang.operand(source)), limit) if is_single else None
    if not source.type.is_integer:
        return None
    type = int32 if holds_all(int32, source.type) else source.type
    clamped = limit.apply("max", type.minval).apply("min", type.maxval)
    inside = _compared(operation, side, code.term(gang.operand(source)).cast(type), clamped.cast(type))
    # Beyond the range of the lanes, they all compare as any number within it does.
    beyond = _compared(operation, side, clamped, limit)
    return code.op("select", clamped.equals(limit).value, inside, beyond)


def _compared(operation: ir.Operation, side: int, lanes: Term, scalar: Term) -> Value:
    return (scalar.apply(operation.name, lanes) if side else lanes.apply(operation.name, scalar)).value


def _of_floats(operation: ir.Operation, side: int, lanes: Term, limit: Term) -> Value:
    """Only a lane that equals the rounded limit can compare differently with the limit itself."""
    rounded = limit.cast(float32)
    at_limit, elsewhere = (
        _compared(operation, side, rounded.cast(float64), limit),
        _compared(operation, side, lanes, rounded),
    )
    return lanes.build.op("select", lanes.equals(rounded).value, at_limit, elsewhere)
