"""The points about which Bessel functions are expanded, worked out when a kernel first needs them."""

from __future__ import annotations

import math
from decimal import Context, Decimal, localcontext
from functools import cache
from typing import Any

import numpy as np

SMALL, LARGE = 0.5625, 25.0  # the tables cover the range between these
CELLS_PER_ROOT, FIRST_CELL = 32, 24  # the cell of `x` is `int(sqrt(x) * CELLS_PER_ROOT)`
EULER = Decimal("0.5772156649015328606065120900824024310422")
_PI = Decimal("3.141592653589793238462643383279502884197")


@cache
def table_for(is_second_kind: bool, order: int) -> np.ndarray[Any, Any]:
    """Return a centre, the value and the slope for each cell.

    Near a zero the centre is that zero, so that small values are as precise as large ones.
    """
    rows = []
    for cell in range(FIRST_CELL, int(math.sqrt(LARGE) * CELLS_PER_ROOT) + 1):
        centre, width = ((cell + 0.5) / CELLS_PER_ROOT) ** 2, (2 * cell + 1) / CELLS_PER_ROOT**2
        value, slope = _value_and_slope(is_second_kind, order, centre)
        for _ in range(4 if abs(value) < abs(slope) * width else 0):  # Newton's method
            centre -= value / slope
            value, slope = _value_and_slope(is_second_kind, order, centre)
        rows.append((centre, value, slope))
    return np.array(rows)


def _value_and_slope(is_second_kind: bool, order: int, at: float) -> tuple[float, float]:
    """Sum the power series of orders 0 and 1, with enough digits for all that cancels."""
    with localcontext(Context(prec=48)):
        x, term = Decimal(at), Decimal(1)
        j0 = j1 = weighted0 = weighted1 = harmonic = Decimal(0)
        for k in range(1, 20 + int(2 * at)):
            next_harmonic, halved = harmonic + Decimal(1) / k, term * x / (2 * k)
            j0, weighted0 = j0 + term, weighted0 + term * harmonic
            j1, weighted1 = j1 + halved, weighted1 + halved * (harmonic + next_harmonic)
            term, harmonic = -halved * x / (2 * k), next_harmonic
        zeroth, first = j0, j1
        if is_second_kind:
            logarithm = (x / 2).ln() + EULER
            zeroth, first = (
                2 * (logarithm * j0 - weighted0) / _PI,
                (2 * (logarithm * j1 - 1 / x) - weighted1) / _PI,
            )
        return (float(first), float(zeroth - first / x)) if order else (float(zeroth), float(-first))
