"""`sum`, `min`, `max`, `any`, `all` and `next` on whatever a loop runs over, such as a range or `a.flat`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

from lanewise._builtins.arrays.views import Flat
from lanewise._builtins.containers.iteration import LOOPED, Iteration, Range, iteration_over
from lanewise._builtins.numbers.comparisons import truth
from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.constants import integer
from lanewise._language.items import Array, Item, Scalar, Tuple
from lanewise._language.registry import call, convert, rule

_NUMBERS = Array, Flat, Range


def _fold(
    build: KernelBuilder, iteration: Iteration, start: Item, step: Callable[[Item, Item], Item]
) -> Item:
    with build.uncounted(), build.into(ir.Block()):  # one trip, only for the type of its result
        type = step(start, iteration.item(iteration.initial)).type
    start, count = convert(build, start, type), len(iteration.initial)

    def trip(going: Value, *state: Value) -> Values:
        place, total = state[:count], start.rebuilt(iter(state[count:]))
        total = convert(build, step(total, iteration.item(place)), type)
        return iteration.can_advance(place), *iteration.advance(place), *total.leaves()

    def test(going: Value, *state: Value) -> Value:
        return build.op("and", going, iteration.test(state[:count]))

    last = build.loop_while((TRUE, *iteration.initial, *start.leaves()), test, trip)
    return start.rebuilt(iter(last[1 + count :]))


@rule(sum, _NUMBERS)
def _sum(build: KernelBuilder, iterable: Item, /, start: Item | None = None) -> Item:
    return _fold(
        build, iteration_over(build, iterable), start or integer(0), partial(call, build, operator.add)
    )


def _first(name: str, error: type[Exception], build: KernelBuilder, iterable: Item, /) -> Item:
    iteration = iteration_over(build, iterable)
    build.check(iteration.test(iteration.initial), error, f"`{name}` found no item")
    return iteration.item(iteration.initial)


def _extreme(key: Callable[..., object], build: KernelBuilder, iterable: Item, /) -> Item:
    start = _first(key.__name__, ValueError, build, iterable)
    return _fold(build, iteration_over(build, iterable), start, lambda *pair: call(build, key, Tuple(pair)))


def _quantify(name: str, empty: Value, build: KernelBuilder, iterable: Item, /) -> Item:
    def step(so_far: Item, item: Item) -> Item:
        return Scalar(build.op(name, *so_far.leaves(), truth(build, item)))

    return _fold(build, iteration_over(build, iterable), Scalar(empty), step)


rule(min, (Flat, Range))(partial(_extreme, min))
rule(max, (Flat, Range))(partial(_extreme, max))
rule(any, (Flat, Range))(partial(_quantify, "or", FALSE))
rule(all, (Flat, Range))(partial(_quantify, "and", TRUE))
rule(next, (Tuple, *LOOPED))(partial(_first, "next", StopIteration))
