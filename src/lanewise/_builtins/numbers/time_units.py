"""Changing the unit of a `datetime64` or a `timedelta64`."""

from __future__ import annotations

import math

import numpy as np

from lanewise._ir.builder import Builder
from lanewise._ir.terms import Term
from lanewise._language.items import Time
from lanewise._types.scalars import TimeType, int64
from lanewise.errors import TypingError

NAT = int64.minval

_MONTHS = {"Y": 12, "M": 1}
_ATTOSECONDS: dict[str, int] = {
    **{unit: seconds * 10**18 for unit, seconds in (("W", 604_800), ("D", 86_400), ("h", 3600), ("m", 60))},
    **{unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))},
}
# The calendar repeats every 400 years. Here its years start in March, so that a leap day ends one.
_CYCLE_DAYS, _CYCLE_MONTHS = 146_097, 4800
_EPOCH_DAY, _EPOCH_MONTH = 719_468, 1969 * 12 + 10  # of 1970-01-01, counted from 0000-03-01


def ticks_of(build: Builder, time: Time) -> Term:
    return Term(build, time.components[0])


def in_unit(build: Builder, time: Time, type: TimeType) -> Time:
    """Return a time in another unit, rounded down. NaT stays NaT."""
    ticks = ticks_of(build, time)
    if time.type == type or not time.type.unit:
        return Time((ticks.value,), type)
    if not type.unit or not np.can_cast(time.type.dtype, type.dtype, "same_kind"):
        hint = "months and years have no fixed length" if type.unit else "name a unit, as in `'m8[s]'`"
        raise TypingError(f"cannot convert `{time.type}` to `{type}`", hint=hint)
    (old, old_in_months), (new, new_in_months) = _tick(time.type), _tick(type)
    if old_in_months == new_in_months:
        ratios = [_ratio(old, new)]
    else:  # a date, which goes by way of days
        day = _ATTOSECONDS["D"]
        ratios = [(old, 1), _ratio(day, new)] if old_in_months else [_ratio(old, day), (1, new)]
    if any(max(ratio) > int64.maxval for ratio in ratios):
        raise TypingError(f"cannot convert `{time.type}` to `{type}`, since their ratio overflows 64 bits")
    result = _scaled(ticks, ratios[0])
    if ratios[1:]:
        result = _scaled((_first_day if old_in_months else _month)(result), ratios[1])
    return Time((ticks.equals(NAT).choose(NAT, result).value,), type)


def _tick(type: TimeType) -> tuple[int, bool]:
    """Return the length of a tick, and whether that is in months rather than attoseconds."""
    unit, count = np.datetime_data(type.dtype)
    return count * (_MONTHS.get(unit) or _ATTOSECONDS[unit]), unit in _MONTHS


def _ratio(numerator: int, denominator: int) -> tuple[int, int]:
    common = math.gcd(numerator, denominator)
    return numerator // common, denominator // common


def _scaled(ticks: Term, ratio: tuple[int, int]) -> Term:
    return _over(ticks * ratio[0], ratio[1])


def _over(dividend: Term, divisor: int) -> Term:
    return dividend if divisor == 1 else dividend.apply("floordiv", divisor)


def _days_before(month: Term) -> Term:
    """Count both from 0000-03-01. From March on, every five months have 153 days."""
    year = _over(month, 12)
    leap_days = _over(year, 4) - _over(year, 100) + _over(year, 400)
    return year * 365 + leap_days + _over((month - year * 12) * 153 + 2, 5)


def _first_day(month: Term) -> Term:
    return _days_before(month + _EPOCH_MONTH) - _EPOCH_DAY


def _month(day: Term) -> Term:
    """Months of the mean length are never half a month out, so the nearest start is right or one late."""
    day += _EPOCH_DAY
    cycle = _over(day, _CYCLE_DAYS)
    day -= cycle * _CYCLE_DAYS
    nearest = _over((day + 15) * _CYCLE_MONTHS, _CYCLE_DAYS)
    return cycle * _CYCLE_MONTHS + nearest - (day < _days_before(nearest)).cast(int64) - _EPOCH_MONTH
