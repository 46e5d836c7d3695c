"""The order that fences, signals and `syncwarp` give, as a graph of those events.

A *signal* is a change to an element that other threads listen to: a lock, a flag or a counter. An access is
ordered before another thread's if a fence follows it, a signal follows the fence, and the other thread has
heard that signal. Barriers, `syncwarp` and further signals may pass the news on at each step.

Each event is a node that points to the earlier events that it knows of, and each thread points to the latest
that it knows of. So an event costs little, however many threads there are. `search.py` reads the graph.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum

from lanewise._ir import nodes as ir
from lanewise._ir.terms import Term
from lanewise._passes.checking.clocks import Clocks
from lanewise._passes.checking.heap import Heap
from lanewise._passes.checking.interface import Input
from lanewise._passes.checking.probe import WARP, Probe, Word
from lanewise._types.scalars import pointer


class Kind(IntEnum):
    JOIN = 0  # only brings two others together
    SIGNAL = 1  # FIRST is the element's signal before, and SECOND the news that this one carries
    BLOCK_FENCE = 2  # FIRST is the threads' news, and SECOND their latest meeting
    DEVICE_FENCE = 3
    MEETING = 4  # a `syncwarp` of part of a warp; FIRST joins the meetings of its lanes before.
    # The result of a long search is kept in this form too.


class Node(IntEnum):
    """The words of a node."""

    FIRST = 0
    SECOND = 1
    KIND = 2
    VISIT = 3  # twice the number of the latest search to reach it, plus 1 if block fences count there
    QUEUED = 4  # the next node in that search's queue, or 1 for none; 0 once it has left the queue
    STAMP = 5  # a join has no further words
    # A fence or a meeting covers the accesses of these lanes before its own time, those of the whole warp
    # before a second time, and those of the whole block before a third.
    LANES = 6
    WARP_TIME = 7
    BARRIER_TIME = 8


class Signal(IntEnum):
    """The last words of a signal's node."""

    ELEMENT = 6  # the address of the shadow word that points to the element's latest signal
    NUMBER = 7  # counts all signals
    EARLIER = 8  # the signal that the same block sent before, in global memory


def _kind_of(fence: ir.Fence) -> Kind:
    return Kind.BLOCK_FENCE if fence.scope == "block" else Kind.DEVICE_FENCE


