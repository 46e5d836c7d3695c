"""The rules for vectors and matrices. Each serves every base and length, in kernels and on the host."""

from lanewise._builtins.vectors import (
    construction,
    indexing,
    operators,
    products,
    swizzles,
    ufuncs,
    views,
)

__all__ = ["construction", "indexing", "operators", "products", "swizzles", "ufuncs", "views"]
