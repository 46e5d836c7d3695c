"""The place where Numba keeps the wrappers for a launch's host arrays."""

from lanewise._runtime.launch.directions import ArgHint, In, InOut, Out, wrap_arg

__all__ = ["ArgHint", "In", "InOut", "Out", "wrap_arg"]
