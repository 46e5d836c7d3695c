"""More functions that reduce whole arrays to one number."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lanewise._builtins.arrays.memory import read
from lanewise._builtins.arrays.reductions import deviation, fold_together, variance, whole_array
from lanewise._builtins.arrays.sweeps import sweep
from lanewise._builtins.arrays.views import require
from lanewise._builtins.numbers.comparisons import all_of, truth
from lanewise._builtins.numpy_functions.shapes import broadcast_together, diagonal
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Values
from lanewise._language.casts import NUMBER
from lanewise._language.constants import integer
from lanewise._language.items import NONE, Array, Item, Scalar, Static, Time
from lanewise._language.optionals import is_none
from lanewise._language.promotion import join_numbers
from lanewise._language.registry import DECLINED, call, convert, rule
from lanewise._types.scalars import ComplexType, ScalarType, float64

_VALUE = (*NUMBER, Time)


def _range(build: Builder, array: Array) -> Item:
    return call(build, np.subtract, call(build, np.max, array), call(build, np.min, array))


rule(np.nanvar, Array)(partial(whole_array, partial(variance, skips_nan=True)))
rule(np.nanstd, Array)(partial(whole_array, partial(deviation, skips_nan=True)))
rule(np.ptp, Array)(partial(whole_array, _range))


def _have_one_shape(build: Builder, first: Array, second: Array) -> Scalar:
    if first.type.ndim != second.type.ndim:
        return Scalar(FALSE)
    return Scalar(all_of(build, map(partial(build.op, "eq"), first.shape, second.shape)))


@rule(np.average, Array)
def _average(build: Builder, array: Array, /, axis: Item = NONE, weights: Item = NONE) -> Item:
    if is_none(weights):
        return call(build, np.mean, array, axis)
    element, weight = array.type.dtype, weights.type.dtype if isinstance(weights, Array) else None
    if not (isinstance(weights, Array) and isinstance(element, ScalarType | ComplexType)):
        return DECLINED
    if not isinstance(weight, ScalarType | ComplexType):
        return DECLINED
    require(build, _have_one_shape(build, array, weights).value, "the weights must have the array's shape")
    type = join_numbers(element, weight)
    if isinstance(element, ScalarType) and not element.is_float:
        type = join_numbers(type, float64)

    def step(total: Item, value: Item, share: Item) -> Item:
        product = call(build, operator.mul, convert(build, value, type), convert(build, share, type))
        return call(build, operator.add, total, product)

    def mean(build: Builder, array: Array) -> Item:
        scale = call(build, np.sum, weights, dtype=Static(type))
        build.check(truth(build, scale), ZeroDivisionError, "the weights add up to zero")
        total = fold_together(build, [array, weights], convert(build, integer(0), type), step)
        return convert(build, call(build, operator.truediv, total, scale), type)

    return whole_array(mean, build, array, axis)


@rule(np.trace, Array)
def _trace(build: Builder, array: Array, /, offset: Item | None = None) -> Item:
    view = diagonal(build, array, offset)
    return view if view is DECLINED else call(build, np.sum, view)


def _everywhere(build: Builder, first: Item, second: Item, test: Callable[[Item, Item], Item]) -> Item:
    """Return whether a test holds for each pair of elements. Either operand may be a number."""
    arrays = broadcast_together(build, [each for each in (first, second) if isinstance(each, Array)])

    def trip(elements: Sequence[Array], state: Values) -> Values:
        views = iter(elements)
        pair = (read(build, next(views)) if isinstance(each, Array) else each for each in (first, second))
        return (build.op("and", *state, truth(build, test(*pair))),)

    return Scalar(*(sweep(build, arrays, (TRUE,), trip) if arrays else trip((), (TRUE,))))


@rule(np.array_equal, (Array, *_VALUE), (Array, *_VALUE))
def _array_equal(build: Builder, first: Item, second: Item, /) -> Item:
    def compare() -> Values:
        return _everywhere(build, first, second, partial(call, build, operator.eq)).leaves()

    if isinstance(first, Array) and isinstance(second, Array):
        return Scalar(*build.branch(_have_one_shape(build, first, second).value, compare, lambda: (FALSE,)))
    has_axes = any(isinstance(each, Array) and each.shape for each in (first, second))
    return Scalar(FALSE) if has_axes else Scalar(*compare())


@rule(np.allclose, (Array, *NUMBER), (Array, *NUMBER))
def _all_close(build: Builder, first: Item, second: Item, /, *options: Item, **keywords: Item) -> Item:
    return _everywhere(build, first, second, lambda a, b: call(build, np.isclose, a, b, *options, **keywords))
