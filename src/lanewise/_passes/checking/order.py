"""Whether an earlier access is sure to come before this thread's next one, on any schedule.

A clock advances at each barrier and fence, and each thread keeps the times up to which it is ordered after
its grid, its block and its warp. Fences and atomics order too: the earlier thread must have passed a fence
and then signalled, and this one must have heard a signal that stems from that one. Signals are told apart by
hashing their addresses into a few channels. Every shortcut here errs towards "ordered".
"""

from __future__ import annotations

from enum import IntEnum

from lanewise._ir import nodes as ir
from lanewise._ir.terms import Term
from lanewise._passes.checking.probe import (
    CHANNELS,
    ROW_WORDS,
    THREAD_BITS,
    THREAD_WORDS,
    Cell,
    Finding,
    Need,
    Probe,
    State,
)
from lanewise._passes.checking.warps import NAMED, warp_word
from lanewise._types.scalars import int64, uint64

_LANE_BITS = 5


class _Row(IntEnum):
    """The words of a block. A thread has the first three."""

    BLOCK_FENCE = 0  # accesses before this time are behind a fence of any scope
    DEVICE_FENCE = 1
    SENT = 2  # channels
    HEARD = 3
    HEARD_AT = 4
    BARRIER = 5
    SENT_AFTER = 6  # the barrier before its latest signal, which speaks for all that came before that


