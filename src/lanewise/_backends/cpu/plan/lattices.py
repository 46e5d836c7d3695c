"""Finds *lattices*: integers whose lanes differ from each other by known amounts, though not by one stride.

For example, `(t >> 1) * 4 + (t & 1)` has the offsets 0, 1, 4, 5, 8, 9 and so on from its first lane.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value

_FARTHEST = 1 << 20
_BITWISE: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


class Lattice(NamedTuple):
    """Lane `l` holds `base + offsets[l]`, whether it is on or off, for some scalar `base`."""

    offsets: tuple[int, ...]
    multiple: int  # a power of two that divides `base`

    @property
    def low_bits(self) -> int:
        """The power of two that bounds the offsets, if `base` is a multiple of it, and otherwise 0."""
        size = 1 << max(self.offsets).bit_length()
        return size if min(self.offsets) >= 0 and self.multiple >= size else 0


class Lattices:
    def __init__(self, body: ir.Block, shapes: Shapes) -> None:
        self.shapes, self.lanes = shapes, shapes.rules.lanes
        self._found: dict[Value, Lattice] = {}
        for each in walk.statements(body) if self.lanes > 1 else ():
            is_wide = (
                isinstance(each, ir.Operation)
                and each.result.type.is_integer
                and each.result.type.itemsize >= 4
            )
            if is_wide and isinstance(each, ir.Operation) and not shapes[each.result].is_exact:
                lattice = self._of_operation(each)
                if lattice and max(map(abs, lattice.offsets)) < _FARTHEST:
                    self._found[each.result] = lattice

    def of(self, value: Value) -> Lattice | None:
        shape = self.shapes[value]
        if not (shape.is_exact and value.type.is_integer):
            return self._found.get(value)
        return Lattice(tuple(lane * shape.known_stride for lane in range(self.lanes)), shape.multiple)

    def _of_operation(self, operation: ir.Operation) -> Lattice | None:
        name, (left, right) = operation.name, (operation.operands[0], operation.operands[-1])
        if name not in ("add", "sub", "mul", "shl", "shr", "cast", *_BITWISE):
            return None
        a = self.of(left)
        b = self.of(right)
        known = int(right.value) if isinstance(right, Constant) and right.type.is_integer else None
        if a is None or b is None:
            return None
        if name in ("add", "sub"):
            return Lattice(
                tuple(map(getattr(operator, name), a.offsets, b.offsets)), min(a.multiple, b.multiple)
            )
        if name == "cast":
            return (
                a
                if operation.result.type.itemsize <= left.type.itemsize or self._fits(operation, a)
                else None
            )
        if name in _BITWISE:
            return self._bitwise(name, a, b, known)
        if known is None or not 0 <= known < (_FARTHEST if name == "mul" else 20):
            return None
        if name == "shr":
            return (
                Lattice(tuple(each >> known for each in a.offsets), max(a.multiple >> known, 1))
                if a.low_bits
                else None
            )
        factor = known if name == "mul" else 1 << known
        return Lattice(
            tuple(each * factor for each in a.offsets),
            min(a.multiple * math.gcd(factor, _FARTHEST), _FARTHEST),
        )

    def _fits(self, widening: ir.Operation, a: Lattice) -> bool:
        """Say whether a widening cast keeps the offsets, as it does if no lane overflows its old type."""
        (interval,), source = self.shapes.rules.ranges.seen[widening], widening.operands[0].type
        return 0 < a.low_bits <= source.maxval or interval.fits(source, margin=2 * max(map(abs, a.offsets)))

    def _bitwise(self, name: str, a: Lattice, b: Lattice, known: int | None) -> Lattice | None:
        size = max(a.low_bits, b.low_bits)
        if known is not None and size:  # split the constant: its low bits meet the offsets, the rest the base
            b = Lattice((known % size,) * self.lanes, math.gcd(known - known % size, _FARTHEST))
        if not (a.low_bits and b.low_bits and min(a.multiple, b.multiple) >= size):
            return None
        offsets = tuple(map(_BITWISE[name], a.offsets, b.offsets))
        return Lattice(offsets, (max if name == "and" else min)(a.multiple, b.multiple))
