"""`datetime64` and `timedelta64`, with NumPy's result types and answers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial, reduce

import numpy as np

from lanewise._builtins.numbers.comparisons import RELATIONS, truth
from lanewise._builtins.numbers.conversions import dtype_argument, named_type, view
from lanewise._builtins.numbers.time_units import NAT, in_unit, ticks_of
from lanewise._ir.builder import Builder
from lanewise._ir.terms import Term
from lanewise._language.builder import KernelBuilder
from lanewise._language.casts import cast_number
from lanewise._language.constants import item_of
from lanewise._language.items import Item, Scalar, Static, Time, Tuple
from lanewise._language.joins import choose
from lanewise._language.objects import python_value
from lanewise._language.registry import DECLINED, Method, call, convert, rule
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ScalarType, TimeType, float64, int64
from lanewise.errors import TypingError

_WHY = "months and years have no fixed length, and units cannot differ by more than 64 bits"


@rule(convert, Time, Static)
def _convert(build: Builder, time: Time, target: Static) -> Item:
    type = target.value
    if isinstance(type, TimeType) and type.kind == time.type.kind:
        return in_unit(build, time, type)
    if isinstance(type, ScalarType) and type.is_float:
        raise TypingError(
            f"cannot convert `{time.type}` to `{type}`",
            hint="divide a duration by its unit, as in `t / np.timedelta64(1, 's')`",
        )
    return cast_number(build, Scalar(*time.components), type) if isinstance(type, ScalarType) else DECLINED


@rule(convert, Scalar, Static)
def _from_ticks(build: Builder, ticks: Scalar, target: Static) -> Item:
    type = target.value
    if not isinstance(type, TimeType) or ticks.type.is_float or (type.kind == "M" and not type.unit):
        return DECLINED
    return Time((build.cast(ticks.value, int64),), type)


@rule(convert, Static, Static)
def _parse(build: Builder, text: Static, target: Static) -> Item:
    if not (isinstance(text.value, str) and isinstance(target.value, TimeType)):
        return DECLINED
    return convert(build, _make(target.value.dtype.type, build, text), target.value)


def _make(cls: type, build: Builder, value: Item | None = None, unit: Item | None = None, /) -> Item:
    """Call `np.datetime64` or `np.timedelta64`."""
    if isinstance(value, Static) and str(value.value).lower() in ("now", "today"):
        raise TypingError(f"a kernel cannot read the time {value.value!r}", hint="pass it as an argument")
    if not isinstance(value, Scalar | Time | Static | None):
        return DECLINED
    if isinstance(value, Time) and not unit and value.type.dtype.type is cls:
        return value
    units = [python_value(unit)] if unit else []
    if unit and not isinstance(units[0], str | tuple):
        raise TypingError("the unit must be a constant, such as 's'")
    try:
        if isinstance(value, Static | None):
            return item_of(build, cls(value.value, *units) if value else cls())
        made = cls("NaT", *units)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypingError(str(error)) from None
    return convert(build, value, from_dtype(made.dtype))


for _class in (np.datetime64, np.timedelta64):
    rule(_class)(partial(_make, _class))


@rule(operator.call, Static)
def _call_type(build: Builder, callee: Static, value: Item, unit: Item | None = None, /) -> Item:
    type = named_type(callee.value)
    if not isinstance(type, TimeType):
        return DECLINED
    return _make(type.dtype.type, build, value, unit) if unit else convert(build, value, type)


def _astype(build: Builder, time: Time, dtype: Item) -> Item:
    type = dtype_argument(dtype)
    if isinstance(type, TimeType) and type.kind == time.type.kind:
        return in_unit(build, time, type) if type.unit else time
    return convert(build, Scalar(*time.components), type)


def _view(build: Builder, time: Time, dtype: Item) -> Item:
    return view(build, Scalar(*time.components), dtype)


_METHODS = {"astype": rule(_astype, Time)(_astype), "view": rule(_view, Time)(_view)}


@rule(getattr, Time, Static)
def _attribute(build: Builder, time: Time, name: Static) -> Item:
    if name.value == "dtype":
        return Static(time.type.dtype)
    return Method(_METHODS[str(name.value)], time) if name.value in _METHODS else DECLINED


@rule(operator.truth, Time)
def _truth(build: Builder, time: Time) -> Item:
    return Scalar(ticks_of(build, time).differs(0).value)


def _either(x: Term, y: Term) -> Term:
    """Return whether one of two counts of ticks is NaT."""
    return x.equals(NAT) | y.equals(NAT)


def _whole(ticks: Term, result: Term) -> Term:
    """Truncate a float. It is NaT if it does not fit, or if the ticks that it came from were."""
    return (ticks.differs(NAT) & (abs(result) < 2.0**63)).choose(result.cast(int64), NAT)


def _multiply(is_time_first: bool, x: Term, y: Term) -> Term:
    ticks, factor = (x, y) if is_time_first else (y, x)
    if factor.type.is_float:
        return _whole(ticks, ticks.cast(float64) * factor)
    return ticks.equals(NAT).choose(NAT, ticks * factor)


def _part(ticks: Term, divisor: Term) -> Term:
    """Divide by a number. NumPy rounds towards zero here, even for `//`."""
    if divisor.type.is_float:
        return _whole(ticks, ticks.cast(float64) / divisor)
    quotient = abs(ticks).bits.apply("floordiv", abs(divisor).bits).cast(int64)
    signed = ((ticks ^ divisor) < 0).choose(-quotient, quotient)
    return (ticks.equals(NAT) | divisor.equals(0)).choose(NAT, signed)


def _compare(key: Callable[..., object], x: Term, y: Term) -> Term:
    name, swapped = RELATIONS[key]
    holds = y.apply(name, x) if swapped else x.apply(name, y)
    return holds | _either(x, y) if name == "ne" else holds & ~_either(x, y)


# Each function takes the ticks of its times, in one unit. NaT is the least integer, and its own negative.
_FORMULAS: dict[str, Callable[..., Term]] = {
    "add": lambda x, y: _either(x, y).choose(NAT, x + y),
    "subtract": lambda x, y: _either(x, y).choose(NAT, x - y),
    "divide": lambda x, y: _either(x, y).choose(np.nan, x.cast(float64) / y.cast(float64)),
    "floor_divide": lambda x, y: _either(x, y).choose(0, x.apply("floordiv", y)),
    "remainder": lambda x, y: (_either(x, y) | y.equals(0)).choose(NAT, x.apply("mod", y)),
    "negative": operator.neg,
    "positive": lambda x: x,
    "absolute": abs,
    "sign": lambda x: x.apply("min", 1).apply("max", -1),
    "minimum": lambda x, y: x.apply("min", y),
    "maximum": lambda x, y: _either(x, y).choose(NAT, x.apply("max", y)),
    "fmin": lambda x, y: _either(x, y).choose(x.apply("max", y), x.apply("min", y)),
    "fmax": lambda x, y: x.apply("max", y),
    **dict.fromkeys(("isnat", "isnan"), lambda x: x.equals(NAT)),
    "isfinite": lambda x: x.differs(NAT),
    "isinf": lambda x: x.differs(x),
}
_RELATIONS = {
    **{"equal": operator.eq, "not_equal": operator.ne, "less": operator.lt, "less_equal": operator.le},
    **{"greater": operator.gt, "greater_equal": operator.ge},
}
_OPERATORS: dict[Hashable, str] = {
    **{key: name for name, key in _RELATIONS.items()},
    **{operator.add: "add", operator.sub: "subtract", operator.mul: "multiply", operator.truediv: "divide"},
    **{operator.floordiv: "floor_divide", operator.mod: "remainder", operator.neg: "negative"},
    **{operator.pos: "positive", operator.abs: "absolute", abs: "absolute"},
}


def _apply(name: str, build: Builder, *operands: Item) -> Item:
    """Apply one of NumPy's ufuncs, if some operand is a time."""
    given = [each.type for each in operands if isinstance(each, Scalar | Time)]
    if len(given) != len(operands) or len(given) != (ufunc := getattr(np, name)).nin:
        return DECLINED
    try:
        *taken, made = map(from_dtype, ufunc.resolve_dtypes((*(type.dtype for type in given), None)))
    except (TypeError, OverflowError):
        if _have_no_common_unit(*operands):
            raise TypingError(f"`{given[0]}` and `{given[1]}` have no common unit", hint=_WHY) from None
        return DECLINED
    terms = [Term(build, *convert(build, *pair).leaves()) for pair in zip(operands, taken, strict=True)]
    if name == "multiply":
        result = _multiply(isinstance(taken[0], TimeType), *terms)
    elif name == "sign" and made is float64:  # older versions of NumPy give a duration
        result = terms[0].equals(NAT).choose(np.nan, _FORMULAS[name](*terms).cast(float64))
    elif name in _RELATIONS:
        result = _compare(_RELATIONS[name], *terms)
    else:
        result = (_FORMULAS[name] if isinstance(taken[-1], TimeType) else _part)(*terms)
    return Time((result.value,), made) if isinstance(made, TimeType) else Scalar(result.value)


