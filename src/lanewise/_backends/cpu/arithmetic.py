"""Operations for a gang: on one scalar where that stands for all lanes, and otherwise on vectors.

Clamping, wrapping or dividing an index usually leaves neighbouring lanes in step, though not at the edges.
Such a result is a guess: a scalar and a stride, with a scalar test of whether they hold for this gang.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lanewise._backends.cpu.gang import Gang, Wide
from lanewise._backends.cpu.halves import expand_half_operation
from lanewise._backends.cpu.shapes import exact_stride
from lanewise._backends.llvm.operations import emit_operation
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant
from lanewise._ir.primitives import LIBRARY
from lanewise._limits import LIMITS
from lanewise._types.scalars import float32


@contextmanager
def building(gang: Gang) -> Iterator[Builder]:
    """Emit the operations that are written to a builder."""
    build = Builder()
    yield build
    for operation in build.block.statements:
        assert isinstance(operation, ir.Operation)
        compute(gang, operation)


def compute(gang: Gang, operation: ir.Operation, proven: int | None = None) -> None:
    """Emit an operation. `proven` is its stride if the analysis of shapes found one."""
    if any(
        each.type.is_float and each.type.bitwidth == 16 for each in (operation.operands[-1], operation.result)
    ):
        with building(gang) as build:
            expanded = expand_half_operation(build, operation, "f16c" in gang.target.enabled)
        if expanded is not None:
            gang.values[operation.result] = gang[expanded]
            return
    gang.values[operation.result] = _result(
        gang, operation, [gang[each] for each in operation.operands], proven
    )


def _result(gang: Gang, operation: ir.Operation, operands: list[Wide], proven: int | None) -> Wide:
    type = operation.result.type

    def vector() -> str:
        return _emit(gang, operation, [gang.vector(each) for each in operands], gang.lanes)

    if any(each.first is None for each in operands):
        origin = _origin(gang, operation, operands)
        return Wide(type, vector=vector(), depth=operands[0].depth + 1 if origin else 0, origin=origin)
    scalars = [each.scalar for each in operands]
    stride = (
        exact_stride(operation, [each.stride for each in operands], gang.lanes) if proven is None else proven
    )
    if stride is not None and all(each.is_exact for each in operands):
        return Wide(type, _emit(gang, operation, scalars, 0), stride)
    depth = 1 + max(each.depth for each in operands)
    if type.is_float or depth > LIMITS.guess_depth:
        return Wide(type, vector=vector())
    guess = (
        (_emit(gang, operation, scalars, 0), stride, None)
        if stride is not None
        else _guess(gang, operation, operands)
    )
    if guess is None:
        return Wide(type, vector=vector())
    first, stride, holds = guess
    return Wide(type, first, stride, gang.all_of(holds, *(each.guess for each in operands)), vector, depth)


def _origin(
    gang: Gang, operation: ir.Operation, operands: list[Wide]
) -> tuple[Wide, Callable[[str], str]] | None:
    """A scalar address widens and scales an index for free, so a lane best starts from the narrow one."""
    source, *rest = operands
    start, earlier = source.origin or (source, lambda scalar: scalar)
    if not (source.type.is_integer and operation.result.type.is_integer):
        return None
    widens = operation.name == "cast" and operation.result.type.bitwidth > start.type.bitwidth
    scales = (
        source.origin and operation.name in ("mul", "shl") and isinstance(operation.operands[1], Constant)
    )
    if not (widens or scales) or source.depth > LIMITS.guess_depth:
        return None
    return start, lambda scalar: _emit(gang, operation, [earlier(scalar), *(each.scalar for each in rest)], 0)


def _guess(gang: Gang, operation: ir.Operation, operands: list[Wide]) -> tuple[str, int, str | None] | None:
    """Return lane 0, the stride and the test, if one operand is a moving integer and the rest stand still."""
    moving = [position for position, each in enumerate(operands) if each.stride]
    if len(moving) != 1 or not operands[moving[0]].type.is_integer:
        return None
    writer, index, name = gang.writer, operands[moving[0]], operation.name
    form, span = writer.form(index.type), index.stride * (gang.lanes - 1)
    stride = _likely_stride(operation, moving[0], index.stride, abs(span))
    if stride is None:
        return None
    start, end = index.scalar, writer.value(f"add {form} {index.scalar}, {gang.step(index.type, span)}")
    lowest = start if span >= 0 else end
    if name == "wrap_index":  # lanes that overflow are out of range either way
        return start, stride, writer.value(f"icmp sge {form} {lowest}, 0")
    if name == "in_range":
        limit = writer.intrinsic("usub.sat", form, operands[1].scalar, str(abs(span)))
        return "true", 0, writer.value(f"icmp ult {form} {lowest}, {limit}")
    # What is left never moves faster than its operand, so the two ends of the gang vouch for the middle.
    first, last = (
        _emit(gang, operation, [at if each is index else each.scalar for each in operands], 0)
        for at in (start, end)
    )
    result = writer.form(operation.result.type)
    expected = writer.value(f"add {result} {first}, {span}") if stride else first
    in_step = writer.value(f"icmp eq {result} {last}, {expected}")
    if name == "cast":
        return first, stride, in_step
    order = f"{'s' if index.type.signed else 'u'}{'le' if span >= 0 else 'ge'}"
    return first, stride, gang.all_of(in_step, writer.value(f"icmp {order} {form} {start}, {end}"))


def _likely_stride(operation: ir.Operation, position: int, stride: int, span: int) -> int | None:
    name, other = operation.name, operation.operands[-1]
    known = int(other.value) if isinstance(other, Constant) else None
    if name in ("min", "max") or (name == "cast" and operation.result.type.is_integer):
        return stride if operation.result.type.bitwidth >= other.type.bitwidth else None
    if position:
        return None
    match name:
        case "wrap_index":
            return stride
        case "in_range":
            return 0
        case "mod" | "floordiv" if known is None or known > span:
            return stride if name == "mod" else 0
        case "and" if known is not None and known >= span and not known & (known + 1):
            return stride
        case "shr" if known is not None and 0 <= known < 64 and 1 << known > span:
            return 0
    return None


def _emit(gang: Gang, operation: ir.Operation, operands: list[str], lanes: int) -> str:
    writer, source, target = gang.writer, operation.operands[-1].type, operation.result.type
    if operation.name in LIBRARY:
        return _call_library(gang, operation, operands, lanes)
    if (
        operation.name == "cast"
        and source.is_float
        and target.is_float
        and 16 in (source.bitwidth, target.bitwidth)
    ):
        bits, singles = (
            writer.form(source if target is float32 else target, lanes),
            writer.form(float32, lanes),
        )
        halves = bits.of("half")  # all that is left of them is the conversion instruction
        if target is float32:
            return writer.value(
                f"fpext {halves} {writer.value(f'bitcast {bits} {operands[0]} to {halves}')} to {singles}"
            )
        return writer.value(
            f"bitcast {halves} {writer.value(f'fptrunc {singles} {operands[0]} to {halves}')} to {bits}"
        )
    return emit_operation(writer, operation, operands, lanes)


def _call_library(gang: Gang, operation: ir.Operation, operands: list[str], lanes: int) -> str:
    writer, type = gang.writer, operation.result.type
    form, name = writer.form(type), operation.name + "f" * (type is float32)

    def call(scalars: list[str]) -> str:
        return writer.call(form, name, *((form, scalar) for scalar in scalars), marks="nobuiltin nounwind")

    if not lanes:
        return call(operands)
    gang.remark("library call")
    results = gang.collector(type, len(operands))
    with gang.each_lane(*(Wide(type, vector=operand) for operand in operands)) as (lane, scalars):
        results.put(lane, call(scalars))
    return results.vector()
