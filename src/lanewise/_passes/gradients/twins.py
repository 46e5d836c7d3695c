"""Finds the part of a derivative that is a limit at a tie, as in `U diag(f(s)) V.T` with equal values in `s`.

Near a tie, `U` and `V` turn by a slope over the gap. The result moves by that times `f(s[i]) - f(s[j])`.
At the tie this is 0 / 0. So a decomposition also gives *twins*: its values moved a little apart, and vectors
whose only slopes are those turns. Whatever is computed from the decomposition is computed from the twins too,
along the same path. Where a float goes to memory, the slope of its twin is added to its own.
"""

from __future__ import annotations

from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import fresh
from lanewise._ir.nodes import Value, Values
from lanewise._ir.slopes import is_rule, marked, rule_parts, same_slopes, stopped, with_twins
from lanewise._ir.terms import Term
from lanewise._passes.gradients.flatten import is_pure
from lanewise._passes.gradients.forward import ForwardMode
from lanewise._passes.gradients.partials import sloped_places


def follow_twins(body: ir.Block) -> ir.Block:
    marks = [each for each in walk.statements(body) if is_rule(each)]
    starts = [value for each in marks if rule_parts(each)[2] is with_twins for value in each.results]
    if not starts:
        return body
    needs = walk.sources(body)
    for each in walk.statements(body):
        if isinstance(each, ir.Operation):
            needs[each.result] = [each.operands[place] for place in sloped_places(each)]
    for mark in marks:
        needs |= {result: list(rule_parts(mark)[1]) for result in mark.results}
    twins, results = _Twins(walk.closure(starts, walk.inverted(needs)), {}, 1), walk.operands(body.end)
    body = twins.differentiated(body, fresh(results))
    if results:
        with twins.into(body):
            body.end = ir.Yield(tuple(map(twins.joined, results)))
    return body


def _both_slopes(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> list[Term]:
    return [slopes[0] + slopes[1]]


class _Twins(ForwardMode):
    """Carries a twin where forward mode carries a slope."""

    def dense(self, value: Value) -> Values:
        return (self.slopes.get(value, [None])[0] or stopped(self, value),)

    def joined(self, value: Value) -> Value:
        return (
            marked(self, [value], [value, *self.dense(value)], _both_slopes)[0]
            if value in self.active
            else value
        )

    def _twins(self, values: Values) -> Values:
        return tuple(self.dense(each)[0] for each in values)

    def follow(self, old: ir.Statement) -> None:
        if is_rule(old) and rule_parts(old)[2] is with_twins:
            outputs, inputs, _ = rule_parts(old)
            joined = tuple(map(self.joined, outputs))
            self.emit(replace(old, operands=(*outputs, *joined), details=(same_slopes,)))
            self.slopes |= {
                result: [twin] for result, twin in zip(old.results, inputs[len(outputs) :], strict=True)
            }
        elif isinstance(old, ir.Store):
            self.emit(replace(old, values=tuple(map(self.joined, old.values))))
        elif isinstance(old, ir.Atomic | ir.Warp):
            self.emit(replace(old, operands=tuple(map(self.joined, old.operands))))
        else:
            self.emit(old)
        if not (is_pure(old) and (first := walk.results(old)[0]) in self.active and first not in self.slopes):
            return
        if isinstance(old, ir.Operation):
            self.slopes[first] = [self._again(old)]
        elif is_rule(old):
            outputs, inputs, rule = rule_parts(old)
            twins = marked(self, self._twins(outputs), self._twins(inputs), rule)
            self.slopes |= {result: [twin] for result, twin in zip(old.results, twins, strict=True)}

    def _again(self, old: ir.Operation) -> Value:
        """Apply an operation to twins. Any choice is the one that the real values have made."""
        twins = self._twins(old.operands)
        if old.name in ("min", "max"):
            return self.op("select", self.op("eq", old.result, old.operands[0]), *twins)
        if old.name == "abs":
            return self.op("select", self.op("lt", old.operands[0], 0), self.op("neg", *twins), *twins)
        return self.apply(old.name, twins, old.result.type)
