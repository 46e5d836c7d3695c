"""Compares each access with the earlier ones to the same cells.

A cell has a word for its latest writer, and a history for each other role. Threads that store one same value
do not race. The writer's word then points to a record of them all, which `_Writers` describes.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce

from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.terms import Term
from lanewise._passes.checking.histories import POINTER, Histories, History, Record, is_pointer
from lanewise._passes.checking.interface import Finding
from lanewise._passes.checking.probe import Word
from lanewise._passes.checking.repeats import Repeats
from lanewise._passes.checking.roles import LOCKING, Access, Role
from lanewise._passes.checking.shadows import Shadows
from lanewise._passes.checking.survey import WatchedMemory, scalar_of
from lanewise._types.scalars import integer_type

_HISTORIES = (Role.READ, Role.UPDATE, Role.GUARD)


class _Writers(IntEnum):
    """The words of the record for several threads that stored one value."""

    FIRST = 0  # these two are a history, for what changes the value and so must be after them all
    SECOND = 1
    EVERY = 2  # a list of them all, if there may be reads, which need only be after one of them


class Races:
    def __init__(self, shadows: Shadows, histories: Histories, repeats: Repeats) -> None:
        self.shadows, self.histories, self.probe = shadows, histories, histories.probe
        self.survey = histories.clocks.survey
        self.is_needed = False  # by any access so far
        self.repeats = repeats
        # Set once threads have stored one value in a shared cell. In another block their values may differ.
        self.values_matter = self.probe.launch_word()
        roles = self.survey.roles
        stores = (
            each for each, role in roles.of.items() if role is Role.WRITE and each not in roles.rewriting
        )
        # The memories in which threads may store one same value.
        self.repeated = {memory for each in stores for memory in self.survey.memories_of(each)}

    def read(self, load: ir.Load, address: ir.Address) -> None:
        for check, place, site, _ in self._cells(load, address):
            if check.role is Role.POLL and check.memory.has_signals:
                self.probe.call(_Check.poll, check, place, site)
            elif check.rivals:
                self.probe.call(_Check.note, check, place, site)

    def update(self, atomic: ir.Atomic, address: ir.Address, changes: Term) -> None:
        """Follow an atomic operation. Serial calls take the lanes in the same order as that did."""
        for check, place, site, _ in self._cells(atomic, address):
            if check.memory.has_signals:
                listens, takes_lock = atomic in self.survey.roles.listening, atomic.name in LOCKING
                self.probe.call_serially(
                    _Check.update_signal, check, place, site, changes, listens, takes_lock
                )
            elif check.rivals:
                self.probe.call(_Check.note, check, place, site)

    def write(self, store: ir.Store, address: ir.Address, value: Term) -> None:
        """Come before a store. To compare the values of threads, the checks make the store too."""
        bits = value.bits if value.type.is_float else value.cast(integer_type(8 * value.type.itemsize, False))
        for check, place, site, skipped in self._cells(store, address):
            part = (bits >> 8 * skipped).cast(integer_type(8 * check.memory.cell_bytes, signed=False))
            if check.memory.has_signals:
                self.probe.call_serially(_Check.write_signal, check, place, site, part)
            elif check.rivals:
                self.probe.call(_Check.write, check, place, site, part)

    def unless_settled(self, access: Access, address: ir.Address) -> AbstractContextManager[None]:
        """Surround the checks of an access, to skip them if the first block has shown it to be no race."""
        if not self.repeats.has_same_rivals(access, self.survey.memories[address.base]):
            return nullcontext()
        return self.probe.when(self.probe.block.equals(0) | self.values_matter.get().differs(0))

    def makes_store(self, store: ir.Store, memory: WatchedMemory) -> bool:
        """Say whether `write` is sure to make a store, through the pointer that the kernel would use."""
        is_checked = bool(self.survey.rivals(store, memory)) and not self.repeats.has_same_rivals(
            store, memory
        )
        return is_checked and len(memory.roots) == 1

    def _cells(self, access: Access, address: ir.Address) -> Iterator[tuple[_Check, Term, Term, int]]:
        """For each cell of an access, yield the check, the place, the site and the bytes skipped."""
        survey, memory = self.survey, self.survey.memories[address.base]
        role, rivals = survey.roles.of[access], survey.rivals(access, memory)
        check = _Check(self, memory, role, rivals, may_repeat=access not in survey.roles.rewriting)
        if rivals or memory.has_signals:
            self.is_needed = True
            place, site = self.shadows.place(memory, address), self.probe.term(survey.sites[access])
            for skipped in range(0, scalar_of(access).type.itemsize, memory.cell_bytes):
                yield check, place + skipped, site, skipped


@dataclass(frozen=True)
class _Check:
    """The subroutines that accesses share if they are alike in all this."""

    races: Races
    memory: WatchedMemory
    role: Role
    rivals: frozenset[Role]
    may_repeat: bool  # false for `a[k] += x`, where only a lost update makes two threads store one value

    def _cell(self, place: Term, site: Term) -> _Cell:
        return _Cell(self, place, site)

    def note(self, place: Term, site: Term) -> None:
        """Check anything but a store."""
        probe, cell = self.races.probe, self._cell(place, site)
        with probe.when(~cell.is_clear()):
            probe.call_serially(_Check.compare, self, place, site)
        cell.add_to_history()

    def compare(self, place: Term, site: Term) -> None:
        self._cell(place, site).require_after(self.rivals)

    def write(self, place: Term, site: Term, value: Term) -> None:
        probe, cell = self.races.probe, self._cell(place, site)
        with probe.when(is_clear := cell.is_clear()):
            cell.writer.set(cell.stamp)
        with probe.when(is_only := is_clear & cell.writer.get().equals(cell.stamp)):
            cell.note_last_read(value)
            cell.contents.set(value)
        cell.note_progress()
        with probe.when(~is_only):
            probe.call(_Check.write_with_others, self, place, site, value, style="rare")

    def write_with_others(self, place: Term, site: Term, value: Term) -> None:
        probe, cell = self.races.probe, self._cell(place, site)
        if self.may_repeat and self.rivals == {Role.WRITE}:  # as when many threads raise one flag
            with probe.when(cell.contents.get().equals(value)):
                cell.leave_if_among_writers()
        probe.call_serially(_Check.write_slowly, self, place, site, value)

    def write_slowly(self, place: Term, site: Term, value: Term) -> None:
        probe, cell = self.races.probe, self._cell(place, site)
        if self.may_repeat:
            with probe.when(cell.contents.get().equals(value)):
                cell.admit_more_writers()
                cell.leave_if_among_writers()
        cell.require_after(self.rivals)
        cell.note_last_read(value)
        cell.forget(self.rivals)
        cell.writer.set(cell.stamp)
        cell.contents.set(value)

    def write_signal(self, place: Term, site: Term, value: Term) -> None:
        self.races.probe.call(_Check.write_slowly, self, place, site, value)
        cell = self._cell(place, site)
        cell.note_progress()
        cell.note_first_write()
        cell.send()

    def poll(self, place: Term, site: Term) -> None:
        cell = self._cell(place, site)
        cell.require_after_first_write()
        cell.hear()

    def require_after_first_write(self, place: Term, site: Term, first: Term) -> None:
        cell = self._cell(place, site)
        cell.report_if(self.races.histories.unordered(first, "shared", None, False))

    def update_signal(self, place: Term, site: Term, changes: Term, listens: bool, takes_lock: bool) -> None:
        """A plain store may open a lock, but must be ordered with the updates of a counter."""
        probe, cell = self.races.probe, self._cell(place, site)
        if listens:
            cell.require_after_first_write()
            with probe.when(probe.term(TRUE) if takes_lock else ~changes):
                cell.hear()
            with probe.when(~changes):  # nobody can tell that it has happened, so it is only a poll
                cell.require_after(self.rivals & {Role.WRITE})
                probe.leave()
        cell.require_after(self.rivals)
        if listens:
            cell.hear()
        if self.rivals:
            if listens:  # it has seen the effect of every update before
                self.races.histories.clear(cell.history(Role.UPDATE))
            cell.add_to_history()
        cell.note_first_write()
        with probe.when(changes):
            cell.send()


class _Cell:
    """One access to one cell, within a subroutine."""

    def __init__(self, check: _Check, place: Term, site: Term) -> None:
        self.check, self.place, self.site = check, place, site
        self.probe, self.shadows, self.histories = (
            check.races.probe,
            check.races.shadows,
            check.races.histories,
        )
        self.clocks, self.events = self.histories.clocks, self.histories.events
        self.memory, self.space = check.memory, check.memory.space
        self.packed, self.stamp = self.shadows.packed(check.memory, place), self.clocks.stamp(site)

    def _entry(self, name: str) -> Word:
        return self.shadows.entry(self.memory, name, self.packed)

    @property
    def contents(self) -> Word:
        return self.shadows.contents(self.memory, self.place)

    @property
    def writer(self) -> Word:
        return self._entry("writer")

    def history(self, role: Role) -> History:
        return History(self._entry(f"first {role.value}"), self._entry(f"second {role.value}"))

    def _writers(self, word: Term) -> History:
        return History(*(self.probe.at(word - POINTER, field) for field in (_Writers.FIRST, _Writers.SECOND)))

    def is_clear(self) -> Term:
        """Say whether the clocks alone show that there is no race."""
        histories = [self.history(role) for role in _HISTORIES if role in self.check.rivals]
        words = [self.writer] * (Role.WRITE in self.check.rivals) + [each.first for each in histories]
        is_clear = self.histories.is_clear([each.get() for each in words], self.space)
        if not histories:
            return is_clear
        seconds = [each.second.get() for each in histories]  # which most cells never need
        (are_clear,) = self.probe.build.branch(
            reduce(operator.or_, seconds).differs(0).value,
            lambda: (self.histories.is_clear(seconds, self.space).value,),
            lambda: (TRUE,),
        )
        return is_clear & self.probe.term(are_clear)

    def add_to_history(self) -> None:
        self.histories.add(self.history(self.check.role), self.stamp, self.space)
        self.note_progress()

    @property
    def _keeps_last_read(self) -> bool:
        return Role.READ in self.check.rivals and self.memory in self.check.races.repeated

    def note_last_read(self, value: Term) -> None:
        """Come before a store. Whoever stores the same value must still be after the old value's reads."""
        if self._keeps_last_read:
            read = self.history(Role.READ).first.get()
            with self.probe.when(read.differs(0) & self.contents.get().differs(value)):
                self._entry("last read").set(read)

    def note_progress(self) -> None:
        if self.events:
            self.events.note_progress()

    # Signals

    def hear(self) -> None:
        assert self.events
        self.events.hear(self._entry("signal"), self.space)

    def send(self) -> None:
        assert self.events
        self.events.send(self._entry("signal"), self.space, even_without_news=bool(self.check.rivals))

    def note_first_write(self) -> None:
        if self.space == "shared":
            first = self._entry("first write")
            with self.probe.when(first.get().equals(0) | ~self.clocks.in_one_block(first.get(), self.stamp)):
                first.set(self.stamp)

    def require_after_first_write(self) -> None:
        """A thread that listens too early finds junk in shared memory, and may take that for a signal."""
        if self.space == "shared":
            first = self._entry("first write").get()
            with self.probe.when(~self.clocks.is_before(first, "shared")):
                self.probe.call_serially(
                    _Check.require_after_first_write, self.check, self.place, self.site, first
                )

    # The rest is for serial subroutines, if it allocates or searches.

    def report_if(self, other: Term) -> None:
        self.probe.stop_if(other.differs(0), Finding.RACE, self.site, other, self.memory.number, self.place)

    def _unordered(self, word: Term, is_writer: bool) -> Term:
        """A store that a signal alone orders before an atomic operation must have been meant as a release."""
        element = self._entry("signal").location if self.memory.has_signals else None
        return self.histories.unordered(
            word, self.space, element, is_writer and self.check.role is Role.UPDATE
        )

    def _require_after_history(self, history: History, is_writer: bool = False) -> None:
        for word in (history.first, history.second):
            self.report_if(self._unordered(word.get(), is_writer))

    def require_after(self, roles: frozenset[Role]) -> None:
        probe = self.probe
        if Role.WRITE in roles:
            with probe.when(~is_pointer(writer := self.writer.get())):
                self.report_if(self._unordered(writer, is_writer=True))
            with probe.when(is_pointer(writer)):
                if self.check.role in (Role.READ, Role.GUARD):
                    self.report_if(
                        probe.call(_Cell._after_no_writer, self.check, self.place, self.site, writer)
                    )
                else:
                    self._require_after_history(self._writers(writer), is_writer=True)
        for role in _HISTORIES:
            if role in roles:
                self._require_after_history(self.history(role))

    @staticmethod
    def _after_no_writer(check: _Check, place: Term, site: Term, writer: Term) -> Term:
        """Return 0 if a read is after any one of several writers, or else the stamp of one."""
        cell, probe = _Cell(check, place, site), check.races.probe
        first, every = cell._writers(writer).first.get(), probe.at(writer - POINTER, _Writers.EVERY).get()
        probe.leave_if(cell.clocks.is_before(first, cell.space), 0)
        with probe.each_link(every, Record.NEXT) as record:
            probe.leave_if(cell.clocks.is_before(probe.at(record, Record.STAMP).get(), cell.space), 0)
        if cell.events:  # a search that fails is slow, so these come last
            with probe.each_link(every, Record.NEXT) as record:
                probe.leave_if(cell._unordered(probe.at(record, Record.STAMP).get(), True).equals(0), 0)
        return first

    @property
    def _keeps_every_writer(self) -> bool:
        return not self.check.rivals.isdisjoint((Role.READ, Role.GUARD))

    def admit_more_writers(self) -> None:
        """Give the writer a record that others can join, unless it is plainly before this thread."""
        probe, histories, only = self.probe, self.histories, self.writer.get()
        with probe.when(~is_pointer(only) & ~self.clocks.is_before(only, self.space)):
            every = histories.new_record(only, 0, 0) if self._keeps_every_writer else 0
            self.writer.set(histories.new_record(only, 0, every) + POINTER)

    def leave_if_among_writers(self) -> None:
        """Finish a store of the cell's own value, unless it is plainly after all the earlier ones."""
        probe, histories, clocks, space = self.probe, self.histories, self.clocks, self.space
        with probe.when(is_pointer(word := self.writer.get())):
            writers = self._writers(word)
            is_after = histories.is_clear([first := writers.first.get(), writers.second.get()], space)
            if space == "shared":
                is_after |= ~clocks.in_one_block(first, self.stamp)
            with probe.when(~is_after):
                self.require_after(self.check.rivals & {Role.UPDATE})
                if self._keeps_last_read:
                    self.report_if(self._unordered(self._entry("last read").get(), is_writer=False))
                histories.add(writers, self.stamp, space)
                if space == "shared":
                    self.check.races.values_matter.set(1)
                if self._keeps_every_writer:
                    head = probe.at(word - POINTER, _Writers.EVERY)
                    head.set(histories.new_record(self.stamp, 0, head.get()))
                probe.leave()

    def forget(self, roles: frozenset[Role]) -> None:
        """Drop the accesses that a store is after, since whatever is after the store is after them."""
        probe, histories = self.probe, self.histories
        with probe.when(is_pointer(word := self.writer.get())):
            histories.clear(self._writers(word))
            histories.free_list(probe.at(word - POINTER, _Writers.EVERY).get())
            histories.free_record(word - POINTER)
        for role in _HISTORIES:
            if role in roles:
                histories.clear(self.history(role))
