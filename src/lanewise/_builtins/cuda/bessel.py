"""Bessel functions of whole order, in float64. They are written in the kernel language.

Orders 0 and 1 come from a power series, a Taylor series about a nearby point in a table, or Hankel's
asymptotic series. Higher orders follow from those two by the recurrence. Each formula is smooth, so its
derivative is that of the function.
"""

from __future__ import annotations

import math
from typing import Any

from lanewise._builtins.cuda.bessel_tables import CELLS_PER_ROOT, EULER, FIRST_CELL, LARGE, SMALL

_EULER_LESS_LOG_2 = float(EULER) - math.log(2)


def _of_small(is_second_kind: bool, order: int, x: float) -> float:
    term, harmonic = 1.0, float(order)
    plain, weighted = 0.0, 0.0  # the series without their first terms
    for k in range(1, 9):
        term *= x * x * (-0.25 / (k * (k + order)))
        harmonic += 1 / k + 1 / (k + order)
        plain, weighted = plain + term, weighted + term * harmonic
    half = x / 2 if order else 1.0
    first_kind = half + half * plain
    if not is_second_kind:
        return first_kind
    rest = ((math.log(x) + _EULER_LESS_LOG_2) * first_kind - half * (order + weighted) / 2) * (2 / math.pi)
    if order == 0:
        return rest
    return rest - 2 / math.pi / x if x != 0 else -math.inf


def _from_table(table: Any, order: int, x: float) -> float:
    """Bessel's equation gives each term of the Taylor series from the four before it."""
    cell = int(math.sqrt(x) * CELLS_PER_ROOT) - FIRST_CELL
    centre, value, slope = table[cell, 0], table[cell, 1], table[cell, 2]
    step = x - centre
    ratio, square = step / centre, step * step
    a, b, c, d = 0.0, 0.0, value, slope * step
    tail = 0.0
    for k in range(15):
        total = (k + 1) * (2 * k + 1) * ratio * d + ((k * k - order) * ratio * ratio + square) * c
        total += square * ratio * (2 * b + ratio * a)
        a, b, c, d = b, c, d, total * (-1 / ((k + 1) * (k + 2)))
        tail += d
    return float(value + (slope * step + tail))


def _of_large(is_second_kind: bool, order: int, x: float) -> float:
    even, odd, inverse = 1.0, 1.0, 0.125 / x
    for k in range(19, 0, -2):  # Horner's rule, for the even and the odd terms together
        middle = (4 * order - (2 * k + 1) ** 2) / (k + 1) * inverse * inverse
        even = 1 - even * middle * ((4 * order - (2 * k - 1) ** 2) / k)
        odd = 1 - odd * middle * ((4 * order - (2 * k + 3) ** 2) / (k + 2))
    odd *= (4 * order - 1) * inverse
    sine, cosine = math.sin(x), math.cos(x)
    along, across = cosine + sine, sine - cosine  # those of `x - pi / 4`, times the root of 2
    for _ in range(order + is_second_kind):  # each takes a further `pi / 2` off
        along, across = across, -along
    return (even * along - odd * across) / math.sqrt(x) * (1 / math.sqrt(math.pi))


def first_orders(table: Any, is_second_kind: bool, order: int, x: float) -> float:
    """Return J or Y of order 0 or 1. `table` is the one for that function."""
    size = x if is_second_kind else abs(x)
    if SMALL <= size < LARGE:
        result = _from_table(table, order, size)
    elif size >= LARGE:
        result = _of_large(is_second_kind, order, size) if size < math.inf else 0.0
    else:
        return _of_small(is_second_kind, order, x)
    return -result if order and x < 0 else result


def _upwards(n: int, x: float, current: float, following: float) -> float:
    """Return order `n` from orders 0 and 1. Once a value overflows, so do all the later ones."""
    for k in range(1, n):
        if not abs(following) < math.inf:
            break
        current, following = following, 2 * k / x * following - current
    return following if n else current


def second_kind(n: int, x: float, y0: float, y1: float) -> float:
    return _upwards(n, x, y0, y1) if n >= 0 else math.nan


def first_kind(n: int, x: float, j0: float, j1: float) -> float:
    """The recurrence is stable only up to order `x`. The ratios of later orders are found downwards."""
    size = abs(x)
    if n < 0 or x != x:
        return math.nan
    if n > 100 and n * math.log(size * (math.e / 2) / n) < -750:  # an upper bound underflows
        return 0.0
    stable = n if n <= max(size, 1.0) else max(int(size), 1)
    result, ratio = _upwards(stable, x, j0, j1), 0.0
    if stable < n:
        for k in range(n + 16 + int(8 * size ** (1 / 3)), stable, -1):
            ratio = x / (2 * k - x * ratio)
            result *= ratio if k <= n else 1.0
    return result
