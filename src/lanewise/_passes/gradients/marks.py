"""Adds and removes what only differentiation understands: the marks of `slopes.py`, and float shuffles."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import TypeGuard

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.slopes import REINTERPRET, is_rule, marked, rule_parts, same_slopes, stopped
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, integer_type, uint16, uint32, uint64


def is_shuffle(statement: ir.Statement) -> TypeGuard[ir.Warp]:
    return isinstance(statement, ir.Warp) and statement.name.startswith("shuffle")


def expose_shuffles(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Shuffle floats as floats. The front end moves their bits, and `simplify` removes the casts."""
    return _FloatShuffles(function).run()


class _FloatShuffles(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.floats: dict[Value, ScalarType] = {}  # the type that each word's bits are taken for
        for each in reversed(list(walk.statements(function.body))):
            match each:
                case ir.Operation("bitcast", (word,), result) if result.type.is_float:
                    self.floats[word] = result.type
                case ir.Operation("cast", (word,), result) if (word.type, result.type) == (uint32, uint16):
                    self.floats |= {word: self.floats[result]} if result in self.floats else {}

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not (is_shuffle(old) and (type := self.floats.get(old.results[0]))):
            return super().statement(old)
        (mask, word, lane), moved = self.mapped(old.operands), Term(self, Value(type))
        number = Term(self, word).cast(integer_type(type.bitwidth, signed=False)).bitcast(type)
        self.emit(replace(old, operands=(mask, number.value, lane), results=(moved.value,)))
        self.bind(old.results, [moved.bits.cast(word.type).value])
        return None


def expand_rules(function: ir.Function) -> ir.Function:
    """Leave only rules that pass slopes on unchanged, or not at all, so that reverse mode needs no others.

    A rule is linear in the slopes. Given the inputs in their place, and constants for the rest, it computes
    something that has the right derivative. Nothing uses the value of that.
    """
    return _Expander(function).run()


class _Expander(Rewriter):
    differentiates = 1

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


def partners(body: ir.Block) -> list[list[ir.Warp]]:
    """Return the groups of warp operations that are alike and lie in different blocks.

    A thread at one of them may meet a thread at another.
    """
    groups = defaultdict[object, dict[ir.Warp, ir.Block]](dict)
    for block in walk.all_blocks(body):
        for each in block.statements:
            if isinstance(each, ir.Warp) and block is not body:
                groups[each.name, *(value.type for value in each.operands)][each] = block
    return [list(group) for group in groups.values() if len(set(group.values())) > 1]
