"""The tools with which the checks are written, and what they expect of the launcher."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, IntEnum

from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Operand, Term
from lanewise._passes.checking.survey import Survey
from lanewise._types.scalars import ScalarType, int64, pointer, uint64

# A stamp says who made an access, where and when. From the lowest bit up it holds MULTIPLE, the site, the
# thread's number in its block, the block's number, and the time. No stamp is 0.
MULTIPLE = 1  # other threads have stored the same value
THREAD_BITS = 10
ROW_WORDS = 8  # in a table of blocks or warps
THREAD_WORDS = 3
CHANNELS = 64
WATCHED_BARRIERS = 64


class Need(Enum):
    """A parameter that the launcher supplies. All memory but `WRITTEN` starts as zeros."""

    STATE = "the words of `State`"
    TICK = "the lowest bit of a stamp's time"
    BLOCKS = "a row for each block"
    WARPS = "a row for each warp"
    THREADS = "a row for each thread"
    WRITER = "for each cell of an array, a stamp"
    READER = "another"
    LATER_READER = "and another"
    UPDATER = "likewise, for atomics"
    LATER_UPDATER = "and again"
    FILLER = "for each cell of a shared array, 1 more than the number of the block that wrote it last"
    EXTENT = "the bytes of a shared array"
    WRITTEN = "for each byte of an argument, whether it has been written"
    IS_WATCHED = "whether there is such a record"


class State(IntEnum):
    FINDING = 0
    STAMP = 1  # of the access that shows it
    OTHER = 2  # an earlier stamp, or a mask of lanes
    ROOT = 3
    OFFSET = 4
    TRIPS = 5  # made since an unwritten read
    CLOCK = 6
    GRID_TIME = 7
    CHANNELS = 8
    BYPASSES = 8 + 64  # two stamps for each watched barrier
    SIZE = BYPASSES + 2 * WATCHED_BARRIERS


class Finding(IntEnum):
    RACE = 1
    UNWRITTEN = 2
    ABSENT = 3  # lanes that a warp operation needs
    UNNAMED = 4  # the thread is not in its own mask
    OUT_OF_TIME = 5
    BYPASSED = 6  # a barrier


class Stop(Exception):
    """Ends the launch. The finding is in the state."""


@dataclass(frozen=True)
class Cell:
    """A scalar in memory."""

    build: Builder
    address: ir.Address
    type: ScalarType = uint64

    def get(self) -> Term:
        return Term(self.build, self.build.load(self.address, self.type))

    def set(self, value: Operand) -> None:
        self.build.store(self.address, value.value if isinstance(value, Term) else Constant(self.type, value))

    def merge(self, name: ir.AtomicName, value: Term) -> None:
        """Update it for every lane, where `set` would let one of them win."""
        self.build.atomic(name, self.address, value.value)


class Probe:
    def __init__(self, build: Builder, survey: Survey) -> None:
        self.build, self.survey = build, survey
        self.needs: dict[tuple[Need, Value | None], Value] = {}
        self.root_numbers = {root: number for number, root in enumerate(survey.memories)}
        self.thread_shift = 1 + len(survey.sites).bit_length()
        self.thread, self.threads = self._numbered("thread", "block_size")
        self.block, _ = self._numbered("block", "grid_size")
        self.identity = ((self.block << THREAD_BITS) | self.thread) << self.thread_shift
        self.tick = self.need(Need.TICK, type=uint64)

    def _numbered(self, index: ir.Quantity, size: ir.Quantity) -> tuple[Term, Term]:
        x, y, z, width, height, depth = (
            self.term(self.build.query(quantity, axis)).cast(uint64)
            for quantity in (index, size)
            for axis in range(3)
        )
        return (z * height + y) * width + x, width * height * depth

    def term(self, value: Value | int) -> Term:
        return Term(self.build, value if isinstance(value, Value) else Constant(uint64, value))

    def need(self, need: Need, root: Value | None = None, type: ScalarType = pointer) -> Term:
        return self.term(self.needs.setdefault((need, root), Value(type)))

    def word(self, table: Need, index: Term | int, field: int = 0) -> Cell:
        offset = (index if isinstance(index, Term) else self.term(int(index))) * 8
        return Cell(self.build, ir.Address(self.need(table).value, offset.cast(int64).value, 8 * field))

    def variable(self) -> Cell:
        """Return a word of the thread's own, which is zero from here on."""
        cell = Cell(self.build, ir.Address(self.build.allocate("local", 8, 8, "note"), Constant(int64, 0)))
        cell.set(0)
        return cell

    def shadow(self, need: Need, address: ir.Address, type: ScalarType, cell: int, index: int) -> Cell:
        """Return the entry for one of the cells that an access covers."""
        scale, offset, root = type.itemsize // cell, self.term(address.offset), address.base
        if self.survey.is_grid_wide and self.survey.memories[root].space == "shared":
            offset += self.block.cast(int64) * self.need(Need.EXTENT, root, int64)  # all blocks are under way
        displacement = address.displacement * scale + index * type.itemsize
        return Cell(
            self.build, ir.Address(self.need(need, root).value, (offset * scale).value, displacement), type
        )

    def site_of(self, stamp: Term) -> Term:
        return (stamp & ((1 << self.thread_shift) - 1)) >> 1

    def stamp(self, statement: ir.Statement) -> Term:
        """Return the thread's stamp for a statement, without the time."""
        return self.identity | 2 * self.survey.sites[statement]

    @contextmanager
    def when(self, condition: Term) -> Iterator[None]:
        with self.build.into(ir.Block([], ir.Yield())) as taken:
            yield
        if condition.value != FALSE:
            self.build.emit(ir.If(condition.value, taken, ir.Block([], ir.Yield()), (), self.build.span))

    def note(
        self, finding: Finding, stamp: Term, other: Operand = 0, address: ir.Address | None = None
    ) -> None:
        fields: dict[State, Operand] = {State.FINDING: int(finding), State.STAMP: stamp, State.OTHER: other}
        if address:
            offset = (self.term(address.offset) + address.displacement).cast(uint64)
            fields |= {State.ROOT: self.root_numbers[address.base], State.OFFSET: offset}
        for field, value in fields.items():
            self.word(Need.STATE, field).set(value)

    def stop(self) -> None:
        self.build.check(FALSE, Stop)

    def stop_if(
        self,
        condition: Term,
        finding: Finding,
        stamp: Term,
        other: Operand = 0,
        address: ir.Address | None = None,
    ) -> None:
        with self.when(condition):
            self.note(finding, stamp, other, address)
            self.stop()
