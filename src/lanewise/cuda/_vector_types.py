"""Every vector and matrix type by name. Type checkers read the generated `_vector_types.pyi` instead."""

from __future__ import annotations

import operator
from typing import Any

from lanewise._builtins.vectors import views
from lanewise._ir.builder import Builder
from lanewise._language.constants import known_integer
from lanewise._language.items import Array, Item, Static
from lanewise._language.registry import rule
from lanewise._runtime.memory import vector_views
from lanewise._types.compounds import (
    MATRIX_SIDES,
    SHAPED_NAMES,
    VECTOR_LENGTHS,
    MatrixType,
    VectorType,
    shaped_named,
)
from lanewise._types.dtypes import element_type
from lanewise._types.scalars import ScalarType
from lanewise._values.classes import CLASSES
from lanewise._values.names import C_NAMES
from lanewise.errors import TypingError

__all__ = ["matrix_type", "vector_type", *SHAPED_NAMES, *C_NAMES]


def __getattr__(name: str) -> type:
    if (type := C_NAMES.get(name) or shaped_named(name)) is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return CLASSES[type]


# Here, since the rules lie below the runtime and so cannot name its functions.
rule(vector_views.as_vectors, Array)(views.as_vectors)
rule(vector_views.as_matrices, Array)(views.as_matrices)
rule(vector_views.as_scalars, Array)(views.as_scalars)


def vector_type(base: Any, n: int) -> type:
    """Return the type of vectors with `n` components. `base` is a scalar type, a dtype or its name."""
    scalar = element_type(base)
    if not isinstance(scalar, ScalarType):
        raise TypingError(f"a vector holds bools, integers or floats, not `{scalar}`")
    if operator.index(n) not in VECTOR_LENGTHS:
        raise TypingError(f"a vector has 1 to 16 components, not {n}")
    return CLASSES[VectorType(scalar, operator.index(n))]


def matrix_type(base: Any, rows: int, columns: int) -> type:
    """Return the type of matrices with this shape. `base` is a scalar type, a dtype or its name."""
    scalar, sides = element_type(base), (operator.index(rows), operator.index(columns))
    if not isinstance(scalar, ScalarType):
        raise TypingError(f"a matrix holds bools, integers or floats, not `{scalar}`")
    if not set(sides) <= set(MATRIX_SIDES):
        raise TypingError(f"a matrix has 2 to 8 rows and columns, not {rows} and {columns}")
    return CLASSES[MatrixType(scalar, *sides)]


@rule(matrix_type, Static)
def _matrix_type_in_kernel(build: Builder, base: Static, rows: Item, columns: Item) -> Item:
    height, width = known_integer(rows), known_integer(columns)
    if height is None or width is None:
        raise TypingError("the sides of a matrix must be integers that are known while compiling")
    return Static(matrix_type(base.value, height, width))


@rule(vector_type, Static)
def _vector_type_in_kernel(build: Builder, base: Static, n: Item) -> Item:
    length = known_integer(n)
    if length is None:
        raise TypingError("the length of a vector must be an integer that is known while compiling")
    return Static(vector_type(base.value, length))
