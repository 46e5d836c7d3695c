"""The IR as text. Values and labels are numbered in print order, so equal programs print alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import assert_never

from lanewise._ir import nodes as ir
from lanewise._ir import walk


def show(function: ir.Function, notes: Mapping[ir.Value, object] | None = None) -> str:
    """Return the text of a function, which need not be valid. `notes` on results follow their statements."""
    return "".join(f"{line}\n" for line in _Printer(notes or {}).function(function))


def _caching(access: ir.Load | ir.Store) -> str:
    return f".{access.caching}" if access.caching else ""


class _Printer:
    def __init__(self, notes: Mapping[ir.Value, object]) -> None:
        self.notes = notes
        self.values: dict[ir.Value, int] = {}
        self.labels: dict[ir.Label, int] = {}
        self.slots: dict[ir.Slot, int] = {}

    def function(self, function: ir.Function) -> Iterator[str]:
        yield f"kernel {function.name}({self.defined(function.parameters)}):"
        names = dict(enumerate(map(self.value, function.parameters)))
        for array in function.arrays:
            shape, strides = (
                ", ".join(names.get(position, "?") for position in positions)
                for positions in (array.shape, array.strides)
            )
            yield (
                f"  array {array.name!r} at {names.get(array.pointer, '?')}, "
                f"shape ({shape}), strides ({strides}), itemsize {array.itemsize}"
            )
        for allocation in function.allocations:
            size = "dynamic" if allocation.size is None else f"{allocation.size} bytes"
            yield (
                f"  {self.defined((allocation.pointer,))} = {allocation.space} {allocation.name!r}, "
                f"{size}, aligned {allocation.alignment}"
            )
        for point, region in enumerate(function.regions):
            named = (f"{part} {self.label(label)}" for part, label in region.parts.items())
            yield f"  region {point}: {', '.join(named)}"
        yield from self.block(function.body, "  ")

    def block(self, block: ir.Block, indent: str) -> Iterator[str]:
        for statement in block.statements:
            results = self.defined(walk.results(statement))
            line = f"{indent}{results}{' = ' if results else ''}{self.heading(statement)}"
            notes = [str(self.notes[each]) for each in walk.results(statement) if each in self.notes]
            yield f"{line}  # {', '.join(notes)}" if notes else line
            for position, inner in enumerate(walk.blocks(statement)):
                if position:
                    yield f"{indent}else:"
                yield from self.block(inner, indent + "  ")
        yield indent + self.terminator(block.end).rstrip()

    def heading(self, statement: ir.Statement) -> str:
        match statement:
            case ir.Operation(name, operands):
                return f"{name}{'.fuse' if statement.fuse else ''} {self.used(operands)}"
            case ir.Query(quantity, axis):
                return f"query {quantity} {axis}"
            case ir.Load(address):
                return f"load{_caching(statement)} {self.address(address)}"
            case ir.Store(address, values):
                return f"store{_caching(statement)} {self.address(address)}, {self.used(values)}"
            case ir.Atomic(name, address, operands):
                return f"atomic.{name} {self.address(address)}, {self.used(operands)}"
            case ir.Fence(scope):
                return f"fence {scope}"
            case ir.Sleep(nanoseconds):
                return f"sleep {self.value(nanoseconds)}"
            case ir.Barrier(scope):
                return f"barrier {scope}"
            case ir.BlockCount(predicate):
                return f"block_count {self.value(predicate)}"
            case ir.Warp(name, operands):
                return f"warp.{name} {self.used(operands)}".rstrip()
            case ir.Check(condition, error, message):
                kind = "check.bounds" if statement.bounds else "check"
                return f"{kind} {self.value(condition)} else {error.__name__}({self.text(message)})"
            case ir.Print(text):
                return f"print {self.text(text)}"
            case ir.If(condition):
                return f"if {self.value(condition)}:"
            case ir.Loop(label, initial, carried):
                state = f" ({self.defined(carried)}) from ({self.used(initial)})"
                return f"loop {self.label(label)}{state if carried or initial else ''}:"
            case ir.Scope(label):
                return f"scope {self.label(label)}:"
            case ir.Subroutine(label, name, parameters):
                return f"subroutine {self.label(label)} {name!r} ({self.defined(parameters)}):"
            case ir.Suspend(reason, point):
                return f"suspend {reason} {point}"
            case ir.Spill(slot, value):
                return f"spill {self.slot(slot)}, {self.value(value)}"
            case ir.Reload(slot):
                return f"reload {self.slot(slot)}"
            case ir.Instruction(name, operands, details=details):
                shown = (self.value(each) if isinstance(each, ir.Value) else str(each) for each in details)
                return "".join((name, *(f".{each}" for each in shown), " ", self.used(operands))).rstrip()
            case ir.Call(callee, arguments):
                return f"call {self.label(callee)} {self.used(arguments)}".rstrip()
            case _:
                assert_never(statement)

    def terminator(self, end: ir.Terminator) -> str:
        match end:
            case ir.Yield(values):
                return f"yield {self.used(values)}"
            case ir.Break(label, values):
                return f"break {self.label(label)} {self.used(values)}"
            case ir.Exit():
                return "exit"
            case _:
                assert_never(end)

    def value(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return f"{value.type}({value.value!r})"
        if isinstance(value, ir.SimdConstant):
            return f"{value.type}{value.numbers}"
        return f"%{self.values.setdefault(value, len(self.values))}"

    def label(self, label: ir.Label) -> str:
        return f"@{self.labels.setdefault(label, len(self.labels))}"

    def slot(self, slot: ir.Slot) -> str:
        return f"{slot.owner} slot {self.slots.setdefault(slot, len(self.slots))}"

    def used(self, values: ir.Values) -> str:
        return ", ".join(map(self.value, values))

    def defined(self, values: ir.Values) -> str:
        return ", ".join(
            f"{self.value(value)}: {value.type}{f' x {value.lanes}' if value.lanes else ''}"
            for value in values
        )

    def address(self, address: ir.Address) -> str:
        displacement = f" + {address.displacement}" if address.displacement else ""
        return f"[{self.value(address.base)} + {self.value(address.offset)}{displacement}]"

    def text(self, text: ir.Text) -> str:
        parts = [repr(piece) for piece in text.pieces]
        for position, value in enumerate(text.values):
            parts.insert(2 * position + 1, self.value(value))
        return " ".join(part for part in parts if part != "''")
