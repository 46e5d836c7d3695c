"""Forward mode: each statement is followed by those that give its slopes. It needs no tape."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import Builder, fresh, zeros
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.slopes import is_rule, rule_parts
from lanewise._ir.terms import Term
from lanewise._passes.gradients.partials import scaling, sloped_places

Slopes: TypeAlias = Sequence[Value | None]  # one for each direction. None is zero


class ForwardMode(Builder):
    """Adds slopes in several directions at once. The old statements stay as they are, with their values.

    `slopes` starts with those of the sources. For a memory, it has the pointers of the shadows.
    """

    differentiates = 1

    def __init__(self, active: Container[Value], slopes: dict[Value, Slopes], directions: int) -> None:
        super().__init__()
        self.active, self.slopes, self.directions = active, slopes, directions
        self.fuse = True
        self.untyped: Container[Value] = ()  # as `untyped_memories` gives them
        self._results: dict[ir.Label, Values] = {}

    def differentiated(self, old: ir.Block, receivers: Values = ()) -> ir.Block:
        with self.into(ir.Block()) as block:
            for statement in old.statements:
                self.span = statement.span
                if isinstance(statement, ir.If | ir.Loop | ir.Scope):
                    self.emit(self._construct(statement))
                else:
                    self.follow(statement)
            block.end = end = old.end
            if not isinstance(end, ir.Exit):
                takers = receivers if isinstance(end, ir.Yield) else self._results[end.label]
                block.end = replace(end, values=self._with_slopes(end.values, takers))
        return block

    def dense(self, value: Value) -> Values:
        """Return the slopes of a value, with zeros spelled out."""
        given = self.slopes.get(value) or [None] * self.directions
        return tuple(each or constant(value.type, 0) for each in given)

    def _with_slopes(self, values: Values, receivers: Values) -> Values:
        pairs = zip(values, receivers, strict=True)
        return *values, *(
            slope for value, taker in pairs if taker in self.active for slope in self.dense(value)
        )

    def _widened(self, receivers: Values) -> Values:
        for value in receivers:
            if value in self.active:
                self.slopes[value] = fresh([value] * self.directions)
        return self._with_slopes(receivers, receivers)

    def _construct(self, old: ir.If | ir.Loop | ir.Scope) -> ir.Statement:
        results = self._widened(old.results)
        if not isinstance(old, ir.If):
            self._results[old.label] = old.results
        if isinstance(old, ir.Loop):
            initial, carried = self._with_slopes(old.initial, old.carried), self._widened(old.carried)
            return ir.Loop(
                old.label, initial, carried, self.differentiated(old.body, old.carried), results, old.span
            )
        blocks = [self.differentiated(each, old.results) for each in walk.blocks(old)]
        return walk.with_blocks(replace(old, results=results), blocks)

    def follow(self, old: ir.Statement) -> None:
        """Emit a statement that has no blocks, and what gives its slopes."""
        self.emit(old)
        if isinstance(old, ir.Store | ir.Atomic):
            self._write(old)
        elif not any(each in self.active for each in walk.results(old)):
            return
        elif isinstance(old, ir.Operation) and old.result not in self.slopes:
            self._operation(old)
        elif isinstance(old, ir.Load):
            self.slopes[old.results[0]] = moved = fresh(old.results * self.directions)
            for shadow, slope in zip(self.dense(old.address.base), moved, strict=True):
                self.emit(replace(old, address=replace(old.address, base=shadow), results=(slope,)))
        elif isinstance(old, ir.Warp):
            mask, value, lane = old.operands
            self.slopes[old.results[0]] = moved = fresh(old.results * self.directions)
            for given, slope in zip(self.dense(value), moved, strict=True):
                self.emit(replace(old, operands=(mask, given, lane), results=(slope,)))
        elif is_rule(old) and old.results[0] not in self.slopes:
            self._rule(old)

    def _write(self, old: ir.Store | ir.Atomic) -> None:
        (value, *_) = old.values if isinstance(old, ir.Store) else old.operands
        if old.address.base not in self.active or not (
            value.type.is_float or old.address.base in self.untyped
        ):
            return
        for shadow, slope in zip(self.dense(old.address.base), self.dense(value), strict=True):
            address = replace(old.address, base=shadow)
            if isinstance(old, ir.Store):
                self.emit(replace(old, address=address, values=(slope,)))
            elif old.name == "add" and value in self.active:
                self.atomic("add", address, slope)

    def _operation(self, old: ir.Operation) -> None:
        totals: list[Term | None] = [None] * self.directions
        for place in sloped_places(old):
            if not any(slopes := self.slopes.get(old.operands[place], ())):
                continue
            scale = scaling(old, place, partial(Term, self), nests=True)
            for direction, (slope, total) in enumerate(zip(slopes, totals, strict=True)):
                if slope:
                    share = scale(Term(self, slope)).cast(old.result.type)
                    totals[direction] = share if total is None else total + share
        self.slopes[old.result] = [None if total is None else total.value for total in totals]

    def _rule(self, mark: ir.Instruction) -> None:
        _, inputs, rule = rule_parts(mark)
        found: list[Sequence[Value | None]] = []
        for slopes in zip(*map(self.dense, inputs), strict=True):
            if slopes == zeros(inputs):
                found.append([None] * len(mark.results))
                continue
            outputs, given, moved = (
                [Term(self, each) for each in part] for part in (mark.results, inputs, slopes)
            )
            found.append([each.value for each in rule(outputs, given, moved)])
        self.slopes.update(zip(mark.results, zip(*found, strict=True), strict=True))
