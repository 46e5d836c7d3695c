"""Finds which values and memories have a derivative, and where one meets something that has none.

A *memory* is named by its pointer: a parameter or an allocation. Arrays that overlap are treated as one.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.slopes import REINTERPRET, is_rule, rule_parts, same_slopes
from lanewise._passes.gradients.marks import is_shuffle, partners
from lanewise._passes.gradients.partials import REFUSED, sloped_places
from lanewise._span import Span
from lanewise._types.scalars import boolean
from lanewise.errors import TypingError

_STOP = "if no gradient should pass here, wrap the value in `diff.stop(...)`"


class Refusal(NamedTuple):
    message: str
    span: Span | None
    hint: str = _STOP

    def error(self) -> TypingError:
        return TypingError(self.message, span=self.span, hint=self.hint)


class Activity:
    """`varied` is whatever depends smoothly on the `sources`, and `active` is the part that reaches a sink.

    A refusal is like a value that spreads from its statement. It is an error only if it reaches a result.
    """

    def __init__(
        self,
        body: ir.Block,
        sources: Iterable[Value],
        sinks: Iterable[Value],
        overlapping: Iterable[Sequence[Value]] = (),
    ) -> None:
        self._smooth = defaultdict[Value, list[Value]](list)  # from each value to those that it flows into
        self._any = defaultdict[Value, list[Value]](list)  # the same, but through integers too
        self._dangers: list[tuple[Sequence[Value], Value, Refusal]] = []
        for first, *others in overlapping:
            for other in others:
                self._link(first, other)
                self._link(other, first)
        for target, given in walk.sources(body).items():
            for value in given:
                self._link(value, target)
        for group in partners(body):
            results = [each.results[0] for each in group if is_shuffle(each)]
            for first, second in itertools.pairwise(results + results[:1]):
                self._link(first, second)
        used = walk.used_values(body)
        for statement in walk.statements(body):
            self._add(statement, used)
        self.varied = walk.closure(sources, self._smooth)
        self.active = self.varied & walk.closure(sinks, walk.inverted(self._smooth))

    def reach(self, start: Value) -> set[Value]:
        """Return all that a refusal at `start` would spoil."""
        return walk.closure([start], self._any)

    def refusals(self, more: Iterable[tuple[Value, Refusal]] = ()) -> dict[Value, Refusal]:
        """Return the first refusal that reaches each value or memory."""
        found: dict[Value, Refusal] = {}
        met = [(start, why) for given, start, why in self._dangers if not self.varied.isdisjoint(given)]
        for start, refusal in (*met, *more):
            if start not in found:
                found = dict.fromkeys(self.reach(start), refusal) | found
        return found

    def _link(self, source: Value, target: Value, is_smooth: bool = True) -> None:
        if isinstance(source, Constant) or boolean in (source.type, target.type):
            return
        self._any[source].append(target)
        if is_smooth and not (source.type.is_integer or target.type.is_integer):
            self._smooth[source].append(target)

    def _add(self, statement: ir.Statement, used: Container[Value]) -> None:
        match statement:
            case ir.Operation(name, operands, result) if name in REFUSED:
                self._link(operands[0], result, False)
                self._dangers.append((operands, result, Refusal(REFUSED[name], statement.span)))
            case ir.Operation(name, operands, result) if operands[-1].type.is_float:
                for place in sloped_places(statement):
                    self._link(operands[place], result)
            case ir.Operation(name, operands, result) if name != "address":
                for operand in operands:
                    self._link(operand, result)
            case ir.Load(address, (result,)):
                self._link(address.base, result)
            case ir.Store(address, (value,)):
                self._link(value, address.base)
            case ir.Atomic():
                self._add_atomic(statement, statement.result in used)
            case ir.Warp(_, operands, results) if is_shuffle(statement):
                self._link(operands[1], results[0])
            case ir.Instruction(name, (memory,)) if name == REINTERPRET:
                message = "this views floats as another type, as a bitcast does, and bits have no gradient"
                self._dangers.append(([memory], memory, Refusal(message, statement.span, "copy it instead")))
            case ir.Instruction() if is_rule(statement):
                _, inputs, rule = rule_parts(statement)
                pairs = zip if rule is same_slopes else itertools.product
                for value, result in pairs(inputs, statement.results):
                    self._link(value, result)

    def _add_atomic(self, atomic: ir.Atomic, is_used: bool) -> None:
        memory, operand, adds = atomic.address.base, atomic.operands[-1], atomic.name == "add"
        self._link(operand, memory, adds)
        self._link(memory, atomic.result, False)
        if operand.type.is_float and not adds:
            message = (
                f"`cuda.atomic.{atomic.name}` has no gradient; of the atomics, only `add` and `sub` have"
            )
            self._dangers.append(([memory, operand], memory, Refusal(message, atomic.span)))
        elif operand.type.is_float and is_used:
            message = "the float that an atomic returns has no gradient, as it depends on the threads' order"
            self._dangers.append(([memory], atomic.result, Refusal(message, atomic.span)))
