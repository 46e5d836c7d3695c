"""Adds and removes what only differentiation understands: the marks of `slopes.py`, and float shuffles."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeGuard

from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.slopes import REINTERPRET, is_rule, marked, rule_parts, same_slopes, stopped
from lanewise._ir.terms import Term
from lanewise._types.scalars import uint16, uint32, uint64


def is_shuffle(statement: ir.Statement) -> TypeGuard[ir.Warp]:
    return isinstance(statement, ir.Warp) and statement.name.startswith("shuffle")


def expose_shuffles(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Shuffle floats as floats. The front end moves their bits, and `simplify` removes the casts."""
    return _FloatShuffles(function).run()


class _FloatShuffles(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.floats: dict[Value, Value] = {}  # by the word that holds their bits

    def operation(self, old: ir.Operation) -> Value:
        source = old.operands[0]
        if old.name == "bitcast" and source.type.is_float:
            self.floats[old.result] = source
        elif (
            old.name == "cast"
            and source in self.floats
            and (source.type, old.result.type) == (uint16, uint32)
        ):
            self.floats[old.result] = self.floats[source]
        return super().operation(old)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not (is_shuffle(old) and (number := self.floats.get(old.operands[1]))):
            return super().statement(old)
        (mask, _, lane), moved = self.mapped(old.operands), Term(self, Value(number.type))
        self.emit(replace(old, operands=(mask, self.value(number), lane), results=(moved.value,)))
        self.bind(old.results, [moved.bits.cast(old.results[0].type).value])
        return None


def expand_rules(function: ir.Function) -> ir.Function:
    """Leave only rules that pass slopes on unchanged, or not at all, so that reverse mode needs no others.

    A rule is linear in the slopes. Given the inputs in their place, and constants for the rest, it computes
    something that has the right derivative. Nothing uses the value of that.
    """
    return _Expander(function).run()


class _Expander(Rewriter):
    differentiates = True

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not is_rule(old):
            return super().statement(old)
        computed, given, rule = rule_parts(old)
        outputs, inputs = self.mapped(computed), self.mapped(given)
        self.fuse = False
        fixed = ([Term(self, stopped(self, each)) for each in values] for values in (outputs, inputs))
        carriers = rule(next(fixed), next(fixed), [Term(self, each) for each in inputs])
        self.bind(old.results, marked(self, outputs, [each.value for each in carriers], same_slopes))
        return None


def erase_marks(function: ir.Function) -> ir.Function:
    """Make a function fit for the back ends."""
    return Eraser(function).run()


class Eraser(Rewriter):
    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if is_rule(old):
            self.bind(old.results, self.mapped(rule_parts(old)[0]))
        elif is_shuffle(old) and old.results[0].type.is_float:
            mask, number, lane = self.mapped(old.operands)
            bits = Term(self, number).bits
            word = bits.cast(uint64 if bits.type is uint64 else uint32)
            moved = Term(self, Value(word.type))
            self.emit(replace(old, operands=(mask, word.value, lane), results=(moved.value,)))
            self.bind(old.results, [moved.cast(bits.type).bitcast(number.type).value])
        elif not (isinstance(old, ir.Instruction) and old.name == REINTERPRET):
            return super().statement(old)
        return None
