"""What a `for` loop can run over: ranges, arrays, tuples, `enumerate`, `zip`, `reversed` and products."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from lanewise._builtins.arrays.memory import index_parts, locate, read, row
from lanewise._builtins.arrays.views import Flat, flat_element, size_of
from lanewise._builtins.containers.tuples import LONGEST_UNROLLED, item_at
from lanewise._builtins.numbers.comparisons import all_of
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.bundles import Bundle, Slice
from lanewise._language.constants import LONGEST_TUPLE, ONE, ZERO, integer, integers, item_of, known_integer
from lanewise._language.intrinsic import intrinsic
from lanewise._language.items import NONE, Array, Item, Matrix, Scalar, Static, Tuple, Vector
from lanewise._language.joins import type_key
from lanewise._language.promotion import widened
from lanewise._language.registry import DECLINED, call, rule, try_call
from lanewise._language.weak import python_number
from lanewise._language.weak_typing import (
    COUNT,
    REARRANGES,
    WeakTyping,
)
from lanewise._types.scalars import ScalarType, int32, int64, uint32, uint64
from lanewise.errors import TypingError


@dataclass(eq=False, repr=False)
class Iteration:
    """How a loop steps through something. Each function takes the loop's state, and emits its part."""

    initial: Values
    test: Callable[[Values], Value]
    item: Callable[[Values], Item] = lambda state: NONE
    advance: Callable[[Values], Values] = lambda state: state
    can_advance: Callable[[Values], Value] = lambda state: TRUE  # false if a counter would wrap


class Range(Bundle):
    """Start, stop and step. The tag is the type of the variable."""


class Zip(Bundle):
    """The result of `zip`. The parts are the things that it runs through side by side."""


class Count(Bundle):
    """The counter of `enumerate`. The one part is its first value."""


class Product(Bundle):
    """Every combination of the items of some ranges and tuples, the last one fastest."""


class Elements(Bundle):
    """The result of `np.ndenumerate`. The parts are an array and the `Product` of its indices."""


LOOPED = (Array, Flat, Range, Zip, Product, Elements)
_LONGEST_UNROLLED_PRODUCT = 27  # the neighbours of a cell in space


def unrolled(build: Builder, iterable: Item) -> Sequence[Item] | None:
    """Return the items, if a loop over them is written out trip by trip."""
    if isinstance(iterable, Product):
        counts = [known_integer(call(build, len, part)) for part in iterable.parts]
        is_short = None not in counts and math.prod(filter(None, counts)) <= _LONGEST_UNROLLED_PRODUCT
        return call(build, tuple, iterable).children() if is_short else None
    parts = None if isinstance(iterable, LOOPED) else try_call(build, tuple, iterable)
    if not isinstance(parts, Tuple):
        return None
    alike = len(parts.items) > LONGEST_UNROLLED and len(set(map(type_key, parts.items))) == 1
    return None if alike else parts.items


def is_made_of_tuples(iterable: Item) -> bool:
    """Return whether a loop that is not written out would be, if its tuples were shorter."""
    if isinstance(iterable, Zip):
        return all(isinstance(part, Count) or is_made_of_tuples(part) for part in iterable.parts)
    return isinstance(iterable, Tuple | Static)


def unpacked(build: Builder, whole: Item, count: int | None) -> Sequence[Item]:
    """Return the items that an assignment to `count` targets takes."""
    if isinstance(whole, Array) and whole.shape and count is not None:
        length = whole.shape[0]
        fits = build.op("eq", length, count)
        build.check(fits, ValueError, "cannot unpack the ", length, f" items of `{whole.name}` into {count}")
        return [read(build, row(build, whole, index)) for index in integers(tuple(range(count)))]
    parts = try_call(build, tuple, whole)
    if not isinstance(parts, Tuple):
        raise TypingError(f"cannot unpack `{whole.type}`")
    return parts.items


