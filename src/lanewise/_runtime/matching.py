"""Matching the arguments of a launch to the signatures that a kernel declares."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from lanewise._ir.evaluate import convert
from lanewise._ir.nodes import Number
from lanewise._runtime.forms import Form
from lanewise._types.base import ArrayType, Type
from lanewise._types.compounds import MatrixType, RecordType, StaticType, TupleType, VectorType, WeakType
from lanewise._types.scalars import ComplexType, ScalarType, int64
from lanewise.errors import TypingError

Types: TypeAlias = tuple[Type, ...]
# The parameters that one argument gave, and what turns them into those of the declared type.
Conversion: TypeAlias = tuple[slice, Callable[[list[Number]], list[Number]]]

_KIND_ORDER = {"bool": 0, "uint": 1, "int": 1, "float": 2}


def best_match(name: str, given: Types, forms: Sequence[Form], candidates: Sequence[Types]) -> Types:
    """Return the candidate that needs the mildest conversions; among equals, the first."""
    ranked: list[tuple[list[int], int, Types]] = []
    for candidate in candidates:
        costs = list(_costs(TupleType(given), TupleType(candidate), iter(forms)))
        if None not in costs:
            ranked.append((sorted(filter(None, costs), reverse=True), len(ranked), candidate))
    if ranked:
        return min(ranked)[-1]
    wanted = " or ".join(f"`({', '.join(map(str, candidate))})`" for candidate in candidates)
    raise TypingError(
        f"kernel `{name}` is declared for {wanted}, and was given `({', '.join(map(str, given))})`",
        hint="convert the arguments, as in `np.ascontiguousarray(a, np.float32)` or `int(x)`, "
        "or leave the signature out",
    )


def conversions(given: Types, declared: Types) -> list[Conversion]:
    """Return the conversions that a match needs, the last first, so that each leaves the rest in place."""
    found: list[Conversion] = []
    start = 0
    for source, target in zip(_flattened(given), _flattened(declared), strict=True):
        stop = start + _parameter_count(source)
        if source != target and isinstance(target, ScalarType | ComplexType):
            found.append((slice(start, stop), partial(_converted, source, target)))
        start = stop
    return found[::-1]


def array_types(types: Types) -> list[ArrayType]:
    """Return the arrays among these types, in order. A record counts as an array with no axes."""
    return [
        leaf if isinstance(leaf, ArrayType) else ArrayType(leaf, 0, "C")
        for leaf in _flattened(types)
        if isinstance(leaf, ArrayType | RecordType)
    ]


def _flattened(types: Types) -> Iterator[Type]:
    for type in types:
        yield from _flattened(type.items) if isinstance(type, TupleType) else [_held(type)]


def _held(type: Type) -> Type:
    return type.held if isinstance(type, WeakType) else type


def _costs(given: Type, declared: Type, forms: Iterator[Form]) -> Iterator[int | None]:
    """Yield how far each part of an argument is from its declared type: 0 if equal, None if out of reach."""
    given, declared = _held(given), _held(declared)
    if isinstance(given, TupleType) and isinstance(declared, TupleType):
        if len(given.items) != len(declared.items):
            yield None
        for item, declared_item in zip(given.items, declared.items, strict=False):
            yield from _costs(item, declared_item, forms)
    elif isinstance(given, ArrayType | RecordType):
        form = next(forms)
        if isinstance(given, ArrayType) and isinstance(declared, ArrayType):
            fits = (given.dtype, given.ndim) == (declared.dtype, declared.ndim)
            yield int(given != declared) if fits and declared.layout in f"A{form.orders}" else None
        else:
            yield 0 if given == declared else None
    elif given == declared:
        yield 0
    elif isinstance(given, StaticType) and isinstance(given.value, int):  # a member of an `IntEnum`
        yield from _costs(int64, declared, forms)
    elif isinstance(given, ScalarType | ComplexType) and isinstance(declared, ScalarType | ComplexType):
        given_kind, declared_kind = _kind_order(given), _kind_order(declared)
        if given_kind > max(declared_kind, 1):  # would drop a fraction or an imaginary part
            yield None
        else:
            yield (1 if given_kind == declared_kind else 3) + (not np.can_cast(given.dtype, declared.dtype))
    else:
        yield None


def _kind_order(type: ScalarType | ComplexType) -> int:
    return _KIND_ORDER[type.kind] if isinstance(type, ScalarType) else 3


def _parameter_count(type: Type) -> int:
    if isinstance(type, ArrayType):
        return 1 + 2 * type.ndim
    if isinstance(type, StaticType):
        return 0
    if isinstance(type, ScalarType | RecordType):
        return 1
    if isinstance(type, ComplexType):
        return 2
    assert isinstance(type, VectorType | MatrixType)
    return type.itemsize // type.base.itemsize


def _converted(source: Type, target: ScalarType | ComplexType, numbers: list[Number]) -> list[Number]:
    if isinstance(source, StaticType) and isinstance(source.value, int):
        numbers = [int(source.value)]
    if isinstance(target, ComplexType):
        return [convert(number, target.part) for number in (*numbers, 0.0)[:2]]
    (number,) = numbers
    if target.is_float and abs(number) < 2**53:
        number = float(number)  # exact, and quicker to round
    return [convert(number, target)]
