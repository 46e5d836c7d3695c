"""Unroll the short loops whose trips can be counted while compiling."""

from __future__ import annotations

from collections.abc import Callable

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import evaluate
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._passes.simplify import Simplifier


def unroll_loops(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return Unroller(function).run()


class Unroller(Simplifier):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.locals = {each.pointer for each in function.allocations if each.space == "local"}
        self.spent = 0

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        trips = _count_trips(old, self.value)
        if trips is None or not self._affordable(old, trips):
            return super().loop(old)
        label, state = self.relabelled(old.label), self.mapped(old.initial)
        with self.known.scope(), self.into(ir.Block()) as body:
            for _ in range(trips + 1):
                self.bind(old.carried, state)
                body.end = self.inline(old.body)
                if not isinstance(body.end, ir.Yield):
                    break
                state = body.end.values
        assert not isinstance(body.end, ir.Yield)
        return self.close_scope(label, body, old.results)

    def most_statements(self, loop: ir.Loop) -> int:
        """Return how long a loop may become."""
        inside = list(walk.statements(loop.body))
        if any(isinstance(statement, ir.Barrier | ir.BlockCount) for statement in inside):
            return 0  # each copy would be another barrier
        uses_local = any(
            isinstance(statement, ir.Load | ir.Store) and statement.address.base in self.locals
            for statement in inside
        )
        return LIMITS.unrolled_size_with_local_array if uses_local else LIMITS.unrolled_size

    def _affordable(self, loop: ir.Loop, trips: int) -> bool:
        most = self.most_statements(loop)
        if not most or trips * _weight(loop.body) > min(most, LIMITS.unrolled_total - self.spent):
            return False
        self.spent += trips * sum(1 for _ in walk.statements(loop.body))
        return True


def _weight(block: ir.Block) -> int:
    """Estimate the number of statements once the loops inside are unrolled too."""
    total = len(block.statements)
    for statement in block.statements:
        copies = 1
        if isinstance(statement, ir.Loop):
            copies = _count_trips(statement, lambda value: value) or 4
        total += copies * sum(map(_weight, walk.blocks(statement)))
    return total


def _count_trips(loop: ir.Loop, outer: Callable[[Value], Value]) -> int | None:
    """Run the loop on its constant values alone, and return the most whole trips that it can make."""
    if not isinstance(loop.body.end, ir.Yield):
        return None
    inner = {*loop.carried, *(value for each in loop.body.statements for value in walk.results(each))}
    known: dict[Value, Value] = {}

    def look_up(value: Value) -> Value:
        return known.get(value, value) if value in inner else outer(value)

    state = [outer(value) for value in loop.initial]
    for trips in range(LIMITS.unrolled_trips + 1):
        known, decided = dict(zip(loop.carried, state, strict=True)), False
        for statement in loop.body.statements:
            if isinstance(statement, ir.Operation):
                operands = [look_up(operand) for operand in statement.operands]
                numbers = [operand.value for operand in operands if isinstance(operand, Constant)]
                if len(numbers) == len(operands):
                    type = statement.result.type
                    number = evaluate(statement.name, numbers, operands[-1].type, type)
                    known[statement.result] = Constant(type, number)
            elif isinstance(statement, ir.If) and isinstance(test := look_up(statement.condition), Constant):
                decided = True
                if not isinstance(
                    (statement.then_block if test.value else statement.else_block).end, ir.Yield
                ):
                    return trips
        if not decided:
            return None
        state = [look_up(value) for value in loop.body.end.values]
    return None
