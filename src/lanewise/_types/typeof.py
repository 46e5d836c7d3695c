"""From Python values to their types."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from lanewise._types.base import ArrayType, Layout, Type, declared_type
from lanewise._types.classes import tuple_class
from lanewise._types.compounds import InstanceType, StaticType, TupleType, WeakType
from lanewise._types.dtypes import from_dtype
from lanewise._types.instances import Wrapped
from lanewise._types.scalars import boolean, complex128, float64, int64, uint64
from lanewise._types.structs import StandIn, StructType
from lanewise.errors import TypingError


def typeof(value: object) -> Type:
    """Return the type that a kernel gives to `value`."""
    if isinstance(value, StandIn):
        return typeof(value.frozen)
    if isinstance(value, np.ndarray):
        refuse_unusable(value)
        layout: Layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        return ArrayType(from_dtype(value.dtype), value.ndim, layout, not value.flags.writeable)
    if value is None or isinstance(value, str | np.bytes_ | enum.Enum):
        return StaticType(value)
    if isinstance(value, np.generic):
        return from_dtype(value.dtype)
    if isinstance(value, bool):
        return boolean
    if isinstance(value, int):
        return _integer_type(value)
    if isinstance(value, float):
        return float64
    if isinstance(value, complex):
        return complex128
    if isinstance(value, Wrapped):
        return InstanceType(typeof(value[0]), value.cls, value.attributes)
    if isinstance(value, tuple):
        declared = declared_type(type(value))
        if declared and not (isinstance(declared, StructType) and declared.has_arrays):  # whose layouts vary
            return declared
        return TupleType(tuple(map(typeof, tuple.__iter__(value))), tuple_class(value))
    if isinstance(held := getattr(value, "_array_type", None), ArrayType):
        return held.dtype if getattr(value, "_is_record", False) else held
    if callable(value) or isinstance(value, np.dtype):
        return StaticType(value)
    raise TypingError(f"kernels cannot use a `{type(value).__name__}`", hint=_alternative(value))


def weak_typeof(value: object) -> Type:
    """Return the type that a kernel with `weak_literals` gives to `value`."""
    if isinstance(value, Wrapped):
        return InstanceType(weak_typeof(value[0]), value.cls, value.attributes)
    type = typeof(value)
    if isinstance(type, TupleType) and isinstance(value, tuple):
        return TupleType(tuple(map(weak_typeof, value)), type.named)
    is_plain = isinstance(value, int | float | complex) and not isinstance(value, np.generic | enum.Enum)
    return WeakType(type) if is_plain else type


def refuse_unusable(array: np.ndarray[Any, Any]) -> None:
    """Raise an error for the kinds of NumPy array whose bytes are not their values."""
    # The test of `filled` spares other subclasses the import of `np.ma`.
    if type(array) is not np.ndarray and hasattr(array, "filled") and isinstance(array, np.ma.MaskedArray):
        raise TypingError(
            "kernels cannot use a masked array, because they would ignore its mask",
            hint="pass `a.filled(value)`, or `a.data` and `np.ma.getmaskarray(a)` as two arrays",
        )
    refuse_unusable_dtype(array.dtype)


def refuse_unusable_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.hasobject:
        raise TypingError(
            f"kernels cannot use the dtype `{dtype}`, whose elements are Python objects",
            hint="convert the array to numbers, as in `a.astype(np.float32)`",
        )
    if not dtype.isnative:
        from_dtype(dtype)  # says how to swap the bytes


def _integer_type(value: int) -> Type:
    if not int64.minval <= value <= uint64.maxval:
        raise TypingError(
            f"an integer of {value.bit_length()} bits does not fit `int64` or `uint64`",
            hint="convert it with `float(...)`",
        )
    return int64 if value <= int64.maxval else uint64


def _alternative(value: object) -> str:
    if isinstance(value, list | range | set):
        return "make it an array with `np.array(...)`, or a tuple if it is short"
    if isinstance(value, dict):
        return "pass its values one by one, or as a `cuda.struct`"
    if any(base.__module__ == "datetime" for base in type(value).__mro__):
        return "convert it with `np.datetime64(...)` or `np.timedelta64(...)`"
    if hasattr(type(value), "__dask_graph__"):
        return "launch the kernel on each chunk with `map_blocks`, or on the result of `compute()`"
    if hasattr(value, "__array__"):
        return "make it a NumPy array with `np.array(...)`"
    return "kernels take arrays, numbers, vectors, structs, records and tuples of these"
