"""Between NumPy's dtypes and the types of the kernel language."""

from lanewise._types.constructors import as_dtype, from_dtype

__all__ = ["as_dtype", "from_dtype"]
