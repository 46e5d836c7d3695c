"""Whether the graph of events orders an access before a thread's next one.

The thread searches back from its own nodes, the nearest first, for one that covers the access. In a right
program that is seldom far, and a search that fails mostly ends the launch.
"""

from __future__ import annotations

from lanewise._ir.terms import Term
from lanewise._passes.checking.events import Events, Kind, Node, Signal
from lanewise._passes.checking.interface import Cover, Input
from lanewise._passes.checking.probe import Word
from lanewise._types.scalars import pointer

_END = 1
_NEAR_SIGNALS = 4  # that a search follows before it looks for a shorter way
_FAR_SIGNALS = 32  # that make its result worth a node


class Search:
    """For use in serial subroutines."""

    def __init__(self, events: Events) -> None:
        self.events, self.probe, self.clocks = events, events.probe, events.clocks
        self.searches, self.queue_head, self.queue_tail = (self.probe.launch_word() for _ in range(3))

    def viewpoint(self) -> Term:
        """Return the node that holds all that the thread knows of other blocks, or 0 if no one node does."""
        return (
            self.events.heard(self.probe.rank)
            .get()
            .equals(0)
            .choose(self.events.news(self.probe.rank).get(), 0)
        )

    def uncovered(self, stamp: Term, lanes: Term, element: Term, needs_news: bool) -> Term:
        """Given an access by some lanes of the stamp's warp, return those that no known event covers.

        A signal also covers what its own thread did to the same `element`.
        With `needs_news`, it does so only if it carries news, as it does after a fence.
        """
        return self.probe.call(self._search, stamp, lanes, element, self.probe.term(int(needs_news)))

    def _search(self, stamp: Term, lanes: Term, element: Term, needs_news: Term) -> Term:
        probe, clocks = self.probe, self.clocks
        cover, is_foreign = self._cover(stamp), ~clocks.in_one_block(stamp, probe.identity())
        news, heard = self.events.news(probe.rank).get(), self.events.heard(probe.rank).get()
        is_known = cover[Cover.NEWS].get().equals(news) & cover[Cover.HEARD].get().equals(heard)
        probe.leave_if(is_foreign & is_known & (stamp < cover[Cover.TIME].get()), 0)
        remaining, signals_met = probe.launch_word(), probe.launch_word()
        remaining.set(lanes)
        signals_met.set(0)
        self.searches.set(search := self.searches.get() + 2)
        self.queue_head.set(_END)
        # A block fence counts within its block, and outside once a thread of the block has a wider fence.
        start = is_foreign.choose(search, search + 1)
        for table in (self.events.heard, self.events.news, self.events.met):
            probe.call(self._enqueue, table(probe.rank).get(), start)
        with probe.while_(lambda: self.queue_head.get().differs(_END) & remaining.get().differs(0)):
            node = self.queue_head.get()
            kind, visit, origin, first, second = (
                probe.at(node, field).get()
                for field in (Node.KIND, Node.VISIT, Node.STAMP, Node.FIRST, Node.SECOND)
            )
            self.queue_head.set(probe.at(node, Node.QUEUED).get())
            probe.at(node, Node.QUEUED).set(0)
            counts = kind.differs(Kind.BLOCK_FENCE.value) | visit.differs(search)
            in_block = clocks.in_one_block(stamp, origin)
            with probe.when((kind > Kind.SIGNAL.value) & in_block & counts):
                remaining.set(remaining.get() & ~self._covered(node, origin, stamp))
                with probe.when(is_foreign & (stamp < (time := probe.at(node, Node.BARRIER_TIME).get()))):
                    for word, value in zip(cover, (news, heard, time), strict=True):
                        word.set(value)
            with probe.when(kind.equals(Kind.SIGNAL.value)):
                is_own = probe.at(node, Signal.ELEMENT).get().equals(element)
                is_own &= clocks.in_one_warp(stamp, origin) & (stamp < clocks.time_of(origin))
                with probe.when(is_own & (needs_news.equals(0) | second.differs(0))):
                    remaining.set(remaining.get() & ~clocks.lane_bit(origin))
                signals_met.set(count := signals_met.get() + 1)
                with probe.when((count >= _NEAR_SIGNALS) & (count & (count - 1)).equals(0)):
                    probe.call(self._jump_to_block, node, clocks.block_of(stamp), visit, count)
            onward = (kind.equals(Kind.DEVICE_FENCE.value) & in_block).choose(search + 1, visit)
            probe.call(self._enqueue, counts.choose(second, 0), onward)
            probe.call(self._enqueue, first, onward)
        is_general = element.equals(0) & is_foreign  # so it holds for all that hear from this thread
        with probe.when(remaining.get().equals(0) & is_general & (signals_met.get() >= _FAR_SIGNALS)):
            self._remember(stamp, lanes)
        return remaining.get()

    def _cover(self, stamp: Term) -> list[Word]:
        """After a barrier, the threads of a block know the same, so one of them can search for all."""
        table = self.probe.input(Input.COVERED_BLOCKS, type=pointer).value
        start = self.clocks.block_of(stamp) * (8 * len(Cover))
        return [self.probe.entry(table, start + 8 * field) for field in Cover]

    def _remember(self, stamp: Term, lanes: Term) -> None:
        """Add to the thread's news that an access is covered, which shortens the searches of others."""
        probe, news = self.probe, self.events.news(self.probe.rank)
        news.set(node := self.events.new_node(Kind.MEETING, news.get()))
        probe.at(node, Node.STAMP).set(stamp + probe.input(Input.TICK))
        probe.at(node, Node.LANES).set(lanes)

    def _covered(self, node: Term, origin: Term, stamp: Term) -> Term:
        """Return the lanes whose access a fence or a meeting of the same block covers."""
        probe, clocks, every = self.probe, self.clocks, self.probe.term(-1)
        lanes = (stamp < clocks.time_of(origin)).choose(probe.at(node, Node.LANES).get(), 0)
        lanes = (stamp < probe.at(node, Node.WARP_TIME).get()).choose(every, lanes)
        lanes = clocks.in_one_warp(stamp, origin).choose(lanes, 0)
        return (stamp < probe.at(node, Node.BARRIER_TIME).get()).choose(every, lanes)

    def _enqueue(self, node: Term, visit: Term) -> None:
        probe = self.probe
        probe.leave_if(node.equals(0))
        probe.leave_if((last_visit := probe.at(node, Node.VISIT).get()) >= visit)
        probe.at(node, Node.VISIT).set(visit)
        probe.leave_if((last_visit | 1).equals(visit) & probe.at(node, Node.QUEUED).get().differs(0))
        probe.at(node, Node.QUEUED).set(_END)
        is_first = self.queue_head.get().equals(_END)
        probe.at(is_first.choose(self.queue_head.location, self.queue_tail.get() + 8 * Node.QUEUED)).set(node)
        self.queue_tail.set(node)

    def _jump_to_block(self, signal: Term, block: Term, visit: Term, effort: Term) -> None:
        """Skip to the latest signal of a block that this one implies, since a counter has very many.

        It looks at as many of the block's signals as the search has, so it at most doubles the work.
        """
        probe, left = self.probe, self.probe.launch_word()
        element, number = (probe.at(signal, field).get() for field in (Signal.ELEMENT, Signal.NUMBER))
        left.set(effort)
        with probe.each_link(self.events.latest_of_block(block).get(), Signal.EARLIER) as own:
            is_implied = probe.at(own, Signal.ELEMENT).get().equals(element)
            with probe.when(is_implied & (probe.at(own, Signal.NUMBER).get() <= number)):
                probe.call(self._enqueue, own, visit)
                probe.leave()
            left.set(left.get() - 1)
            probe.leave_if(left.get().equals(0))
