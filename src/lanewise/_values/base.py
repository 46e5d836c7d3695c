"""The base of vectors and matrices in plain Python, and the table of their classes."""

from __future__ import annotations

from typing import Any, ClassVar

from lanewise._types.compounds import MatrixType, VectorType


class HostValue(tuple[Any, ...]):
    """A vector is a tuple of NumPy scalars, and a matrix a tuple of vectors."""

    __slots__ = ()
    _lanewise_type: ClassVar[VectorType | MatrixType]


# `classes.py` fills this. The methods of its classes call on modules that need to look a class up.
CLASSES: dict[VectorType | MatrixType, type[HostValue]] = {}
