"""Recognises Numba's objects by the names of their classes and attributes, so Numba is never imported."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

import numpy as np

from lanewise._types.base import ArrayType, ElementType, Type
from lanewise._types.compounds import PointerType, TupleType, none
from lanewise._types.dtypes import element_named, from_dtype
from lanewise.errors import TypingError


def from_numba(candidate: Any) -> Type | None:
    """Return our type for one of Numba's, or None if `candidate` is no Numba type."""
    kinds = {base.__name__ for base in type(candidate).__mro__ if base.__module__.startswith("numba.")}
    if "Type" not in kinds:
        return None
    if "NoneType" in kinds:
        return none
    if "CPointer" in kinds or candidate.name == "void*":
        return PointerType(None if candidate.name in ("void*", "none*") else _element(candidate.dtype))
    if "NestedArray" not in kinds and "Array" in kinds:
        return ArrayType(_element(candidate.dtype), candidate.ndim, candidate.layout, not candidate.mutable)
    if "BaseTuple" in kinds:
        items = tuple(filter(None, map(from_numba, candidate.types)))
        return TupleType(items, getattr(candidate, "instance_class", None))
    return _element(candidate)


def has_numba_overload(function: object) -> bool:
    """Return whether the program gave Numba other code to compile in place of a plain function."""
    registry = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    if registry is None or not isinstance(function, FunctionType):
        return False
    choosers = (
        getattr(template, "_overload_func", None)
        for key, type in registry.globals
        if key is function
        for template in getattr(type, "templates", ())
    )
    # Numba's own choosers include that of `register_jitable`, which picks the function itself.
    return any(chooser and not str(chooser.__module__).startswith("numba.") for chooser in choosers)


def _element(candidate: Any) -> ElementType:
    if hasattr(candidate, "fields"):
        return from_dtype(np.dtype(candidate.dtype))
    if text := {"CharSeq": "S", "UnicodeCharSeq": "U"}.get(type(candidate).__name__):
        return from_dtype(np.dtype((text, candidate.count)))
    if time := {"NPDatetime": "M", "NPTimedelta": "m"}.get(type(candidate).__name__):
        return from_dtype(np.dtype(f"{time}8[{candidate.unit or 'generic'}]"))
    element = element_named(candidate.name)
    if element is None:
        raise TypingError(f"lanewise has no counterpart of Numba's type `{candidate}`")
    return element
