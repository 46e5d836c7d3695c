"""Assignment between views that may share memory.

NumPy would copy the source first. A thread has no room for that, so it picks a safe order or raises an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lanewise._builtins.numbers.comparisons import all_of, any_of
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Value
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import ZERO
from lanewise._language.items import Array
from lanewise._types.scalars import int64


def may_share_memory(build: Builder, first: Array, second: Array) -> bool:
    """Return False only if the kernel's text shows that two views lie in different memory."""
    if first.base is second.base:
        return True
    assert isinstance(build, KernelBuilder)
    known = [allocation for array in (first, second) if (allocation := build.allocation_at(array.base))]
    if len(known) == 2:
        return all(allocation.size is None for allocation in known)  # all dynamic shared arrays are one
    if any(allocation.space == "constant" for allocation in known):
        return False  # nothing writes it
    return not (known and build.is_root(first.base) and build.is_root(second.base))


def meet(build: Builder, first: Array, second: Array) -> Value:
    """Return whether the ranges of bytes that two views span have a byte in common."""
    op = build.op
    (low, high), (other_low, other_high) = reach(build, first), reach(build, second)
    distance = bytes_between(build, first, second)
    crossing = op("lt", low, op("add", distance, other_high)), op("lt", op("add", distance, other_low), high)
    return all_of(build, [*crossing, *(op("ne", extent, 0) for extent in (*first.shape, *second.shape))])


def endangers(build: Builder, target: Array, source: Array) -> Value:
    """Return whether storing one element of `target` may change another element of `source`."""
    in_place = build.op("eq", bytes_between(build, target, source), 0), _in_step(build, target, source)
    return build.op("and", meet(build, target, source), build.op("not", all_of(build, in_place)))


def refuse_unless(build: Builder, is_safe: Value, target: Array, source: Array) -> None:
    build.check(is_safe, ValueError, f"`{target.name}` overlaps `{source.name}`; copy through a local array")


def in_safe_order(build: Builder, arrays: Sequence[Array], rivals: Sequence[Array]) -> list[Array]:
    """Return the arrays with their axes turned and flipped, so that a loop in C order is safe.

    `arrays[0]` is the target, and `rivals` are the sources that may overlap it. Each must be read before it
    is overwritten. Such an order exists if they have the target's strides and all lie on one side of it.
    """
    op = build.op
    turned = op("lt", op("abs", arrays[0].strides[0]), op("abs", arrays[0].strides[-1]))
    arrays, rivals = ([_turned(build, array, turned) for array in group] for group in (arrays, rivals))
    target = arrays[0]
    is_monotonic = _is_monotonic(build, target)
    rising: Value = FALSE
    falling: Value = FALSE
    for rival in rivals:
        danger, distance = endangers(build, target, rival), bytes_between(build, target, rival)
        rising = op("or", rising, op("and", danger, op("lt", 0, distance)))
        falling = op("or", falling, op("and", danger, op("lt", distance, 0)))
        one_way = op("not", op("and", rising, falling))
        has_order = all_of(build, [is_monotonic, _in_step(build, target, rival), one_way])
        refuse_unless(build, op("or", op("not", danger), has_order), target, rival)
    flips = [op("xor", falling, op("lt", stride, 0)) for stride in target.strides]
    return [_flipped(build, array, flips) for array in arrays]


def bytes_between(build: Builder, first: Array, second: Array) -> Value:
    """Return how many bytes the second view's first element lies past the first view's."""
    distance = build.op("sub", second.offset, first.offset)
    if first.base is second.base:
        return distance
    start, end = (build.apply("address", (array.base,), int64) for array in (first, second))
    return build.op("add", distance, build.op("sub", end, start))


def reach(build: Builder, array: Array) -> tuple[Value, Value]:
    """Return the places of a view's lowest byte and of the byte after its highest, from its first element."""
    op = build.op
    low: Value = ZERO
    high = op("add", ZERO, array.type.dtype.itemsize)
    for extent, stride in zip(array.shape, array.strides, strict=True):
        distance = op("mul", op("sub", extent, 1), stride)
        low, high = op("add", low, op("min", distance, 0)), op("add", high, op("max", distance, 0))
    return low, high


def _in_step(build: Builder, first: Array, second: Array) -> Value:
    """Return whether two views of one shape take the same steps."""
    axes = zip(first.shape, first.strides, second.strides, strict=True)
    return all_of(
        build,
        (any_of(build, [build.op("le", extent, 1), build.op("eq", *strides)]) for extent, *strides in axes),
    )


def _is_monotonic(build: Builder, array: Array) -> Value:
    """Return whether a step along any axis is longer than a whole walk along the axes after it."""
    op = build.op
    holds: Value = TRUE
    walked: Value = ZERO
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        holds = op("and", holds, op("or", op("le", extent, 1), op("lt", walked, op("abs", stride))))
        walked = op("add", walked, op("mul", op("sub", extent, 1), op("abs", stride)))
    return holds


def _turned(build: Builder, array: Array, turned: Value) -> Array:
    """Return the array transposed if `turned` holds."""
    either = partial(build.op, "select", turned)
    shape, strides = (tuple(map(either, values[::-1], values)) for values in (array.shape, array.strides))
    return replace(array, shape=shape, strides=strides)


def _flipped(build: Builder, array: Array, flips: Sequence[Value]) -> Array:
    op, offset, strides = build.op, array.offset, []
    for flip, extent, stride in zip(flips, array.shape, array.strides, strict=True):
        offset = op("add", offset, op("select", flip, op("mul", op("sub", extent, 1), stride), 0))
        strides.append(op("select", flip, op("neg", stride), stride))
    return replace(array, offset=offset, strides=tuple(strides))
