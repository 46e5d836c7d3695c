"""Which signature of a ufunc serves a call, and which operands take the call over."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise._types.base import ElementType, declared_type
from lanewise._types.compounds import WeakType
from lanewise._types.ranking import ufunc_loop

Elements = tuple[ElementType, ...]

PYTHON_NUMBERS = (bool, int, float, complex)


def as_in_numpy(given: Sequence[Any], elements: Elements, loops: Sequence[Elements]) -> int | None:
    """Return the place of the first loop that matches exactly, or else of one that needs only safe casts."""
    types = tuple(
        WeakType(element) if type(value) in PYTHON_NUMBERS else element
        for value, element in zip(given, elements, strict=True)
    )
    return ufunc_loop(types, loops)


def without_scalars(given: Sequence[Any], elements: Elements, loops: Sequence[Elements]) -> int | None:
    """Choose as Numba's `vectorize` does for a GPU: the one loop that matches all but the scalars exactly."""

    def fits(value: Any, element: ElementType, wanted: ElementType) -> bool:
        kinds = "c" if element.dtype.kind == "c" else "biufc"
        is_scalar = isinstance(value, int | float | complex | np.number) and element.dtype.kind in "biufc"
        return element == wanted or (is_scalar and wanted.dtype.kind in kinds)

    fitting = [loop for loop in loops if all(map(fits, given, elements, loop))]
    return loops.index(fitting[0]) if len(set(fitting)) == 1 else None


def narrowing(on_host: Sequence[bool], elements: Elements, loops: Sequence[Elements]) -> int | None:
    """Choose as Numba's `guvectorize` does for a GPU: the first loop that host data can be narrowed to."""

    def fits(is_on_host: bool, element: ElementType, wanted: ElementType) -> bool:
        is_number = element.dtype.kind in "biufc"
        return element == wanted or (is_on_host and is_number and np.can_cast(wanted.dtype, element.dtype))

    return next((place for place, loop in enumerate(loops) if all(map(fits, on_host, elements, loop))), None)


def overriders(operands: Sequence[Any]) -> list[Any]:
    """Return one operand of each class with an `__array_ufunc__` of its own, subclasses first.

    Vectors are elements here, and arrays on a GPU are used where they are.
    """
    found: list[Any] = []
    for operand in operands:
        cls = type(operand)
        if getattr(cls, "__array_ufunc__", np.ndarray.__array_ufunc__) is np.ndarray.__array_ufunc__:
            continue
        if not (declared_type(cls) or hasattr(cls, "__cuda_array_interface__") or cls in map(type, found)):
            bases = (place for place, other in enumerate(found) if isinstance(operand, type(other)))
            found.insert(next(bases, len(found)), operand)
    return found
