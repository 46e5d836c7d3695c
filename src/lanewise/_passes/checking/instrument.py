"""The pass that puts the checks into a kernel."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.atomics import updated
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.terms import Term
from lanewise._passes.checking.bypasses import Bypasses, is_warp_operation
from lanewise._passes.checking.clocks import Clocks
from lanewise._passes.checking.events import Events
from lanewise._passes.checking.heap import Heap
from lanewise._passes.checking.histories import Histories
from lanewise._passes.checking.interface import ArrayFacts, Finding
from lanewise._passes.checking.probe import RARELY, WARP, Probe
from lanewise._passes.checking.races import Races
from lanewise._passes.checking.repeats import Repeats
from lanewise._passes.checking.roles import Access, is_barrier
from lanewise._passes.checking.shadows import Shadows
from lanewise._passes.checking.survey import Survey
from lanewise._passes.checking.undefined import Undefined
from lanewise._passes.checking.unwritten import Unwritten
from lanewise._span import Span
from lanewise._types.scalars import int32, int64, uint32


class Checks(NamedTuple):
    """What the launcher must know of the checks in a kernel."""

    survey: Survey
    inputs: Sequence[tuple[Hashable, ...]]  # the further parameters, each an `Input` and what it is for
    state_words: int
    rank_shift: int  # the bits of a stamp below the thread's rank
    dynamic_copies: int  # how many times its own size dynamic shared memory takes, with its shadows
    looks_for_races: bool
    wraps: dict[Span, int]  # the word of the state that says whether an index has wrapped round there


def instrument(
    function: ir.Function, assumptions: Assumptions, facts: Sequence[ArrayFacts]
) -> tuple[ir.Function, Checks]:
    """Return the kernel with its checks. It must have no calls, and each access must move one scalar."""
    checker = _Checker(Survey(function, assumptions, facts), assumptions, facts)
    own, probe = checker.nested(function.body), checker.probe
    body = ir.Block([*probe.subroutines.values(), *probe.prologue.statements, *own.statements], own.end)
    parameters = (*function.parameters, *probe.inputs.values())
    checks = Checks(
        checker.survey,
        list(probe.inputs),
        probe.state_words,
        probe.rank_shift,
        checker.shadows.dynamic_copies,
        checker.races.is_needed,
        checker.wraps,
    )
    return replace(function, parameters=parameters, allocations=tuple(checker.allocations), body=body), checks


class _Checker(Rewriter):
    def __init__(self, survey: Survey, assumptions: Assumptions, facts: Sequence[ArrayFacts]) -> None:
        super().__init__(survey.function)
        self.survey, self.probe = survey, Probe(self, len(survey.sites), assumptions.block, survey.has_blocks)
        probe = self.probe
        self.shadows, self.clocks, heap = (
            Shadows(probe, survey.has_signals),
            Clocks(probe, survey),
            Heap(probe),
        )
        self.events = Events(probe, self.clocks, heap) if survey.has_events else None
        repeats = Repeats(survey)
        self.races = Races(self.shadows, Histories(probe, self.clocks, heap, self.events), repeats)
        self.unwritten, self.bypasses = Unwritten(self.shadows, repeats, facts), Bypasses(probe, survey)
        self.undefined = Undefined(self.shadows, survey, self.value)
        self.wraps: dict[Span, int] = {}
        self.loops = {each.body: each for each in survey.statements if isinstance(each, ir.Loop)}
        if survey.has_barriers:
            self.barriers_passed, self.barriers_opened = probe.variable(), probe.block_word(int32)
        if survey.syncs_warps or self.bypasses.watches_warps:
            self.waiting_lanes = probe.thread_words(sharing=WARP)
        if self.bypasses.watches_warps:
            with self.into(
                probe.prologue
            ):  # given any `syncwarp`, lanes wait until the missing ones have ended
                self.emit(ir.Warp("sync", (Constant(uint32, 0),), (), None))

    def inline(self, old: ir.Block, start: int = 0) -> ir.Terminator:
        if old in self.loops:
            self.unwritten.start_trip()
            self.undefined.start_trip(self.loops[old])
        end = super().inline(old, start)
        if not isinstance(end, ir.Exit):
            self.undefined.end_block(old)
        return end

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        self.undefined.before(old)
        self.bypasses.note(old)
        if isinstance(old, Access):
            roots = sorted(self.survey.roots[old.address.base], key=list(self.survey.memories).index)
            self.bind(walk.results(old), self._among(old, roots))
        elif isinstance(old, ir.Instruction):
            self._remark(old)
        elif isinstance(old, ir.Warp) and is_warp_operation(old):
            self._warp_operation(old)
        elif (end := super().statement(old)) is not None:
            return end
        elif is_barrier(old):
            self._follow_barrier(old)
        elif isinstance(old, ir.Fence) and self.events and self.survey.has_signals:
            self.events.fence(old)
        self.undefined.after(old)
        return None

    def _remark(self, old: ir.Instruction) -> None:
        """Act on what the front end has said about the user's program."""
        probe, (first, second) = self.probe, self.mapped(old.operands)
        if old.name == "new_array":
            (size,) = old.details
            assert isinstance(size, int)
            self.unwritten.new_array(ir.Address(first, second), size)
        elif first is not second and old.span:
            if old.span not in self.wraps:
                self.wraps[old.span] = probe.new_state_index()
            with probe.when((probe.term(first) - probe.term(second)).differs(0), RARELY):
                probe.state(self.wraps[old.span]).set(1)

    def _follow_barrier(self, old: ir.Statement) -> None:
        """The first gang to go on finds that it has passed more barriers than have opened."""
        self.barriers_passed.set(count := self.barriers_passed.get() + 1)
        with self.probe.when(count.differs(self.barriers_opened.get())):
            self.bypasses.open_barrier(old)
            self.probe.call(
                self._open_barrier, isinstance(old, ir.Barrier) and old.scope == "grid", style="rare"
            )
        if self.events:
            self.events.note_progress()

    def _open_barrier(self, is_grid_wide: bool) -> None:
        self.barriers_opened.set(self.barriers_opened.get() + 1)
        self.clocks.open_barrier(is_grid_wide)
        self.unwritten.open_barrier()
        if self.events and self.survey.has_signals:
            self.events.open_barrier()

    def _warp_operation(self, old: ir.Warp) -> None:
        """Lanes that meet may go on in several groups. The first finds them still marked as waiting."""
        probe, mask = self.probe, self.probe.term(self.value(old.operands[0]))
        is_named = ((mask >> probe.lane.cast(uint32)) & 1).differs(0)
        if mask.value != Constant(uint32, 2**WARP - 1):
            probe.stop_if(~is_named, Finding.NOT_IN_OWN_MASK, self.survey.sites[old], mask.cast(int64))
        if old.name != "sync" and not self.bypasses.watches_warps:
            super().statement(old)
            return
        waiting = self.waiting_lanes(probe.rank)
        self.emit(ir.Warp("active", (), (here := Value(uint32),), None))
        waiting.set(waiting.get() | probe.term(here).cast(int64))
        super().statement(old)
        with probe.when(((waiting.get().cast(uint32) >> probe.lane.cast(uint32)) & 1).differs(0)):
            self.bypasses.open_meeting(old, mask.cast(int64) & ~waiting.get())
            with probe.once_for_each(mask):
                probe.call_serially(self._open_meeting, mask.cast(int64), old.name == "sync")
        if self.events and old.name == "sync":
            self.events.note_progress()

    def _open_meeting(self, mask: Term, synchronises: bool) -> None:
        waiting = self.waiting_lanes(self.probe.rank)
        waiting.set(waiting.get() & ~mask)
        if self.events and synchronises:
            self.events.sync_warp(mask)

    def _among(self, old: Access, roots: list[Value]) -> Values:
        """Make the access in whichever of these arrays its pointer has come to be."""
        address = self.address(old.address)
        access = partial(self._access, old, replace(address, base=roots[0]))
        if len(roots) == 1:
            return access()
        actual, first = (self.apply("address", (each,), int64) for each in (address.base, roots[0]))
        return self.branch(self.op("eq", actual, first), access, partial(self._among, old, roots[1:]))

    def _access(self, old: Access, address: ir.Address) -> Values:
        self.undefined.access(old, address)
        if isinstance(old, ir.Store):
            self.unwritten.write(old, address)
            with self.races.unless_settled(old, address):
                self.races.write(old, address, self.probe.term(self.value(old.values[0])))
            if not self.races.makes_store(old, self.survey.memories[address.base]):
                self.emit(replace(old, address=address, values=self.mapped(old.values)))
            return ()
        if isinstance(old, ir.Atomic):
            return (self._atomic(old, address),)
        with self.races.unless_settled(old, address):
            self.races.read(old, address)
        is_junk, result = self.unwritten.read(old, address), Value(old.results[0].type)
        self.emit(replace(old, address=address, results=(result,)))
        return (is_junk.choose(0, self.probe.term(result)).value,)

    def _atomic(self, old: ir.Atomic, address: ir.Address) -> Value:
        operands, listens = self.mapped(old.operands), old in self.survey.roles.listening
        before = self.probe.term(self.atomic(old.name, address, *operands))
        changes = self.probe.term(TRUE)
        if listens and self.survey.memories[address.base].has_signals:
            changes = self.probe.term(updated(self, old.name, before.value, operands)).bits.differs(
                before.bits
            )
        with self.races.unless_settled(old, address):
            self.races.update(old, address, changes)
        if old.name == "exch" and not listens:
            self.unwritten.write(old, address)
        else:
            self.unwritten.read(old, address)
        return before.value
