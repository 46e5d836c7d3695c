"""Runs a block's regions in turn, each for all the gangs that have lanes waiting for it.

A gang's frame starts with a word for each cut, whose bits are the lanes that wait there. Threads at pauses
go first. When none is left, all threads that have not ended must wait at one barrier, which then opens.
A block that is in lockstep needs no such words.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from lanewise._backends.cpu import costs
from lanewise._backends.cpu.divergence import Divergence
from lanewise._backends.cpu.gang import I1, I32, I64
from lanewise._backends.cpu.job import Job, Report, State
from lanewise._backends.cpu.kernel import KernelEmitter
from lanewise._backends.cpu.lockstep import in_lockstep
from lanewise._backends.cpu.pauses import Pause, WarpPause
from lanewise._backends.cpu.statements import Seat
from lanewise._backends.llvm.writer import Form
from lanewise._ir import nodes as ir
from lanewise._ir import walk


class Scheduler:
    def __init__(self, kernel: KernelEmitter, body: ir.Block) -> None:
        strides = kernel.regions.strides
        self.gangs_stay_whole = Divergence(body, lambda value: strides.get(value, 0) != 0).stays_whole
        self.lockstep = self.gangs_stay_whole and in_lockstep(body)
        self.kernel, self.writer, self.gang, self.link = kernel, kernel.writer, kernel.gang, kernel.link
        self.regions, self.cuts = kernel.regions, kernel.regions.cuts
        self.pauses = [cut for cut in self.cuts if isinstance(cut, Pause)]
        self.grid_wide = any(cut.scope == "grid" for cut in self.cuts)
        self.barrier = self.writer.variable(I64)  # the cut where threads wait, or 0
        self.paused = self.writer.variable(I1)
        self.starts = {cut: self.writer.label() for cut in self.cuts}
        self.dispatch, self.finish, self.park = (self.writer.label() for _ in range(3))
        self.arena = "%arena"

    def emit(self) -> None:
        writer, kernel, link = self.writer, self.kernel, self.link
        with kernel.each_block() as block:
            self.paused.set("false")
            if self.grid_wide:
                self._resume_from_grid_barrier(block)
            self.barrier.set("0")
            self._sweep(block, None)
            self._go_on(0)
            for cut, number in self.cuts.items():
                if not isinstance(cut, Pause):
                    writer.start(self.starts[cut])
                    self.barrier.set("0")
                    self._sweep(block, cut)
                    self._go_on(number)
            writer.start(self.dispatch)
            if self.pauses:
                self._drain_pauses(block)
            self._open(list(self.cuts))
            writer.start(self.park)
            if self.grid_wide:
                writer.do(f"store atomic i64 1, ptr {link.word('%job', Job.SUSPENDED)} monotonic, align 8")
            writer.jump(self.finish)
            writer.start(self.finish)
            if self.grid_wide:
                writer.do(f"store i64 {self.barrier.get()}, ptr {self.arena}")

    def _resume_from_grid_barrier(self, block: Seat) -> None:
        """Each block has an arena of its own, whose first word says where the block stopped."""
        writer, link = self.writer, self.link
        offset = self.kernel.math("mul", block.block, link.read(Job.ARENA_BYTES))
        self.arena = self.kernel.offset(link.read(Job.ARENAS, "ptr"), offset)
        with writer.only_if(writer.value(f"icmp ne i64 {link.read(Job.RESUMING)}, 0")):
            self.barrier.set(writer.value(f"load i64, ptr {self.arena}"))
            self._switch({cut: self.starts[cut] for cut in self.cuts if cut.scope == "grid"})
            writer.start(writer.label())

    def _reached(self, number: int) -> list[ir.Barrier]:
        found = (
            each for each in walk.statements(self.regions.bodies[number]) if isinstance(each, ir.Barrier)
        )
        return list(dict.fromkeys(found))

    def _go_on(self, number: int) -> None:
        if self.pauses:
            self.writer.jump(self.dispatch)
        else:
            self._open(self._reached(number))

    def _open(self, cuts: list[ir.Barrier]) -> None:
        barriers = (cut for cut in cuts if not isinstance(cut, Pause))
        self._switch({cut: self.park if cut.scope == "grid" else self.starts[cut] for cut in barriers})

    def _switch(self, labels: dict[ir.Barrier, str]) -> None:
        cases = " ".join(f"i64 {self.cuts[cut]}, label %{label}" for cut, label in labels.items())
        self.writer.do(f"switch i64 {self.barrier.get()}, label %{self.finish} [{cases}]")

    def _drain_pauses(self, block: Seat) -> None:
        with self.writer.only_if(self.paused.get()):
            self.paused.set("false")
            self.writer.do('fence syncscope("singlethread") seq_cst')  # so that loads are made again
            for cut in self.pauses:
                self._sweep(block, cut)
            self.writer.jump(self.dispatch)
            self.writer.start(self.writer.label())

    def _waiting(self, frame: str, cut: ir.Barrier) -> str:
        return self.kernel.offset(frame, 4 * self.cuts[cut])

    def _sweep(self, block: Seat, cut: ir.Barrier | None) -> None:
        """Run the region after a cut, or the first one, for every gang of the block."""
        writer, kernel, number = self.writer, self.kernel, self.cuts[cut] if cut else 0
        may_differ = bool(self.pauses) or len(self._reached(number)) > 1
        with kernel.each_gang(block, self.arena) as (seat, frame):
            skip = writer.label()
            if not self.lockstep:
                seat = self._take_waiting(seat, frame, cut, skip)
            kernel.region(number, seat, self.arena, frame, partial(self._suspend, block, frame, may_differ))
            writer.jump(skip)
            writer.start(skip)
        work = costs.work(self.regions.bodies[number], self.regions.trips)
        self.link.spend(kernel.math("mul", kernel.gangs_in_block(), work))

    def _take_waiting(self, seat: Seat, frame: str, cut: ir.Barrier | None, skip: str) -> Seat:
        """Return the seat of the lanes that wait at a cut, and go to `skip` if there are none."""
        writer, bits = self.writer, self.gang.bits_form
        if cut is not None:
            lanes = writer.value(f"load {bits}, ptr {self._waiting(frame, cut)}")
            writer.go_on_if(writer.value(f"icmp ne {bits} {lanes}, 0"), skip, odds=50)
            if not self.gangs_stay_whole:
                seat = replace(seat, mask=writer.value(f"bitcast {bits} {lanes} to {self.gang.mask_form}"))
            if isinstance(cut, WarpPause):
                self._wait_for_members(cut, frame, seat.mask, skip)
        for each in [cut] if cut else self.cuts:
            writer.do(f"store {bits} 0, ptr {self._waiting(frame, each)}")
        return seat

    def _wait_for_members(self, cut: WarpPause, frame: str, mask: str, skip: str) -> None:
        """Hold a warp back while threads that the operation names are spinning, or are yet to catch up."""
        writer, behind = self.writer, "0"
        for other in self.pauses:
            if not isinstance(other, WarpPause) or self.cuts[other] < self.cuts[cut]:
                lanes = writer.value(f"load i32, ptr {self._waiting(frame, other)}")
                behind = writer.value(f"or i32 {behind}, {lanes}")
        named, members = self.regions.members[cut], "-1"
        if isinstance(named, ir.Constant):
            members = writer.constant(named.type, named.value)
        elif named in self.regions.slots:
            varying = self.regions.strides[self.regions.slots[named]] is None
            form = Form("i32", self.gang.lanes if varying else 0)
            members = writer.value(
                f"load {form}, ptr {self.kernel.offset(frame, self.kernel.arena.frame[named])}, align 1"
            )
            if varying:
                each = writer.select(form, mask, members, "zeroinitializer")
                members = writer.call(I32, f"llvm.vector.reduce.or.{form.mangled}", (form, each))
        missing = writer.value(f"icmp ne i32 {writer.value(f'and i32 {behind}, {members}')}, 0")
        self.paused.set(writer.value(f"or i1 {self.paused.get()}, {missing}"))
        writer.go_on_if(writer.value(f"xor i1 {missing}, true"), skip)

    def _suspend(self, block: Seat, frame: str, may_differ: bool, cut: ir.Barrier) -> None:
        if self.lockstep:
            self.barrier.set(str(self.cuts[cut]))
            return
        writer, gang, word = self.writer, self.gang, self._waiting(frame, cut)
        before = writer.value(f"load {gang.bits_form}, ptr {word}")
        after = writer.value(f"or {gang.bits_form} {before}, {gang.bits(gang.mask)}")
        writer.do(f"store {gang.bits_form} {after}, ptr {word}")
        if isinstance(cut, Pause):
            self.paused.set("true")
            return
        if may_differ:
            other = self.barrier.get()
            taken, elsewhere = (
                writer.value(f"icmp ne i64 {other}, {number}") for number in (0, self.cuts[cut])
            )
            with writer.only_if(writer.value(f"and i1 {taken}, {elsewhere}"), odds=-10000):
                self.link.note(Report.BLOCK, block.block)
                self.link.note(Report.VALUES, other)
                self.link.note(Report.VALUES + 1, self.cuts[cut])
                self.link.fail(State.BARRIERS_DIFFER)
                writer.start(writer.label())
        self.barrier.set(str(self.cuts[cut]))
