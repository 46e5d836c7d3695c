"""Keeps a record of the memory that has been written, and notices reads of the rest.

A read that another thread's write may be racing with goes on with the value 0, and is reported only if no
race shows: the missing barrier is then the better answer.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.terms import Term
from lanewise._passes.checking.probe import Cell, Finding, Need, Probe, State
from lanewise._passes.checking.survey import Access, Memory, scalar_of
from lanewise._types.scalars import ScalarType, boolean, int64, integer_type

_PATIENCE = 2**22  # trips of loops after such a read, since the 0 may have made one endless


def filler_type(memory: Memory) -> ScalarType:
    return integer_type(8 * max(memory.cell, 4), signed=False)


class Unwritten:
    def __init__(self, probe: Probe, allocations: tuple[ir.Allocation, ...]) -> None:
        self.probe, self.build, self.memories = probe, probe.build, probe.survey.memories
        self.records: dict[Value, Value] = {}
        for each in allocations:
            if each.space == "local" and each.size and each.strides is not None:
                self.records[each.pointer] = self._cleared(each.size, self.memories[each.pointer].cell)

    def _cleared(self, size: int, cell: int) -> Value:
        build, size = self.build, size + -size % cell
        record = build.allocate("local", size, 8, "record")

        def clear(offset: Value) -> Values:
            build.store(ir.Address(record, offset), Constant(integer_type(8 * cell, signed=False), 0))
            return (build.op("add", offset, cell),)

        build.repeat([Constant(int64, 0)], lambda offset: build.op("lt", offset, size), clear)
        return record

    @contextmanager
    def _watching(self, address: ir.Address) -> Iterator[None]:
        if self.memories[address.base].space != "global":
            yield
            return
        with self.probe.when(self.probe.need(Need.IS_WATCHED, address.base, boolean)):
            yield

    def _entries(self, access: Access, address: ir.Address) -> Iterator[tuple[Cell, Term]]:
        """Yield each entry that an access covers, with what it holds once that has been written."""
        probe, memory, size = self.probe, self.memories[address.base], scalar_of(access).type.itemsize
        if memory.space == "global":
            type = integer_type(8 * size, signed=False)
            yield probe.shadow(Need.WRITTEN, address, type, size, 0), probe.term(constant(type, -1))
        for index in range(size // memory.cell):
            if memory.space == "shared":
                type = filler_type(memory)
                yield (
                    probe.shadow(Need.FILLER, address, type, memory.cell, index),
                    (probe.block + 1).cast(type),
                )
            elif address.base in self.records:
                type = integer_type(8 * memory.cell, signed=False)
                place = ir.Address(
                    self.records[address.base], address.offset, address.displacement + index * memory.cell
                )
                yield Cell(self.build, place, type), probe.term(constant(type, 1))

    def write(self, store: Access, address: ir.Address) -> None:
        with self._watching(address):
            for entry, written in self._entries(store, address):
                entry.set(written)

    def is_unwritten(self, access: Access, address: ir.Address) -> Term:
        probe = self.probe

        def look() -> Values:
            unwritten = probe.term(FALSE)
            for entry, written in self._entries(access, address):
                missing = entry.get().differs(written)
                unwritten = missing if unwritten.value is FALSE else unwritten | missing
            return (unwritten.value,)

        if self.memories[address.base].space != "global":
            return probe.term(*look())
        is_watched = probe.need(Need.IS_WATCHED, address.base, boolean).value
        return probe.term(*self.build.branch(is_watched, look, lambda: (FALSE,)))

    def report(self, access: Access, address: ir.Address, unwritten: Term, *, at_once: bool) -> None:
        probe = self.probe
        with probe.when(unwritten):
            with probe.when(probe.word(Need.STATE, State.FINDING).get().equals(0)):
                probe.note(Finding.UNWRITTEN, probe.stamp(access), address=address)
            if at_once:
                probe.stop()

    def trip(self) -> None:
        probe = self.probe
        with probe.when(probe.word(Need.STATE, State.FINDING).get().differs(0)):
            trips = probe.word(Need.STATE, State.TRIPS)
            trips.set(count := trips.get() + 1)
            with probe.when(count > _PATIENCE):
                probe.stop()
