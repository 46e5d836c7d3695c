"""*Shadow memory*: tables with an entry for each cell of the kernel's arrays.

An access is at a *place*, which is its offset in bytes in a `WatchedMemory`. The tables of shared memory are
shared memory themselves, so a block that waits keeps them. What an earlier block left there is not cleared.
"""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value
from lanewise._ir.terms import Term
from lanewise._passes.checking.interface import Input
from lanewise._passes.checking.probe import Probe, Word
from lanewise._passes.checking.survey import WatchedMemory
from lanewise._types.scalars import ScalarType, int64, integer_type, pointer, uint64

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # times 2**64; multiplying by it spreads evenly spaced keys evenly


class Shadows:
    def __init__(self, probe: Probe, has_signals: bool) -> None:
        # Signals leave pointers in the tables, which would lead nowhere in a later launch.
        self.probe, self._global_tables = probe, Input.SHADOW if has_signals else Input.STAMPS
        self.dynamic_copies = 1  # how many times its own size dynamic shared memory takes, with its tables
        self._tables: dict[tuple[WatchedMemory, str], tuple[Value, int]] = {}

    def place(self, memory: WatchedMemory, address: ir.Address) -> Term:
        place = self.probe.term(address.offset) + address.displacement
        return place + self.probe.input(Input.ORIGIN, address.base) if memory.space == "global" else place

    def contents(self, memory: WatchedMemory, place: Term) -> Word:
        """Return the cell itself, as an unsigned integer."""
        root, type = memory.roots[0], integer_type(8 * memory.cell_bytes, signed=False)
        offset = place - self.probe.input(Input.ORIGIN, root) if memory.space == "global" else place
        if len(memory.roots) == 1:
            return self.probe.entry(root, offset, type)
        return self.probe.at(self.probe.entry(root, offset).location, 0, type)  # it may be another array's

    def packed(self, memory: WatchedMemory, place: Term) -> Term:
        """Return the place that the tables go by, which leaves out the gaps of a sparse memory."""
        return self.probe.call(self._look_up, memory, place) if memory.is_sparse else place

    def _look_up(self, memory: WatchedMemory, address: Term) -> Term:
        """Each line of addresses takes a slot of the hash table when it is first used."""
        probe, keys = self.probe, self.probe.input(Input.LINES, memory, type=pointer).value
        line_bits, slot_bits = probe.input(Input.LINE_BITS, memory), probe.input(Input.SLOT_BITS, memory)
        line = address >> line_bits
        first = ((line.cast(uint64) * _GOLDEN_RATIO) >> (64 - slot_bits).cast(uint64)).cast(int64)
        with probe.loop(
            first, lambda slot: slot >= 0, lambda slot: (slot + 1) & (probe.bit(slot_bits) - 1)
        ) as slot:
            key = probe.entry(keys, slot * 8)
            with probe.when(key.get().equals(0)):
                key.set(line)
            probe.leave_if(key.get().equals(line), (slot << line_bits) + (address - (line << line_bits)))
        return probe.term(0)

    def entry(self, memory: WatchedMemory, name: str, packed: Term, type: ScalarType = int64) -> Word:
        """Return a cell's entry in the table of this name. Entries must be at least as large as cells."""
        probe, scale = self.probe, type.itemsize // memory.cell_bytes
        if (memory, name) not in self._tables:
            self._tables[memory, name] = self._new_table(memory, name, scale)
        table, copies_before = self._tables[memory, name]
        start = probe.input(Input.DYNAMIC_BYTES) * copies_before if copies_before else 0
        return probe.entry(table, packed * scale + start, type)

    def _new_table(self, memory: WatchedMemory, name: str, scale: int) -> tuple[Value, int]:
        if memory.space == "global":
            return self.probe.input(self._global_tables, memory, name, type=pointer).value, 0
        if memory.size is not None:
            return self.probe.build.allocate(memory.space, memory.size * scale, 8, name), 0
        self.dynamic_copies += scale
        return memory.roots[0], self.dynamic_copies - scale
