"""One thread of the reference interpreter: a generator that runs until its turn is over or it has to wait."""

from __future__ import annotations

import sys
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.atomics import updated
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import evaluate
from lanewise._ir.failures import failure, formatted
from lanewise._ir.interpreter.machine import Dim3, Machine
from lanewise._ir.nodes import Constant, Number
from lanewise._span import Span

WARP_SIZE = 32

_Nested: TypeAlias = ir.If | ir.Scope | ir.Loop
_Meeting: TypeAlias = ir.Barrier | ir.BlockCount | ir.Warp
# Where a thread stops: at a statement that needs others, or in a loop whose next trip is the same as the last
# unless memory changes. None says only that its turn is over.
Place: TypeAlias = _Meeting | ir.Loop | None
Steps: TypeAlias = Generator[Place, None, ir.Terminator]


@dataclass(slots=True, eq=False)
class Thread:
    machine: Machine
    number: int  # in the launch
    block: Dim3
    index: Dim3
    lane: int
    values: dict[ir.Value, Number]
    calls: list[ir.Call] = field(default_factory=list)  # those under way, from the outermost in
    patience: int = 0  # the accesses that are left of its turn
    place: Place = None
    is_blocked: bool = False  # whether it waits there for other threads to arrive
    operands: Sequence[Number] = ()  # what it has brought to the meeting
    answer: Sequence[Number] = ()  # what it takes from it
    meetings: int = 0  # counts those that it has been to

    def run(self, block: ir.Block) -> Steps:
        """Run a block, and return the terminator that left it."""
        values = self.values
        for statement in block.statements:
            if isinstance(statement, ir.Operation):
                operands, result = statement.operands, statement.result
                values[result] = evaluate(statement.name, self.get(operands), operands[-1].type, result.type)
            elif isinstance(statement, ir.Access):
                self.patience -= 1
                if self.patience < 0:
                    yield None
                self.access(statement)
            elif isinstance(statement, _Nested):
                if (end := (yield from self.nested(statement))) is not None:
                    return end
            elif isinstance(statement, ir.Call):
                if isinstance(end := (yield from self.call(statement)), ir.Exit):
                    return end
            elif isinstance(statement, _Meeting):
                self.operands, self.answer = self.get(walk.operands(statement)), ()
                self.meetings += 1
                yield statement
                self.set(walk.results(statement), self.answer)
            elif not isinstance(statement, ir.Subroutine):
                self.perform(statement)
        return block.end

    def nested(self, statement: _Nested) -> Generator[Place, None, ir.Terminator | None]:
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

    def call(self, call: ir.Call) -> Steps:
        callee = self.machine.subroutines[call.callee]
        self.set(callee.parameters, self.get(call.arguments))
        self.calls.append(call)
        end = yield from self.run(callee.body)
        self.calls.pop()
        if isinstance(end, ir.Yield):
            self.set(call.results, self.get(end.values))
        return end

    def whole_span(self, statement: ir.Statement) -> Span | None:
        """Return the span of the statement that the thread is at, with all the calls that led there."""
        span = statement.span
        for call in reversed(self.calls):
            span = span.called_from(call.span) if span else call.span
        return span

    def whereabouts(self) -> str:
        assert self.place
        label, span = f"block {self.block}, thread {self.index} waits here", self.whole_span(self.place)
        return span.render(label) if span else f"  {label}"

    def loop(self, loop: ir.Loop) -> Steps:
        state = self.get(loop.initial)
        while True:
            self.set(loop.carried, state)
            previous, changes, meetings = state, self.machine.changes, self.meetings
            end = yield from self.run(loop.body)
            if not isinstance(end, ir.Yield):
                return end
            state = self.get(end.values)
            if changes == self.machine.changes:  # it may be waiting, so others go first
                yield loop if (previous, meetings) == (state, self.meetings) else None

    def access(self, statement: ir.Access) -> None:
        machine, start = self.machine, self.locate(statement.address)
        match statement:
            case ir.Load(_, results):
                for place, result in enumerate(results):
                    self.values[result] = machine.read(start + place * result.type.itemsize, result.type)
            case ir.Store(_, values):
                type = values[0].type
                for place, number in enumerate(self.get(values)):
                    machine.write(start + place * type.itemsize, type, number)
            case ir.Atomic(name, _, operands, result):
                type = result.type
                old = self.values[result] = machine.read(start, type)
                known = tuple(Constant(type, number) for number in self.get(operands))
                (new,) = self.get((updated(Builder(), name, Constant(type, old), known),))
                machine.write(start, type, new)
        if machine.observer:
            machine.observer.access(self.number, statement, start)

    def perform(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Query(quantity, axis, result):
                self.values[result] = self.query(quantity, axis)
            case ir.Fence():  # one thread runs at a time, so all see one order
                if self.machine.observer:
                    self.machine.observer.fence(self.number, statement)
            case ir.Sleep():
                self.patience = 0
            case ir.Check(condition, _, message):
                if not self.get((condition,))[0]:
                    check = replace(statement, span=self.whole_span(statement))
                    raise failure(check, self.get(message.values), self.block, self.index)
            case ir.Print(text) if text.probe:
                text.probe(self.get(text.values))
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
            case "stack_bytes":
                return self.machine.stack_bytes
            case _:
                raise AssertionError(f"only the CPU back end knows `{quantity}`")

    def locate(self, address: ir.Address) -> int:
        base, offset = self.get((address.base, address.offset))
        return (int(base) + int(offset) + address.displacement) % 2**64

    def get(self, values: ir.Values) -> list[Number]:
        known = self.values
        return [value.value if isinstance(value, Constant) else known[value] for value in values]

    def set(self, values: ir.Values, numbers: Sequence[Number]) -> None:
        self.values.update(zip(values, numbers, strict=True))
