"""Looking one value up in a sorted table."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lanewise._builtins.arrays.memory import read, row
from lanewise._builtins.arrays.reductions import is_number
from lanewise._builtins.arrays.views import require
from lanewise._builtins.containers.tuples import item_at
from lanewise._builtins.numbers.comparisons import truth
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import ZERO, integer
from lanewise._language.items import NONE, Array, Item, Scalar, Static, Time, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.registry import DECLINED, call, convert, rule
from lanewise._language.weak_typing import COUNT
from lanewise._types.scalars import float64
from lanewise.errors import TypingError

_TABLE = Array, Tuple
_ORDERED = Scalar, Time
_LEFT = Static("left")


def _entries(build: KernelBuilder, table: Item) -> tuple[Value, Callable[[Value], Item]]:
    """Return the length of a table, and a function that reads it at a place that is in range."""
    if isinstance(table, Tuple):
        return integer(len(table.items)).value, partial(item_at, build, table)
    assert isinstance(table, Array)
    if table.type.ndim != 1:
        raise TypingError(f"a sorted table has one axis, unlike `{table.type}`")
    return table.shape[0], lambda place: read(build, row(build, table, place))


def _sorts_before(build: Builder, first: Item, second: Item) -> Value:
    """NumPy sorts NaN last."""
    only_second = build.op("and", is_number(build, first), build.op("not", is_number(build, second)))
    return build.op("or", truth(build, call(build, operator.lt, first, second)), only_second)


@rule(np.searchsorted, _TABLE, _ORDERED, weak=COUNT)
def _search(build: KernelBuilder, table: Item, wanted: Item, /, side: Item = _LEFT) -> Item:
    """The number of trips depends only on the length, so the lanes of a gang stay together."""
    if not (isinstance(side, Static) and side.value in ("left", "right")):
        raise TypingError('`side` is "left" or "right"')
    op, (count, entry) = build.op, _entries(build, table)
    if count == ZERO:
        return integer(0)

    def halve(left: Value, low: Value, high: Value) -> Values:
        middle = op("min", op("shr", op("add", low, high), 1), op("sub", count, 1))
        if side.value == "left":
            is_above = _sorts_before(build, entry(middle), wanted)
        else:
            is_above = op("not", _sorts_before(build, wanted, entry(middle)))
        is_open = op("lt", low, high)
        low = op("select", op("and", is_open, is_above), op("add", middle, 1), low)
        return op("shr", left, 1), low, op("select", op("and", is_open, op("not", is_above)), middle, high)

    return Scalar(build.repeat((count, ZERO, count), lambda left, *_: op("lt", 0, left), halve)[1])


def digitize(x: Any, bins: Any, right: Any) -> Any:
    rises, falls = False, False
    for place in range(1, len(bins)):
        before, after = bins[place - 1], bins[place]
        rises |= before < after or (after != after and before == before)
        falls |= after < before or (before != before and after == after)
    if rises and falls:
        raise ValueError("the bins of `np.digitize` must all rise or all fall")
    ordered = bins[:: -1 if falls else 1]
    found = np.searchsorted(ordered, x) if right else np.searchsorted(ordered, x, "right")
    return len(bins) - found if falls else found


@rule(np.digitize, _ORDERED, weak=COUNT)
def _digitize(build: KernelBuilder, x: Item, /, bins: Item, right: Item | None = None) -> Item:
    if not (isinstance(bins, Array) and bins.type.ndim == 1):
        return DECLINED
    return build.expand(digitize, x, bins, right or integer(0))


def interp(x: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    if x != x and len(xp) > 1:
        return x
    if x < xp[0]:
        return left
    if x > xp[-1]:
        return right
    place = np.searchsorted(xp, x, "right") - 1
    start, low = np.float64(xp[place]), np.float64(fp[place])
    if place == len(xp) - 1 or x == start:
        return low
    end, high = np.float64(xp[place + 1]), np.float64(fp[place + 1])
    slope = (high - low) / (end - start)
    found = slope * (x - start) + low
    if found != found:  # an infinity at one end may spoil only the way from that end
        found = slope * (x - end) + high
    return low if found != found and low == high else found


@rule(np.interp, Scalar)
def _interp(
    build: KernelBuilder, x: Item, /, xp: Item, fp: Item, left: Item = NONE, right: Item = NONE
) -> Item:
    if not (isinstance(xp, _TABLE) and isinstance(fp, _TABLE)):
        return DECLINED
    op, (count, _), (values, value) = build.op, _entries(build, xp), _entries(build, fp)
    fits = op("and", op("lt", 0, count), op("eq", count, values))
    require(build, fits, "`np.interp` cannot take ", count, " points and ", values, " values")
    ends = value(ZERO) if is_none(left) else left, value(op("sub", count, 1)) if is_none(right) else right
    x, *limits = (convert(build, number, float64) for number in (x, *ends))
    return build.expand(interp, x, xp, fp, *limits)


@rule(np.isin, _ORDERED, _TABLE)
def _is_in(build: Builder, wanted: Item, table: Item, /) -> Item:
    return call(build, operator.contains, table, wanted)
