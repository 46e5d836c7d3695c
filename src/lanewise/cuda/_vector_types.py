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
from lanewise._types.compounds import VECTOR_LENGTHS, VectorType
from lanewise._types.dtypes import element_type
from lanewise._types.scalars import ScalarType
from lanewise._values.classes import CLASSES
from lanewise._values.names import C_NAMES
from lanewise.errors import TypingError

_NAMED = {str(type): cls for type, cls in CLASSES.items()}
_NAMED |= {name: CLASSES[type] for name, type in C_NAMES.items()}
globals().update(_NAMED)

__all__ = ["vector_type", *_NAMED]

# Here, since the rules lie below the runtime and so cannot name its functions.
rule(vector_views.as_vectors, Array)(views.as_vectors)
rule(vector_views.as_scalars, Array)(views.as_scalars)


def vector_type(base: Any, n: int) -> type:
    """Return the type of vectors with `n` components. `base` is a scalar type, a dtype or its name."""
    scalar = element_type(base)
    if not isinstance(scalar, ScalarType):
        raise TypingError(f"a vector holds bools, integers or floats, not `{scalar}`")
    if operator.index(n) not in VECTOR_LENGTHS:
        raise TypingError(f"a vector has 1, 2, 3, 4, 8 or 16 components, not {n}")
    return CLASSES[VectorType(scalar, operator.index(n))]


@rule(vector_type, Static)
def _vector_type_in_kernel(build: Builder, base: Static, n: Item) -> Item:
    length = known_integer(n)
    if length is None:
        raise TypingError("the length of a vector must be an integer that is known while compiling")
    return Static(vector_type(base.value, length))