def iteration_over(build: KernelBuilder, iterable: Item) -> Iteration:
    match iterable:
        case Range():
            return _over_range(build, iterable)
        case Zip():
            return _side_by_side(build, [iteration_over(build, part) for part in iterable.parts])
        case Product():
            return _over_product(build, iterable)
        case Elements(parts=[Array() as array, Product() as indices]):
            places = _over_product(build, indices)

            def element(state: Values) -> Item:
                return Tuple((places.item(state), read(build, reduce(partial(row, build), state[1:], array))))

            return replace(places, item=element)
        case Count():
            return Iteration(
                iterable.leaves(),
                lambda state: TRUE,
                lambda state: python_number(build, Scalar(*state)),
                partial(_next, build),
            )
        case Array() if iterable.shape:
            return _counted(build, iterable.shape[0], lambda index: read(build, row(build, iterable, index)))
        case Flat(parts=[Array() as array]):
            view = partial(flat_element, build, array)
            return _counted(
                build, size_of(build, array), view if iterable.tag else lambda at: read(build, view(at))
            )
    parts = try_call(build, tuple, iterable)
    if not isinstance(parts, Tuple) or not parts.items:
        is_container = isinstance(iterable, Static) and isinstance(iterable.value, set | dict)
        hint = "make it a tuple or a NumPy array" if is_container else ""
        raise TypingError(f"cannot iterate over `{iterable.type}`", hint=hint)
    return _counted(build, integer(len(parts.items)).value, partial(item_at, build, parts))


@rule(tuple, LOOPED, weak=WeakTyping("unchanged"))
def _all_items(build: KernelBuilder, iterable: Item) -> Item:
    """Take every trip now, if their number is known while compiling."""
    if isinstance(iterable, Array) and not iterable.shape:
        return DECLINED
    iteration, items = iteration_over(build, iterable), list[Item]()
    state = iteration.initial
    while (going := iteration.test(state)) == TRUE:
        if len(items) == LONGEST_TUPLE:
            raise TypingError(
                f"a tuple made in a kernel has at most {LONGEST_TUPLE:,} items", hint="write a loop"
            )
        items.append(iteration.item(state))
        if (going := iteration.can_advance(state)) != TRUE:
            break
        state = iteration.advance(state)
    return Tuple(tuple(items)) if going == FALSE else DECLINED


def _over_product(build: KernelBuilder, product: Product) -> Iteration:
    """The state says whether any combination is left, and then has a counter for each part."""
    op, counts = build.op, [call(build, len, part).leaves()[0] for part in product.parts]

    def item(part: Item, place: Value) -> Item:
        if isinstance(part, Tuple):
            return item_at(build, part, place) if part.items else integer(0)
        assert isinstance(part, Range) and isinstance(part.tag, ScalarType)
        start, _, step, _ = _ranged(build, part)
        value = op("add", start, op("mul", build.cast(place, step.type), step))
        return python_number(build, Scalar(build.cast(value, part.tag)))

    def advance(state: Values) -> Values:
        carries, places = TRUE, []
        for place, count in zip(state[:0:-1], counts[::-1], strict=True):
            following = op("add", place, build.cast(carries, int64))
            carries = op("le", count, following)
            places.append(op("select", carries, ZERO, following))
        return op("not", carries), *places[::-1]

    return Iteration(
        (all_of(build, [op("lt", 0, count) for count in counts]), *[ZERO] * len(counts)),
        lambda state: state[0],
        lambda state: Tuple(tuple(map(item, product.parts, state[1:]))),
        advance,
    )


@rule(itertools.product, weak=REARRANGES)
def _product(build: Builder, *iterables: Item, repeat: Item | None = None) -> Item:
    """Python reads each iterable at the call, so all but ranges become tuples here."""
    parts = [each if isinstance(each, Range) else try_call(build, tuple, each) for each in iterables]
    times = 1 if repeat is None else known_integer(repeat)
    if None in parts or times is None or not 0 <= times <= 64:
        raise TypingError(
            "`itertools.product` takes ranges, tuples and their like, and a constant `repeat` up to 64",
            hint="for an array, loop over `range(len(a))`",
        )
    return Product(tuple(filter(None, parts)) * times)


@rule(np.ndindex)
def _indices(build: Builder, *shape: Item) -> Item:
    extents = [extent for part in shape for extent in index_parts(part)]
    if not all(isinstance(extent, Scalar) and extent.type.is_integer for extent in extents):
        return DECLINED
    sizes = [build.cast(extent.leaves()[0], int64) for extent in extents]
    for size in sizes:
        build.check(build.op("le", 0, size), ValueError, "`np.ndindex` cannot take the extent ", size)
    return Product(tuple(_range(build, Scalar(size)) for size in sizes))


@rule(np.ndenumerate, Array)
def _elements(build: Builder, array: Array) -> Item:
    return Elements((array, Product(tuple(_range(build, Scalar(size)) for size in array.shape))))


@rule(np.ndenumerate, (Vector, Matrix), weak=WeakTyping("unchanged"))
def _components(build: Builder, value: Vector | Matrix) -> Item:
    places = (item_of(build, index) for index in np.ndindex(value.type.shape))
    return Tuple(tuple(map(Tuple, zip(places, map(Scalar, value.components), strict=True))))


