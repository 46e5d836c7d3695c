"""The place where Numba keeps its conversions between dtypes and types."""
