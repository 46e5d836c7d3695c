"""Remove the checks, branches, wrap-arounds and casts that the ranges of integers make needless."""

from __future__ import annotations

from lanewise._analysis.ranges import Ranges
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._passes.simplify import Simplifier
from lanewise._types.scalars import boolean, integer_type


def use_ranges(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return _RangeFolder(function, Ranges(function, assumptions)).run()


class _RangeFolder(Simplifier):
    def __init__(self, function: ir.Function, ranges: Ranges) -> None:
        super().__init__(function)
        self.ranges = ranges
        self.uncast: dict[Value, Value] = {}  # from an old cast that kept its value, to the old operand

    def condition(self, statement: ir.If | ir.Check) -> Value:
        ((low, high),) = self.ranges.seen[statement]
        return constant(boolean, low) if low == high else super().condition(statement)

    def operation(self, old: ir.Operation) -> Value:
        seen, type = self.ranges.seen.get(old), old.result.type
        if seen is None:
            return super().operation(old)
        low, high = self.ranges.of(old.result)
        if low == high:
            return constant(type, low)
        first, last = seen[0], seen[-1]
        operands = self.mapped(old.operands)
        match old.name:
            case "cast":
                source = self.uncast.get(old.operands[0], old.operands[0])
                if type.is_integer and first.fits(type):
                    self.uncast[old.result] = source
                return self.cast(self.value(source), type)
            case "wrap_index" | "abs" if first.low >= 0:
                return operands[0]
            case "select" if first.low == first.high:
                return operands[1 if first.low else 2]
            case "min" | "max" if first.high <= last.low:
                return operands[old.name == "max"]
            case "min" | "max" if last.high <= first.low:
                return operands[old.name == "min"]
            case "floordiv" | "mod" if type.signed and first.low >= 0 and last.low >= 0:
                unsigned = integer_type(type.bitwidth, signed=False)  # needs no correction of the sign
                return self.cast(self.op(old.name, *(self.cast(each, unsigned) for each in operands)), type)
        return super().operation(old)
