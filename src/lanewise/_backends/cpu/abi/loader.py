"""Puts machine code into this process."""

from __future__ import annotations

import ctypes
import itertools
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from lanewise._backends.llvm import toolchain
from lanewise._forks import COMPILING
from lanewise._ir.primitives import LIBRARY
from lanewise.errors import InternalError

# Every symbol that a kernel or the runtime's native code may refer to. LLVM calls the rounding functions and
# `fma` where the processor has no instruction for them.
_MATH = (*LIBRARY, "floor", "ceil", "trunc", "rint", "fma", "fmin", "fmax")
C_SYMBOLS = frozenset(
    {*_MATH, *(f"{name}f" for name in _MATH), "malloc", "free", "memcpy", "memmove", "memset"}
)
WINDOWS_SYMBOLS = frozenset({"__chkstk"})  # touches each page of a large stack frame
PYTHON_SYMBOLS = frozenset(
    {
        "PyByteArray_AsString",
        "PyByteArray_FromStringAndSize",
        "PyBytes_AsString",
        "PyBytes_FromStringAndSize",
        "PyBytes_Size",
        "PyContextVar_Get",
        "PyDict_GetItem",
        "PyDict_SetItem",
        "PyErr_CheckSignals",
        "PyErr_Clear",
        "PyErr_Fetch",
        "PyErr_Occurred",
        "PyErr_Restore",
        "PyGILState_Ensure",
        "PyGILState_Release",
        "PyObject_CallFunctionObjArgs",
        "PyObject_GetAttr",
        "PyObject_IsTrue",
        "PyObject_Type",
        "Py_DecRef",
        "Py_IncRef",
        "PyLong_AsLongLong",
        "PyLong_AsLongLongAndOverflow",
        "PyLong_FromLongLong",
        "PyEval_RestoreThread",
        "PyEval_SaveThread",
        "PyThread_acquire_lock",
        "PyThread_acquire_lock_timed",
        "PyThread_release_lock",
        "PyTuple_GetItem",
        "PyTuple_Size",
    }
)
_NUMBERS = itertools.count()
_LOADS_PER_LINKER = 128  # each leaves a few KiB behind in its linker


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """Return a linker, which lives as long as any of its code.

    JITLink maps all the sections of an object in one piece, so they can always reach each other. llvmlite
    lacks it on Windows, where sections land anywhere and code uses 64-bit addresses: see `Target.code_model`.
    """
    return toolchain.binding().create_lljit_compiler(use_jit_link=sys.platform != "win32")


@cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase") if sys.platform == "win32" else ctypes.CDLL(None)


@cache
def _imports() -> dict[str, int]:
    found = {name: getattr(c_library(), name, None) for name in C_SYMBOLS}
    found |= {name: getattr(ctypes.pythonapi, name) for name in PYTHON_SYMBOLS}
    if sys.platform == "win32":
        found |= {name: ctypes.CDLL("ntdll")[name] for name in WINDOWS_SYMBOLS}
    return {name: ctypes.cast(symbol, ctypes.c_void_p).value or 0 for name, symbol in found.items() if symbol}


def load(code: bytes, symbols: Sequence[str]) -> Any:
    """Link an object file. The result maps `symbols` to addresses, and unloads the code when it goes."""
    with COMPILING:
        library = toolchain.binding().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in _imports().items():
            if name.encode() in code:
                library.import_symbol(name, address)
        for name in symbols:
            library.export_symbol(name)
        number = next(_NUMBERS)
        try:
            return library.link(_linker(number // _LOADS_PER_LINKER), f"lanewise{number}")
        except RuntimeError as error:
            raise InternalError(f"lanewise could not load the code that it generated: {error}") from None
