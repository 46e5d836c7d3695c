"""What an expression of the kernel language stands for while it is compiled: a bundle of IR scalars."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from lanewise._ir.nodes import Value, Values
from lanewise._types.base import ArrayType, Type, by_value
from lanewise._types.compounds import (
    MatrixType,
    QuaternionType,
    RecordType,
    StaticType,
    TextType,
    TupleType,
    VectorType,
)
from lanewise._types.scalars import ComplexType, ScalarType, TimeType


class Item:
    """The value of an expression. Items are immutable."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.type}>"

    @property
    def type(self) -> Type:
        raise NotImplementedError

    def leaves(self) -> Values:
        """Return the IR values that make up this item."""
        raise NotImplementedError

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        """Return an item like this one, made of the next values from `leaves`."""
        raise NotImplementedError

    def children(self) -> tuple[Item, ...]:
        """Return the items inside this one, if all its leaves are theirs."""
        return ()

    def with_children(self, children: tuple[Item, ...]) -> Self:
        return self

    def descendants(self) -> Iterator[Item]:
        """Yield this item and all those inside it, in the order of the leaves."""
        yield self
        for child in self.children():
            yield from child.descendants()


class Composite(Item):
    """An item that is made of other items."""

    def leaves(self) -> Values:
        return tuple(leaf for child in self.children() for leaf in child.leaves())

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        return self.with_children(tuple(child.rebuilt(leaves) for child in self.children()))


@by_value
class Scalar(Item):
    """A bool, integer or float. It is known while compiling if `value` is a `Constant`."""

    value: Value

    @property
    def type(self) -> ScalarType:
        return self.value.type

    def leaves(self) -> Values:
        return (self.value,)

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        return replace(self, value=next(leaves))


@by_value
class Packed(Item):
    """Scalars of one type that lie side by side in memory."""

    components: Values

    def leaves(self) -> Values:
        return self.components

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        return replace(self, components=tuple(next(leaves) for _ in self.components))


class Complex(Packed):
    """The real part, then the imaginary part."""

    @property
    def type(self) -> ComplexType:
        return ComplexType(self.components[0].type)


class Vector(Packed):
    """The components in order."""

    @property
    def type(self) -> VectorType:
        return VectorType(self.components[0].type, len(self.components))


class Quaternion(Vector):
    """`x`, `y`, `z` and `w`."""

    @property
    def type(self) -> QuaternionType:
        return QuaternionType(self.components[0].type)


@by_value
class Matrix(Packed):
    """The components in row order."""

    columns: int

    @property
    def type(self) -> MatrixType:
        return MatrixType(self.components[0].type, len(self.components) // self.columns, self.columns)


def shaped(type: VectorType | MatrixType, components: Values) -> Vector | Matrix:
    """Return the vector, quaternion or matrix with these components, which have the type's base."""
    if isinstance(type, MatrixType):
        return Matrix(components, type.columns)
    return Quaternion(components) if isinstance(type, QuaternionType) else Vector(components)


@by_value
class Time(Packed):
    """A `datetime64` or a `timedelta64`. The one component counts its ticks."""

    time_type: TimeType

    @property
    def type(self) -> TimeType:
        return self.time_type


class Characters(Packed):
    """An element of an array of strings: the code of each character."""

    @property
    def type(self) -> TextType:
        return TextType("S" if self.components[0].type.bitwidth == 8 else "U", len(self.components))


@by_value
class Tuple(Composite):
    """A tuple or a list, whose length is known while compiling."""

    items: tuple[Item, ...]
    named: type | None = None  # `list`, or the class of a named tuple or of any other subclass

    @property
    def type(self) -> TupleType:
        return TupleType(tuple(item.type for item in self.items), self.named)

    def children(self) -> tuple[Item, ...]:
        return self.items

    def with_children(self, children: tuple[Item, ...]) -> Self:
        return replace(self, items=children)


@by_value
class Array(Item):
    """A view of memory. Its first element is `offset` bytes from `base`; `strides` are in bytes."""

    array_type: ArrayType
    base: Value
    offset: Value
    shape: Values
    strides: Values
    name: str  # for messages

    @property
    def type(self) -> ArrayType:
        return self.array_type

    def leaves(self) -> Values:
        return self.base, self.offset, *self.shape, *self.strides

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        base, offset = next(leaves), next(leaves)
        shape = tuple(next(leaves) for _ in self.shape)
        strides = tuple(next(leaves) for _ in self.strides)
        return replace(self, base=base, offset=offset, shape=shape, strides=strides)


@by_value
class Record(Item):
    """A reference to one element of a structured array."""

    record_type: RecordType
    base: Value
    offset: Value
    readonly: bool
    name: str  # for messages

    @property
    def type(self) -> RecordType:
        return self.record_type

    def as_array(self) -> Array:
        """Return the array with no axes that holds this record."""
        return Array(ArrayType(self.type, 0, "C", self.readonly), self.base, self.offset, (), (), self.name)

    def leaves(self) -> Values:
        return self.base, self.offset

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        return replace(self, base=next(leaves), offset=next(leaves))


@dataclass(eq=False, repr=False)
class Static(Item):
    """A Python object that exists only while compiling: `None`, a string, a module, a type or a function."""

    value: object

    @property
    def type(self) -> StaticType:
        return StaticType(self.value)

    def leaves(self) -> Values:
        return ()

    def rebuilt(self, leaves: Iterator[Value]) -> Self:
        return self


NONE = Static(None)
