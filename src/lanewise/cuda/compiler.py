"""The place where Numba keeps the functions that compile to PTX."""

from lanewise._runtime.launch.ptx import compile, compile_all, compile_ptx

__all__ = [
    "compile",
    "compile_all",
    "compile_for_current_device",
    "compile_ptx",
    "compile_ptx_for_current_device",
]

compile_for_current_device, compile_ptx_for_current_device = compile, compile_ptx
