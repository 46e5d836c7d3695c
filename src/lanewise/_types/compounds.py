"""Types made of other types."""

from __future__ import annotations

import math
from types import BuiltinMethodType, MethodType
from typing import Any, Literal

import numpy as np

from lanewise._types.base import ElementType, Type, by_value
from lanewise._types.scalars import SCALARS, ScalarType, float32, float64, uint8, uint32

VECTOR_LENGTHS = range(1, 17)
MATRIX_SIDES = range(2, 9)
FARTHEST = 2**40  # the bytes that a pointer may reach on either side, if the end of its memory is unknown


@by_value
class VectorType(ElementType):
    """`length` packed components of type `base`."""

    base: ScalarType
    length: int

    def __str__(self) -> str:
        return f"{self.base}x{self.length}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.length,)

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
        return math.gcd(self.itemsize, 16)


@by_value
class QuaternionType(VectorType):
    """`x`, `y`, `z` and the scalar `w`. It is stored as a vector is, but has products of its own."""

    length: int = 4

    def __str__(self) -> str:
        return f"{self.base}quat"


@by_value
class MatrixType(ElementType):
    """`rows` times `columns` packed scalars, in row order."""

    base: ScalarType
    rows: int
    columns: int

    def __str__(self) -> str:
        return f"{self.base}x{self.rows}x{self.columns}"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows, self.columns

    @property
    def row(self) -> VectorType:
        return VectorType(self.base, self.columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        """One field for each row. Users store these: never change the titles."""
        return np.dtype([((f"{self}.r{index}", f"r{index}"), self.row.dtype) for index in range(self.rows)])

    @property
    def itemsize(self) -> int:
        return self.row.itemsize * self.rows

    @property
    def alignment(self) -> int:
        return self.row.alignment


QUATERNION_BASES = (float32, float64)

# The base and the shape of every vector and matrix type, and the base alone of a quaternion type.
SHAPED_NAMES: dict[str, tuple[ScalarType, tuple[int, ...]]] = {
    **{f"{base.name}x{n}": (base, (n,)) for base in SCALARS for n in VECTOR_LENGTHS},
    **{
        f"{base.name}x{rows}x{columns}": (base, (rows, columns))
        for base in SCALARS
        for rows in MATRIX_SIDES
        for columns in MATRIX_SIDES
    },
    **{f"{base.name}quat": (base, ()) for base in QUATERNION_BASES},
}


def shaped_named(name: str) -> VectorType | MatrixType | None:
    """Return the vector, matrix or quaternion type called `name`."""
    if name not in SHAPED_NAMES:
        return None
    base, shape = SHAPED_NAMES[name]
    return with_shape(base, shape) if shape else QuaternionType(base)


def with_shape(base: ScalarType, shape: tuple[int, ...]) -> VectorType | MatrixType:
    return VectorType(base, *shape) if len(shape) == 1 else MatrixType(base, *shape)


@by_value
class RecordType(ElementType):
    """An element of a structured array. A record refers to its memory; it is no copy."""

    _structure: np.dtype[Any]

    def __str__(self) -> str:
        return f"record({', '.join(self._structure.names or ())})"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._structure

    @property
    def fields(self) -> tuple[str, ...]:
        return self._structure.names or ()


@by_value
class TextType(ElementType):
    """A string of bytes ("S") or of code points ("U"), padded with zeros to `length`."""

    kind: Literal["S", "U"]
    length: int

    def __str__(self) -> str:
        return f"{self.kind}{self.length}"

    @property
    def base(self) -> ScalarType:
        return uint8 if self.kind == "S" else uint32

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self))


@by_value
class PointerType(Type):
    """A pointer to elements of `dtype`, or a `voidptr` if that is None.

    A launch passes it as an array and an index. Other PTX passes only the address, and then it `is_bare`.
    """

    dtype: ElementType | None
    is_bare: bool = False

    def __str__(self) -> str:
        return f"{self.dtype or 'void'}*"

    @property
    def element(self) -> ElementType:
        return self.dtype or uint8


@by_value
class TupleType(Type):
    """A tuple, or an instance of the subclass `named`, which is usually a named tuple."""

    items: tuple[Type, ...]
    named: type | None = None

    def __str__(self) -> str:
        return f"{self.named.__name__ if self.named else 'tuple'}({', '.join(map(str, self.items))})"

    # What follows is for the choosers of overloads, under Numba's names.

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    count = property(__len__)
    types = property(lambda self: self.items)
    instance_class = property(lambda self: self.named)
    fields = property(lambda self: self.named._fields)

    @property
    def dtype(self) -> Type:
        if len(set(self.items)) != 1:
            raise AttributeError(f"`{self}` has no `dtype`, since its items do not have one type")
        return self.items[0]


@by_value
class StaticType(Type):
    """The type of one object that is known while compiling, such as `None`, a string or a function."""

    value: object

    def _key(self) -> tuple[object, ...]:
        """Objects that are equal may still behave differently, so the user's `__eq__` has no say."""
        value = self.value
        if type(value) in (str, bytes, np.str_, np.bytes_) or isinstance(value, np.dtype):
            return type(value), value
        if isinstance(value, MethodType):  # each look-up makes a new one
            return id(value.__self__), id(value.__func__)
        if isinstance(value, BuiltinMethodType | Type):
            return (value,)
        return (id(value),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticType) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __str__(self) -> str:
        if self.value is None:
            return "none"
        name = getattr(self.value, "__name__", None)
        return name if isinstance(name, str) else type(self.value).__name__


@by_value
class InstanceType(Type):
    """An argument of the user's subclass of a number or a tuple, with its attributes' names."""

    held: Type
    cls: type
    attributes: tuple[str, ...]

    def __str__(self) -> str:
        return self.cls.__name__


@by_value
class WeakType(Type):
    """A Python number that is passed to a kernel with `weak_literals`."""

    held: Type

    def __str__(self) -> str:
        return f"weak {self.held}"


none = StaticType(None)
voidptr = PointerType(None)
