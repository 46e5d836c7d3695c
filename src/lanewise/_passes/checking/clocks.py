"""The order that barriers and `syncwarp` give, as far as a few comparisons of times can tell it.

Each block has a clock, which advances whenever its threads synchronise. An access is stamped with that clock,
so a later barrier has a greater time than all the accesses that it orders. What these tests cannot show to be
ordered is a race, unless `search.py` finds a longer way from the one access to the other.
"""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir.terms import Term
from lanewise._passes.checking.interface import RANK_BITS, Finding, Input, State
from lanewise._passes.checking.probe import WARP, Integer, Probe
from lanewise._passes.checking.survey import Survey

_BLOCK = 1 << RANK_BITS  # ranks


class Clocks:
    def __init__(self, probe: Probe, survey: Survey) -> None:
        self.probe, self.survey = probe, survey
        self.start = probe.input(Input.START)
        self.clock = (
            probe.block_word(initial=self.start) if survey.has_barriers or survey.has_events else None
        )
        self.latest_of_all = probe.state(State.LATEST_TIME)
        # The times of the latest barrier, and of the latest `syncwarp` that named the whole warp.
        self.barrier_time = probe.block_word(initial=1) if survey.has_barriers else None
        self.warp_time = probe.thread_words(sharing=WARP) if survey.syncs_warps else None
        if survey.syncs_parts_of_warps:  # a thread's latest `syncwarp` with any other mask
            self.group_time, self.group_lanes = probe.thread_words(), probe.thread_words()
        if survey.has_grid_barriers:
            self.grid_time = probe.launch_word()
            self.grid_barriers_opened, self.grid_barriers_passed = probe.launch_word(), probe.block_word()

    def stamp(self, site: Integer) -> Term:
        stamp = self.probe.identity() + self.probe.term(site) * 2
        return stamp + (self.clock.get() if self.clock else self.start)

    def advance(self) -> Term:
        """Return a time after all the block's accesses so far, which is that of the next ones."""
        assert self.clock
        probe, time = self.probe, self.clock.get() + self.probe.input(Input.TICK)
        probe.stop_if(time < 0, Finding.OUT_OF_TIME)
        self.clock.set(time)
        self.latest_of_all.set(time.apply("max", self.latest_of_all.get()))
        return time

    def open_barrier(self, is_grid_wide: bool) -> None:
        """Run by the first gang of the block to go on from a barrier."""
        assert self.clock
        assert self.barrier_time
        if is_grid_wide:
            self.grid_barriers_passed.set(count := self.grid_barriers_passed.get() + 1)
            with self.probe.when(self.grid_barriers_opened.get() < count):  # the first block to go on
                self.grid_barriers_opened.set(count)
                self.clock.set(self.latest_of_all.get())
                self.grid_time.set(self.advance())
            self.clock.set(self.grid_time.get())
        self.barrier_time.set(self.advance())

    # The parts of a stamp

    def time_of(self, stamp: Term) -> Term:
        return stamp & -self.probe.input(Input.TICK)

    def block_of(self, stamp: Term) -> Term:
        return (stamp - self.time_of(stamp)) >> self.probe.rank_shift + RANK_BITS

    def lane_bit(self, stamp: Term) -> Term:
        return self.probe.bit((stamp >> self.probe.rank_shift) & WARP - 1)

    def with_lane(self, stamp: Term, lane: Term) -> Term:
        shift = self.probe.rank_shift
        return (stamp & ~(WARP - 1 << shift)) | lane << shift

    def _distance(self, first: Term, second: Term, threads: int) -> Term:
        return (first ^ second) & (self.probe.input(Input.TICK) - (threads << self.probe.rank_shift))

    def differ_only_in_lane(self, first: Term, second: Term) -> Term:
        return ((first ^ second) & ~(WARP - 1 << self.probe.rank_shift)).equals(0)

    def in_one_warp(self, first: Term, second: Term) -> Term:
        return self._distance(first, second, WARP).equals(0)

    def in_one_block(self, first: Term, second: Term) -> Term:
        return self._distance(first, second, _BLOCK).equals(0)

    # Whether an earlier access is ordered before this thread's next. The stamp 0, for no access, is,
    # and so are those of earlier launches.
    # Until the end, each answer is the sign bit of an int64: SIMD units are slow to make masks from those.

    def is_before(self, stamp: Term, space: ir.Space) -> Term:
        return self.sign_if_before(stamp, space) < 0

    def sign_if_before(self, stamp: Term, space: ir.Space) -> Term:
        sign = self._sign_if_before_warp(stamp, space) | self._sign_if_near(stamp, 1)
        if self.survey.syncs_parts_of_warps:
            probe, lane = self.probe, (stamp >> self.probe.rank_shift) & WARP - 1
            in_group = self._sign_if_near(stamp, WARP) & self.group_lanes(probe.rank).get() << (63 - lane)
            sign |= in_group & (stamp - self.group_time(probe.rank).get())
        return sign

    def unordered_lanes(self, stamp: Term, lanes: Term, space: ir.Space) -> Term:
        """Given an access by several lanes of the stamp's warp, return those whose access is not before."""
        probe, known = self.probe, self.probe.bit(self.probe.lane)
        if self.survey.syncs_parts_of_warps:
            known |= (stamp < self.group_time(probe.rank).get()).choose(self.group_lanes(probe.rank).get(), 0)
        known = (self._sign_if_near(stamp, WARP) < 0).choose(known, 0)
        return (self._sign_if_before_warp(stamp, space) < 0).choose(0, lanes & ~known)

    def is_before_all(self, stamp: Term, space: ir.Space) -> Term:
        """Say whether an access is before the next of every thread that can reach the same memory."""
        return self._sign_if_before_all(stamp, space) < 0

    def is_before_barrier(self, stamp: Term) -> Term:
        return stamp < (self.barrier_time.get() if self.barrier_time else 0)

    def _sign_if_near(self, stamp: Term, threads: int) -> Term:
        """Test whether a stamp is of this same thread, warp or block, given how many ranks that has."""
        probe = self.probe
        own = probe.identity() if threads == 1 else probe.identity(probe.rank & -threads)
        return self._distance(stamp, own, threads) - 1

    def _sign_if_before_all(self, stamp: Term, space: ir.Space) -> Term:
        if space == "shared":  # a stamp of another block is about other memory
            latest = self.barrier_time.get() if self.barrier_time else 1
            return ~self._sign_if_near(stamp, _BLOCK) | (stamp - latest)
        start = self.start.apply("max", self.grid_time.get()) if self.survey.has_grid_barriers else self.start
        return stamp - (start + 1)

    def _sign_if_before_warp(self, stamp: Term, space: ir.Space) -> Term:
        sign = self._sign_if_before_all(stamp, space)
        if space != "shared" and self.barrier_time:
            sign |= self._sign_if_near(stamp, _BLOCK) & (stamp - self.barrier_time.get())
        if self.warp_time:
            sign |= self._sign_if_near(stamp, WARP) & (stamp - self.warp_time(self.probe.rank).get())
        return sign
