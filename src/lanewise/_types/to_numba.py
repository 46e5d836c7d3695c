"""Numba's own type objects, for a chooser that was written with them. Numba is loaded by then."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from lanewise._types import kinds
from lanewise._types.base import ArrayType, ElementType, Type
from lanewise._types.classes import fields_of
from lanewise._types.compounds import PointerType, TupleType, none
from lanewise._types.families import TypeFamily
from lanewise._types.overloads import Overload, is_numbas
from lanewise._types.scalars import ScalarType


def to_numba(ours: Any) -> Any:
    """Return Numba's type for one of ours. One that Numba lacks, such as a vector's, stays as it is."""
    types = sys.modules["numba.core.types"]
    if isinstance(ours, ArrayType):
        return types.Array(to_numba(ours.dtype), ours.ndim, ours.layout, readonly=ours.readonly)
    if isinstance(ours, PointerType):
        return types.CPointer(to_numba(ours.dtype)) if ours.dtype else types.voidptr
    if isinstance(ours, TupleType):
        named = ours.named if fields_of(ours.named) else None
        return types.BaseTuple.from_types(list(map(to_numba, ours.items)), named)
    if isinstance(ours, kinds.Kind) and not isinstance(ours, kinds.Function):
        parts = list(map(to_numba, ours._arguments()))
        is_foreign = isinstance(ours, kinds.Optional | kinds.DType) and not isinstance(parts[0], types.Type)
        return ours if is_foreign else getattr(types, type(ours).__name__)(*parts)
    if isinstance(ours, ScalarType):
        return types.boolean if ours.kind == "bool" else getattr(types, ours.name, ours)
    if isinstance(ours, ElementType):
        return sys.modules["numba.np.numpy_support"].from_dtype(ours.dtype)
    return types.none if isinstance(ours, Type) and ours == none else ours


def takes_numbas_types(overload: Overload) -> bool:
    """Return whether a chooser must be given Numba's types, which never equal ours.

    With Numba installed a program may take its decorators from one library and its types from the other, so
    this goes by what the chooser names. If it names neither's, the decorator decides.
    """
    named = [overload.subject, *_named_by(overload.chooser, set())]
    if any(is_numbas(each) and _is_about_types(each) for each in named):
        return True
    return overload.is_numbas and not any(map(_is_ours, named))


def _is_about_types(thing: Any) -> bool:
    return any(word in thing.__module__ for word in (".types", ".numpy_support"))


def _is_ours(thing: object) -> bool:
    return isinstance(thing, Type | TypeFamily) or (isinstance(thing, type) and issubclass(thing, Type))


def _named_by(function: object, seen: set[object]) -> Iterator[object]:
    """Yield what a function reads from globals, closures and modules, and what those that it calls read."""
    if not isinstance(function, FunctionType) or function in seen or is_numbas(function):
        return
    seen.add(function)
    scope: dict[str, Any] = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            scope[name] = cell.cell_contents
    value = None
    for step in dis.get_instructions(function):
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = getattr(value, step.argval, None)
        elif step.opname != "EXTENDED_ARG":
            value = scope.get(step.argval) if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF") else None
        yield from value if type(value) in (tuple, list, set, frozenset, dict) else (value,)  # type: ignore[misc]
        yield from _named_by(value, seen)
