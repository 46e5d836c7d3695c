"""Reductions of a whole array by one thread, from the first element to the last."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from lanewise._builtins.arrays.memory import address_of, load, read
from lanewise._builtins.arrays.sweeps import sweep
from lanewise._builtins.arrays.views import size_of
from lanewise._builtins.numbers.comparisons import better, truth
from lanewise._builtins.numbers.conversions import dtype_argument
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Value, Values
from lanewise._language.constants import ZERO, integer, known_integer
from lanewise._language.items import NONE, Array, Characters, Complex, Item, Scalar, Static, Time, Tuple
from lanewise._language.optionals import is_none
from lanewise._language.promotion import real_type, widened
from lanewise._language.registry import DECLINED, call, convert, rule
from lanewise._language.weak_typing import COMPARISON
from lanewise._types.base import ElementType
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, float64, int64
from lanewise.errors import TypingError


def fold_together(build: Builder, arrays: Sequence[Array], initial: Item, step: Callable[..., Item]) -> Item:
    """`step` takes the result so far, and then an element of each array."""

    def trip(elements: Sequence[Array], state: Values) -> Values:
        result = step(initial.rebuilt(iter(state)), *(read(build, element) for element in elements))
        return convert(build, result, initial.type).leaves()

    return initial.rebuilt(iter(sweep(build, arrays, initial.leaves(), trip)))


def _fold(build: Builder, array: Array, initial: Item, step: Callable[[Item, Item], Item]) -> Item:
    return fold_together(build, [array], initial, step)


def _is_whole(type: ElementType) -> bool:
    return isinstance(type, ScalarType) and not type.is_float


def _total_type(type: ElementType) -> ElementType:
    return widened(type) if isinstance(type, ScalarType) and not type.is_float else type


def is_number(build: Builder, element: Item) -> Value:
    return truth(build, call(build, operator.eq, element, element))


def _accumulate(
    key: Hashable, unit: int, type: ElementType, skips_nan: bool, build: Builder, array: Array
) -> Item:
    def step(total: Item, element: Item) -> Item:
        result = convert(build, call(build, key, total, element), type)
        if not skips_nan:
            return result
        keep = partial(build.op, "select", is_number(build, element))
        return result.rebuilt(map(keep, result.leaves(), total.leaves()))

    return _fold(build, array, convert(build, integer(unit), type), step)


def _sum(build: Builder, array: Array, *, skips_nan: bool = False) -> Item:
    return _accumulate(operator.add, 0, _total_type(array.type.dtype), skips_nan, build, array)


@rule(np.sum, Array)
def _sum_as(build: Builder, array: Array, /, axis: Item = NONE, *, dtype: Item) -> Item:
    type = _total_type(array.type.dtype) if is_none(dtype) else dtype_argument(dtype)

    def step(total: Item, element: Item) -> Item:
        return call(build, operator.add, total, convert(build, element, type))

    return whole_array(
        lambda *_: _fold(build, array, convert(build, integer(0), type), step), build, array, axis
    )


def _product(build: Builder, array: Array, *, skips_nan: bool = False) -> Item:
    return _accumulate(operator.mul, 1, _total_type(array.type.dtype), skips_nan, build, array)


def _count(build: Builder, array: Array, skips_nan: bool) -> Item:
    def step(seen: Item, element: Item) -> Item:
        return call(build, operator.add, seen, Scalar(is_number(build, element)))

    return _fold(build, array, integer(0), step) if skips_nan else Scalar(size_of(build, array))


def _mean(build: Builder, array: Array, *, skips_nan: bool = False) -> Item:
    type = float64 if _is_whole(array.type.dtype) else array.type.dtype
    count = _count(build, array, skips_nan)
    total = _accumulate(operator.add, 0, type, skips_nan, build, array)
    return convert(build, call(build, operator.truediv, total, count), type)


def variance(build: Builder, array: Array, *, skips_nan: bool = False) -> Item:
    mean = _mean(build, array, skips_nan=skips_nan)
    if not isinstance(mean.type, ScalarType | ComplexType):
        return DECLINED

    def step(total: Item, element: Item) -> Item:
        for gap in call(build, operator.sub, element, mean).leaves():
            part = Scalar(build.op("select", is_number(build, element), gap, 0) if skips_nan else gap)
            total = call(build, operator.add, total, call(build, operator.mul, part, part))
        return total

    total = _fold(build, array, convert(build, integer(0), float64), step)
    count = _count(build, array, skips_nan)
    return convert(build, call(build, operator.truediv, total, count), real_type(mean.type))


def deviation(build: Builder, array: Array, *, skips_nan: bool = False) -> Item:
    square = variance(build, array, skips_nan=skips_nan)
    return square if square is DECLINED else call(build, math.sqrt, square)


def _first(name: str, build: Builder, array: Array) -> Item:
    if not isinstance(array.type.dtype, ScalarType | TimeType):
        raise TypingError(f"`{name}` takes an array of real scalars, not `{array.type}`")
    build.check(
        build.op("lt", 0, size_of(build, array)), ValueError, f"the empty `{array.name}` has no `{name}`"
    )
    return load(build, address_of(array), array.type.dtype)


def _search(name: str, part: int, skips_nan: bool, build: Builder, array: Array) -> Item:
    """Return the extreme (part 0) or its place (part 1). The first NaN wins, unless NaNs are skipped."""
    op = build.op

    def step(state: Item, element: Item) -> Item:
        (best, place, seen), (rival,) = state.leaves(), element.leaves()
        leader = state.children()[0]
        beats = truth(build, call(build, operator.lt if name == "min" else operator.gt, element, leader))
        number, nan = (element, leader) if skips_nan else (leader, element)
        beats = op("or", beats, op("and", op("not", is_number(build, nan)), is_number(build, number)))
        return state.rebuilt(
            iter((op("select", beats, rival, best), op("select", beats, seen, place), op("add", seen, 1)))
        )

    start = Tuple((_first(name, build, array), Scalar(ZERO), Scalar(ZERO)))
    return _fold(build, array, start, step).children()[part]


def _quantify(name: str, empty: Value, build: Builder, array: Array) -> Item:
    return _fold(
        build,
        array,
        Scalar(empty),
        lambda so_far, one: Scalar(build.op(name, *so_far.leaves(), truth(build, one))),
    )


def _count_nonzero(build: Builder, array: Array) -> Item:
    def step(seen: Item, element: Item) -> Item:
        return Scalar(build.op("add", *seen.leaves(), build.cast(truth(build, element), int64)))

    return _fold(build, array, integer(0), step)


def _python_extreme(name: str, build: Builder, array: Array) -> Item:
    def step(best: Item, rival: Item) -> Item:
        if isinstance(best, Scalar) and isinstance(rival, Scalar):
            return better(name, build, best, rival)
        return call(build, min if name == "min" else max, best, rival)

    return _fold(build, array, _first(name, build, array), step)


def whole_array(function: Callable[..., Item], build: Builder, array: Array, /, axis: Item = NONE) -> Item:
    if not (is_none(axis) or (array.type.ndim == 1 and known_integer(axis) in (0, -1))):
        raise TypingError(
            "a kernel reduces a whole array, so `axis` is None, or the only one as a constant",
            hint="reduce one row or column at a time, as in `a[:, j].sum()`",
        )
    return function(build, array)


@rule(operator.contains, Array, (Scalar, Complex, Time, Characters, Static), weak=COMPARISON)
def _contains(build: Builder, array: Array, wanted: Item) -> Item:
    def step(found: Item, element: Item) -> Item:
        return Scalar(
            build.op("or", *found.leaves(), truth(build, call(build, operator.eq, element, wanted)))
        )

    return _fold(build, array, Scalar(FALSE), step)


def _one_axis(function: Callable[..., Item], build: Builder, array: Array, /) -> Item:
    return function(build, array) if array.type.ndim == 1 else DECLINED


def _python_sum(build: Builder, array: Array) -> Item:
    """Python starts from the integer 0, which widens a sum of floats."""
    element = array.type.dtype
    if not isinstance(element, ScalarType | ComplexType):
        return _sum(build, array)
    type = call(build, operator.add, integer(0), convert(build, integer(0), element)).type
    assert isinstance(type, ElementType)
    return _accumulate(operator.add, 0, type, False, build, array)


_AS_METHODS: dict[str, Callable[..., Item]] = {
    "sum": _sum,
    "prod": _product,
    "mean": _mean,
    "var": variance,
    "std": deviation,
    "min": partial(_search, "min", 0, False),
    "max": partial(_search, "max", 0, False),
    "argmin": partial(_search, "min", 1, False),
    "argmax": partial(_search, "max", 1, False),
    "any": partial(_quantify, "or", FALSE),
    "all": partial(_quantify, "and", TRUE),
}
_AS_FUNCTIONS: dict[str, Callable[..., Item]] = {
    **_AS_METHODS,
    "amin": _AS_METHODS["min"],
    "amax": _AS_METHODS["max"],
    "nansum": partial(_sum, skips_nan=True),
    "nanprod": partial(_product, skips_nan=True),
    "nanmean": partial(_mean, skips_nan=True),
    "nanmin": partial(_search, "min", 0, True),
    "nanmax": partial(_search, "max", 0, True),
    "count_nonzero": _count_nonzero,
}
_AS_BUILTINS: dict[Hashable, Callable[..., Item]] = {
    sum: _python_sum,
    min: partial(_python_extreme, "min"),
    max: partial(_python_extreme, "max"),
    any: _AS_METHODS["any"],
    all: _AS_METHODS["all"],
}
METHODS = {name: getattr(np, name) for name in _AS_METHODS}

for _name, _function in _AS_FUNCTIONS.items():
    rule(getattr(np, _name), Array)(partial(whole_array, _function))
for _key, _function in _AS_BUILTINS.items():
    rule(_key, Array)(partial(_one_axis, _function))
