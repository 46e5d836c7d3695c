"""`cuda.atomic.min` and `max` of integer vectors with integers that may not fit their base."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from lanewise._builtins.vectors.conversions import saturated
from lanewise._ir.builder import FALSE, Builder
from lanewise._ir.nodes import Address, AtomicName, Value, Values
from lanewise._language.items import Item
from lanewise._types.scalars import ScalarType


def is_whole(base: ScalarType, operand: Item) -> bool:
    return base.is_integer and all(value.type.is_integer for value in operand.leaves())


def atomic_extreme(
    build: Builder, which: AtomicName, addresses: Sequence[Address], base: ScalarType, *values: Value
) -> Values:
    """Update each component, and return the old ones. `values` has one for each, or a single one for all."""

    def update(address: Address, value: Value) -> Value:
        always_wins: Value = FALSE
        if which == "min" and value.type.minval < base.minval:
            always_wins = build.op("lt", value, base.minval)
        if which == "max" and value.type.maxval > base.maxval:
            always_wins = build.op("lt", base.maxval, value)
        return build.branch(
            always_wins,
            lambda: [build.atomic("exch", address, build.cast(value, base))],
            lambda: [build.atomic(which, address, saturated(build, value, base))],
        )[0]

    return tuple(map(update, addresses, itertools.cycle(values)))