class Events:
    def __init__(self, probe: Probe, clocks: Clocks, heap: Heap) -> None:
        self.probe, self.clocks, self.heap, self.survey = probe, clocks, heap, clocks.survey
        # Each thread's nodes. A signal passes on `news` and `heard`, but it takes a fence to pass on `met`.
        # `heard` is the latest signal that it has heard, which a wait replaces without making a node.
        self.news, self.heard, self.met = (probe.thread_words() for _ in range(3))
        self.fenced = probe.thread_words()  # the kind of its latest fence, or 0 if it has done anything since
        # Its latest fence of each kind, until that is passed on. Lanes share these, so they name no lanes.
        kinds = {_kind_of(each) for each in self.survey.statements if isinstance(each, ir.Fence)}
        self.fences = {kind: probe.thread_words() for kind in sorted(kinds)}
        self.warps_with_news = probe.block_word()  # a bit for each that has had any since the last barrier
        self.signals = probe.launch_word()

    @property
    def _own_warp(self) -> Term:
        return self.probe.bit(self.probe.rank >> 5)

    def new_node(self, kind: Kind, first: Term, second: Term | int = 0) -> Term:
        probe, node = self.probe, self.heap.allocate(Node.STAMP + 1 if kind is Kind.JOIN else len(Node))
        for field, value in ((Node.FIRST, first), (Node.SECOND, second), (Node.KIND, kind)):
            probe.at(node, field).set(probe.term(value))
        return node

    def _joined(self, first: Term, second: Term) -> Term:
        return self.probe.call(self._join, first, second)

    def _join(self, first: Term, second: Term) -> Term:
        probe = self.probe
        probe.leave_if(first.equals(0), second)
        probe.leave_if(second.equals(0) | second.equals(first), first)
        is_join = probe.at(first, Node.KIND).get().equals(Kind.JOIN.value)
        probe.leave_if(is_join & probe.at(first, Node.SECOND).get().equals(second), first)
        return self.new_node(Kind.JOIN, first, second)

    # Fences

    def note_progress(self) -> None:
        """Follow anything that the thread's next fence would cover. A fence after nothing makes no node."""
        if self.survey.has_fences:
            self.fenced(self.probe.rank).set(0)

    def fence(self, fence: ir.Fence) -> None:
        self.probe.call(self._fence, _kind_of(fence))

    def _fence(self, kind: Kind) -> None:
        probe = self.probe
        with (
            probe.when(self.fenced(probe.rank).get() < kind.value),
            probe.once_for_each(probe.term(0)) as lanes,
        ):
            probe.call_serially(self._fence_lanes, kind, lanes)

    def _fence_lanes(self, kind: Kind, lanes: Term) -> None:
        """Neighbouring lanes that know the same share a node."""
        probe, clocks, stamp = self.probe, self.clocks, self.probe.identity() + self.clocks.advance()
        node, *before = (probe.launch_word() for _ in range(4))
        before[0].set(-1)
        with probe.each_bit(lanes) as lane:
            rank = (probe.rank & -WARP) + lane
            known = news, heard, met = [table(rank).get() for table in (self.news, self.heard, self.met)]
            changes = [value ^ word.get() for value, word in zip(known, before, strict=True)]
            with probe.when((changes[0] | changes[1] | changes[2]).differs(0)):
                node.set(new := self.new_node(kind, self._joined(news, heard), met))
                probe.at(new, Node.STAMP).set(stamp)
                probe.at(new, Node.WARP_TIME).set(clocks.warp_time(rank).get() if clocks.warp_time else 0)
                probe.at(new, Node.BARRIER_TIME).set(clocks.barrier_time.get() if clocks.barrier_time else 0)
                for value, word in zip(known, before, strict=True):
                    word.set(value)
            self.fences[kind](rank).set(node.get())
            self.fenced(rank).set(kind.value)
        self.warps_with_news.set(self.warps_with_news.get() | self._own_warp)

    def _with_fences(self, news: Term, first: Term, lanes: Term) -> Term:
        """Return news that has gained the fences of some lanes, as copies that name just those lanes."""
        probe, total, shared, copy = self.probe, *(self.probe.launch_word() for _ in range(3))
        total.set(news)
        for fences in self.fences.values():
            shared.set(0)
            with probe.each_bit(lanes) as lane, probe.when((fence := fences(first + lane).get()).differs(0)):
                with probe.when(fence.differs(shared.get())):
                    shared.set(fence)
                    copy.set(new := self.heap.allocate(len(Node)))
                    for field in Node:
                        probe.at(new, field).set(probe.at(fence, field).get())
                    total.set(self._joined(total.get(), new))
                covered = probe.at(copy.get(), Node.LANES)
                covered.set(covered.get() | probe.bit(lane))
                fences(first + lane).set(0)
        return total.get()

    # Signals. `latest` is the element's shadow word.

    def _latest(self, latest: Word, space: ir.Space) -> Term:
        """Return the element's latest signal or 0. In shared memory, an earlier block may have left one."""
        probe, node = self.probe, latest.get()
        if space != "shared":
            return node
        with probe.when(node.differs(0)):
            sender = probe.at(node, Node.STAMP).get()
            latest.set(self.clocks.in_one_block(sender, probe.identity()).choose(node, 0))
        return latest.get()

    def hear(self, latest: Word, space: ir.Space) -> None:
        probe, node = self.probe, latest.get()
        with probe.when(node.differs(0) & node.differs(self.heard(probe.rank).get())):
            probe.call_serially(self._hear, latest.location, space)

    def _hear(self, element: Term, space: ir.Space) -> None:
        probe, node = self.probe, self._latest(self.probe.at(element), space)
        probe.leave_if(node.equals(0))
        self._keep_heard(unless_from=element)
        self.heard(probe.rank).set(node)
        self.warps_with_news.set(self.warps_with_news.get() | self._own_warp)
        self.note_progress()

    def _keep_heard(self, unless_from: Term) -> None:
        """Add the last signal that the thread heard to its news, unless a later one will imply it."""
        probe, news = self.probe, self.news(self.probe.rank)
        with probe.when((heard := self.heard(probe.rank).get()).differs(0)):
            is_other = probe.at(heard, Signal.ELEMENT).get().differs(unless_from)
            with probe.when(is_other):
                news.set(self._joined(news.get(), heard))

    def send(self, latest: Word, space: ir.Space, even_without_news: bool) -> None:
        """For use in serial subroutines."""
        self.probe.call(self._send, latest.location, space, even_without_news)

    def _send(self, element: Term, space: ir.Space, even_without_news: bool) -> None:
        probe, latest = self.probe, self.probe.at(element)
        self._keep_heard(unless_from=element)
        own = self.news(probe.rank)
        own.set(news := probe.call(self._with_fences, own.get(), probe.rank & -WARP, probe.bit(probe.lane)))
        if not even_without_news:
            probe.leave_if(news.equals(0))
        latest.set(node := self.new_node(Kind.SIGNAL, self._latest(latest, space), news))
        probe.at(node, Node.STAMP).set(probe.identity() + self.clocks.advance())
        probe.at(node, Signal.ELEMENT).set(element)
        self.signals.set(number := self.signals.get() + 1)
        probe.at(node, Signal.NUMBER).set(number)
        if space == "global":
            probe.at(node, Signal.EARLIER).set(self.latest_of_block(probe.block).get())
            self.latest_of_block(probe.block).set(node)

    def latest_of_block(self, block: Term) -> Word:
        return self.probe.entry(self.probe.input(Input.LATEST_SIGNALS, type=pointer).value, block * 8)

    # Barriers and `syncwarp`. These run before any of the threads goes on.

    def open_barrier(self) -> None:
        with self.probe.when(self.warps_with_news.get().differs(0)):
            self.probe.call_serially(self._open_barrier)

    def _open_barrier(self) -> None:
        probe, total = self.probe, self.probe.launch_word()
        probe.leave_if((warps := self.warps_with_news.get()).equals(0))
        self.warps_with_news.set(0)
        total.set(0)
        with probe.each_bit(warps) as warp:
            total.set(
                probe.call(self._gather_news, total.get(), warp * WARP, probe.lanes_of_warp(warp * WARP))
            )
        with probe.each_warp() as first:
            probe.call(self._spread_news, total.get(), first, probe.lanes_of_warp(first))

    def _gather_news(self, news: Term, first: Term, lanes: Term) -> Term:
        """Add to some news all that these lanes know. `first` is the rank of their warp's lane 0."""
        for table in (self.news, self.heard):
            news = self._gathered(table, news, first, lanes)
        return self.probe.call(self._with_fences, news, first, lanes)

    def _gathered(self, table: Callable[[Term], Word], start: Term, first: Term, lanes: Term) -> Term:
        probe, total, before = self.probe, self.probe.launch_word(), self.probe.launch_word()
        total.set(start)
        before.set(0)
        with (
            probe.each_bit(lanes) as lane,
            probe.when((node := table(first + lane).get()).differs(before.get())),
        ):
            total.set(self._joined(total.get(), node))
            before.set(node)
        return total.get()

    def _spread_news(self, news: Term, first: Term, lanes: Term) -> None:
        with self.probe.each_bit(lanes) as lane:
            self.news(first + lane).set(news)
            self.heard(first + lane).set(0)

    def sync_warp(self, mask: Term) -> None:
        """For use in serial subroutines."""
        probe, clocks, first = self.probe, self.clocks, self.probe.rank & -WARP
        assert clocks.warp_time
        whole, time = probe.lanes_of_warp(first), clocks.advance()
        lanes = mask & whole
        if self.survey.has_signals:
            with probe.when((self.warps_with_news.get() & self._own_warp).differs(0)):
                news = probe.call(self._gather_news, probe.term(0), first, lanes)
                probe.call(self._spread_news, news, first, lanes)
        with probe.when(lanes.equals(whole)):
            clocks.warp_time(first).set(time)
        if self.survey.syncs_parts_of_warps:
            with probe.when(lanes.differs(whole)):
                node = probe.call(self._meeting, self._gathered(self.met, probe.term(0), first, lanes), lanes)
                probe.at(node, Node.STAMP).set(probe.identity() + time)
                with probe.each_bit(lanes) as lane:
                    self.met(first + lane).set(node)
                    clocks.group_time(first + lane).set(time)
                    clocks.group_lanes(first + lane).set(lanes)

    def _meeting(self, earlier: Term, lanes: Term) -> Term:
        """If the same lanes meet again, their node serves again, unless a fence may point to it."""
        probe = self.probe
        if not self.survey.has_fences:
            with probe.when(earlier.differs(0)):
                is_meeting = probe.at(earlier, Node.KIND).get().equals(Kind.MEETING.value)
                with probe.when(is_meeting):
                    probe.leave_if(probe.at(earlier, Node.LANES).get().equals(lanes), earlier)
        probe.at(node := self.new_node(Kind.MEETING, earlier), Node.LANES).set(lanes)
        return node
