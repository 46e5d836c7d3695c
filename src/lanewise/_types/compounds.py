"""Types made of other types."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise._types.base import ElementType, Type
from lanewise._types.scalars import ScalarType

VECTOR_LENGTHS = (1, 2, 3, 4, 8, 16)


@dataclass(frozen=True, repr=False)
class VectorType(ElementType):
    """`length` packed components of type `base`."""

    base: ScalarType
    length: int

    def __str__(self) -> str:
        return f"{self.base}x{self.length}"

    @property
    def fields(self) -> tuple[str, ...]:
        if self.length <= 4:
            return tuple("xyzw"[: self.length])
        return tuple(f"s{index}" for index in range(self.length))

    @property
    def dtype(self) -> np.dtype[Any]:
        """A structured dtype whose titles tell it from a record. Users store these: never change them."""
        return np.dtype([((f"{self}.{field}", field), self.base.dtype) for field in self.fields])

    @property
    def itemsize(self) -> int:
        return self.base.itemsize * self.length

    @property
    def alignment(self) -> int:
        return self.base.itemsize if self.length == 3 else min(self.itemsize, 16)


@dataclass(frozen=True, repr=False)
class MatrixType(ElementType):
    """`rows` times `columns` packed scalars, in row order."""

    base: ScalarType
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.base}x{self.rows}x{self.columns}"

    @property
    def dtype(self) -> np.dtype[Any]:
        """One field for each row. Users store these: never change the titles."""
        row = VectorType(self.base, self.columns).dtype
        return np.dtype([((f"{self}.r{index}", f"r{index}"), row) for index in range(self.rows)])

    @property
    def alignment(self) -> int:
        return VectorType(self.base, self.columns).alignment


@dataclass(frozen=True, repr=False)
class RecordType(ElementType):
    """An element of a structured array. A record refers to its memory; it is no copy."""

    structure: np.dtype[Any]

    def __str__(self) -> str:
        return f"record({', '.join(self.structure.names or ())})"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.structure


@dataclass(frozen=True, repr=False)
class TupleType(Type):
    """A tuple, or an instance of the named tuple class `named`."""

    items: tuple[Type, ...]
    named: type | None = None

    def __str__(self) -> str:
        return f"{self.named.__name__ if self.named else 'tuple'}({', '.join(map(str, self.items))})"


@dataclass(frozen=True, repr=False)
class StaticType(Type):
    """The type of one object that is known while compiling, such as `None`, a string or a function."""

    value: object

    def __str__(self) -> str:
        if self.value is None:
            return "none"
        return str(getattr(self.value, "__name__", type(self.value).__name__))


none = StaticType(None)
