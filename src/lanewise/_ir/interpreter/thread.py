"""One thread of the reference interpreter: a generator that runs until it has to wait for others."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir.atomics import updated
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import evaluate, from_bits, to_bits
from lanewise._ir.failures import failure, formatted
from lanewise._ir.nodes import Constant, Number
from lanewise._span import Span
from lanewise._types.scalars import ScalarType

WARP_SIZE = 32
_TRIPS_PER_TURN = 256

Dim3: TypeAlias = tuple[int, int, int]


@dataclass(slots=True)
class Machine:
    """What all the threads of a launch share."""

    grid: Dim3
    block: Dim3
    shared_bytes: int
    order: dict[ir.Statement, int]  # each statement's place in program order
    subroutines: dict[ir.Label, ir.Subroutine]
    changes: int = 0  # counts the writes that changed memory

    def read(self, address: int, type: ScalarType) -> Number:
        return from_bits(int.from_bytes(ctypes.string_at(address, type.itemsize), "little"), type)

    def write(self, address: int, type: ScalarType, number: Number) -> None:
        data = to_bits(number, type).to_bytes(type.itemsize, "little")
        if ctypes.string_at(address, len(data)) != data:
            ctypes.memmove(address, data, len(data))
            self.changes += 1


@dataclass(frozen=True, slots=True)
class Pause:
    """Where a thread stopped: at a statement that needs other threads, or between two trips of a loop."""

    statement: ir.Barrier | ir.BlockCount | ir.Warp | ir.Loop
    # Sorts as lockstep execution would go: (order, trip) of each enclosing loop, then the statement's order.
    position: tuple[int, ...]
    operands: Sequence[Number] = ()
    spinning: bool = False  # the last trip changed nothing, so the next is the same unless memory changes


_Steps: TypeAlias = Generator[Pause, Sequence[Number], ir.Terminator]


@dataclass(slots=True, eq=False)
class Thread:
    machine: Machine
    block: Dim3
    index: Dim3
    lane: int
    values: dict[ir.Value, Number]
    trips: list[int] = field(default_factory=list)
    trips_taken: int = 0
    calls: list[ir.Call] = field(default_factory=list)  # those under way, from the outermost in

    def run(self, block: ir.Block) -> _Steps:
        """Run a block, and return the terminator that left it. A pause is answered with its results."""
        values = self.values
        for statement in block.statements:
            if isinstance(statement, ir.Operation):
                operands, result = statement.operands, statement.result
                values[result] = evaluate(statement.name, self.get(operands), operands[-1].type, result.type)
            elif isinstance(statement, ir.If | ir.Scope | ir.Loop):
                if (end := (yield from self.nested(statement))) is not None:
                    return end
            elif isinstance(statement, ir.Call):
                if isinstance(end := (yield from self.call(statement)), ir.Exit):
                    return end
            elif isinstance(statement, ir.Warp):
                self.set(statement.results, (yield self.pause(statement, statement.operands)))
            elif isinstance(statement, ir.BlockCount):
                self.set((statement.result,), (yield self.pause(statement, (statement.predicate,))))
            elif isinstance(statement, ir.Barrier):
                yield self.pause(statement, ())
            elif not isinstance(statement, ir.Subroutine):
                self.perform(statement)
        return block.end

    def nested(
        self, statement: ir.If | ir.Scope | ir.Loop
    ) -> Generator[Pause, Sequence[Number], ir.Terminator | None]:
        """Run a statement that has blocks. Return the terminator that leaves for further out, if any."""
        label = None
        if isinstance(statement, ir.If):
            (taken,) = self.get((statement.condition,))
            end = yield from self.run(statement.then_block if taken else statement.else_block)
        else:
            label = statement.label
            end = yield from (
                self.loop(statement) if isinstance(statement, ir.Loop) else self.run(statement.body)
            )
        if isinstance(end, ir.Exit) or (isinstance(end, ir.Break) and end.label is not label):
            return end
        self.set(statement.results, self.get(end.values))
        return None

    def call(self, call: ir.Call) -> _Steps:
        callee = self.machine.subroutines[call.callee]
        self.set(callee.parameters, self.get(call.arguments))
        self.trips += self.machine.order[call], 0
        self.calls.append(call)
        end = yield from self.run(callee.body)
        self.calls.pop()
        del self.trips[-2:]
        if isinstance(end, ir.Yield):
            self.set(call.results, self.get(end.values))
        return end

    def whole_span(self, statement: ir.Statement) -> Span | None:
        """Return the span of the statement that the thread is at, with all the calls that led there."""
        span = statement.span
        for call in reversed(self.calls):
            span = span.called_from(call.span) if span else call.span
        return span

    def loop(self, loop: ir.Loop) -> _Steps:
        state = self.get(loop.initial)
        self.trips += self.machine.order[loop], 0
        while True:
            self.set(loop.carried, state)
            changes = self.machine.changes
            end = yield from self.run(loop.body)
            if not isinstance(end, ir.Yield):
                del self.trips[-2:]
                return end
            previous, state = state, self.get(end.values)
            spinning = state == previous and changes == self.machine.changes
            self.trips[-1] += 1
            self.trips_taken += 1
            if spinning or self.trips_taken % _TRIPS_PER_TURN == 0:
                yield Pause(loop, tuple(self.trips), spinning=spinning)

    def perform(self, statement: ir.Statement) -> None:
        machine = self.machine
        match statement:
            case ir.Query(quantity, axis, result):
                self.values[result] = self.query(quantity, axis)
            case ir.Load(address, results):
                start = self.locate(address)
                for place, result in enumerate(results):
                    self.values[result] = machine.read(start + place * result.type.itemsize, result.type)
            case ir.Store(address, values):
                start, type = self.locate(address), values[0].type
                for place, number in enumerate(self.get(values)):
                    machine.write(start + place * type.itemsize, type, number)
            case ir.Atomic(name, address, operands, result):
                start, type = self.locate(address), result.type
                old = self.values[result] = machine.read(start, type)
                known = tuple(Constant(type, number) for number in self.get(operands))
                (new,) = self.get((updated(Builder(), name, Constant(type, old), known),))
                machine.write(start, type, new)
            case ir.Fence() | ir.Sleep():
                pass  # one thread runs at a time, so all see one order
            case ir.Check(condition, _, message):
                if not self.get((condition,))[0]:
                    check = replace(statement, span=self.whole_span(statement))
                    raise failure(check, self.get(message.values), self.block, self.index)
            case ir.Print(text):
                sys.stdout.write(formatted(text, self.get(text.values)))
            case _:
                raise AssertionError(f"only the CPU back end can run {statement}")

    def query(self, quantity: ir.Quantity, axis: int) -> int:
        match quantity:
            case "thread":
                return self.index[axis]
            case "block":
                return self.block[axis]
            case "block_size":
                return self.machine.block[axis]
            case "grid_size":
                return self.machine.grid[axis]
            case "global":
                return self.block[axis] * self.machine.block[axis] + self.index[axis]
            case "lane":
                return self.lane
            case "shared_bytes":
                return self.machine.shared_bytes
            case _:
                raise AssertionError(f"only the CPU back end knows `{quantity}`")

    def pause(self, statement: ir.Barrier | ir.BlockCount | ir.Warp, operands: ir.Values) -> Pause:
        return Pause(statement, (*self.trips, self.machine.order[statement]), self.get(operands))

    def locate(self, address: ir.Address) -> int:
        base, offset = self.get((address.base, address.offset))
        return (int(base) + int(offset) + address.displacement) % 2**64

    def get(self, values: ir.Values) -> list[Number]:
        known = self.values
        return [value.value if isinstance(value, Constant) else known[value] for value in values]

    def set(self, values: ir.Values, numbers: Sequence[Number]) -> None:
        self.values.update(zip(values, numbers, strict=True))
