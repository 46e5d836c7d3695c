"""Slices, which wrap and clamp as Python's do."""

from __future__ import annotations

from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._language.bundles import Slice
from lanewise._language.constants import ONE, ZERO
from lanewise._language.items import NONE, Item, Scalar, Static, Tuple
from lanewise._language.registry import DECLINED, Method, rule
from lanewise._language.weak_typing import COUNT
from lanewise._types.scalars import int64, uint64
from lanewise.errors import TypingError


@rule(slice)
def _slice(build: Builder, first: Item, second: Item | None = None, step: Item = NONE, /) -> Slice:
    parts = (NONE, first, NONE) if second is None else (first, second, step)
    for part in parts:
        is_none = isinstance(part, Static) and part.value is None
        if not (is_none or (isinstance(part, Scalar) and part.type.is_integer)):
            raise TypingError(f"a slice is made of integers, not `{part.type}`")
    return Slice(parts)


@rule(getattr, Slice, Static)
def _bound(build: Builder, owner: Slice, name: Static) -> Item:
    bounds = dict(zip(("start", "stop", "step"), owner.parts, strict=True))
    return Method(indices, owner) if name.value == "indices" else bounds.get(str(name.value), DECLINED)


def indices(build: Builder, part: Slice, length: Item) -> Item:
    if not (isinstance(length, Scalar) and length.type.is_integer):
        return DECLINED
    extent = build.cast(length.value, int64)
    build.check(build.op("le", 0, extent), ValueError, "`indices` cannot take the length ", extent)
    start, stop, step = (_int64(build, bound) for bound in part.parts)
    step = ONE if step is None else step
    build.check(build.op("ne", step, 0), ValueError, "slice step cannot be zero")
    return Tuple(tuple(map(Scalar, (*_ends(build, start, stop, build.op("lt", step, 0), extent), step))))


rule(indices, Slice, weak=COUNT)(indices)


def resolve(build: Builder, part: Slice, extent: Value) -> tuple[Value, Value, Value]:
    """Return the first index, the number of elements and the step of a slice along an axis."""
    op = build.op
    start, stop, step = (_int64(build, bound) for bound in part.parts)
    if step is None or step == ONE:
        first = ZERO if start is None else _clamped(build, start, extent, ZERO, extent)
        end = extent if stop is None else _clamped(build, stop, extent, ZERO, extent)
        return first, end if start is None else op("max", op("sub", end, first), 0), ONE
    build.check(op("ne", step, 0), ValueError, "slice step cannot be zero")
    step = op("max", step, -int64.maxval)  # so that it can be negated
    backwards = op("lt", step, 0)
    first, end = _ends(build, start, stop, backwards, extent)
    distance = op("select", backwards, op("sub", first, end), op("sub", end, first))
    count = op("add", op("floordiv", op("sub", distance, 1), op("abs", step)), 1)
    return first, op("max", count, 0), step


def _ends(
    build: Builder, start: Value | None, stop: Value | None, backwards: Value, extent: Value
) -> tuple[Value, Value]:
    op = build.op
    low = op("neg", build.cast(backwards, int64))
    high = op("add", extent, low)
    first = op("select", backwards, high, low) if start is None else _clamped(build, start, extent, low, high)
    end = op("select", backwards, low, high) if stop is None else _clamped(build, stop, extent, low, high)
    return first, end


def _int64(build: Builder, bound: Item) -> Value | None:
    if not isinstance(bound, Scalar):
        return None
    value = build.op("min", bound.value, int64.maxval) if bound.type is uint64 else bound.value
    return build.cast(value, int64)


def _clamped(build: Builder, bound: Value, extent: Value, low: Value, high: Value) -> Value:
    return build.op("min", build.op("max", build.op("wrap_index", bound, extent), low), high)
