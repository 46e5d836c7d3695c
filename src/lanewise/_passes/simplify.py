"""Fold what is constant or known, and turn small branches into selects."""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.primitives import LIBRARY
from lanewise._limits import LIMITS
from lanewise._passes.algebra import Algebra

_SLOW = frozenset({"div", "sqrt", "floordiv", "mod", *LIBRARY})


def simplify(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return Simplifier(function).run()


class Simplifier(Algebra):
    def condition(self, statement: ir.If | ir.Check) -> Value:
        """Return the new condition of a statement, as a constant if its outcome is known here."""
        condition = self.value(statement.condition)
        return self.known.get(condition) or condition

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not isinstance(old, ir.Check):
            return super().statement(old)
        condition = self.condition(old)
        if condition == TRUE:
            return None
        self.copy_check(old, condition)
        if condition == FALSE:
            return ir.Exit()
        self.known[condition] = TRUE
        return None

    def conditional(self, old: ir.If) -> ir.Terminator | None:
        condition = self.condition(old)
        if isinstance(condition, Constant):
            return self.carry_on(
                self.inline(old.then_block if condition.value else old.else_block), old.results
            )
        arms = self.arm(old.then_block, condition, TRUE), self.arm(old.else_block, condition, FALSE)
        ends = [arm.end for arm in arms if isinstance(arm.end, ir.Yield)]
        if len(ends) == 2 and _cheap(arms[0].statements + arms[1].statements):
            self.block.statements += arms[0].statements + arms[1].statements
            self.span = old.span
            pairs = zip(ends[0].values, ends[1].values, strict=True)
            self.bind(old.results, [self.op("select", condition, *pair) for pair in pairs])
            return None
        if len(ends) == 1:  # the arm that goes on can follow the branch, where more code sees what it knows
            going = next(arm for arm in arms if arm.end is ends[0])
            then_block, else_block = (ir.Block([], ir.Yield()) if arm is going else arm for arm in arms)
            self.emit(ir.If(condition, then_block, else_block, (), old.span))
            self.known[condition] = TRUE if going is arms[0] else FALSE
            self.block.statements += going.statements
            return self.carry_on(going.end, old.results)
        end = self.close_conditional(old, condition, *arms)
        self._forward(old.results, [each.values for each in ends])
        return end

    def arm(self, old: ir.Block, condition: Value, outcome: Value) -> ir.Block:
        with self.known.scope():
            self.known[condition] = outcome
            return self.nested(old)

    def close_scope(self, label: ir.Label, body: ir.Block, results: Values) -> ir.Terminator | None:
        end = super().close_scope(label, body, results)
        if isinstance(body.end, ir.Yield):
            self._forward(results, [*self.breaks[label], body.end.values], constants_only=True)
        return end

    def _forward(self, results: Values, edges: list[Values], constants_only: bool = False) -> None:
        """Let each old result stand for the value that every edge gives it, if they agree."""
        if len(edges) < 2:
            return
        for result, (first, *others) in zip(results, zip(*edges, strict=True), strict=True):
            if all(other == first for other in others) and (
                isinstance(first, Constant) or not constants_only
            ):
                self.values[result] = first

    def loop(self, old: ir.Loop) -> ir.Terminator | None:
        """Carry only the values that change."""
        if not isinstance(old.body.end, ir.Yield):
            self.bind(old.carried, self.mapped(old.initial))
            return self.statement(ir.Scope(old.label, old.body, old.results, old.span))
        initial, carried, following = [], [], []
        for first, value, then in zip(old.initial, old.carried, old.body.end.values, strict=True):
            if then in (value, first):
                self.values[value] = self.value(first)
            else:
                initial.append(first)
                carried.append(value)
                following.append(then)
        body = ir.Block(old.body.statements, ir.Yield(tuple(following)))
        return super().loop(replace(old, initial=tuple(initial), carried=tuple(carried), body=body))


def _cheap(statements: list[ir.Statement]) -> bool:
    return len(statements) <= LIMITS.speculated_operations and all(
        isinstance(statement, ir.Query)
        or (isinstance(statement, ir.Operation) and statement.name not in _SLOW)
        for statement in statements
    )
