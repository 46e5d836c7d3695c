"""What every type can do: be subscripted into an array type, and be called into a signature."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, dataclass_transform

import numpy as np

Layout = Literal["C", "F", "A"]
_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def by_value(cls: type[_T]) -> type[_T]:
    """Make a dataclass of types or items. Only the type checker holds it frozen, so that it loads quickly."""
    return dataclass(unsafe_hash="__hash__" not in vars(cls), repr=False)(cls)


class Type:
    """A type of the kernel language. Types are immutable and compare by value."""

    def __str__(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self)

    def __call__(self, *arguments: Any) -> Any:
        """Given types, return the signature with this result type; given a value, convert it."""
        parameters = [declared_type(argument) for argument in arguments]
        if all(parameters):
            return Signature(self, tuple(filter(None, parameters)))
        return self._convert(*arguments)

    def _convert(self, *arguments: Any) -> Any:
        raise TypeError(f"`{self}` is called with types, to make a signature")


class ElementType(Type):
    """A type that arrays can hold."""

    __iter__ = None  # or Python would iterate through `__getitem__`

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def alignment(self) -> int:
        """The alignment in bytes that CUDA C gives this type."""
        return self.dtype.alignment

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> ArrayType:
        """Return an array type: `[:, :]` has any strides, `[:, ::1]` C order, `[::1, :]` Fortran order."""
        axes = axes if isinstance(axes, tuple) else (axes,)
        if not all(axis in (slice(None), slice(None, None, 1)) for axis in axes):
            raise TypeError(f"write an array type with `:` or `::1` for each axis, as in `{self}[:, ::1]`")
        layout: Layout = "C" if not axes or axes[-1].step else "F" if axes[0].step else "A"
        return ArrayType(self, len(axes), layout)


@dataclass(frozen=True, repr=False)
class ArrayType(Type):
    """An array. Layout "A" promises nothing about the strides."""

    dtype: ElementType
    ndim: int
    layout: Layout
    readonly: bool = False

    def __str__(self) -> str:
        axes = [":"] * self.ndim
        if axes and self.layout != "A":
            axes[-1 if self.layout == "C" else 0] = "::1"
        return f"{'read-only ' * self.readonly}{self.dtype}[{', '.join(axes) or '()'}]"

    # What follows is for the choosers of overloads, under Numba's names.

    mutable = property(lambda self: not self.readonly)
    is_contig = property(lambda self: self.layout != "A")
    is_c_contig = property(lambda self: self.layout == "C" or (self.ndim < 2 and self.is_contig))
    is_f_contig = property(lambda self: self.layout == "F" or (self.ndim < 2 and self.is_contig))

    def copy(self, **changes: Any) -> ArrayType:
        """Return this type with another `dtype`, `ndim`, `layout` or `readonly`."""
        return replace(self, **changes)


@dataclass(frozen=True, repr=False)
class Signature:
    """The parameter types of a function, and its result type if one was given."""

    return_type: Type | None
    args: tuple[Type, ...]

    def __repr__(self) -> str:
        return f"{self.return_type or ''}({', '.join(map(str, self.args))})"


def declared_type(candidate: object) -> Type | None:
    """Return the type that `candidate` is or, as the class `float32x3` does, stands for."""
    if isinstance(candidate, type):
        candidate = getattr(candidate, "_lanewise_type", None)
    return candidate if isinstance(candidate, Type) else None
