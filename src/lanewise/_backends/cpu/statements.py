"""Emits one region for one gang."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import assert_never

from lanewise._backends.cpu import costs
from lanewise._backends.cpu.arithmetic import compute
from lanewise._backends.cpu.atomics import emit_atomic
from lanewise._backends.cpu.control import Control
from lanewise._backends.cpu.gang import ALL_ON, Wide
from lanewise._backends.cpu.geometry import Geometry
from lanewise._backends.cpu.job import Report, State
from lanewise._backends.cpu.link import Link
from lanewise._backends.cpu.memory import Memory
from lanewise._backends.cpu.prefetch import find_streams, prefetch
from lanewise._backends.cpu.regions import Regions
from lanewise._backends.cpu.shapes import query_stride
from lanewise._backends.cpu.warps import emit_warp
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value
from lanewise._types.scalars import int64


@dataclass(frozen=True)
class Seat:
    """Where a gang is in the launch, as LLVM values for its lane 0."""

    answers: dict[tuple[str, int], str]  # to each query, by quantity and axis
    position: list[str]  # as `Report.POSITION`
    block: str  # as `Report.BLOCK`
    mask: str  # the lanes that stand for a thread


@dataclass
class RegionEmitter:
    link: Link
    memory: Memory
    regions: Regions
    geometry: Geometry
    seat: Seat
    suspend: Callable[[ir.Barrier], None]

    def emit(self, body: ir.Block, mask: str) -> None:
        self.gang, self.writer = self.link.gang, self.link.writer
        self.used = walk.used_values(body)
        self.streams = find_streams(body, self.regions.strides) if self.geometry.band == 1 else {}
        done, self.failed = self.writer.label(), self.writer.label()
        Control(self.gang, body, self.regions.strides, self._statement, self._end_trip).block(
            body, mask, done, None
        )
        self.writer.start(self.failed)
        for index, word in enumerate([self.seat.block, *self.seat.position]):
            self.link.note(Report.BLOCK + index, word)
        self.link.fail(State.CHECK_FAILED)
        self.writer.start(done)

    def _end_trip(self, loop: ir.Loop) -> None:
        if loop.label not in self.regions.trips:
            self.link.spend(costs.work(loop.body, self.regions.trips))

    def _statement(self, statement: ir.Statement) -> None:
        gang = self.gang
        if isinstance(statement, ir.Load | ir.Store) and statement in self.streams:
            prefetch(self.memory, statement.address, self.streams[statement])
        match statement:
            case ir.Operation():
                compute(gang, statement, self.regions.strides[statement.result])
            case ir.Query():
                first = self.seat.answers[statement.quantity, statement.axis]
                gang.values[statement.result] = Wide(int64, first, query_stride(statement, self.geometry))
            case ir.Load(address, (result,)) if address.base in self.regions.slots:
                gang.values[result] = self._recall(address.base)
            case ir.Store(address, (value,)) if address.base in self.regions.slots:
                self._keep(address.base, gang[value])
            case ir.Load(address, results):
                gang.values.update(
                    zip(results, self.memory.load(address, results[0].type, len(results)), strict=True)
                )
            case ir.Store():
                self.memory.store(statement.address, [gang[value] for value in statement.values])
            case ir.Check():
                self._check(statement)
            case ir.Atomic():
                gang.values[statement.result] = emit_atomic(
                    self.memory, statement, statement.result in self.used
                )
            case ir.Warp():
                gang.values.update(zip(statement.results, emit_warp(gang, statement), strict=True))
            case ir.Fence():
                self.writer.do(
                    'fence syncscope("singlethread") seq_cst'
                    if statement.scope == "block"
                    else "fence seq_cst"
                )
            case ir.Sleep():
                pass  # its loop steps aside on each trip
            case ir.Barrier():
                self.suspend(statement)
            case ir.Print(text):
                with gang.each_lane(*(gang[value] for value in text.values)) as (_, scalars):
                    self.link.note_site(statement, [value.type for value in text.values], scalars)
                    self.link.print()
            case ir.BlockCount() | ir.If() | ir.Loop() | ir.Scope() | ir.Subroutine() | ir.Call():
                raise AssertionError(statement)
            case _:
                assert_never(statement)

    def _recall(self, slot: Value) -> Wide:
        gang, kept = self.gang, self.regions.slots[slot]
        stride = self.regions.strides[kept]
        lanes = gang.lanes if stride is None else 0
        held = self.writer.value(
            f"load {gang.stored_form(kept.type, lanes)}, ptr {self.memory.roots[slot].pointer}, align 1"
        )
        held = gang.from_memory(kept.type, held, lanes)
        return Wide(kept.type, vector=held) if stride is None else Wide(kept.type, held, stride)

    def _keep(self, slot: Value, value: Wide) -> None:
        gang, pointer = self.gang, self.memory.roots[slot].pointer
        lanes = gang.lanes if self.regions.strides[self.regions.slots[slot]] is None else 0
        form = gang.stored_form(value.type, lanes)
        stored = gang.to_memory(value.type, gang.vector(value) if lanes else value.scalar, lanes)
        if lanes and gang.mask != ALL_ON:  # other lanes may be suspended already
            stored = self.writer.select(
                form, gang.mask, stored, self.writer.value(f"load {form}, ptr {pointer}, align 1")
            )
        self.writer.do(f"store {form} {stored}, ptr {pointer}, align 1")

    def _check(self, check: ir.Check) -> None:
        gang, writer, condition = self.gang, self.writer, self.gang[check.condition]
        passed, failed = writer.label(), writer.label()
        with gang.scope():
            wrong = gang.mask
            if condition.is_uniform:
                writer.branch(condition.scalar, passed, failed, odds=10000)
            else:
                if condition.guess:  # one scalar test usually serves the whole gang
                    doubt = writer.label()
                    writer.branch(
                        writer.value(f"and i1 {condition.guess}, {condition.scalar}"), passed, doubt, odds=50
                    )
                    writer.start(doubt)
                wrong = gang.both(gang.mask, gang.negated(gang.vector(condition)))
                writer.branch(gang.any(wrong), failed, passed, odds=-10000)
            writer.start(failed)
            lane, values = gang.lowest_lane(gang.bits(wrong)), check.message.values
            self.link.note(Report.LANE, lane)
            self.link.note_site(
                check, [value.type for value in values], [gang.in_lane(gang[v], lane) for v in values]
            )
            writer.jump(self.failed)
        writer.start(passed)
