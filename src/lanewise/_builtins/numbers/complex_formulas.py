"""The functions of `cmath` on complex128, in the kernel language.

The inverse functions use Kahan's formulas, and infinities and NaNs follow C17. Nothing here runs on the host.
"""

from __future__ import annotations

import math
from math import copysign, inf, isfinite, isinf, isnan, nan

_HUGE = 1e150  # past this, a square could overflow and 1 is negligible
_TINY = 1e-300
_LOG_2 = math.log(2)
_LOG_10 = math.log(10)


def _times(a: float, b: float) -> float:
    """Return a product in which zero beats infinity and NaN."""
    return copysign(0.0, a) * copysign(1.0, b) if a == 0 or b == 0 else a * b


def _is_huge(z: complex) -> bool:
    return abs(z.real) > _HUGE or abs(z.imag) > _HUGE


def _log_twice_magnitude(z: complex) -> float:
    return math.log(math.hypot(z.real / 2, z.imag / 2)) + 2 * _LOG_2


def _turned(z: complex) -> complex:
    return complex(-z.imag, z.real)


def _turned_back(z: complex) -> complex:
    return complex(z.imag, -z.real)


def phase(z: complex) -> float:
    return math.atan2(z.imag, z.real)


def polar(z: complex) -> tuple[float, float]:
    return abs(z), phase(z)


def rect(radius: float, angle: float) -> complex:
    if isinf(radius) and not isfinite(angle):
        return complex(inf, nan)
    if radius == 0 and not isfinite(angle):  # C99 leaves the signs open, and Python makes them positive
        return complex(0.0, 0.0)
    return complex(_times(radius, math.cos(angle)), _times(radius, math.sin(angle)))


def isclose(a: complex, b: complex, relative: float, absolute: float) -> bool:
    if isinf(a.real) or isinf(a.imag) or isinf(b.real) or isinf(b.imag):
        return a == b
    return abs(a - b) <= max(relative * max(abs(a), abs(b)), absolute)


def sqrt(z: complex) -> complex:
    x, y = z.real, z.imag
    if isinf(y):
        return complex(inf, y)
    if x == 0 and y == 0:
        return complex(0.0, y)
    scale = 2.0**60 if abs(x) < _TINY and abs(y) < _TINY else 0.25
    across, up = abs(x) * scale * scale, abs(y) * scale * scale
    large = math.sqrt((across + math.hypot(across, up)) / 2) / scale
    small = abs(y) / (2 * large)
    return complex(large, copysign(small, y)) if x >= 0 else complex(small, copysign(large, y))


def exp(z: complex) -> complex:
    if 709 < z.real < inf:  # the product may be finite although its first factor is not
        half = math.exp(z.real / 2)
        part = rect(half, z.imag)
        return complex(_times(part.real, half), _times(part.imag, half))
    if isfinite(z.real) and not isfinite(z.imag):
        return complex(nan, nan)
    return rect(math.exp(z.real), z.imag)


def log(z: complex) -> complex:
    magnitude = abs(z)
    if _is_huge(z):
        real = _log_twice_magnitude(z) - _LOG_2
    elif 0.7 < magnitude < 1.7:
        large, small = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
        real = math.log1p((large - 1) * (large + 1) + small * small) / 2
    elif magnitude < _TINY:
        real = math.log(math.hypot(z.real * 2.0**60, z.imag * 2.0**60)) - 60 * _LOG_2
    else:
        real = math.log(magnitude)
    return complex(real, phase(z))


def log_to_base(z: complex, base: complex) -> complex:
    return log(z) / log(base)


def log10(z: complex) -> complex:
    natural = log(z)
    return complex(natural.real / _LOG_10, natural.imag / _LOG_10)


def power(base: complex, exponent: complex) -> complex:
    if exponent == 0:
        return complex(1.0, 0.0)
    if exponent == 2:
        return base * base
    if base == 0:
        return complex(0.0, 0.0) if exponent.real > 0 else complex(nan, nan)
    radius, angle = math.pow(abs(base), exponent.real), phase(base) * exponent.real
    if exponent.imag != 0:
        radius /= math.exp(phase(base) * exponent.imag)
        angle += exponent.imag * math.log(abs(base))
    return complex(radius * math.cos(angle), radius * math.sin(angle))


