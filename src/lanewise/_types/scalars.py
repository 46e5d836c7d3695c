"""Booleans, integers, floats, complex numbers and times."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._lazy import cached_property
from lanewise._types.base import ElementType

Kind = Literal["bool", "int", "uint", "float", "pointer"]


@dataclass(frozen=True, eq=False, repr=False)
class ScalarType(ElementType):
    """A type that fits one IR value. There is one instance of each, so `is` compares them."""

    name: str
    kind: Kind
    bitwidth: int

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return scalar_named, (self.name,)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            with IMPORTING:
                import ml_dtypes  # slow to import, and seldom needed

            dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return dtype
        return np.dtype(np.uint64 if self.kind == "pointer" else self.name)

    @property
    def itemsize(self) -> int:
        return self.bitwidth // 8

    @property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def signed(self) -> bool:
        return self.kind == "int"

    @cached_property
    def minval(self) -> int:
        """The least value of an integer or boolean type."""
        return -(1 << self.bitwidth - 1) if self.signed else 0

    @cached_property
    def maxval(self) -> int:
        """The greatest value of an integer or boolean type."""
        return 1 if self.kind == "bool" else (1 << self.bitwidth - self.signed) - 1

    def _convert(self, *arguments: Any) -> Any:
        (value,) = arguments
        if self.is_integer and isinstance(value, int):
            value = (value - self.minval) % (1 << self.bitwidth) + self.minval  # wraps, as in a kernel
        return self.dtype.type(value)


@dataclass(frozen=True, repr=False)
class ComplexType(ElementType):
    """A real and an imaginary part, each of type `part`."""

    part: ScalarType

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"complex{self.bitwidth}"

    @property
    def bitwidth(self) -> int:
        return 2 * self.part.bitwidth

    @property
    def underlying_float(self) -> ScalarType:
        """Numba's name for `part`."""
        return self.part

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self))

    def _convert(self, *arguments: Any) -> Any:
        return self.dtype.type(*arguments)


@dataclass(frozen=True, repr=False)
class TimeType(ElementType):
    """A `datetime64` ("M") or a `timedelta64` ("m"): an int64 count of ticks. A generic unit is empty."""

    kind: Literal["M", "m"]
    unit: str

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return self.dtype.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}8[{self.unit or 'generic'}]")

    def _convert(self, *arguments: Any) -> Any:
        (value,) = arguments
        return np.array(value, self.dtype)[()]

    def from_ticks(self, ticks: float) -> Any:
        return np.int64(ticks).view(self.dtype)


boolean = ScalarType("bool", "bool", 8)
int8, int16, int32, int64 = (ScalarType(f"int{bits}", "int", bits) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (ScalarType(f"uint{bits}", "uint", bits) for bits in (8, 16, 32, 64))
float16, float32, float64 = (ScalarType(f"float{bits}", "float", bits) for bits in (16, 32, 64))
bfloat16 = ScalarType("bfloat16", "float", 16)
pointer = ScalarType("pointer", "pointer", 64)  # in the IR only
complex64, complex128 = ComplexType(float32), ComplexType(float64)

INTEGERS = (int8, int16, int32, int64, uint8, uint16, uint32, uint64)
FLOATS = (float16, bfloat16, float32, float64)
SCALARS = (boolean, *INTEGERS, *FLOATS)

_BY_NAME = {scalar.name: scalar for scalar in (*SCALARS, pointer)}


def scalar_named(name: str) -> ScalarType:
    """Return the scalar type called `name`. Pickles refer to this function."""
    return _BY_NAME[name]


def integer_type(bits: int, signed: bool) -> ScalarType:
    return _BY_NAME[f"int{bits}" if signed else f"uint{bits}"]
