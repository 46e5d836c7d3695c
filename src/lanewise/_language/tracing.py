"""Learns what the translation of a function depends on among the constants that it is given.

The function gets `Traced` constants, which act as any others do, so it is typed just as if it were inlined.
But each look at one is noted as a `Guard`. Another call can share the translation if its own constants give
every guard the same outcome, since the front end would then take the same steps again.

Exact arithmetic on a traced constant is no look at it. The result is traced too, and can be worked out again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import evaluate
from lanewise._ir.nodes import Constant, Number, Value
from lanewise._types.scalars import ScalarType


class Traced(Constant):
    """An argument, or what the primitive `name` makes of `operands`."""

    __slots__ = ("name", "operands", "plain", "trace")

    def __init__(
        self, trace: Trace, plain: Constant, name: str = "", operands: Sequence[Constant] = ()
    ) -> None:
        self.type, self.trace, self.plain, self.name, self.operands = plain.type, trace, plain, name, operands

    @property
    def value(self) -> Number:  # type: ignore[override]
        self.trace.compare(self, self.plain)
        return self.plain.value

    def __eq__(self, other: object) -> bool:
        if other is self or not isinstance(other, Constant) or other.type is not self.type:
            return other is self
        return self.trace.compare(self, other)

    def __hash__(self) -> int:
        return hash(self.plain)


class Guard(NamedTuple):
    """The translation found that two constants are equal, or that they are not."""

    left: Traced
    right: Constant
    are_equal: bool


TraceEntry: TypeAlias = Traced | Guard


class Trace:
    """What one translation did with its traced constants, in order."""

    def __init__(self) -> None:
        self.steps: list[TraceEntry] = []
        self._results: dict[Hashable, Traced] = {}
        self._guarded: set[Hashable] = set()

    def argument(self, given: Constant) -> Traced:
        """If the caller's constant is traced itself, the caller notes the guards when it replays them."""
        return Traced(self, _plain(given))

    def fold(self, name: str, operands: Sequence[Constant], type: ScalarType) -> Traced:
        operands = [self._own(operand) for operand in operands]
        key = name, type, *map(_identity, operands)
        if key not in self._results:
            number = evaluate(name, [_plain(operand).value for operand in operands], operands[-1].type, type)
            self._results[key] = Traced(self, Constant(type, number), name, operands)
            self.steps.append(self._results[key])
        return self._results[key]

    def compare(self, left: Traced, right: Constant) -> bool:
        right = self._own(right)
        are_equal = left.plain == _plain(right)
        if (key := (id(left), _identity(right))) not in self._guarded:
            self._guarded.add(key)
            self.steps.append(Guard(left, right, are_equal))
        return are_equal

    def steps_for(self, results: Iterable[Value]) -> list[TraceEntry]:
        """Return the guards, and only the arithmetic that they or `results` need."""
        needed, kept = set(map(id, results)), []
        for step in reversed(self.steps):
            if isinstance(step, Guard) or id(step) in needed:
                needed.update(map(id, (step.left, step.right) if isinstance(step, Guard) else step.operands))
                kept.append(step)
        return kept[::-1]

    def _own(self, constant: Constant) -> Constant:
        return fixed(constant) if isinstance(constant, Traced) and constant.trace is not self else constant


def replay(build: Builder, steps: Iterable[TraceEntry], values: dict[int, Value]) -> bool:
    """Take the steps again, and return whether every guard holds.

    `values` has what stands for each traced argument, by its `id`, and gains the results of the arithmetic.
    """
    for step in steps:
        if isinstance(step, Traced):
            operands = tuple(values.get(id(operand), operand) for operand in step.operands)
            values[id(step)] = build.apply(step.name, operands, step.type)
        elif (values[id(step.left)] == values.get(id(step.right), step.right)) != step.are_equal:
            return False
    return True


def fixed(constant: Constant) -> Constant:
    """Return a constant that is not traced, which makes the translation depend on its value."""
    return Constant(constant.type, constant.value)


def _plain(constant: Constant) -> Constant:
    return constant.plain if isinstance(constant, Traced) else constant


def _identity(constant: Constant) -> Hashable:
    """Return a key that, unlike a traced constant, can be compared without leaving a guard."""
    return id(constant) if isinstance(constant, Traced) else constant
