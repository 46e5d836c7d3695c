"""Recognises Numba's objects by the names of their classes and attributes, so Numba is never imported."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise._types.base import ArrayType, ElementType, Type
from lanewise._types.compounds import PointerType, TupleType, none
from lanewise._types.dtypes import element_named, from_dtype
from lanewise.errors import TypingError


def numba_classes(candidate: object) -> set[str]:
    """Return the names of the classes of Numba's that an object is an instance of."""
    return {base.__name__ for base in type(candidate).__mro__ if base.__module__.startswith("numba.")}


def from_numba(candidate: Any) -> Type | None:
    """Return our type for one of Numba's, or None if `candidate` is no Numba type."""
    kinds = numba_classes(candidate)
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
