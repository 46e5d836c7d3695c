"""The families of component-wise functions: which bases each takes, and which base it gives.

Each family turns a function of single components into a function of `Operands`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from lanewise._builtins.items import Item, Scalar, Vector
from lanewise._builtins.registry import DECLINED, Pattern, rule
from lanewise._builtins.vectors.arithmetic import Compute, compare
from lanewise._builtins.vectors.operands import OPERAND, Operands, as_float, cast_all, fits, literal_value
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Values
from lanewise._types.scalars import ScalarType, boolean, float64, int8

Family: TypeAlias = Callable[[Compute, Operands], Values]


@dataclass(frozen=True)
class Componentwise:
    """An operator or function. Calling it applies it, which makes it a rule."""

    name: str
    arity: int
    family: Family
    compute: Compute

    def __call__(self, build: Builder, /, *items: Item) -> Item:
        if len(items) != self.arity:
            return DECLINED
        operands = Operands(build, self.name, items)
        return operands.packed(self.family(self.compute, operands))


def declare(key: Hashable, function: Callable[..., Item], arity: int, pattern: Pattern = Vector) -> None:
    """Make `function` the rule for `key` whenever one of the first `arity` arguments matches `pattern`."""
    for place in range(arity):
        rule(key, *[OPERAND] * place, pattern)(function)


def mapped(compute: Compute, operands: Operands, base: ScalarType) -> Values:
    return tuple(map(partial(compute, operands.build), *operands.converted(base)))


def any_base(compute: Compute, operands: Operands) -> Values:
    return mapped(compute, operands, operands.common_base())


def numbers(compute: Compute, operands: Operands) -> Values:
    return mapped(compute, operands, operands.number_base())


def floats(compute: Compute, operands: Operands) -> Values:
    return mapped(compute, operands, as_float(operands.number_base()))


def quotients(compute: Compute, operands: Operands) -> Values:
    """As `floats`, but an integer literal that is too large for the base keeps its value."""
    base = as_float(operands.number_base())
    working = base if all(fits(scalar, base) for scalar in operands.loose) else float64
    return cast_all(operands.build, mapped(compute, operands, working), base)


def bits(compute: Compute, operands: Operands) -> Values:
    return mapped(compute, operands, _bit_base(operands))


def integers(compute: Compute, operands: Operands) -> Values:
    """As `bits`, but a mask counts as int8, as it does in NumPy."""
    base = _bit_base(operands)
    return mapped(compute, operands, int8 if base is boolean else base)


def truths(compute: Compute, operands: Operands) -> Values:
    build = operands.build
    return tuple(map(partial(compute, build), *(cast_all(build, part, boolean) for part in operands.values)))


def comparisons(compute: Compute, operands: Operands) -> Values:
    """A scalar takes the base of a float vector. Everything else is compared by its exact value."""
    build, columns = operands.build, []
    base = operands.bases[0]
    for part, values in zip(operands.parts, operands.values, strict=True):
        if isinstance(part, tuple):
            values = tuple(
                build.cast(scalar.value, base) if _takes_base(scalar, base) else scalar.value
                for scalar in part
            )
        columns.append(values)
    return tuple(map(partial(compute, build), *columns))


def comparing(name: str, swapped: bool = False) -> Compute:
    if swapped:
        return lambda build, left, right: compare(name, build, right, left)
    return partial(compare, name)


def _takes_base(scalar: Scalar, base: ScalarType) -> bool:
    exact = isinstance(literal_value(scalar), int)  # narrowing it changes no answer, and saves time
    return (base.is_float or exact) and fits(scalar, base)


def _bit_base(operands: Operands) -> ScalarType:
    base = operands.common_base()
    if base.is_float:
        raise operands.error(
            "it takes integers and masks",
            "put comparisons in parentheses, as in `(a < b) & (c < d)`; `vec.bitcast` gives a float's bits",
        )
    return base
