"""Between NumPy's dtypes and the types of the kernel language, and from pointers to arrays."""

import numpy as _np

from lanewise._builtins.arrays.pointers import carray, farray
from lanewise._types.constructors import as_dtype, from_dtype
from lanewise._types.overloads import is_nonelike

__all__ = ["as_dtype", "carray", "farray", "from_dtype", "is_nonelike", "numpy_version"]

numpy_version = tuple(map(int, _np.__version__.split(".")[:2]))
