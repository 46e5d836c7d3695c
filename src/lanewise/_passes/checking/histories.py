"""The *history* of a cell: the earlier accesses of one role that a later access must be ordered after.

A history is two words of shadow memory. Where only barriers order threads, two stamps are enough. They are of
different threads, and of different blocks if there are such, so whatever is after both is after all. Where
other events order threads too, every access counts, and the second word may point to a list of *records*.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce

from lanewise._ir import nodes as ir
from lanewise._ir.terms import Term
from lanewise._passes.checking.clocks import Clocks
from lanewise._passes.checking.events import Events
from lanewise._passes.checking.heap import Heap
from lanewise._passes.checking.probe import Integer, Probe, Word
from lanewise._passes.checking.search import Search

POINTER = 1  # this bit is set in a word that points to a record, and never in a stamp


class Record(IntEnum):
    """The words of a record, which stands for one access by some lanes of a warp."""

    STAMP = 0
    LANES = 1
    NEXT = 2  # an earlier record
    # The list that starts here is known to be before each thread of this block with this `Search.viewpoint`.
    VIEWER = 3
    VIEWPOINT = 4


@dataclass(frozen=True)
class History:
    first: Word
    second: Word


def is_pointer(word: Term) -> Term:
    return (word & POINTER).differs(0)


class Histories:
    """But for `is_clear` and `add`, the methods are for serial subroutines."""

    def __init__(self, probe: Probe, clocks: Clocks, heap: Heap, events: Events | None) -> None:
        self.probe, self.clocks, self.heap, self.events = probe, clocks, heap, events
        self.search = Search(events) if events else None
        self.spare_records = probe.launch_word()

    def is_clear(self, words: Sequence[Term], space: ir.Space) -> Term:
        """Say whether no word is a pointer, and the clocks show each to be before this thread's access."""
        signs = reduce(operator.and_, (self.clocks.sign_if_before(each, space) for each in words))
        return (signs & ~(reduce(operator.or_, words) << 63)) < 0

    def add(self, history: History, stamp: Term, space: ir.Space) -> None:
        """Add an access. If nothing at all orders threads, the first two to come stand for the rest."""
        if self.clocks.clock or space != "global":
            self._add(history, stamp, space)
            return
        with self.probe.when(self.clocks.is_before_all(history.second.get(), space)):
            self._add(history, stamp, space)

    def _add(self, history: History, stamp: Term, space: ir.Space) -> None:
        """An access takes the place of one that is before it. Lanes read back to learn which of them did."""
        probe, clocks = self.probe, self.clocks
        with probe.when(clocks.is_before(history.first.get(), space)):
            history.first.set(stamp)
        with probe.when((first := history.first.get()).differs(stamp)):
            takes_place = self.is_clear([history.second.get()], space)
            if not self.events and clocks.barrier_time and space == "global":
                takes_place |= ~clocks.in_one_block(first, stamp)
            with probe.when(takes_place):
                history.second.set(stamp)
            if self.events:
                location = history.second.location
                with probe.when(history.second.get().differs(stamp)), probe.once_for_each(location) as lanes:
                    probe.call_serially(self._push, location, stamp, lanes, space)

    def _push(self, location: Term, stamp: Term, lanes: Term, space: ir.Space) -> None:
        probe, clocks, word = self.probe, self.clocks, self.probe.at(location)
        with probe.when(~is_pointer(held := word.get())):
            word.set(self.new_record(held, clocks.lane_bit(held), 0) + POINTER)
        latest = word.get() - POINTER
        with probe.when(clocks.differ_only_in_lane(probe.at(latest, Record.STAMP).get(), stamp)):
            probe.at(latest, Record.LANES).set(probe.at(latest, Record.LANES).get() | lanes)
            probe.at(latest, Record.VIEWPOINT).set(0)
            probe.leave()
        with probe.each_link(latest, Record.NEXT) as record:
            earlier = probe.at(record, Record.STAMP).get()
            unordered = clocks.unordered_lanes(earlier, probe.at(record, Record.LANES).get(), space)
            with probe.when((unordered & ~clocks.in_one_warp(earlier, stamp).choose(lanes, 0)).differs(0)):
                word.set(self.new_record(stamp, lanes, record) + POINTER)
                probe.leave()
            self.free_record(record)
        word.set(self.new_record(stamp, lanes, 0) + POINTER)

    def new_record(self, *words: Integer) -> Term:
        return self.probe.call(self._new_record, *map(self.probe.term, words))

    def _new_record(self, *words: Term) -> Term:
        probe, spare = self.probe, self.spare_records
        with probe.when(spare.get().equals(0)):
            spare.set(self.heap.allocate(len(Record)))
        spare.set(probe.at(record := spare.get(), Record.NEXT).get())
        for field, word in zip(Record, (*words, probe.term(0), probe.term(0)), strict=True):
            probe.at(record, field).set(word)
        return record

    def free_record(self, record: Term) -> None:
        self.probe.at(record, Record.NEXT).set(self.spare_records.get())
        self.spare_records.set(record)

    def free_list(self, first: Term) -> None:
        with self.probe.each_link(first, Record.NEXT) as record:
            self.free_record(record)

    def clear(self, history: History) -> None:
        for word in (history.first, history.second):
            with self.probe.when((held := word.get()).differs(0)):  # or an untouched page would take memory
                word.set(0)
                if self.events and word is history.second:
                    self.free_list(is_pointer(held).choose(held - POINTER, 0))

    def unordered(self, word: Term, space: ir.Space, element: Term | None, needs_news: bool) -> Term:
        """Return the stamp of an access in a word that is not before this thread's, or else 0.

        `element` and `needs_news` are as in `Search.uncovered`.
        """
        if not self.events:
            return self.clocks.is_before(word, space).choose(0, word)
        signal = self.probe.term(0) if element is None else element
        return self.probe.call(self._unordered, word, space, signal, needs_news)

    def _unordered(self, word: Term, space: ir.Space, element: Term, needs_news: bool) -> Term:
        probe, clocks, search = self.probe, self.clocks, self.search
        assert search
        with probe.when(~is_pointer(word)):
            probe.leave_if(clocks.is_before(word, space), 0)
            probe.leave(
                search.uncovered(word, clocks.lane_bit(word), element, needs_news).equals(0).choose(0, word)
            )
        # When all the threads of a block read a total, only the first has to go through the list.
        head, viewer, viewpoint = word - POINTER, probe.block, probe.launch_word()
        viewpoint.set(element.equals(0).choose(search.viewpoint(), 0))
        is_known = viewpoint.get().differs(0) & viewpoint.get().equals(probe.at(head, Record.VIEWPOINT).get())
        probe.leave_if(is_known & viewer.equals(probe.at(head, Record.VIEWER).get()), 0)
        with probe.each_link(head, Record.NEXT) as record:
            stamp = probe.at(record, Record.STAMP).get()
            probe.leave_if(clocks.is_before_all(stamp, space), 0)  # and so are the earlier ones
            with probe.when(clocks.in_one_block(stamp, probe.identity()) & ~clocks.is_before_barrier(stamp)):
                viewpoint.set(0)  # the answer is this thread's alone
            lanes = clocks.unordered_lanes(stamp, probe.at(record, Record.LANES).get(), space)
            with probe.when(lanes.differs(0)):
                lanes = search.uncovered(stamp, lanes, element, needs_news)
                probe.leave_if(lanes.differs(0), clocks.with_lane(stamp, lanes.apply("trailing_zeros")))
        probe.at(head, Record.VIEWER).set(viewer)
        probe.at(head, Record.VIEWPOINT).set(viewpoint.get())
        return probe.term(0)
