"""Looks up a small table with no loads for single lanes: it is held in registers, which are permuted."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.lower.addressing import Root, scattered
from lanewise._backends.cpu.lower.gang import Gang
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import ScalarType, int32


def permuted_table(gang: Gang, root: Root, address: ir.Address, type: ScalarType) -> Value | None:
    """Return what each lane loads from a constant or shared array, or None if the array does not suit."""
    code, target, allocations = gang.code, gang.code.target, gang.launch.plan.function.allocations
    sizes = (each.size for each in allocations if each.pointer is address.base and each.space != "local")
    size, width = next(sizes, None), target.register_bytes // 4
    if not (size and size <= LIMITS.table_registers * target.register_bytes):
        return None
    if not (target.permutes and type.itemsize == 4 and gang.lanes >= width and gang.context.is_usual):
        return None
    places = scattered(gang, root, address, 4)
    if places.start is not root.start or places.scale != 4:
        return None
    # Both kinds of array have room for whole registers.
    table = [
        code.read(code.advance(root.start, at), int32, root.memory, width) for at in range(0, size, 4 * width)
    ]
    return code.bitcast(picked_from(gang, table, code.cast(places.indices, int32)), type)


def picked_from(gang: Gang, table: Sequence[Value], indices: Value) -> Value:
    """Return the int32 at each index of a table, which is given as whole registers."""
    code, target, width = gang.code, gang.code.target, table[0].lanes
    groups = [table[at : at + target.permutes] for at in range(0, len(table), target.permutes)]
    parts, entries = [], width * target.permutes
    for first in range(0, gang.lanes, width):
        picks = code.term(
            code.pure("shuffle", int32, width, indices, details=tuple(range(first, first + width)))
        )
        found, *others = (
            code.pure("permute", int32, width, *each, (picks & entries - 1).value) for each in groups
        )
        for number, other in enumerate(others, 1):
            found = code.op("select", (picks >= number * entries).value, other, found)
        parts.append(found)
    return code.pure("shuffle", int32, gang.lanes, *parts, details=tuple(range(gang.lanes)))
