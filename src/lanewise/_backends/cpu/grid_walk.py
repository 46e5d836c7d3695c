"""Runs a kernel whose threads do not cooperate: the gangs from `%first` to `%last`, along the grid's rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lanewise._backends.cpu import costs
from lanewise._backends.cpu.gang import ALL_ON, I1, I64
from lanewise._backends.cpu.geometry import Walk
from lanewise._backends.cpu.kernel import KernelEmitter
from lanewise._backends.cpu.statements import Seat
from lanewise._ir import nodes as ir
from lanewise._limits import LIMITS


class GridWalk:
    def __init__(self, kernel: KernelEmitter) -> None:
        self.kernel, self.writer, self.gang, self.math = kernel, kernel.writer, kernel.gang, kernel.math
        self.geometry, self.regions = kernel.geometry, kernel.regions
        self.extents = [self.math("mul", *pair) for pair in zip(kernel.grid, kernel.block, strict=True)]
        self.unfinished = self.writer.variable(I1)  # whether some gang of the team waits at the lap

    def emit(self) -> None:
        with self._each_row() as (origin, first, stop):
            if self.regions.cuts:
                self._run_teams(origin, first, stop)
                return
            with self.writer.counting(first, stop) as item, self._seat(origin, item) as seat:
                self._run(0, seat, self.kernel.frame("%arena", "0"))

    @contextmanager
    def _each_row(self) -> Iterator[tuple[list[str], str, str]]:
        """Loop over rows or bands of them, giving the position of each and the range of its items to run."""
        writer, math, band = self.writer, self.math, self.geometry.band
        along, inner, outer = self.geometry.axes
        per_row = math("mul", self._covering(self.extents[along], self.geometry.lanes), band)
        rows = self._covering(self.extents[inner], band)
        with writer.counting(math("udiv", "%first", per_row), self._covering("%last", per_row)) as row:
            origin = [""] * 3
            origin[inner], origin[outer] = math("mul", math("urem", row, rows), band), math("udiv", row, rows)
            before = math("mul", row, per_row)
            first = writer.intrinsic("usub.sat", I64, "%first", before)
            yield origin, first, writer.intrinsic("umin", I64, math("sub", "%last", before), per_row)

    def _covering(self, extent: str, size: int | str) -> str:
        return self.math("add", self.math("udiv", self.math("sub", extent, 1), size), 1)

    @contextmanager
    def _seat(self, origin: list[str], item: str) -> Iterator[Seat]:
        """Give the seat of an item's gang. In a band, items go down a column of gangs before the next."""
        kernel, math, band = self.kernel, self.math, self.geometry.band
        along, inner, _ = self.geometry.axes
        position, skip = list(origin), self.writer.label()
        position[along] = start = math("mul nuw nsw", math("udiv", item, band), self.geometry.lanes)
        if band > 1:
            position[inner] = math("add nuw nsw", origin[inner], math("urem", item, band))
            self.writer.go_on_if(math("icmp ult", position[inner], self.extents[inner]), skip, odds=50)
        thread, block = ([math(name, start, kernel.block[along])] * 3 for name in ("urem", "udiv"))
        answers = kernel.answers(thread=thread, block=block, **{"global": position})
        whole = self.geometry.walk is Walk.GRID_ALIGNED
        with self.gang.scope():
            yield Seat(
                answers, position, "0", ALL_ON if whole else kernel.tail_mask(start, self.extents[along])
            )
        self.writer.jump(skip)
        self.writer.start(skip)

    def _run(self, number: int, seat: Seat, frame: str) -> None:
        def suspend(_: ir.Barrier) -> None:
            self.writer.do(f"store {self.gang.bits_form} {self.gang.bits(self.gang.mask)}, ptr {frame}")
            self.unfinished.set("true")

        self.kernel.region(number, seat, "%arena", frame, suspend)
        self.kernel.link.spend(costs.work(self.regions.bodies[number], self.regions.trips))

    def _run_teams(self, origin: list[str], first: str, stop: str) -> None:
        """Start a team of gangs, then take it round the loop. A frame begins with the lanes that wait."""
        writer, bits = self.writer, self.gang.bits_form
        with writer.counting(first, stop, LIMITS.team_gangs) as leader:
            size = writer.intrinsic("umin", I64, self.math("sub", stop, leader), str(LIMITS.team_gangs))
            with writer.counting("0", size) as member:
                frame = self.kernel.frame("%arena", member)
                writer.do(f"store {bits} 0, ptr {frame}")
                with self._seat(origin, self.math("add nuw nsw", leader, member)) as seat:
                    self._run(0, seat, frame)
            again = writer.label()
            writer.jump(again)
            writer.start(again)
            self.unfinished.set("false")
            with writer.counting("0", size) as member:
                frame = self.kernel.frame("%arena", member)
                lanes = writer.value(f"load {bits}, ptr {frame}")
                with (
                    writer.only_if(writer.value(f"icmp ne {bits} {lanes}, 0"), odds=50),
                    self._seat(origin, self.math("add nuw nsw", leader, member)) as seat,
                ):
                    writer.do(f"store {bits} 0, ptr {frame}")
                    mask = writer.value(f"bitcast {bits} {lanes} to {self.gang.mask_form}")
                    self._run(1, replace(seat, mask=mask), frame)
            writer.go_on_if(writer.value(f"xor i1 {self.unfinished.get()}, true"), again)
