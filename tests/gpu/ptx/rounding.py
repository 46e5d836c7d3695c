"""Floating-point arithmetic that rounds once, in any of PTX's four modes.

Narrow formats are computed in float64 and rounded "to odd", which makes the second rounding harmless.
"""

from __future__ import annotations

import math
import sys
from fractions import Fraction

import numpy as np

# Bits of precision, the exponent of the least subnormal, and the greatest finite value.
FORMATS = {
    "f16": (11, -24, 65504.0),
    "bf16": (8, -133, (2 - 2.0**-7) * 2.0**127),
    "f32": (24, -149, (2 - 2.0**-23) * 2.0**127),
}
TO_WHOLE = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}


def widen(values, type):
    """Return register contents as float64."""
    if type == "bf16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    return (values.view(np.float16) if type == "f16" else values).astype(np.float64, copy=False)


def narrow(values, type, mode="rn"):
    """Round float64 values to register contents."""
    if type == "f64":
        return values
    if mode != "rn" or type == "bf16":
        precision, least, greatest = FORMATS[type]
        step = np.maximum(np.frexp(values)[1] - precision, least)
        rounded = np.ldexp(TO_WHOLE[mode](np.ldexp(values, -step)), step)
        low, high = (np.inf if mode in ("rn", away) else greatest for away in ("rm", "rp"))
        values = np.where(np.isfinite(values), np.clip(rounded, -low, high), values)
    if type == "bf16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(np.float16).view(np.uint16) if type == "f16" else values.astype(np.float32)


def flush(values, type):
    """Replace the subnormal numbers of `type` by zeros of the same sign."""
    least = {"f16": 2.0**-14, "f64": 2.0**-1022}.get(type, 2.0**-126)
    return np.where(abs(values) < least, np.copysign(0, values), values)


def _two_sum(a, b):
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def odd_sum(a, b, mode="rn"):
    total, error = _two_sum(a, b)
    nudge = np.isfinite(total) & (error != 0) & (total.view(np.uint64) & 1 == 0)
    total = np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)
    return np.where(total == 0, -(-a - b), total) if mode == "rm" else total


def integer_parts(values):
    """Return two float64 arrays whose exact sum is the integers given."""
    values = values.astype(np.int64 if values.dtype.kind == "i" else np.uint64)
    return (values >> 32).astype(np.float64) * 2.0**32, (values & 0xFFFFFFFF).astype(np.float64)


def _halves(x):
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _exact_fma(a, b, c, mode):
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return -(-a * b - c) if mode == "rm" else a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    if not exact:
        return -0.0 if mode == "rm" else 0.0
    sign = 1 if exact > 0 else -1
    outward = mode == ("rp" if sign > 0 else "rm")
    try:
        nearest = float(abs(exact))
    except OverflowError:
        return sign * (math.inf if outward or mode == "rn" else sys.float_info.max)
    if mode != "rn" and (nearest < abs(exact) if outward else nearest > abs(exact)):
        nearest = math.nextafter(nearest, math.inf if outward else 0)
    return sign * nearest


def fma64(a, b, c, mode="rn"):
    """Return `a * b + c` in float64: Boldo and Melquiond's emulation, and fractions outside its range."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a * b
    (a1, a0), (b1, b0) = _halves(a), _halves(b)
    high, low = _two_sum(c, product)
    result = high + odd_sum(low, ((a1 * b1 - product) + a1 * b0 + a0 * b1) + a0 * b0)
    plain = (a == 0) | (b == 0) | ~np.isfinite(a) | ~np.isfinite(b)
    result = np.where(plain, product + c, result)
    safe = plain | (np.isfinite(result) & (abs(product) > 1e-270))
    for index in np.flatnonzero(~safe | (mode != "rn")):
        result[index] = _exact_fma(float(a[index]), float(b[index]), float(c[index]), mode)
    return result
