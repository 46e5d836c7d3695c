"""The base of vectors and matrices in plain Python, and the table of their classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from lanewise._types.compounds import MatrixType, VectorType


class HostValue(tuple[Any, ...]):
    """A vector is a tuple of NumPy scalars, and a matrix a tuple of vectors."""

    __slots__ = ()
    _lanewise_type: ClassVar[VectorType | MatrixType]


class _Classes(dict[VectorType | MatrixType, type[HostValue]]):
    """Makes each class at its first use, since making all of them would slow the import."""

    # `classes.py` sets this. The methods of its classes call on modules that need to look a class up.
    define: Callable[[VectorType | MatrixType], type[HostValue]]

    def __missing__(self, key: VectorType | MatrixType) -> type[HostValue]:
        return self.setdefault(key, self.define(key))


CLASSES = _Classes()
