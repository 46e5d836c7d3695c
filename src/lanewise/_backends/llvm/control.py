"""The IR's control flow as LLVM's blocks and jumps, for one function of either target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lanewise._backends.llvm.writer import StackVariable, Writer
from lanewise._ir import nodes as ir


class Destination(NamedTuple):
    """Where a terminator goes, and the variables that take its values."""

    label: str
    variables: Sequence[StackVariable] = ()


class FunctionEmitter:
    """A target's emitter adds the statements that have no blocks. `Exit` jumps to the label `exit`."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.exit = writer, writer.label()
        self.names: dict[ir.Value, str] = {}
        self._breaks: dict[ir.Label, Destination] = {}

    def statement(self, statement: ir.Statement) -> None:
        raise NotImplementedError

    def name(self, value: ir.Value) -> str:
        if isinstance(value, ir.Constant):
            return self.writer.constant(value.type, value.value)
        return self.names[value]

    def bind(self, values: Sequence[ir.Value], names: Sequence[str]) -> None:
        self.names.update(zip(values, names, strict=True))

    def block(self, block: ir.Block, onward: Destination) -> None:
        self.statements(block)
        if isinstance(block.end, ir.Exit):
            self.writer.jump(self.exit)
        else:
            self._follow(
                onward if isinstance(block.end, ir.Yield) else self._breaks[block.end.label], block.end.values
            )

    def statements(self, block: ir.Block) -> None:
        for statement in block.statements:
            self.locate(statement)
            if isinstance(statement, ir.If | ir.Loop | ir.Scope):
                self._control(statement)
            else:
                self.statement(statement)

    def locate(self, statement: ir.Statement) -> None:
        """Take note of where the next instructions come from, if the target keeps line numbers."""

    def _control(self, statement: ir.If | ir.Loop | ir.Scope) -> None:
        writer, after = self.writer, self._destination(statement.results)
        if isinstance(statement, ir.If):
            other = statement.else_block
            is_plain = isinstance(other.end, ir.Yield) and not other.statements and not statement.results
            otherwise = after.label if is_plain else writer.label()
            writer.go_on_if(self.name(statement.condition), otherwise, statement.odds)
            self.block(statement.then_block, after)
            if not is_plain:
                writer.start(otherwise)
                self.block(other, after)
        else:
            onward = self._breaks[statement.label] = after
            if isinstance(statement, ir.Loop):
                onward = self._destination(statement.carried)
                self._follow(onward, statement.initial)
                self._arrive(onward, statement.carried)
            self.block(statement.body, onward)
        self._arrive(after, statement.results)

    def _destination(self, values: ir.Values) -> Destination:
        return Destination(
            self.writer.label(), [self.writer.variable(self.writer.form(each.type)) for each in values]
        )

    def _follow(self, destination: Destination, values: ir.Values) -> None:
        for variable, value in zip(destination.variables, values, strict=True):
            variable.set(self.name(value))
        self.writer.jump(destination.label)

    def _arrive(self, destination: Destination, values: ir.Values) -> None:
        self.writer.start(destination.label)
        self.bind(values, [variable.get() for variable in destination.variables])
