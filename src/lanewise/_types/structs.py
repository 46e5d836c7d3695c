"""The types of the classes that `cuda.struct` makes, and how an array's dtype leads back to its class.

Users store these dtypes, so the format must never change: the field `mass` of `Particle` has the title
"struct Particle.mass". If a process defines several classes of one name, the second is "Particle#2".
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lanewise._types.base import ArrayType, ElementType, Type, by_value
from lanewise._types.compounds import MatrixType, TupleType, VectorType
from lanewise._types.scalars import bfloat16
from lanewise.errors import TypingError

_TITLE = re.compile(r"struct (([^#.]+)(#\d+)?)\..+")


class Field(NamedTuple):
    name: str
    type: Type  # as it is stored
    family: Any = None  # the enum, if the field holds the value of a member


class StructValue(tuple[Any, ...]):
    """A struct in plain Python is a tuple of its fields as they are stored, so that NumPy can store it."""

    __slots__ = ()
    _lanewise_type: ClassVar[StructType]
    _lanewise_fields: ClassVar[tuple[Field, ...]]
    _lanewise_defaults: ClassVar[dict[str, object]]
    _lanewise_title: ClassVar[str]


class StandIn:
    """Stands for a struct whose methods must change it in plain Python too. Kernels get its present value."""

    __slots__ = ()

    @property
    def frozen(self) -> StructValue:
        raise NotImplementedError


@by_value
class StructType(ElementType):
    """`structure` is the dtype of an array that lays the fields out in another way than CUDA C does."""

    cls: type[StructValue]
    structure: np.dtype[Any] | None = None

    def __str__(self) -> str:
        return self.cls.__name__

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.cls._lanewise_fields

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.fields)

    @property
    def has_arrays(self) -> bool:
        types = (field.type for field in self.fields)
        return any(isinstance(t, ArrayType) or (isinstance(t, StructType) and t.has_arrays) for t in types)

    @property
    def as_tuple(self) -> TupleType:
        """How a launch passes it."""
        return TupleType(tuple(field.type for field in self.fields), self.cls)

    @property
    def alignment(self) -> int:
        return max(element.alignment for element in self._elements)

    @property
    def dtype(self) -> np.dtype[Any]:
        return _laid_out(self) if self.structure is None else self.structure

    def placed(self) -> Iterator[tuple[Field, ElementType, int]]:
        """Yield each field with the type that says how it lies in memory, and its offset."""
        places: Any = self.dtype.fields
        for field, element in zip(self.fields, self._elements, strict=True):
            dtype, offset, _ = places[field.name]
            yield (
                field,
                StructType(element.cls, dtype) if isinstance(element, StructType) else element,
                offset,
            )

    @property
    def _elements(self) -> list[ElementType]:
        if self.has_arrays:
            raise TypingError(
                f"`{self}` has an array among its fields, so it has no dtype and no array can hold it",
                hint="pass it as an argument",
            )
        return [field.type for field in self.fields if isinstance(field.type, ElementType)]


@lru_cache(maxsize=1024)
def _laid_out(type: StructType) -> np.dtype[Any]:
    offsets, end = [], 0
    for element in type._elements:
        offsets.append(end + -end % element.alignment)
        end = offsets[-1] + element.itemsize
    layout: Any = {
        "names": type.names,
        "titles": [f"struct {type.cls._lanewise_title}.{name}" for name in type.names],
        "formats": [element.dtype for element in type._elements],
        "offsets": offsets,
        "itemsize": end + -end % type.alignment,
    }
    dtype: np.dtype[Any] = np.dtype(layout)
    return dtype


def struct_classes(base: type[StructValue] = StructValue) -> Iterator[type[StructValue]]:
    """Yield every class that `cuda.struct` has made, here or in a process that sent it here."""
    for cls in base.__subclasses__():
        if "_lanewise_title" in vars(cls):
            yield cls
        yield from struct_classes(cls)


def titled_struct(dtype: np.dtype[Any]) -> StructType | None:
    """Return the struct that a dtype's titles name. With other fields than that has, it is a record."""
    assert dtype.fields and dtype.names
    title = _TITLE.fullmatch(str(dtype.fields[dtype.names[0]][-1]))
    if title is None:
        return None
    namesakes = [cls for cls in struct_classes() if cls.__name__ == title[2]]
    if not namesakes:
        raise TypingError(
            f"this array holds the struct `{title[2]}`, which is not defined",
            hint="define or import its class first, or pass its fields one by one, as in `a['name']`",
        )
    namesakes.sort(key=lambda cls: cls._lanewise_title == title[1])
    for cls in reversed(namesakes):  # the one with this very title, and then the newest
        if _holds(dtype, cls._lanewise_type):
            return StructType(cls, None if dtype == cls._lanewise_type.dtype else dtype)
    return None


def _holds(dtype: np.dtype[Any], type: Type) -> bool:
    """Say whether a dtype stores a type, at whatever offsets. `np.load` makes plain bytes of bfloat16."""
    if isinstance(type, StructType):
        return dtype.names == type.names and all(_holds(dtype[name], part) for name, part, _ in type.fields)
    if isinstance(type, VectorType | MatrixType) and type.base is bfloat16:
        return dtype.names == type.dtype.names and dtype.itemsize == type.itemsize
    return isinstance(type, ElementType) and (dtype == type.dtype or (type is bfloat16 and dtype == "V2"))