def _next(build: Builder, state: Values) -> Values:
    return (build.op("add", state[0], 1),)


def _counted(build: Builder, count: Value, item: Callable[[Value], Item]) -> Iteration:
    return Iteration(
        (ZERO,),
        lambda state: build.op("lt", *state, count),
        lambda state: item(*state),
        partial(_next, build),
    )


def _side_by_side(build: Builder, iterations: Sequence[Iteration]) -> Iteration:
    def split(state: Values) -> list[tuple[Iteration, Values]]:
        values = iter(state)
        return [(one, tuple(next(values) for _ in one.initial)) for one in iterations]

    return Iteration(
        tuple(value for one in iterations for value in one.initial),
        lambda state: all_of(build, [one.test(own) for one, own in split(state)]),
        lambda state: Tuple(tuple(one.item(own) for one, own in split(state))),
        lambda state: tuple(value for one, own in split(state) for value in one.advance(own)),
        lambda state: all_of(build, [one.can_advance(own) for one, own in split(state)]),
    )


@rule(range, Item)
def _range(build: Builder, first: Item, second: Item | None = None, third: Item | None = None, /) -> Item:
    given = [_bound(build, item) for item in (first, second, third) if item is not None]
    types = [bound.type for bound in given]
    start, stop, step = (*(ZERO,) * (second is None), *given, ONE)[:3]
    build.check(build.op("ne", step, 0), ValueError, "the step of a `range` cannot be zero")
    if all(type.kind == "uint" for type in types) or (uint64 in types[:2] and widened(*types[:2]) is uint64):
        variable = uint64
    else:
        variable = int32 if all(type.bitwidth <= 32 and type is not uint32 for type in types) else int64
    return Range((Scalar(start), Scalar(stop), Scalar(step)), variable)


def _bound(build: Builder, item: Item) -> Value:
    """Return an argument of `range`. A whole float is allowed, since `math.ceil` gives one in a kernel."""
    if not isinstance(item, Scalar):
        raise TypingError(f"`range` takes integers, not `{item.type}`")
    if item.type.is_float:
        whole = build.op("eq", item.value, build.op("trunc", item.value))
        if whole == FALSE:
            raise TypingError(f"`range` takes integers, not `{item.type}`", hint="divide with `//`")
        build.check(whole, TypeError, "`range` takes integers, not ", item.value)
    return item.value if item.type.is_integer else build.cast(item.value, int64)


def _limits(value: Value) -> tuple[int, int]:
    if isinstance(value, Constant):
        return int(value.value), int(value.value)
    return value.type.minval, value.type.maxval


def _ranged(build: Builder, whole: Range) -> tuple[Value, Value, Value, Value]:
    """Return start, stop and step in the counter's type, and whether the range counts up."""
    start, stop, step = whole.leaves()
    counter = uint64 if whole.tag is uint64 else int64
    up = build.op("lt", 0, step) if step.type.signed else TRUE
    if counter is int64 and stop.type is uint64:
        stop = build.op("min", stop, int64.maxval)
    return build.cast(start, counter), build.cast(stop, counter), build.cast(step, counter), up


def _either(build: Builder, up: Value, if_up: Callable[[], Value], if_down: Callable[[], Value]) -> Value:
    """Return one of two values, by whether a range counts `up`."""
    if isinstance(up, Constant):
        return if_up() if up.value else if_down()
    return build.op("select", up, if_up(), if_down())


def _before(build: Builder, up: Value, index: Value, stop: Value) -> Value:
    """Return whether a range reaches `index` before `stop`."""
    return _either(build, up, lambda: build.op("lt", index, stop), lambda: build.op("lt", stop, index))


def _over_range(build: Builder, whole: Range) -> Iteration:
    op, variable = build.op, whole.tag
    assert isinstance(variable, ScalarType)
    start, stop, step, up = _ranged(build, whole)
    (least_stop, greatest_stop), (least_step, greatest_step) = map(_limits, whole.leaves()[1:])
    least, greatest = start.type.minval, start.type.maxval

    def can_advance(state: Values) -> Value:
        if least <= least_stop + 1 + least_step and greatest_stop - 1 + greatest_step <= greatest:
            return TRUE
        return _either(
            build,
            up,
            lambda: op("le", state[0], op("sub", greatest, step)),
            lambda: op("le", op("sub", least, step), state[0]),
        )

    return Iteration(
        (start,),
        lambda state: _before(build, up, state[0], stop),
        lambda state: python_number(build, Scalar(build.cast(state[0], variable))),
        lambda state: (op("add", state[0], step),),
        can_advance,
    )


