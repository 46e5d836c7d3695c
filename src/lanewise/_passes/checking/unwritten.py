"""Keeps a record of the memory that has been written, and notices reads of the rest.

A read that another thread's write may be racing with goes on with the value 0, and is reported only if no
race shows: the missing barrier is then the better answer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Values
from lanewise._ir.terms import Term
from lanewise._passes.checking.interface import ArrayFacts, Finding, Input, State
from lanewise._passes.checking.probe import RARELY, Integer, Word
from lanewise._passes.checking.repeats import Repeats
from lanewise._passes.checking.roles import Access, Role
from lanewise._passes.checking.shadows import Shadows
from lanewise._passes.checking.survey import WatchedMemory, scalar_of
from lanewise._types.scalars import boolean, integer_type, pointer

_LAST_TRIPS = 2**22  # that loops may make after such a read, since the 0 may have made one endless


class Unwritten:
    def __init__(self, shadows: Shadows, repeats: Repeats, facts: Sequence[ArrayFacts]) -> None:
        self.repeats, survey = repeats, repeats.survey
        self.shadows, self.probe, self.survey, function = shadows, shadows.probe, survey, survey.function
        # The pointers of the arrays that may hold junk.
        self.watched = {each.pointer for each in function.allocations if each.space == "shared"}
        for array, known in zip(function.arrays, facts, strict=True):
            self.watched.update([function.parameters[array.pointer]] * known.has_record)
        for each in survey.statements:
            if isinstance(each, ir.Instruction) and each.name == "new_array":
                self.watched.add(each.operands[0])
        self.goes_on = any(
            self.may_go_on(access, survey.memories[root])
            for access in survey.roles.of
            for root in survey.roots[access.address.base] & self.watched
        )
        self.trips = self.probe.launch_word()
        # How many bytes at the start of each shared array had been written at the latest barrier.
        self.filled = {
            memory: self.probe.block_word()
            for memory in dict.fromkeys(survey.memories.values())
            if survey.has_barriers and memory.space == "shared" and memory.size and not repeats.covers(memory)
        }

    def may_go_on(self, access: Access, memory: WatchedMemory) -> bool:
        """Say whether an access goes on after it has read junk, to see whether a race shows."""
        is_waiting = access in self.survey.roles.listening or isinstance(access, ir.Store)
        return not is_waiting and Role.WRITE in self.survey.concurrent(access, memory)

    def _entries(self, size: int, address: ir.Address) -> Iterator[tuple[Word, Term]]:
        """Yield each entry that an access covers, with what it holds once that has been written."""
        probe, memory = self.probe, self.survey.memories[address.base]
        offset = probe.term(address.offset) + address.displacement
        if memory.space == "global":
            record, type = (
                probe.input(Input.RECORD, address.base, type=pointer),
                integer_type(8 * size, False),
            )
            yield probe.entry(record.value, offset, type), probe.term(constant(type, -1))
            return
        # In shared memory the mark differs from block to block, so that the table needs no clearing.
        is_shared = memory.space == "shared"
        type = integer_type(8 * max(memory.cell_bytes, 4 * is_shared), signed=False)
        mark = (probe.block + 1).cast(type) if is_shared else probe.term(constant(type, 1))
        for skipped in range(0, size, memory.cell_bytes):
            yield self.shadows.entry(memory, "written", offset + skipped, type), mark

    def _has_record(self, address: ir.Address) -> Term:
        memory = self.survey.memories[address.base]
        if self.repeats.covers(memory):
            return self.probe.block.equals(0)
        if memory in self.filled:
            return self.filled[memory].get() < (memory.size or 0)
        if address.base in self.watched and memory.space == "global":
            return self.probe.input(Input.HAS_RECORD, address.base, type=boolean)
        return self.probe.term(TRUE if address.base in self.watched else FALSE)

    def open_barrier(self) -> None:
        """A shared array that has been written from end to end needs no more watching in this block."""
        for memory, filled in self.filled.items():
            self._advance(filled, memory)

    def _advance(self, filled: Word, memory: WatchedMemory) -> None:
        step, size = memory.cell_bytes, memory.size or 0

        def is_written(place: Term) -> Term:
            address = ir.Address(memory.roots[0], place.apply("min", size - step).value)
            ((entry, mark),) = self._entries(step, address)
            return (place < size) & entry.get().equals(mark)

        with self.probe.loop(filled.get(), is_written, lambda place: place + step) as place:
            filled.set(place + step)

    def new_array(self, address: ir.Address, size: int) -> None:
        probe, step = self.probe, self.survey.memories[address.base].cell_bytes
        with probe.loop(probe.term(0), lambda done: done + step <= size, lambda done: done + step) as done:
            for entry, _ in self._entries(
                step, ir.Address(address.base, (done + probe.term(address.offset)).value)
            ):
                entry.set(0)

    def write(self, access: Access, address: ir.Address) -> None:
        if address.base in self.watched:
            with self.probe.when(self._has_record(address)):
                for entry, mark in self._entries(scalar_of(access).type.itemsize, address):
                    entry.set(mark)

    def read(self, access: Access, address: ir.Address) -> Term:
        """Return whether the access reads junk, if the thread goes on all the same."""
        probe, memory = self.probe, self.survey.memories[address.base]

        def look() -> Values:
            is_junk = probe.term(FALSE)
            for entry, mark in self._entries(scalar_of(access).type.itemsize, address):
                is_junk |= entry.get().differs(mark)
            return (is_junk.value,)

        is_junk = probe.term(*probe.build.branch(self._has_record(address).value, look, lambda: (FALSE,)))
        if address.base not in self.watched:
            return is_junk
        goes_on = self.may_go_on(access, memory)
        with probe.when(is_junk, RARELY):
            fields: tuple[Integer, ...] = (
                self.survey.sites[access],
                memory.number,
                self.shadows.place(memory, address),
            )
            probe.call_serially(self._report, *map(probe.term, fields))
            if not goes_on:
                probe.stop()
        return is_junk if goes_on else probe.term(FALSE)

    def _report(self, site: Term, memory: Term, place: Term) -> None:
        probe = self.probe
        with probe.when(probe.state(State.FINDING).get().equals(0)):
            probe.note(Finding.UNWRITTEN, site, probe.term(0), memory, place)

    def start_trip(self) -> None:
        probe = self.probe
        if self.goes_on:
            with probe.when(probe.state(State.FINDING).get().differs(0), RARELY):
                self.trips.set(count := self.trips.get() + 1)
                with probe.when(count > _LAST_TRIPS):
                    probe.stop()
