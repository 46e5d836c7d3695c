"""From NumPy's dtypes, and other ways to name an element type, to our types."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lanewise._types.base import ElementType, declared_type
from lanewise._types.compounds import RecordType, TextType, shaped_named
from lanewise._types.scalars import (
    SCALARS,
    ComplexType,
    ScalarType,
    TimeType,
    bfloat16,
    complex64,
    complex128,
    int64,
    uint8,
)
from lanewise._types.structs import titled_struct
from lanewise.errors import TypingError

_LONGEST_TEXT = 256  # a string is a value, with a scalar for each character
_NUMBERS: dict[str, ElementType] = {str(number): number for number in (*SCALARS, complex64, complex128)}


def element_named(name: str) -> ElementType | None:
    """Return the number, vector or matrix type called `name`."""
    return _NUMBERS.get(name) or shaped_named(name)


@lru_cache(maxsize=1024)
def from_dtype(dtype: np.dtype[Any]) -> ElementType:
    """Return the type of the elements of an array with this dtype."""
    if not dtype.isnative:
        raise TypingError(
            f"the dtype `{dtype}` is byte-swapped",
            hint="convert the array with `a.astype(a.dtype.newbyteorder('='))`",
        )
    if dtype.names and not dtype.hasobject:
        return _titled_type(dtype) or titled_struct(dtype) or RecordType(dtype)
    if dtype.kind in "SU":
        text = TextType("S", dtype.itemsize) if dtype.kind == "S" else TextType("U", dtype.itemsize // 4)
        if not 0 < text.length <= _LONGEST_TEXT:
            raise TypingError(
                f"kernels take strings of 1 to {_LONGEST_TEXT} characters, not `{dtype}`",
                hint=f"pass the characters' codes, as `a.view(np.{text.base})`",
            )
        return text
    if dtype.kind in "Mm":
        return TimeType("M" if dtype.kind == "M" else "m", dtype.name.partition("[")[2].removesuffix("]"))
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
    candidate = shaped_named(str(title[0]).partition(".")[0]) if title else None
    if candidate is None:
        return None
    is_loaded = candidate.base is bfloat16 and dtype == np.dtype(candidate.dtype.descr)  # as plain bytes
    return candidate if is_loaded or dtype == candidate.dtype else None


class ScalarField(NamedTuple):
    """Scalars of one type inside an element: one at `offset`, or a block of them that starts there."""

    type: ScalarType
    offset: int
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()


def scalar_fields(dtype: np.dtype[Any]) -> Iterator[ScalarField]:
    """Yield all the scalars of an element. A complex number has two, and a string one for each character."""
    if dtype.shape:
        block = math.prod(dtype.shape), dtype.base.itemsize
        for each in scalar_fields(dtype.base):
            yield each._replace(shape=(block[0], *each.shape), strides=(block[1], *each.strides))
    elif dtype.names and dtype.fields:
        for field, offset, *_ in map(dtype.fields.__getitem__, dtype.names):
            yield from (each._replace(offset=offset + each.offset) for each in scalar_fields(field))
    elif isinstance(number := _NUMBERS.get(dtype.name), ScalarType):
        yield ScalarField(number, 0)
    elif dtype.kind in "Mm":
        yield ScalarField(int64, 0)
    else:
        part = number.part if isinstance(number, ComplexType) else uint8
        yield ScalarField(part, 0, (dtype.itemsize // part.itemsize,), (part.itemsize,))


@lru_cache(maxsize=1024)
def scalar_types(dtype: np.dtype[Any]) -> frozenset[ScalarType]:
    return frozenset(each.type for each in scalar_fields(dtype))
