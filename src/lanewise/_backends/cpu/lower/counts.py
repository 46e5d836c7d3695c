"""Counts the lanes of a gang into at most 16 bins of shared memory, with no turn for each lane.

Each lane makes a 64-bit word with a one in the four bits of its bin. Eight such words add up with no carry
from bin to bin, and the sum is then spread over a vector with an element for each bin.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.lower.addressing import Root, scattered, split_offset
from lanewise._backends.cpu.lower.code import Code
from lanewise._backends.cpu.lower.gang import Gang
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import uint32, uint64

_BINS, _SUMMED = 16, 8


def count_into_bins(gang: Gang, root: Root, address: ir.Address, addend: Value) -> bool:
    """Add one number to each lane's element, if this way suits. Return whether it did."""
    code, type = gang.code, addend.type
    suits = type.is_integer and type.itemsize >= 4 and not addend.lanes and gang.lanes >= _SUMMED
    if not (suits and root.padded and code.target.shifts_lanes_apart and gang.context.is_usual):
        return False
    common, index, scale = split_offset(gang, address.offset)
    low, high = gang.shapes.rules.ranges.of(index)
    if common == Constant(common.type, 0) and not address.displacement:  # the lanes that are on are in range
        size = next(
            each.size for each in gang.launch.plan.function.allocations if each.pointer is address.base
        )
        low, high = max(low, 0), min(high, size // scale - 1) if size else high
    places = scattered(gang, root, address, type.itemsize)
    if not (low >= 0 and high < _BINS and places.scale == scale == type.itemsize):
        return False
    shifts = (code.term(places.indices).cast(uint32) << 2 & 60).cast(uint64)
    words = code.term(code.op("select", gang.mask, (shifts.like(1) << shifts).value, 0))
    while (half := words.value.lanes // 2) * _SUMMED >= gang.lanes:
        words = _picked(code, words, range(half)) + _picked(code, words, range(half, 2 * half))
    nibbles = code.term(code.numbers(uint32, tuple(range(0, 32, 4))))
    for first in range(0, high + 1, 8):
        part = (words >> 4 * first).cast(uint32)
        counts = [_picked(code, part, [k] * 8) >> nibbles & 15 for k in range(gang.lanes // _SUMMED)]
        total = sum(counts[1:], counts[0]).cast(type) * code.term(addend)
        place = code.advance(places.start, first * scale)
        code.write(place, (code.term(code.read(place, type, None, 8)) + total).value, None)
    return True


def _picked(code: Code, vector: Term, lanes: Sequence[int]) -> Term:
    value = vector.value
    if not value.lanes:
        return vector
    if len(lanes) == 1:
        return code.term(code.pure("extract", value.type, 0, value, code.term(lanes[0]).value))
    return code.term(code.pure("shuffle", value.type, len(lanes), value, details=tuple(lanes)))
