"""Identities by which float64 operations on float32 values can be done in float32, with the same bits.

Python's literals make most such operations: `x > 0.5`, or `a[i] = 2 * x`.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._types.scalars import float32, float64

# float64 has more than twice the digits, so rounding to it first changes none of these.
_ROUNDED_ONCE = frozenset({"add", "sub", "mul", "div", "sqrt", "min", "max", "neg", "abs", "select"})


class Singles:
    def __init__(self, build: Builder, definition: Callable[[Value], ir.Operation | None]) -> None:
        self.build, self.definition = build, definition

    def _exact(self, value: Value) -> Value | None:
        """Return the float32 that a float64 is known to equal. Other types stay as they are."""
        if value.type is not float64:
            return value
        if isinstance(value, Constant):
            single = constant(float32, value.value)
            return single if single.value == value.value else None
        cast = self.definition(value)
        return cast.operands[0] if cast and cast.name == "cast" and cast.operands[0].type is float32 else None

    def compared(self, name: str, operands: Values) -> Value | None:
        singles = [self._exact(each) for each in operands]
        for side, each in enumerate(operands):
            if (
                not singles[side]
                and name in ("lt", "le")
                and isinstance(each, Constant)
                and math.isfinite(each.value)
            ):
                singles[side] = _beside(each.value, above=(name == "lt") == bool(side))
        return self.build.op(name, *filter(None, singles)) if all(singles) else None

    def rounded(self, value: Value) -> Value | None:
        """Return a float64 as a float32, without the operation that made it."""
        operation = self.definition(value)
        if operation is None or operation.name not in _ROUNDED_ONCE:
            return None
        if not all(singles := [self._exact(each) for each in operation.operands]):
            return None
        self.build.fuse = False
        return self.build.op(operation.name, *filter(None, singles))


def _beside(number: float, above: bool) -> Constant:
    """Return the nearest float32 on one side of a number."""
    nearest = constant(float32, number)
    if (nearest.value > number) == above:
        return nearest
    with np.errstate(all="ignore"):
        following = np.nextafter(np.float32(nearest.value), np.float32(math.inf if above else -math.inf))
    return Constant(float32, float(following))
