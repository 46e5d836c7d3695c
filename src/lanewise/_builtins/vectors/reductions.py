"""From a vector or a matrix to one scalar. Components are always combined from the first to the last."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial, reduce

from lanewise._builtins.vectors.arithmetic import beats, extreme
from lanewise._builtins.vectors.operands import SHAPED, Operands, Shaped, cast_all
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.items import Item, Scalar
from lanewise._language.promotion import widened
from lanewise._language.registry import Rule, rule
from lanewise._types.scalars import ScalarType, boolean, int64

REDUCTIONS: dict[str, Rule] = {}


def total_type(base: ScalarType) -> ScalarType:
    """Return the type in which components of this base are added up."""
    return base if base.is_float else widened(base)


def fold(build: Builder, primitive: str, values: Iterable[Value]) -> Value:
    return reduce(partial(build.op, primitive), values)


def inner(build: Builder, left: Values, right: Values) -> Value:
    return fold(build, "add", [build.op("mul", *pair) for pair in zip(left, right, strict=True)])


def _method(function: Rule) -> Rule:
    function.__name__ = function.__name__.lstrip("_")  # as messages show it
    REDUCTIONS[function.__name__] = rule(function, SHAPED)(function)
    return function


@_method
def _sum(build: Builder, vector: Shaped) -> Item:
    return Scalar(fold(build, "add", cast_all(build, vector.components, total_type(vector.type.base))))


@_method
def _prod(build: Builder, vector: Shaped) -> Item:
    base = total_type(Operands(build, ".prod()", [vector]).number_base())
    return Scalar(fold(build, "mul", cast_all(build, vector.components, base)))


@_method
def _min(build: Builder, vector: Shaped) -> Item:
    return Scalar(reduce(partial(extreme, "min", build), vector.components))


@_method
def _max(build: Builder, vector: Shaped) -> Item:
    return Scalar(reduce(partial(extreme, "max", build), vector.components))


@_method
def _argmin(build: Builder, vector: Shaped) -> Item:
    return _place_of("min", build, vector)


@_method
def _argmax(build: Builder, vector: Shaped) -> Item:
    return _place_of("max", build, vector)


@_method
def _any(build: Builder, vector: Shaped) -> Item:
    return Scalar(fold(build, "or", cast_all(build, vector.components, boolean)))


@_method
def _all(build: Builder, vector: Shaped) -> Item:
    return Scalar(fold(build, "and", cast_all(build, vector.components, boolean)))


def _place_of(which: str, build: Builder, vector: Shaped) -> Item:
    """Return the place of the first extreme, or of the first NaN."""
    best, *others = vector.components
    best_place: Value = Constant(int64, 0)
    for place, value in enumerate(others, 1):
        better = beats(which, build, value, best)
        best, best_place = (
            build.op("select", better, value, best),
            build.op("select", better, place, best_place),
        )
    return Scalar(best_place)
