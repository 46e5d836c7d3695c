"""Lets a kernel go past its arrays unharmed: there a load gives zero, and a store does nothing.

A GPU mostly has other memory there. An index that passes the end of a row still reaches the next row.
"""

from __future__ import annotations

from functools import partial

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import zeros
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.terms import Term
from lanewise._passes.inline import inline_calls
from lanewise._passes.pointer_tags import tag_pointers
from lanewise._passes.specialise import drop_bounds_checks
from lanewise._types.scalars import int64


def confine_accesses(function: ir.Function) -> ir.Function:
    for step in (drop_bounds_checks, inline_calls, tag_pointers):
        function = step(function, Assumptions())
    return _Confiner(function).run()


class _Confiner(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.spans: dict[Value, tuple[Term, Term]] = {}  # the lowest offset, and that after the highest byte

    def inline(self, old: ir.Block, start: int = 0) -> ir.Terminator:
        if old is self.function.body:
            self._measure()
        return super().inline(old, start)

    def _measure(self) -> None:
        zero, parameters = (
            Term(self, Constant(int64, 0)),
            [Term(self, each) for each in self.function.parameters],
        )
        for array in self.function.arrays:
            low, high = zero, zero + array.itemsize
            for extent, stride in zip(array.shape, array.strides, strict=True):
                reach = (parameters[extent] - 1) * parameters[stride]
                low, high = low + reach.apply("min", 0), high + reach.apply("max", 0)
            for extent in array.shape:
                high = parameters[extent].equals(0).choose(low, high)
            self.spans[parameters[array.pointer].value] = low, high
        for each in self.function.allocations:
            if not each.stack_bytes:
                size = Term(self, self.query("shared_bytes")) if each.size is None else zero + each.size
                self.spans[each.pointer] = zero, size

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not (isinstance(old, ir.Load | ir.Store | ir.Atomic) and old.address.base in self.spans):
            return super().statement(old)
        (low, high), moved, results = self.spans[old.address.base], walk.moved(old), walk.results(old)
        first = Term(self, self.value(old.address.offset)) + old.address.displacement
        is_inside = (low <= first) & (first <= high - len(moved) * moved[0].type.itemsize)
        self.bind(results, self.branch(is_inside.value, partial(self._plainly, old), partial(zeros, results)))
        return None

    def _plainly(self, old: ir.Statement) -> Values:
        super().statement(old)
        return self.mapped(walk.results(old))
