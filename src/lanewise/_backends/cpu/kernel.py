"""The function that a core calls for a range of items: the loops over blocks and gangs around the regions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod

from lanewise._backends.cpu.arena import Arena
from lanewise._backends.cpu.gang import ALL_ON, I64, Gang, Wide
from lanewise._backends.cpu.geometry import Geometry, Walk
from lanewise._backends.cpu.job import Job
from lanewise._backends.cpu.link import Link
from lanewise._backends.cpu.memory import Memory, Root
from lanewise._backends.cpu.regions import Regions
from lanewise._backends.cpu.statements import RegionEmitter, Seat
from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm.writer import Form, Writer
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._types.scalars import bfloat16, float16, pointer

ENTRY = "lanewise_kernel"


class KernelEmitter:
    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        regions: Regions,
        arena: Arena,
        geometry: Geometry,
        target: Target,
    ) -> None:
        self.regions, self.arena, self.geometry = regions, arena, geometry
        self.writer = Writer({float16: "i16", bfloat16: "i16", pointer: "i64"})
        self.gang = Gang(self.writer, target, geometry.lanes)
        self.constants = [each for each in function.allocations if each.space == "constant"]
        texts = [
            each.message if isinstance(each, ir.Check) else each.text
            for each in walk.statements(function.body)
            if isinstance(each, ir.Check | ir.Print)
        ]
        inputs = [*function.parameters, *(each.pointer for each in self.constants)]
        self.link = Link(self.gang, len(inputs), max((len(text.values) for text in texts), default=0))
        self.roots: dict[Value, Root] = {}
        for position, value in enumerate(inputs):
            held = self.link.read(Job.PARAMETERS + position, self.gang.stored_form(value.type))
            self.gang.values[value] = Wide(value.type, self.gang.from_memory(value.type, held))
            if value.type is pointer:
                narrow = assumptions.narrow and any(array.pointer == position for array in function.arrays)
                self.roots[value] = Root(self.link.read(Job.PARAMETERS + position, "ptr"), narrow)
        self.grid = [self.link.read(Job.GRID + axis) for axis in range(3)]
        self.block = [self.link.read(Job.BLOCK + axis) for axis in range(3)]
        self.full_rows = False  # whether every gang of a block starts with all its lanes on
        if assumptions.block:
            self.block = [str(extent) for extent in assumptions.block]
            row = prod(assumptions.block) if geometry.walk is Walk.FLAT else assumptions.block[geometry.axis]
            self.full_rows = row % geometry.lanes == 0
        self.stack = {
            value: self.writer.at_entry(f"alloca [{size} x i8], align 64")
            for value, size in arena.stack.items()
        }

    def module(self) -> str:
        self.link.close()
        parameters = (
            "ptr noalias %context, ptr %job, ptr noalias %arena, ptr noalias %frames, i64 %first, i64 %last"
        )
        return self.writer.module(f'define void @{ENTRY}({parameters}) nounwind "no-builtins"')

    def math(self, instruction: str, left: object, right: object) -> str:
        return self.writer.value(f"{instruction} i64 {left}, {right}")

    def offset(self, base: str, offset: object) -> str:
        return self.writer.value(f"getelementptr i8, ptr {base}, i64 {offset}")

    def frame(self, arena: str, number: str) -> str:
        """Return the frame of the block's gang with this number."""
        # A parameter of their own tells LLVM that the frames are apart from shared memory.
        frames = "%frames" if arena == "%arena" else self.offset(arena, self.link.read(Job.FRAMES))
        return self.offset(
            frames, self.math("mul", number, self.arena.frame_bytes * self.arena.frame_per_gang)
        )

    def region(
        self, number: int, seat: Seat, arena: str, frame: str, suspend: Callable[[ir.Barrier], None]
    ) -> None:
        """Emit a region for the lanes in the seat's mask."""
        roots, body = dict(self.roots), self.regions.bodies[number]
        for value in walk.used_values(body):
            if value in self.arena.shared:
                roots[value] = Root(
                    self.offset(arena, self.arena.shared[value]), True, private=True, padded=True
                )
            elif value in self.stack or value in self.arena.frame:
                start = self.stack.get(value) or self.offset(frame, self.arena.frame[value])
                roots[value] = Root(
                    start, True, private=True, interleaved=value in self.arena.locals.interleaved
                )
            size = self.arena.locals.bytes.get(value, 0)
            if value in self.arena.shared or (size and not roots[value].interleaved):
                address = self.writer.value(f"ptrtoint ptr {roots[value].pointer} to i64")
                self.gang.values[value] = Wide(pointer, address, size)
                if size:  # its lanes have different addresses
                    del roots[value]
        emitter = RegionEmitter(
            self.link, Memory(self.gang, roots), self.regions, self.geometry, seat, suspend
        )
        emitter.emit(body, seat.mask)

    def answers(self, **by_axis: list[str]) -> dict[tuple[str, int], str]:
        by_axis |= {
            "grid_size": self.grid,
            "block_size": self.block,
            "shared_bytes": [self.link.read(Job.SHARED_BYTES)],
        }
        return {(name, axis): each for name, values in by_axis.items() for axis, each in enumerate(values)}

    def tail_mask(self, start: str, extent: str) -> str:
        writer, form = self.writer, Form("i32", self.geometry.lanes)
        count = writer.intrinsic("umin", I64, self.math("sub", extent, start), str(form.lanes))
        counts = writer.splat(form, writer.value(f"trunc i64 {count} to i32"))
        return writer.value(f"icmp slt {form} {form.each(range(form.lanes))}, {counts}")

    @contextmanager
    def each_block(self) -> Iterator[Seat]:
        """Loop over the blocks from `%first` to `%last`. The seat is that of a block's first thread."""
        math = self.math
        with self.writer.counting("%first", "%last") as number:
            row = math("udiv", number, self.grid[0])
            block = [
                math("urem", number, self.grid[0]),
                math("urem", row, self.grid[1]),
                math("udiv", row, self.grid[1]),
            ]
            origin = [math("mul", *pair) for pair in zip(block, self.block, strict=True)]
            yield Seat(self.answers(block=block, **{"global": origin}), ["0"] * 3, number, ALL_ON)

    def _block_extents(self) -> list[str]:
        if self.geometry.walk is Walk.FLAT:
            return [self.math("mul", self.math("mul", *self.block[:2]), self.block[2]), "1", "1"]
        return self.block

    def gangs_in_block(self) -> str:
        math, extents, lanes = self.math, self._block_extents(), self.geometry.lanes
        along, inner, outer = (extents[axis] for axis in self.geometry.axes)
        return math("mul", math("mul", math("udiv", math("add", along, lanes - 1), lanes), inner), outer)

    @contextmanager
    def each_gang(self, block: Seat, arena: str) -> Iterator[tuple[Seat, str]]:
        """Loop over the gangs of a block, giving the seat and the frame of each."""
        writer, math = self.writer, self.math
        along, inner, outer = self.geometry.axes
        extents = self._block_extents()
        # One loop with three counters is less code than three loops, and LLVM hoists out of it just as well.
        counters = [writer.variable(I64, "0") for _ in range(3)]
        with writer.counting("0", self.gangs_in_block()) as number:
            position = [counter.get() for counter in counters]
            step = str(self.geometry.lanes)
            for axis in (along, inner, outer):
                following = math("add", position[axis], step)
                over = writer.value(f"icmp uge i64 {following}, {extents[axis]}")
                counters[axis].set(writer.select(I64, over, "0", following))
                step = writer.value(f"zext i1 {over} to i64")
            indices = [math("add", block.answers["global", axis], position[axis]) for axis in range(3)]
            answers = block.answers | self.answers(thread=position, **{"global": indices})
            mask = ALL_ON if self.full_rows else self.tail_mask(position[along], extents[along])
            with self.gang.scope():
                yield replace(block, answers=answers, position=position, mask=mask), self.frame(arena, number)
