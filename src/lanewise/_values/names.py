"""What CUDA C calls the vector types."""

from __future__ import annotations

import numpy as np

from lanewise._types.compounds import VectorType
from lanewise._types.scalars import bfloat16, float16, scalar_named

_LONG = f"int{8 * np.dtype(np.int_).itemsize}"
_SIGNED = {"char": "int8", "short": "int16", "int": "int32", "long": _LONG, "longlong": "int64"}
_BASES = {
    **_SIGNED,
    **{f"u{name}": f"u{base}" for name, base in _SIGNED.items()},
    "float": "float32",
    "double": "float64",
}

C_NAMES: dict[str, VectorType] = {
    **{
        f"{name}{n}": VectorType(scalar_named(base), n) for name, base in _BASES.items() for n in (1, 2, 3, 4)
    },
    # CUDA 13's names for the vectors of 32 bytes end in an alignment.
    **{
        f"{name}4_{alignment}a": VectorType(scalar_named(_BASES[name]), 4)
        for name in ("long", "ulong", "longlong", "ulonglong", "double")
        for alignment in (16, 32)
    },
    "half2": VectorType(float16, 2),
    "bfloat162": VectorType(bfloat16, 2),
}
