"""The families of component-wise functions: which bases each takes, and which base it gives.

Each family turns a function of single components into a function of `Operands`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from lanewise._builtins.vectors.arithmetic import Compute, compare
from lanewise._builtins.vectors.exact import ExactFunction
from lanewise._builtins.vectors.operands import (
    OPERAND,
    SHAPED,
    Operands,
    as_float,
    cast_all,
    fits,
    literal_value,
    outgrows,
)
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value, Values
from lanewise._language.items import Item, Scalar
from lanewise._language.registry import DECLINED, rule
from lanewise._types.scalars import ScalarType, boolean, float32, float64, int8, int64

Family: TypeAlias = Callable[[Compute, Operands], Values]


@dataclass(eq=False, repr=False)
class Componentwise:
    """The rule for an operator or a function that applies `compute` to each component."""

    name: str
    arity: int
    family: Family
    compute: Compute

    def __call__(self, build: Builder, /, *items: Item) -> Item:
        if len(items) != self.arity:
            return DECLINED
        operands = Operands(build, self.name, items)
        return operands.packed(self.family(self.compute, operands))


def declare(key: Hashable, function: Callable[..., Item], arity: int) -> None:
    """Make `function` the rule for `key` whenever one of the first `arity` arguments has components."""
    for place in range(arity):
        rule(key, *[OPERAND] * place, SHAPED)(function)


def mapped(compute: Compute, operands: Operands, base: ScalarType, wider: ScalarType = float32) -> Values:
    """Apply `compute` in `base`. An integer scalar that does not fit keeps its value where that matters."""
    if isinstance(compute, ExactFunction) and not base.is_float:
        return compute.mapped(operands, base)
    operands.require_fit(base)
    return _rounded_last(compute, operands, base, wider)


def _rounded_last(compute: Compute, operands: Operands, base: ScalarType, wider: ScalarType) -> Values:
    build = operands.build
    results = map(partial(compute, build), *operands.working(base, wider))
    return tuple(build.cast(result, base) if result.type is wider else result for result in results)


def any_base(compute: Compute, operands: Operands) -> Values:
    return mapped(compute, operands, operands.common_base())


def numbers(compute: Compute, operands: Operands) -> Values:
    return mapped(compute, operands, operands.number_base())


def floats(compute: Compute, operands: Operands, wider: ScalarType = float32) -> Values:
    return mapped(compute, operands, as_float(operands.number_base()), wider)


def doubles(compute: Compute, operands: Operands) -> Values:
    """As `floats`, but the result is float64."""
    build, columns = operands.build, operands.working(as_float(operands.number_base()), float64)
    return tuple(map(partial(compute, build), *(cast_all(build, part, float64) for part in columns)))


def neighbours(compute: Compute, operands: Operands) -> Values:
    """As `floats`, for a function such as `nextafter`, which must be worked out in the base itself."""
    columns = operands.converted(as_float(operands.number_base()))
    return tuple(map(partial(compute, operands.build), *columns))


def quotients(compute: Compute, operands: Operands) -> Values:
    """As `floats`, but an integer literal may be too large for the base."""
    return _rounded_last(compute, operands, as_float(operands.number_base()), float32)


def bits(compute: Compute, operands: Operands) -> Values:
    base = _bit_base(operands)
    if base is boolean and any(scalar.type is not boolean for scalar in operands.loose):
        operands.require_fit(base)  # a bool is not the low bit of an integer, so only the result becomes one
        return cast_all(operands.build, mapped(compute, operands, int64), base)
    return mapped(compute, operands, base)


def integers(compute: Compute, operands: Operands) -> Values:
    """As `bits`, but a mask counts as int8, as it does in NumPy."""
    base = _bit_base(operands)
    return mapped(compute, operands, int8 if base is boolean else base)


def truths(compute: Compute, operands: Operands) -> Values:
    build = operands.build
    return tuple(map(partial(compute, build), *(cast_all(build, part, boolean) for part in operands.values)))


def comparisons(compute: Compute, operands: Operands) -> Values:
    """A scalar rounds to the base of a float vector as in arithmetic. The rest compare by exact value."""
    build, base = operands.build, operands.bases[0]
    columns = [
        tuple(_comparable(build, scalar, base) for scalar in part) if isinstance(part, tuple) else values
        for part, values in zip(operands.parts, operands.values, strict=True)
    ]
    return tuple(map(partial(compute, build), *columns))


def comparing(name: str, swapped: bool = False) -> Compute:
    if swapped:
        return lambda build, left, right: compare(name, build, right, left)
    return partial(compare, name)


def _comparable(build: Builder, scalar: Scalar, base: ScalarType) -> Value:
    if base.is_float:
        return build.cast(scalar.value, float32 if outgrows(scalar.value, base) else base)
    if isinstance(literal_value(scalar), int) and fits(scalar, base):
        return build.cast(scalar.value, base)  # narrowing it changes no answer, and saves time
    return scalar.value


def _bit_base(operands: Operands) -> ScalarType:
    base = operands.common_base()
    if base.is_float:
        raise operands.error(
            "it takes integers and masks",
            "put comparisons in parentheses, as in `(a < b) & (c < d)`; `vec.bitcast` gives a float's bits",
        )
    return base
