"""Accesses whose lanes lie at distances from each other that are known while compiling.

The stages of a transform or a scan index by shifts and masks of the thread's position. Within a gang, such
an index is one scalar plus a constant for each lane.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.abi.job import PADDING
from lanewise._backends.cpu.lower.addressing import Root
from lanewise._backends.cpu.lower.code import stored
from lanewise._backends.cpu.lower.gang import Gang
from lanewise._backends.cpu.lower.gathers import load_rows, store_rows
from lanewise._backends.cpu.plan.lattices import Lattice
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Value
from lanewise._types.scalars import ScalarType, boolean


class LatticeAccess:
    """`count` adjacent scalars in each lane. If they are dense, whole registers are moved and shuffled."""

    def __init__(
        self, gang: Gang, root: Root, address: ir.Address, lattice: Lattice, type: ScalarType, count: int
    ) -> None:
        self.gang, self.code, self.root, self.type, self.count = gang, gang.code, root, type, count
        code, size, lowest = gang.code, type.itemsize, min(lattice.offsets)
        # In shared memory, all accesses use the same aligned registers. A load that straddled two recent
        # stores would have to wait for both.
        is_aligned = root.padded and lattice.multiple >= code.target.register_bytes
        if is_aligned:
            lowest -= (address.displacement + lowest) % code.target.register_bytes
        start = code.advance(root.start, gang.computed_again(address.offset, code.term(0)))
        self.start = code.advance(start, address.displacement - lattice.offsets[0] + lowest)
        self.rows = [each - lowest for each in lattice.offsets]  # in bytes from the start
        self.width = code.target.register_bytes // size
        self.elements = [row // size + k for k in range(count) for row in self.rows]  # column after column
        length, is_whole = max(self.elements) + 1, not any(row % size for row in self.rows)
        # The last register ends with the last element, so that none passes the end of the array.
        length += -length % self.width * is_aligned
        last = max(length - self.width, 0)
        # For each element, where the register that holds it starts.
        self.register_of = [min(each - each % self.width, last) for each in self.elements]
        self.registers = sorted(set(self.register_of))
        is_inside = root.padded or length >= self.width
        self.is_dense = is_whole and is_inside and 2 * len(self.registers) <= gang.lanes
        # Whether the places of all the lanes can be touched, those of the lanes that are off too.
        self.is_safe = gang.mask == TRUE or (root.padded and length * size <= PADDING)

    def _place(self, element: int) -> Value:
        return self.code.advance(self.start, element * self.type.itemsize)

    def load(self) -> list[Value]:
        code, type, memory, lanes = self.code, stored(self.type), self.root.memory, self.gang.lanes
        if not self.is_dense:
            places = [code.advance(self.start, row) for row in self.rows]
            return load_rows(self.gang, places, memory, self.type, self.count)
        registers = [code.read(self._place(each), type, memory, self.width) for each in self.registers]
        picks = [
            self.registers.index(register) * self.width + element - register
            for element, register in zip(self.elements, self.register_of, strict=True)
        ]
        columns = (tuple(picks[k * lanes : k * lanes + lanes]) for k in range(self.count))
        return [
            code.cast(code.pure("shuffle", type, lanes, *registers, details=each), self.type)
            for each in columns
        ]

    def can_store(self) -> bool:
        """Under a mask, lanes that are off write back what is there, so no two lanes may share a place."""
        is_apart = len(set(self.elements)) == len(self.elements)
        return self.gang.mask == TRUE or (self.is_dense and is_apart)

    def store(self, vectors: Sequence[Value]) -> None:
        gang, code, type = self.gang, self.code, stored(self.type)
        if not (self.is_dense and self.root.padded):
            store_rows(gang, [code.advance(self.start, row) for row in self.rows], self.root.memory, vectors)
            return
        memory = self.root.memory if gang.mask == TRUE and max(self.elements) >= self.width else None
        sources = {element: index for index, element in enumerate(self.elements)}
        vectors = [code.cast(each, type) for each in vectors]
        for register in self.registers:
            picks = [sources.get(register + k) for k in range(self.width)]
            new = code.pure("shuffle", type, self.width, *vectors, details=tuple(each or 0 for each in picks))
            mask = gang.numbers(boolean, [each is not None for each in picks]) if None in picks else TRUE
            if gang.mask != TRUE:
                lanes = tuple((each or 0) % gang.lanes for each in picks)
                mask = gang.both(
                    mask, code.pure("shuffle", boolean, self.width, gang.spread(gang.mask), details=lanes)
                )
            code.blend(self._place(register), new, mask, memory)
