"""Marks that tell differentiation more than the operations do, made if a builder `differentiates`.

Each is an `Instruction`, and none is left by the time a back end sees the function:

    rule         (outputs, inputs) -> the same outputs. Their slopes follow from those of the inputs by the
                 `SlopeRule` in its details, however the outputs were computed
    reinterpret  (pointer) says that some of this memory is used as scalars of another type
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeGuard, cast

from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder, fresh
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.terms import Term

RULE, REINTERPRET = "rule", "reinterpret"
# Takes the outputs, the inputs and the inputs' slopes, and gives the outputs' slopes. It must be linear in
# the slopes, with no branch on them, since reverse mode transposes the code that it emits.
SlopeRule: TypeAlias = Callable[[list[Term], list[Term], list[Term]], Sequence[Term]]


def ruled(build: Builder, outputs: Sequence[Value], inputs: Sequence[Value], rule: SlopeRule) -> Values:
    """Return floats that equal `outputs`, and have the derivative of `rule`."""
    if not build.differentiates or all(isinstance(each, Constant) for each in (*outputs, *inputs)):
        return tuple(outputs)
    return marked(build, outputs, inputs, rule)


def stopped(build: Builder, value: Value) -> Value:
    """Return a value that equals this one, and counts as a constant."""
    return ruled(build, [value], [], constant_slopes)[0] if value.type.is_float else value


def marked(build: Builder, outputs: Sequence[Value], inputs: Sequence[Value], rule: SlopeRule) -> Values:
    """The mark goes past `emit`, so that it does not count towards the size that decides about inlining."""
    results = fresh(outputs)
    build.block.statements.append(ir.Instruction(RULE, (*outputs, *inputs), results, build.span, (rule,)))
    return results


def is_rule(statement: ir.Statement) -> TypeGuard[ir.Instruction]:
    return isinstance(statement, ir.Instruction) and statement.name == RULE


def rule_parts(mark: ir.Instruction) -> tuple[Values, Values, SlopeRule]:
    """Return the outputs as they were computed, the inputs and the rule."""
    count = len(mark.results)
    return mark.operands[:count], mark.operands[count:], cast(SlopeRule, mark.details[0])


def same_slopes(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> Sequence[Term]:
    return slopes


def with_twins(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> Sequence[Term]:
    """The inputs are the outputs, then a *twin* of each. `_passes/gradients/twins.py` explains those."""
    return slopes[: len(outputs)]


def constant_slopes(outputs: list[Term], inputs: list[Term], slopes: list[Term]) -> Sequence[Term]:
    return [output.like(0) for output in outputs]


def reciprocal_or_zero(size: Term) -> Term:
    return size.equals(0).choose(0, 1 / size)
