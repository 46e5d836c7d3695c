"""From NumPy's dtypes, and other ways to name an element type, to our types."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from lanewise._types.base import ElementType, declared_type
from lanewise._types.compounds import MATRICES, VECTORS, RecordType, VectorType
from lanewise._types.scalars import SCALARS, bfloat16, complex64, complex128
from lanewise.errors import TypingError

_NUMBERS: dict[str, ElementType] = {str(number): number for number in (*SCALARS, complex64, complex128)}
_TITLED: dict[str, ElementType] = {str(titled): titled for titled in (*VECTORS, *MATRICES)}


def element_named(name: str) -> ElementType | None:
    """Return the number, vector or matrix type called `name`."""
    return _NUMBERS.get(name) or _TITLED.get(name)


@lru_cache(maxsize=1024)
def from_dtype(dtype: np.dtype[Any]) -> ElementType:
    """Return the type of the elements of an array with this dtype."""
    if not dtype.isnative:
        raise TypingError(
            f"the dtype `{dtype}` is byte-swapped",
            hint="convert the array with `a.astype(a.dtype.newbyteorder('='))`",
        )
    if dtype.names and not dtype.hasobject:
        return _titled_type(dtype) or RecordType(dtype)
    if dtype.name not in _NUMBERS:
        raise TypingError(f"kernels cannot use the dtype `{dtype}`")
    return _NUMBERS[dtype.name]


def element_type(description: Any) -> ElementType:
    """Return the type that a `dtype` argument names: one of ours, or whatever NumPy takes as a dtype."""
    declared = declared_type(description)
    if isinstance(declared, ElementType):
        return declared
    if isinstance(description, str) and (named := element_named(description)):
        return named
    try:
        dtype = np.dtype(description)
    except (TypeError, ValueError):
        raise TypingError(f"`{description!r}` is not a type that an array can hold") from None
    return from_dtype(dtype)


def _titled_type(dtype: np.dtype[Any]) -> ElementType | None:
    """Return the vector or matrix type that titles, offsets and item size identify."""
    assert dtype.fields and dtype.names
    _, _, *title = dtype.fields[dtype.names[0]]
    candidate = _TITLED.get(str(title[0]).partition(".")[0]) if title else None
    if candidate is None:
        return None
    if isinstance(candidate, VectorType) and candidate.base is bfloat16:
        loaded = np.dtype([((f"{candidate}.{field}", field), "V2") for field in candidate.fields])
        if dtype == loaded:  # `np.load` forgets what the two bytes are
            return candidate
    return candidate if dtype == candidate.dtype else None