def _have_no_common_unit(*times: Item) -> bool:
    try:
        np.result_type(*(each.type.dtype for each in times if isinstance(each, Time)))
    except (TypeError, OverflowError):
        return True
    return False


for _key, _name in (
    *_OPERATORS.items(),
    *((getattr(np, name), name) for name in (*_FORMULAS, *_RELATIONS, "multiply")),
):
    rule(_key, Time)(_function := partial(_apply, _name))
    rule(_key, Scalar, Time)(_function)


@rule(divmod, Time, Time)
@rule(np.divmod, Time, Time)
def _divmod(build: Builder, x: Time, y: Time) -> Item:
    return Tuple((call(build, operator.floordiv, x, y), call(build, operator.mod, x, y)))


def _extreme(beats: Hashable, build: KernelBuilder, *arguments: Item) -> Item:
    """Python's `min` or `max`, which keeps the first unless a later one beats it."""
    items = arguments[0].items if len(arguments) == 1 and isinstance(arguments[0], Tuple) else arguments
    if not any(isinstance(item, Time) for item in items) or (items is arguments and len(items) < 2):
        return DECLINED
    return reduce(
        lambda best, rival: choose(build, truth(build, call(build, beats, rival, best)), rival, best), items
    )


rule(min)(partial(_extreme, operator.lt))
rule(max)(partial(_extreme, operator.gt))