class Order:
    def __init__(self, probe: Probe) -> None:
        self.probe, self.survey = probe, probe.survey
        survey = probe.survey
        self.has_clock = survey.has_fences or survey.syncs_warps or survey.is_grid_wide
        self.now = probe.variable() if self.has_clock or survey.has_barriers else None
        self.block_time = probe.variable() if self.has_clock and survey.has_barriers else self.now
        self.warp_time = probe.variable() if survey.syncs_warps else None
        self.grid_time = probe.variable() if survey.is_grid_wide else None
        if survey.has_fences:
            self.heard, self.heard_at, self.has_fenced = (probe.variable() for _ in range(3))

    def stamp(self, access: ir.Statement) -> Term:
        stamp = self.probe.stamp(access)
        return stamp | self.now.get() if self.now else stamp

    def is_before(self, stamp: Term, space: ir.Space) -> Term:
        probe, survey = self.probe, self.survey
        apart = ((stamp ^ probe.identity) & (probe.tick - 1)) >> probe.thread_shift
        in_block = apart < 1 << THREAD_BITS
        ordered = stamp.equals(0) | apart.equals(0)
        if space == "shared":
            ordered |= ~in_block  # its memory was another
        if survey.has_barriers and self.block_time:
            ordered |= in_block & (stamp < self.block_time.get())
        if self.grid_time:
            ordered |= stamp < self.grid_time.get()
        if self.warp_time:
            named = warp_word(probe, NAMED).get() >> ((stamp >> probe.thread_shift) & 31)
            ordered |= (apart < 1 << _LANE_BITS) & (stamp < self.warp_time.get()) & (named & 1).differs(0)
        if not survey.has_fences:
            return ordered
        (settled,) = probe.build.branch(
            ordered.value, lambda: [ordered.value], lambda: [self._is_signalled(stamp, in_block).value]
        )
        return probe.term(settled)

    def _is_signalled(self, stamp: Term, in_block: Term) -> Term:
        probe = self.probe
        number = (stamp & (probe.tick - 1)) >> probe.thread_shift
        block, thread = number >> THREAD_BITS, number & ((1 << THREAD_BITS) - 1)

        def words(field: _Row) -> list[Term]:
            rows = [self._of_thread(field, block, thread), self._of_block(field, block)]
            return [row.get() for row in rows[: 1 + self.survey.has_barriers]]

        near, far, sent = (words(field) for field in (_Row.BLOCK_FENCE, _Row.DEVICE_FENCE, _Row.SENT))
        fence = in_block.choose(near[0].apply("max", near[-1]), far[0].apply("max", far[-1]))
        if self.survey.has_barriers:
            sent[0] |= (stamp < self._of_block(_Row.SENT_AFTER, block).get()).choose(sent[1], probe.term(0))
        has_heard = (sent[0] & self.heard.get()).differs(0) & (stamp < self.heard_at.get())
        return (stamp < fence) & has_heard

    def _of_block(self, field: _Row, block: Term | None = None) -> Cell:
        return self.probe.word(Need.BLOCKS, (self.probe.block if block is None else block) * ROW_WORDS, field)

    def _of_thread(self, field: _Row, block: Term, thread: Term) -> Cell:
        """Where `syncwarp` lets one thread speak for the others, a warp has one row."""
        thread = thread & ~31 if self.survey.syncs_warps else thread
        return self.probe.word(Need.THREADS, (block * self.probe.threads + thread) * THREAD_WORDS, field)

    def _advanced(self, clock: Cell | None = None) -> Term:
        probe = self.probe
        clock = clock or probe.word(Need.STATE, State.CLOCK)
        time = clock.get() + probe.tick
        probe.stop_if(time.equals(0), Finding.OUT_OF_TIME, time)
        clock.set(time)
        return time

    def barrier(self, statement: ir.Statement) -> None:
        """Follow a barrier that has just been emitted."""
        probe, scope = self.probe, statement.scope if isinstance(statement, ir.Barrier) else "block"
        assert self.now
        assert self.block_time
        if not self.has_clock:
            self._advanced(self.now)  # all the threads of a block count alike
            return
        # The last gang to come leaves a time after all that came before, and no gang has gone on yet.
        latest = probe.word(Need.STATE, State.GRID_TIME) if scope == "grid" else self._of_block(_Row.BARRIER)
        latest.set(self._advanced())
        self._share_news()
        probe.build.emit(ir.Barrier(scope, statement.span))
        for cell in filter(None, (self.now, self.block_time, self.grid_time if scope == "grid" else None)):
            cell.set(latest.get())

    def warp_barrier(self) -> None:
        assert self.now
        assert self.warp_time
        time = self._advanced()
        self.now.set(time)
        self.warp_time.set(time)
        self._share_news()

    def _share_news(self) -> None:
        if self.survey.has_fences:
            self.heard.set(self._of_block(_Row.HEARD).get())
            self.heard_at.set(self._of_block(_Row.HEARD_AT).get())

    def fence(self, fence: ir.Fence) -> None:
        probe, time = self.probe, self._advanced()
        assert self.now
        self.now.set(time)
        self.has_fenced.set(1)
        for field in [_Row.BLOCK_FENCE] + [_Row.DEVICE_FENCE] * (fence.scope != "block"):
            self._of_thread(field, probe.block, probe.thread).set(time)
            if self.survey.has_barriers and self.block_time:
                self._of_block(field).set(self.block_time.get())

    def signal(self, address: ir.Address, *, sends: bool, hears: bool) -> None:
        """Follow an access through which threads may tell each other how far they have got."""
        probe = self.probe
        if not self.survey.has_fences:
            return
        where = probe.term(probe.build.apply("address", (address.base,), int64)) + probe.term(address.offset)
        number = ((where + address.displacement).cast(uint64) >> 2) & (CHANNELS - 1)
        channel, bit = probe.word(Need.STATE, number, State.CHANNELS), probe.term(1) << number
        if sends:
            channel.merge("or", self.heard.get() | bit)
            self._of_thread(_Row.SENT, probe.block, probe.thread).merge("or", bit)
            self._of_block(_Row.SENT).merge("or", bit)
            if self.survey.has_barriers and self.block_time:
                self._of_block(_Row.SENT_AFTER).set(self.block_time.get())
        if hears:
            heard, time = self.heard.get() | channel.get(), probe.word(Need.STATE, State.CLOCK).get()
            self.heard.set(heard)
            self.heard_at.set(time)
            self._of_block(_Row.HEARD).merge("or", heard)
            self._of_block(_Row.HEARD_AT).set(time)
