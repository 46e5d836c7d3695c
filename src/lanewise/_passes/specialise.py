"""Build in what is known about one variant's launches."""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import constant
from lanewise._ir.rewrite import Rewriter
from lanewise._passes.simplify import Simplifier
from lanewise._types.scalars import int64


def specialise(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Replace the parameters that are known by constants, and simplify. The parameter list stays."""
    simplifier = _Specialiser(function, assumptions.block)
    for position, value in assumptions.constants:
        parameter = function.parameters[position]
        simplifier.values[parameter] = constant(parameter.type, value)
    return simplifier.run()


class _Specialiser(Simplifier):
    def __init__(self, function: ir.Function, block_shape: tuple[int, int, int] | None) -> None:
        super().__init__(function)
        self.block_shape = block_shape

    def query(self, quantity: ir.Quantity, axis: int = 0) -> ir.Value:
        if self.block_shape and quantity == "block_size":
            return ir.Constant(int64, self.block_shape[axis])
        return super().query(quantity, axis)


def with_stack(function: ir.Function, room: int) -> ir.Function:
    """Give each thread another amount of room for recursive calls."""
    allocations = (
        replace(each, size=room, stack_bytes=room) if each.stack_bytes else each
        for each in function.allocations
    )
    return replace(function, allocations=tuple(allocations))


def fix_stack_size(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return _StackSize(function).run() if function.stack_bytes else function


class _StackSize(Rewriter):
    def query(self, quantity: ir.Quantity, axis: int = 0) -> ir.Value:
        if quantity == "stack_bytes":
            return ir.Constant(int64, self.function.stack_bytes)
        return super().query(quantity, axis)


def drop_bounds_checks(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return _Unchecked(function).run()


def drop_checker_notes(function: ir.Function) -> ir.Function:
    """Make a kernel that was translated for checking mode fit for any other use."""
    return _WithoutNotes(function).run()


class _WithoutNotes(Rewriter):
    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        return None if isinstance(old, ir.Instruction) else super().statement(old)


class _Unchecked(Rewriter):
    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        return None if isinstance(old, ir.Check) and old.bounds else super().statement(old)
