"""Functions of `cuda.libdevice` that C's math library lacks. They are written in the kernel language."""

from __future__ import annotations

import math

from lanewise._builtins.cuda.instructions import fma

_ROOT_PI = math.sqrt(math.pi)
_ROOT_HALF, _ROOT_HALF_REST = math.sqrt(0.5), -4.833646656726457e-17


def sincospi(x: float) -> tuple[float, float]:
    turn = x - 2 * math.trunc(x / 2)  # exact, as is `rest`
    quadrant = round(2 * turn)
    rest = turn - quadrant / 2
    sine, cosine = math.sin(math.pi * rest), math.cos(math.pi * rest)
    if quadrant & 1:
        sine, cosine = cosine, -sine
    if quadrant & 2:
        sine, cosine = -sine, -cosine
    return sine if sine != 0 else math.copysign(0.0, x), cosine if cosine != 0 else 0.0


def sinpi(x: float) -> float:
    return sincospi(x)[0]


def cospi(x: float) -> float:
    return sincospi(x)[1]


def normcdf(x: float) -> float:
    z = -x * _ROOT_HALF
    lost = fma(-x, _ROOT_HALF, -z) - x * _ROOT_HALF_REST  # the tail is steep enough to magnify it
    return 0.5 * math.erfc(z) * (1 - 2 * z * lost if 1 < z < 30 else 1.0)


def erfcx(x: float) -> float:
    if x < -27:
        return math.inf
    if x < 10:
        square = x * x
        return float(math.exp(square) * math.erfc(x) * (1 + fma(x, x, -square)))
    fraction = x  # Laplace's continued fraction
    for term in range(14, 0, -1):
        fraction = x + 0.5 * term / fraction
    return 1 / _ROOT_PI / fraction


def _erfinv_of_small(p: float) -> float:
    """Newton's method from the Taylor series, for `abs(p) <= 0.5`."""
    x = p * (_ROOT_PI / 2) * (1 + math.pi / 12 * p * p)
    for _ in range(4):
        x -= (math.erf(x) - p) * (_ROOT_PI / 2) * math.exp(x * x)
    return math.copysign(x, p)


def _erfcinv_of_small(tail: float) -> float:
    """Newton's method on `log(erfc(x))`, for `tail <= 0.5`. That is concave, so any start converges."""
    if tail == 0:
        return math.inf
    wanted = math.log(tail)
    x = math.sqrt(-wanted - 0.5 * math.log(1 - math.pi * wanted) + 0.1)
    for _ in range(5):
        scaled = erfcx(x)
        x += (math.log(scaled) - x * x - wanted) * (_ROOT_PI / 2) * scaled
    return x


def erfinv(p: float) -> float:
    return _erfinv_of_small(p) if abs(p) <= 0.5 else math.copysign(_erfcinv_of_small(1 - abs(p)), p)


def erfcinv(y: float) -> float:
    tail = y if y < 1 else 2 - y
    return _erfinv_of_small(1 - y) if tail > 0.5 else math.copysign(_erfcinv_of_small(tail), 1 - y)


def normcdfinv(p: float) -> float:
    return 0 - math.sqrt(2) * erfcinv(2 * p)