def _distance(build: Builder, up: Value, start: Value, end: Value) -> Value:
    """Return how far `end` lies ahead of `start`, as a uint64."""
    op = build.op
    return build.cast(
        _either(build, up, lambda: op("sub", end, start), lambda: op("sub", start, end)), uint64
    )


@rule(len, Range, weak=COUNT)
def _range_length(build: Builder, whole: Range) -> Scalar:
    op = build.op
    start, stop, step, up = _ranged(build, whole)
    stride = _distance(build, up, build.cast(ZERO, step.type), step)
    count = op("add", op("floordiv", op("sub", _distance(build, up, start, stop), 1), stride), 1)
    return Scalar(build.cast(op("select", _before(build, up, start, stop), count, 0), int64))


@rule(operator.contains, Range, Scalar)
def _range_contains(build: Builder, whole: Range, wanted: Scalar) -> Item:
    op = build.op
    start, stop, step, up = _ranged(build, whole)
    value = build.cast(wanted.value, start.type)
    (same,) = call(build, operator.eq, wanted, Scalar(value)).leaves()
    inside = op("and", _before(build, up, value, stop), op("not", _before(build, up, value, start)))
    stride = _distance(build, up, build.cast(ZERO, step.type), step)
    on_step = op("eq", op("mod", _distance(build, up, start, value), stride), 0)
    return Scalar(op("and", op("and", same, inside), on_step))


@rule(getattr, Range, Static)
def _range_bound(build: Builder, whole: Range, name: Static) -> Item:
    return dict(zip(("start", "stop", "step"), whole.parts, strict=True)).get(str(name.value), DECLINED)


@rule(reversed, Item, weak=REARRANGES)
def _reversed(build: Builder, iterable: Item) -> Item:
    if isinstance(iterable, Array):
        return locate(build, iterable, Slice((NONE, NONE, integer(-1))))
    if isinstance(iterable, Range):
        op = build.op
        start, _, step = (build.cast(value, int64) for value in iterable.leaves())
        last = op("add", start, op("mul", op("sub", _range_length(build, iterable).value, 1), step))
        bounds = last, op("sub", start, step), op("neg", step)
        return Range(tuple(map(Scalar, bounds)), int64 if iterable.tag is uint64 else iterable.tag)
    parts = try_call(build, tuple, iterable)
    return Tuple(parts.items[::-1]) if isinstance(parts, Tuple) else DECLINED


@rule(zip, weak=REARRANGES)
def _zip(build: Builder, *iterables: Item, strict: Item | None = None) -> Item:
    if strict is not None and strict.leaves() != (FALSE,):
        lengths = [call(build, len, iterable).leaves()[0] for iterable in iterables]
        for length in lengths[1:]:
            build.check(
                build.op("eq", length, lengths[0]), ValueError, "`zip` got ", lengths[0], " and ", length
            )
    columns = [unrolled(build, iterable) for iterable in iterables]
    if any(column is not None for column in columns):  # one that is written out decides for the long ones
        columns = [
            one.items if isinstance(one, Tuple) else column
            for one, column in zip(iterables, columns, strict=True)
        ]
    known = [column for column in columns if column is not None]
    if len(known) == len(columns) or not all(known):
        return Tuple(tuple(map(Tuple, zip(*known, strict=False))))
    return Zip(iterables)


@rule(enumerate, weak=REARRANGES)
def _enumerate(build: Builder, iterable: Item, start: Item | None = None) -> Item:
    start = start or integer(0)
    if not isinstance(start, Scalar) or start.type.is_float:
        return DECLINED
    first, items = build.cast(start.value, int64), unrolled(build, iterable)
    if items is None:
        return Zip((Count((Scalar(first),)), iterable))
    counts = (python_number(build, Scalar(build.op("add", first, at))) for at in range(len(items)))
    return Tuple(tuple(map(Tuple, zip(counts, items, strict=True))))


@intrinsic("literal_unroll", Tuple, weak=REARRANGES)
def literal_unroll(build: Builder, items: Tuple) -> Item:
    """Return the tuple. A loop over a tuple whose items differ in type is unrolled in any case."""
    return items


@rule(iter, (Tuple, Vector, Matrix, *LOOPED), weak=REARRANGES)
def _iterator(build: Builder, iterable: Item) -> Item:
    return Tuple(iterable.items) if isinstance(iterable, Tuple) else replace(iterable)  # type: ignore[type-var]
