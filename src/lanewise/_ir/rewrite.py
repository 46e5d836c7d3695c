"""The base of passes: copy a function, and let a subclass change what it cares about on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder, fresh
from lanewise._ir.nodes import Value, Values
from lanewise._ir.primitives import APPROXIMATE
from lanewise._span import Span
from lanewise._types.scalars import ScalarType


class Rewriter(Builder):
    """Copies with new values and labels, so a block may be copied more than once.

    What follows a statement that never finishes is dropped. So the methods that copy a statement return
    None if the block goes on, and otherwise the terminator that ends it.
    """

    def __init__(self, function: ir.Function) -> None:
        super().__init__()
        self.function = function
        self.allocations = list(function.allocations)
        self.values: dict[Value, Value] = {}  # from old to new
        self.labels: dict[ir.Label, ir.Label] = {}
        self.breaks: dict[ir.Label, list[Values]] = {}  # what each new label's breaks give

    def run(self) -> ir.Function:
        body = self.nested(self.function.body)
        return replace(self.function, body=body, allocations=tuple(self.allocations))

    def value(self, old: Value) -> Value:
        return self.values.get(old, old)

    def mapped(self, old: Sequence[Value]) -> Values:
        return tuple([self.value(value) for value in old])

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.values.update(zip(old, new, strict=True))

    def renewed(self, old: Sequence[Value]) -> Values:
        """Return new values that stand for `old` from here on."""
        new = fresh(old)
        self.bind(old, new)
        return new

    def relabelled(self, old: ir.Label) -> ir.Label:
        label = self.labels[old] = ir.Label()
        self.breaks[label] = []
        return label

    def nested(self, old: ir.Block) -> ir.Block:
        with self.into(ir.Block()) as block:
            block.end = self.inline(old)
        return block

    def inline(self, old: ir.Block, start: int = 0) -> ir.Terminator:
        """Copy a block's statements into the current block, and return how they end."""
        for statement in old.statements[start:]:
            self.span = statement.span
            if (end := self.statement(statement)) is not None:
                return end
        return self.terminator(old.end)

    def terminator(self, old: ir.Terminator) -> ir.Terminator:
        if isinstance(old, ir.Yield):
            return ir.Yield(self.mapped(old.values))
        if isinstance(old, ir.Break):
            new = ir.Break(self.labels[old.label], self.mapped(old.values))
            self.breaks[new.label].append(new.values)
            return new
        return old

    def address(self, old: ir.Address) -> ir.Address:
        return ir.Address(self.value(old.base), self.value(old.offset), old.displacement)

    def text(self, old: ir.Text) -> ir.Text:
        return ir.Text(old.pieces, self.mapped(old.values), old.formats, old.probe)

    def apply(self, name: str, operands: Values, type: ScalarType) -> Value:
        """Leave approximate functions to the target, or a variant that knows their operands would differ."""
        if name in APPROXIMATE:
            return self.define(name, operands, type)
        return super().apply(name, operands, type)

    def operation(self, old: ir.Operation) -> Value:
        return self.apply(old.name, self.mapped(old.operands), old.result.type)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        match old:
            case ir.Operation():
                self.fuse = old.fuse
                self.bind((old.result,), (self.operation(old),))
            case ir.Query():
                self.bind((old.result,), (self.query(old.quantity, old.axis),))
            case ir.Load():
                self.emit(
                    ir.Load(self.address(old.address), self.renewed(old.results), old.span, old.caching)
                )
            case ir.Store():
                self.emit(ir.Store(self.address(old.address), self.mapped(old.values), old.span, old.caching))
            case ir.Check():
                self.copy_check(old, self.value(old.condition))
            case ir.If():
                return self.conditional(old)
            case ir.Loop():
                return self.loop(old)
            case ir.Scope():
                label = self.relabelled(old.label)
                return self.close_scope(label, self.nested(old.body), old.results)
            case ir.Atomic():
                result = self.atomic(old.name, self.address(old.address), *self.mapped(old.operands))
                self.bind((old.result,), (result,))
            case ir.BlockCount():
                self.emit(ir.BlockCount(self.value(old.predicate), self.renewed((old.result,))[0], old.span))
            case ir.Warp():
                self.emit(ir.Warp(old.name, self.mapped(old.operands), self.renewed(old.results), old.span))
            case ir.Print():
                self.emit(ir.Print(self.text(old.text), old.span))
            case ir.Sleep():
                self.emit(ir.Sleep(self.value(old.nanoseconds), old.span))
            case ir.Subroutine():  # it keeps its label, since it is never copied twice
                parameters = self.renewed(old.parameters)
                self.emit(replace(old, parameters=parameters, body=self.nested(old.body)))
            case ir.Call():
                self.emit(
                    ir.Call(old.callee, self.mapped(old.arguments), self.renewed(old.results), old.span)
                )
            case ir.Spill():
                self.emit(ir.Spill(old.slot, self.value(old.value), old.span))
            case ir.Reload():
                self.emit(ir.Reload(old.slot, self.renewed((old.result,))[0], old.span))
            case ir.Instruction():
                self.emit(replace(old, operands=self.mapped(old.operands), results=self.renewed(old.results)))
            case ir.Fence() | ir.Barrier() | ir.Suspend():
                self.emit(old)
            case _:
                assert_never(old)
        return None

    def copy_check(self, old: ir.Check, condition: Value) -> None:
        thread = old.thread and self.value(old.thread)
        self.emit(replace(old, condition=condition, message=self.text(old.message), thread=thread))

    def conditional(self, old: ir.If) -> ir.Terminator | None:
        condition = self.value(old.condition)
        return self.close_conditional(
            old, condition, self.nested(old.then_block), self.nested(old.else_block)
        )

    def close_conditional(
        self, old: ir.If, condition: Value, then_block: ir.Block, else_block: ir.Block
    ) -> ir.Terminator | None:
        self.emit(ir.If(condition, then_block, else_block, self.renewed(old.results), old.span, old.odds))
        finishes = isinstance(then_block.end, ir.Yield) or isinstance(else_block.end, ir.Yield)
        return None if finishes else ir.Exit()

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        return self.copy_loop(old, self.mapped(old.initial))

    def copy_loop(self, old: ir.Loop, initial: Values) -> ir.Terminator | None:
        label, carried = self.relabelled(old.label), self.renewed(old.carried)
        body = self.nested(old.body)
        self.emit(ir.Loop(label, initial, carried, body, self.renewed(old.results), old.span))
        return None if self.breaks[label] else ir.Exit()

    def close_scope(self, label: ir.Label, body: ir.Block, results: Values) -> ir.Terminator | None:
        """Emit a new block as a `Scope` that gives the old `results`, or in line if nothing leaves early."""
        if isinstance(body.end, ir.Break) and body.end.label is label:
            body.end = ir.Yield(self.breaks[label].pop())
        if not self.breaks[label]:
            self.block.statements += body.statements
            return self.carry_on(body.end, results)
        self.emit(ir.Scope(label, body, self.renewed(results), self.span))
        return None

    def carry_on(self, end: ir.Terminator, results: Values) -> ir.Terminator | None:
        """Go on after a block that was copied in line; what it yields stands for the old `results`."""
        if not isinstance(end, ir.Yield):
            return end
        self.bind(results, end.values)
        return None


def paste(build: Builder, formula: ir.Function, arguments: Values) -> Values:
    """Copy the body of a function that always yields, under the builder's span, and return what it yields."""
    copier = _Paster(formula, build.span)
    copier.block = build.block
    copier.bind(formula.parameters, arguments)
    end = copier.inline(formula.body)
    assert isinstance(end, ir.Yield)
    return end.values


class _Paster(Rewriter):
    def __init__(self, function: ir.Function, span: Span | None) -> None:
        super().__init__(function)
        self.place = span

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        self.span = self.place
        if isinstance(old, ir.If) and isinstance(condition := self.value(old.condition), ir.Constant):
            return self.carry_on(
                self.inline(old.then_block if condition.value else old.else_block), old.results
            )
        return super().statement(old)
