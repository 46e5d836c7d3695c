"""Turns each choice among pointers into a choice among numbers, so that every access names its memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lanewise._analysis.pointers import roots
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import zeros
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.slopes import REINTERPRET
from lanewise._types.scalars import int32, int64, pointer


def tag_pointers(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    found = roots(function)
    choices = {value: among for value, among in found.items() if among != {value}}
    return _Tagger(function, choices).run() if choices else function


class _Tagger(Rewriter):
    def __init__(self, function: ir.Function, choices: Mapping[Value, frozenset[Value]]) -> None:
        super().__init__(function)
        given = (*function.parameters, *(each.pointer for each in function.allocations))
        self.tags = {each: Constant(int32, tag) for tag, each in enumerate(given) if each.type is pointer}
        self.choices = {
            value: [each for each in self.tags if each in among] for value, among in choices.items()
        }

    def value(self, old: Value) -> Value:
        if old.type is pointer and old not in self.choices:
            return self.tags.get(old, Constant(int32, 0))  # a constant pointer is never used
        return super().value(old)

    def renewed(self, old: Sequence[Value]) -> Values:
        self.bind(old, new := [Value(int32 if each.type is pointer else each.type) for each in old])
        return tuple(new)

    def address(self, old: ir.Address) -> ir.Address:
        return replace(old, offset=self.value(old.offset))

    def operation(self, old: ir.Operation) -> Value:
        if old.result.type is pointer:
            return self.apply(old.name, self.mapped(old.operands), int32)
        return super().operation(old)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Instruction) and old.name == REINTERPRET:
            for root in self.choices.get(old.operands[0], old.operands):
                self.emit(replace(old, operands=(root,)))
        elif isinstance(old, ir.Operation) and old.name == "address":
            self._for_each(old, old.operands[0], lambda root: [self.apply("address", (root,), int64)])
        elif isinstance(old, ir.Load | ir.Store | ir.Atomic):
            self._for_each(old, old.address.base, partial(self._access, old))
        else:
            return super().statement(old)
        return None

    def _access(self, old: ir.Load | ir.Store | ir.Atomic, root: Value) -> Values:
        super().statement(replace(old, address=replace(old.address, base=root)))
        return self.mapped(walk.results(old))

    def _for_each(self, old: ir.Statement, base: Value, emit: Callable[[Value], Sequence[Value]]) -> None:
        def among(first: Value, *others: Value) -> Sequence[Value]:
            if not others:
                return emit(first)
            is_first = self.op("eq", self.value(base), self.tags[first])
            return self.branch(is_first, partial(emit, first), partial(among, *others))

        candidates = self.choices.get(base, [base] * (base in self.tags))
        self.bind(walk.results(old), among(*candidates) if candidates else zeros(walk.results(old)))
