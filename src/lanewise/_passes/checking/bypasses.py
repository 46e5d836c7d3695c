"""Notices a thread that goes round a barrier or a warp operation at which others wait for it.

If it comes to another one, the launch fails without any help. If it ends, the others are released, as they
are when a thread returns early. So each thread leaves the position of its latest *effect*: a store, an atomic
operation or a `print`. Once the others are released, none of those that they waited for may be beyond them.

A position is two numbers, which count statements with the arms of each branch in either order. A statement is
beyond another if both are greater, so one arm is not beyond the other. All of a loop has one position.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from lanewise._analysis.uniformity import Dependence
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.terms import Term
from lanewise._passes.checking.interface import Finding
from lanewise._passes.checking.probe import RARELY, WARP, Probe
from lanewise._passes.checking.roles import is_barrier, is_users_write
from lanewise._passes.checking.survey import Survey

_FIELD_BITS = 21  # for each number of a position, and for the site; no kernel has that many statements


def is_warp_operation(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Warp) and statement.name != "active"


def has_effect(statement: ir.Statement, survey: Survey) -> bool:
    """Say whether a statement does something that can be seen outside its thread."""
    if is_users_write(statement):
        return any(memory.space != "local" for memory in survey.memories_of(statement))
    return isinstance(statement, ir.Print)


class Bypasses:
    def __init__(self, probe: Probe, survey: Survey) -> None:
        self.probe, self.survey, body = probe, survey, survey.function.body
        self.avoidable: set[ir.Statement] = set()  # the barriers and warp operations that need watching
        self.effects: set[ir.Statement] = set()  # the effects that lie beyond any of those
        waits = [each for each in survey.statements if is_barrier(each) or is_warp_operation(each)]
        if waits:
            forward, backward = (dict(_numbered(body, way, itertools.count(1))) for way in (1, -1))
            self.positions = {each: (forward[each], backward[each]) for each in survey.sites}
            divergent = Dependence(survey.function, ("thread", "global", "lane")).divergent
            inner = {each for outer in divergent for each in walk.statements(ir.Block([outer]))}
            effects = [each for each in survey.sites if has_effect(each, survey)]
            for wait in filter(inner.__contains__, waits):
                if beyond := [each for each in effects if self._is_beyond(each, wait)]:
                    self.avoidable.add(wait)
                    self.effects.update(beyond)
        self.watches_warps = any(map(is_warp_operation, self.avoidable))
        if self.avoidable:
            self.latest = probe.thread_words()
            # The greatest first number so far, which mostly saves looking at each thread.
            self.farthest_in_block = probe.block_word()
            self.farthest_in_warp = probe.thread_words(sharing=WARP) if self.watches_warps else None

    def _is_beyond(self, effect: ir.Statement, wait: ir.Statement) -> bool:
        return all(
            ours > theirs for ours, theirs in zip(self.positions[effect], self.positions[wait], strict=True)
        )

    def note(self, statement: ir.Statement) -> None:
        """Come before any statement."""
        if statement in self.effects:
            (forward, backward), rank = self.positions[statement], self.probe.rank
            self.latest(rank).set(
                (self.survey.sites[statement] << _FIELD_BITS | forward) << _FIELD_BITS | backward
            )
            for farthest in (
                self.farthest_in_block,
                *([self.farthest_in_warp(rank)] if self.farthest_in_warp else []),
            ):
                farthest.set(farthest.get().apply("max", forward))

    def _where(self, wait: ir.Statement) -> list[Term]:
        return list(map(self.probe.term, (self.survey.sites[wait], *self.positions[wait])))

    def _has_passed(self, rank: Term, forward: Term, backward: Term) -> Term:
        latest, field = self.latest(rank).get(), (1 << _FIELD_BITS) - 1
        return (((latest >> _FIELD_BITS) & field) > forward) & ((latest & field) > backward)

    def open_barrier(self, barrier: ir.Statement) -> None:
        """Run before any thread goes on."""
        if barrier in self.avoidable:
            with self.probe.when(self.farthest_in_block.get() > self.positions[barrier][0], RARELY):
                self.probe.call_serially(self._search_block, *self._where(barrier))

    def _search_block(self, site: Term, forward: Term, backward: Term) -> None:
        probe = self.probe
        with probe.loop(probe.term(0), lambda rank: rank < probe.threads, lambda rank: rank + 1) as rank:
            other = probe.identity(rank) + (self.latest(rank).get() >> 2 * _FIELD_BITS) * 2
            probe.stop_if(self._has_passed(rank, forward, backward), Finding.BYPASSED_BARRIER, site, other)

    def open_meeting(self, operation: ir.Warp, mask: Term) -> None:
        """Run before any thread goes on. `mask` has the lanes that were named and did not come."""
        if operation in self.avoidable and self.farthest_in_warp:
            with self.probe.when(
                self.farthest_in_warp(self.probe.rank).get() > self.positions[operation][0], RARELY
            ):
                self.probe.call_serially(self._search_warp, *self._where(operation), mask)

    def _search_warp(self, site: Term, forward: Term, backward: Term, mask: Term) -> None:
        probe, first, gone = self.probe, self.probe.rank & -WARP, self.probe.launch_word()
        with probe.each_bit(mask & probe.lanes_of_warp(first)) as lane:
            gone.set(
                gone.get() | self._has_passed(first + lane, forward, backward).choose(probe.bit(lane), 0)
            )
        probe.stop_if(gone.get().differs(0), Finding.BYPASSED_WARP_OPERATION, site, gone.get())


def _numbered(block: ir.Block, way: int, numbers: Iterator[int]) -> Iterator[tuple[ir.Statement, int]]:
    for statement in block.statements:
        yield statement, (number := next(numbers))
        if isinstance(statement, ir.Loop):
            yield from ((each, number) for each in walk.statements(statement.body))
        else:
            for inner in walk.blocks(statement)[::way]:
                yield from _numbered(inner, way, numbers)
