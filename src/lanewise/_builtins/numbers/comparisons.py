"""Comparisons and truth of real scalars, and `min` and `max`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from lanewise._builtins.numbers.arithmetic import both
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Value
from lanewise._language.items import Item, Scalar, Tuple
from lanewise._language.promotion import arithmetic_type, join_scalars
from lanewise._language.registry import DECLINED, call, rule
from lanewise._language.weak_typing import (
    ARITHMETIC,
    COMPARISON,
    SEARCH,
)
from lanewise._types.scalars import boolean, float32, float64, uint8
from lanewise.errors import TypingError

# The primitive for each operator, and whether it takes the operands the other way round.
RELATIONS: dict[Callable[..., Any], tuple[str, bool]] = {
    operator.eq: ("eq", False),
    operator.ne: ("ne", False),
    operator.lt: ("lt", False),
    operator.le: ("le", False),
    operator.gt: ("lt", True),
    operator.ge: ("le", True),
}


def truth(build: Builder, item: Item) -> Value:
    return call(build, operator.truth, item).leaves()[0]


def all_of(build: Builder, conditions: Iterable[Value]) -> Value:
    return reduce(partial(build.op, "and"), [one for one in conditions if one != TRUE] or [TRUE])


def any_of(build: Builder, conditions: Iterable[Value]) -> Value:
    return reduce(partial(build.op, "or"), [one for one in conditions if one != FALSE] or [FALSE])


def compare(key: Callable[..., Any], build: Builder, left: Scalar, right: Scalar) -> Scalar:
    name, swapped = RELATIONS[key]
    floats = left.type.is_float or right.type.is_float
    type = (arithmetic_type if floats else join_scalars)(left.type, right.type)
    operands = both(build, uint8 if type is boolean and name in ("lt", "le") else type, left, right)
    return Scalar(build.op(name, *(operands[::-1] if swapped else operands)))


for _key in RELATIONS:
    rule(_key, Scalar, Scalar, weak=COMPARISON)(partial(compare, _key))


@rule(operator.truth, Scalar, weak=ARITHMETIC)
def _truth(build: Builder, operand: Scalar) -> Item:
    return Scalar(build.cast(operand.value, boolean))


@rule(operator.not_, Item, weak=ARITHMETIC)
def _not(build: Builder, operand: Item) -> Item:
    return Scalar(build.op("not", truth(build, operand)))


def better(name: str, build: Builder, best: Scalar, rival: Scalar) -> Scalar:
    """Return Python's `min` or `max`, which keeps the first unless the second beats it."""
    type = join_scalars(best.type, rival.type)
    kept, other = both(build, type, best, rival)
    if not type.is_float:
        return Scalar(build.op({"min": "and", "max": "or"}[name] if type is boolean else name, kept, other))
    beaten = build.op("lt", other, kept) if name == "min" else build.op("lt", kept, other)
    return Scalar(build.op("select", beaten, other, kept))


def _extreme(name: str, build: Builder, *arguments: Item) -> Item:
    items = arguments[0].items if len(arguments) == 1 and isinstance(arguments[0], Tuple) else arguments
    scalars = [item for item in items if isinstance(item, Scalar)]
    if len(scalars) != len(items) or (items is arguments and len(items) < 2):
        return DECLINED
    if not scalars:
        raise TypingError(f"an empty tuple has no `{name}`")
    if len(arguments) == 2 and all(scalar.type in (float32, float64) for scalar in scalars):
        first, second = scalars  # C's `fmin` and `fmax`, which ignore a NaN
        return Scalar(build.op(name, *both(build, join_scalars(first.type, second.type), first, second)))
    return reduce(partial(better, name, build), scalars)


rule(min, weak=SEARCH)(partial(_extreme, "min"))
rule(max, weak=SEARCH)(partial(_extreme, "max"))
