"""Turns an address of the thread into pointers of the core: one for lane 0, or an index for each lane."""

from __future__ import annotations

from typing import NamedTuple

from lanewise._backends.cpu.lower.code import Code
from lanewise._backends.cpu.lower.gang import Gang
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._limits import LIMITS
from lanewise._types.scalars import int32, int64, uint32

_PAGE = 4096  # bytes; no system has smaller ones


class Root(NamedTuple):
    """The memory behind a parameter or an allocation."""

    start: Value
    memory: str | None  # its name: accesses with different names never overlap, and None may be anywhere
    narrow: bool = False  # offsets into it fit 32 bits
    private: bool = False  # no other core touches it
    padded: bool = False  # there is room to spare on both sides, so a wide access may pass its ends
    interleaved: bool = False  # see `plan.arena.interleaved_locals`


class Scattered(NamedTuple):
    """Lane `l` is at `start + indices[l] * scale`."""

    start: Value
    indices: Value
    scale: int
    has_zero: bool = False  # whether there is an element at `start`, if there is one for any lane


def root_of(gang: Gang, base: Value) -> Root:
    launch, code, plan = gang.launch, gang.code, gang.launch.plan
    if isinstance(base, Constant):
        return Root(base, None)
    if base in launch.inputs:
        position = plan.inputs.index(base)
        is_array = any(array.pointer == position for array in plan.function.arrays)
        memory = f"array {position}" if is_array and plan.assumptions.disjoint else "arrays"
        return Root(gang.held(base), memory, narrow=is_array and plan.assumptions.narrow)
    if base in plan.arena.offsets:
        offset = plan.arena.offsets[base]
        return Root(
            code.advance(launch.team.arena, offset), f"shared {offset}", True, private=True, padded=True
        )
    if base in plan.arena.stack:
        size = plan.arena.stack[base] * plan.geometry.lanes
        start = code.stack(size, list(plan.arena.stack).index(base))
    else:
        start = code.advance(gang.context.frame, plan.arena.frame[base])
    return Root(start, "local", True, private=True, interleaved=base in plan.interleaved)


def is_within_page(code: Code, start: Value, size: int) -> Value:
    """Return whether some bytes lie in one page, so that all can be read if one of them can."""
    return ((code.term(code.apply("address", (start,), int64)) & _PAGE - 1) <= _PAGE - size).value


def first_place(gang: Gang, root: Root, address: ir.Address, size: int) -> Value:
    """Return the pointer of lane 0, for an offset that is not varying. `size` is that of the scalars."""
    code, alone = gang.code, gang.context.alone
    start, scale = root.start, 1
    if root.interleaved:
        start, scale = (code.advance(start, alone.lane * size), alone.among) if alone else (start, gang.lanes)
    start = code.advance(start, Term(code, gang.held(address.offset)) * scale)
    return code.advance(start, address.displacement * scale)


def scattered(
    gang: Gang, root: Root, address: ir.Address, size: int, may_be_short: bool = False
) -> Scattered:
    """Return each lane's place, with narrow indices. `size` is that of the scalars.

    The indices have at least 32 bits, unless they `may_be_short`.
    """
    code = gang.code
    if root.interleaved:
        spread = (_low_half(gang, address.offset) + address.displacement) * gang.lanes + code.term(
            gang.steps(int32, size)
        )
        return Scattered(root.start, spread.value, 1, True)
    if isinstance(root.start, Constant):
        return Scattered(root.start, (code.term(gang.vector(address.offset)) + address.displacement).value, 1)
    common, index, scale = split_offset(gang, address.offset)
    if root.narrow and index.type is uint32 and common == Constant(int64, 0) and not address.displacement:
        return Scattered(root.start, code.cast(gang.vector(index), int32), scale, True)
    if index.type.bitwidth == 64 and root.narrow and index in gang.operations:
        return Scattered(
            root.start, gang.spread((_low_half(gang, address.offset) + address.displacement).value), 1, True
        )
    start = code.advance(code.advance(root.start, common), address.displacement)
    indices = gang.vector(index)
    indices = (
        indices
        if index.type.bitwidth >= 32 or (may_be_short and index.type.is_integer)
        else code.cast(indices, int32)
    )
    return Scattered(start, indices, scale, start is root.start)


def split_offset(gang: Gang, offset: Value) -> tuple[Value, Value, int]:
    """Write an offset as `common + index * scale`. `common` is the core's value, and `index` a thread's."""
    code = gang.code
    common, scale = code.term(0), 1
    while (operation := gang.operations.get(offset)) and offset.type.bitwidth == 64:
        left, right = operation.operands[0], operation.operands[-1]
        if operation.name == "add" and (gang.shapes[left].is_uniform or gang.shapes[right].is_uniform):
            same, offset = (left, right) if gang.shapes[left].is_uniform else (right, left)
            common += code.term(gang.held(same)).cast(int64) * scale
        elif operation.name == "mul" and isinstance(right, Constant) and 0 < right.value * scale <= 2**16:
            offset, scale = left, scale * int(right.value)
        elif operation.name == "cast" and left.type.is_integer:
            offset = left
        else:
            break
    return common.value, offset, scale


def _low_half(gang: Gang, value: Value, depth: int = 0) -> Term:
    """Return the low 32 bits of a value. Sums and products are done again in 32 bits, in place of 64."""
    code, operation = gang.code, gang.operations.get(value)
    if (
        operation
        and value.type.bitwidth == 64
        and not gang.shapes[value].is_exact
        and depth < LIMITS.narrowing_depth
    ):
        if operation.name in ("add", "sub", "mul"):
            left, right = (_low_half(gang, each, depth + 1) for each in operation.operands)
            return left.apply(operation.name, right)
        if operation.name == "cast" and operation.operands[0].type.is_integer:
            return _low_half(gang, operation.operands[0], depth + 1)
    if (shape := gang.shapes[value]).is_exact and shape.stride and value.type.bitwidth >= 32:
        return code.term(gang.steps(int32, shape.stride)) + code.term(gang.held(value)).cast(int32)
    return code.term(gang.operand(value)).cast(int32)