def _hyperbolic(z: complex, first: float, second: float) -> complex:
    if isinf(z.real) and not isfinite(z.imag):
        return complex(inf, nan)
    if 709 < abs(z.real) < inf:
        half = math.exp(abs(z.real) / 2)
        real, imaginary = copysign(half / 2, first), copysign(half / 2, second)
        return complex(real * math.cos(z.imag) * half, _times(_times(imaginary, math.sin(z.imag)), half))
    return complex(_times(first, math.cos(z.imag)), _times(second, math.sin(z.imag)))


def cosh(z: complex) -> complex:
    return _hyperbolic(z, math.cosh(z.real), math.sinh(z.real))


def sinh(z: complex) -> complex:
    return _hyperbolic(z, math.sinh(z.real), math.cosh(z.real))


def tanh(z: complex) -> complex:
    x, y = z.real, z.imag
    if y == 0 or (isinf(x) and not isfinite(y)):
        return complex(math.tanh(x), copysign(0.0, y))
    if x == 0 and not isfinite(y):
        return complex(x, nan)
    if abs(x) > 40 and isfinite(y):
        return complex(copysign(1.0, x), 4 * math.sin(y) * math.cos(y) * math.exp(-2 * abs(x)))
    across, up, secant = math.tanh(x), math.tan(y), 1 / math.cosh(x)
    divisor = 1 + (across * up) ** 2
    return complex(across * (1 + up * up) / divisor, up / divisor * secant * secant)


def cos(z: complex) -> complex:
    return cosh(_turned(z))


def sin(z: complex) -> complex:
    return _turned_back(sinh(_turned(z)))


def tan(z: complex) -> complex:
    return _turned_back(tanh(_turned(z)))


def acos(z: complex) -> complex:
    if _is_huge(z):
        return complex(math.atan2(abs(z.imag), z.real), -copysign(_log_twice_magnitude(z), z.imag))
    if z.real == 0 and isnan(z.imag):
        return complex(math.pi / 2, nan)
    below, above = sqrt(complex(1 - z.real, -z.imag)), sqrt(complex(1 + z.real, z.imag))
    imaginary = math.asinh(above.real * below.imag - above.imag * below.real)
    return complex(2 * math.atan2(below.real, above.real), imaginary)


def acosh(z: complex) -> complex:
    if _is_huge(z):
        return complex(_log_twice_magnitude(z), phase(z))
    if z.real == 0 and isnan(z.imag):
        return complex(nan, math.pi / 2)
    below, above = sqrt(complex(z.real - 1, z.imag)), sqrt(complex(z.real + 1, z.imag))
    real = math.asinh(below.real * above.real + below.imag * above.imag)
    return complex(real, 2 * math.atan2(below.imag, above.real))


def asinh(z: complex) -> complex:
    if _is_huge(z):
        return complex(copysign(_log_twice_magnitude(z), z.real), math.atan2(z.imag, abs(z.real)))
    if z.imag == 0:
        return complex(math.asinh(z.real), z.imag)
    above, below = sqrt(complex(1 + z.imag, -z.real)), sqrt(complex(1 - z.imag, z.real))
    real = math.asinh(above.real * below.imag - below.real * above.imag)
    return complex(real, math.atan2(z.imag, above.real * below.real - above.imag * below.imag))


def atanh(z: complex) -> complex:
    x, y = abs(z.real), abs(z.imag)
    if isnan(x) and not isinf(y):
        return complex(nan, nan)
    if _is_huge(z):
        half = math.hypot(x / 2, y / 2)
        real, imaginary = 0.0 if isinf(half) else x / 4 / half / half, nan if isnan(y) else math.pi / 2
    elif x == 1 and y < 1 / _HUGE:
        real, imaginary = (_LOG_2 - math.log(y)) / 2, math.pi / 4 if y else 0.0
    else:
        real = math.log1p(4 * x / ((1 - x) ** 2 + y * y)) / 4 if x else 0.0
        imaginary = math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return complex(copysign(real, z.real), copysign(imaginary, z.imag))


def asin(z: complex) -> complex:
    return _turned_back(asinh(_turned(z)))


def atan(z: complex) -> complex:
    return _turned_back(atanh(_turned(z)))
