"""Applies a rule under `weak_literals`: Python's numbers give way to the typed ones beside them."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from lanewise._builtins.cuda.instructions import fma, selp
from lanewise._builtins.cuda.threads import grid, gridsize
from lanewise._builtins.numbers.comparisons import RELATIONS
from lanewise._ir.nodes import Constant
from lanewise._language.builder import KernelBuilder
from lanewise._language.casts import NUMBER, cast_number
from lanewise._language.constants import item_of
from lanewise._language.items import Array, Item, Matrix, Scalar, Static, Tuple, Vector
from lanewise._language.promotion import NumberType, join_numbers, real_type
from lanewise._language.registry import try_call
from lanewise._language.weak import Weak, WeakScalar, marked, yielded_type
from lanewise._types.scalars import ComplexType, ScalarType

_BUILTINS = {abs, bool, complex, divmod, float, max, min, pow, round, sum}
_COUNTS = {len, int, operator.index, grid, gridsize}
_EXTENTS = {"shape", "size", "ndim", "strides", "itemsize", "nbytes"}
_ACCESSES = {operator.getitem, operator.setitem, operator.call}
_UNMIXED = {math.ldexp, np.ldexp, round, math.isclose}
_OVER_TUPLES = {min, max, sum, math.prod, math.dist, operator.contains}
_ORDERINGS = {*RELATIONS, min, max, operator.contains}
_POWERS = {operator.pow, operator.ipow, pow}
_STARTS: dict[Hashable, int] = {sum: 0, math.prod: 1}


def try_weakly(build: KernelBuilder, key: Hashable, /, *items: Item, **keywords: Item) -> Item | None:
    """As `try_call`. The result is weak where Python would give a plain number."""
    if key in _STARTS and len(items) == 1 and isinstance(items[0], Tuple):
        keywords.setdefault("start", item_of(build, _STARTS[key]))
    types = list(_typed(key, [*items, *keywords.values()]))
    first, last = _mixed(key, items)
    if beside := list(_typed(key, items[first:last])):
        adapt = partial(_adapted, build, key, reduce(join_numbers, beside))
        items = (*items[:first], *map(adapt, items[first:last]), *items[last:])
        keywords = {name: adapt(item) for name, item in keywords.items()}
    result = try_call(build, key, *items, **keywords)
    if result is None or key is selp or _rearranges(key, items, result):
        return result
    return marked(result, _is_plain(key, items, types)) if isinstance(result, (*NUMBER, Tuple)) else result


def _module(key: Hashable) -> object:
    return getattr(key, "__module__", None)


def _is_pythons(key: Hashable) -> bool:
    """Say whether a function computes with Python's numbers, when it is given no others."""
    return key in _BUILTINS or (_module(key) in ("_operator", "math", "cmath") and key not in _ACCESSES)


def _mixed(key: Hashable, items: Sequence[Item]) -> tuple[int, int]:
    """Return the start and the end of the arguments that agree on one type."""
    if key in _UNMIXED or any(isinstance(item, Vector | Matrix) for item in items):
        return 0, 0  # a vector converts any scalar to its base
    if key in _POWERS and [type(item) for item in items] == [Scalar, WeakScalar] and _is_whole(items[1]):
        return 0, 0  # a whole power is a product, in the type of the base
    if isinstance(key, np.ufunc):
        return 0, key.nin
    mixes = _is_pythons(key) or key in (fma, np.clip) or _module(key) == "lanewise.vec"
    return 0, len(items) * mixes


def _is_whole(item: Item) -> bool:
    return isinstance(item, Scalar) and item.type.is_integer


def _typed(key: Hashable, items: Iterable[Item]) -> Iterator[NumberType]:
    for item in items:
        if isinstance(item, NUMBER) and not isinstance(item, Weak):
            yield item.type
        elif isinstance(item, Array) and isinstance(item.type.dtype, ScalarType | ComplexType):
            yield item.type.dtype
        elif isinstance(item, Tuple) and key in _OVER_TUPLES:
            yield from _typed(key, item.items)


def _adapted(build: KernelBuilder, key: Hashable, other: NumberType, item: Item) -> Item:
    if isinstance(item, Tuple) and key in _OVER_TUPLES:
        return replace(item, items=tuple(_adapted(build, key, other, part) for part in item.items))
    if not (isinstance(item, NUMBER) and isinstance(item, Weak)):
        return item
    if key in _ORDERINGS and not real_type(other).is_float and not isinstance(item.leaves()[0], Constant):
        return item  # it may be negative
    return cast_number(build, item, yielded_type(item, other))


def _rearranges(key: Hashable, items: Sequence[Item], result: Item) -> bool:
    """Say whether a rule only put numbers into a tuple or took one out."""
    if isinstance(result, Tuple):
        return key is operator.call or any(isinstance(item, Tuple) for item in items)
    return key in (operator.getitem, getattr) and isinstance(items[0], Tuple)


def _is_plain(key: Hashable, items: Sequence[Item], typed: Sequence[NumberType]) -> bool:
    if key in _COUNTS or (key is round and len(items) == 1):
        return True
    if key is getattr:
        owner, name = items[:2]
        return isinstance(owner, Weak) or (
            isinstance(owner, Array) and isinstance(name, Static) and name.value in _EXTENTS
        )
    if not _is_pythons(key) or not all(isinstance(item, (*NUMBER, Tuple, Static)) for item in items):
        return False
    if key in (float, complex) or (_module(key) in ("math", "cmath") and key is not math.prod):
        return not any(real_type(type).is_float for type in typed)  # a typed float keeps its precision
    return not typed
