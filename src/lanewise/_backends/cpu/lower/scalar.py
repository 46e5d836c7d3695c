"""Runs a block as scalar code for each lane in turn, and collects the lanes' results into vectors."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise._backends.cpu.lower.gang import Gang, SingleLane, VectorBuilder
from lanewise._backends.cpu.plan.shapes import UNIFORM, VARYING
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._types.scalars import pointer, uint32


class LaneByLane:
    """The `ways` out of the block are the labels that it breaks to, and None if it yields."""

    def __init__(self, gang: Gang, block: ir.Block) -> None:
        self.gang, self.code = gang, gang.code
        entered = (
            value
            for each in block.statements
            if isinstance(each, ir.Loop)
            for value in each.initial
            if value in each.carried
        )
        self.inputs = [
            each
            for each in (*walk.free_values(block), *entered)
            if each.type is not pointer and each not in gang.launch.inputs
        ]
        self.shapes = gang.shapes.rules.with_lanes(1).of_body(block, dict.fromkeys(self.inputs, UNIFORM))
        inner = {each.label for each in walk.statements(block) if isinstance(each, ir.Loop | ir.Scope)}
        breaks = (each.end for each in walk.all_blocks(block) if isinstance(each.end, ir.Break))
        self.ways: dict[ir.Label | None, Values] = {
            each.label: each.values for each in breaks if each.label not in inner
        }
        if isinstance(block.end, ir.Yield):
            self.ways[None] = block.end.values
        numbers = itertools.count(len(self.inputs))
        may_end = any(isinstance(each.end, ir.Exit) for each in walk.all_blocks(block))
        self.has_one_way = len(self.ways) == 1 and not may_end  # which every lane that is on then takes
        initial = gang.bits(gang.mask) if self.has_one_way else 0
        self.taken = {way: self.code.variable(uint32, initial=initial) for way in self.ways}
        self.results = {
            way: [VectorBuilder(gang, each.type, next(numbers)) for each in values]
            for way, values in self.ways.items()
        }

    @contextmanager
    def each(self) -> Iterator[Gang]:
        """Loop over the lanes that are on, giving a gang of one lane for each."""
        gang, axis = self.gang, self.gang.launch.plan.geometry.axis
        varying = [each for each in self.inputs if not gang.shapes[each].is_exact]
        with gang.each_lane(gang.mask, *map(gang.operand, varying)) as (lane, scalars):
            position, picked = list(gang.context.position), dict(zip(varying, scalars, strict=True))
            position[axis] += lane
            context = gang.context._replace(position=position, alone=SingleLane(lane, gang.lanes))
            alone = Gang(gang.launch, self.shapes, context, TRUE)
            for value in self.inputs:
                alone.define(value, picked.get(value) or gang.in_lane(value, lane))
            yield alone

    def note(self, alone: Gang, way: ir.Label | None, values: Values) -> None:
        """Record that a lane has left the block by one way, with these values."""
        assert alone.context.alone
        lane = alone.context.alone.lane
        if not self.has_one_way:
            bit = self.code.term(Constant(uint32, 1)) << (lane.cast(uint32) & 31)
            self.taken[way].set(self.taken[way].term() | bit)
        for result, value in zip(self.results[way], values, strict=True):
            result.put(lane, alone.held(value))

    def outcomes(self) -> Iterator[tuple[ir.Label | None, Values]]:
        """Yield each way with its values, in a block that runs if any lane took it.

        Those lanes are then on.
        """
        gang = self.gang
        for way, results in self.results.items():
            with self.code.when((bits := self.taken[way].term()).differs(0)):
                gang.mask, values = gang.from_bits(bits), tuple(Value(each.type) for each in results)
                for value, result in zip(values, results, strict=True):
                    gang.shapes.shapes[value] = VARYING
                    gang.define(value, result.vector())
                yield way, values
