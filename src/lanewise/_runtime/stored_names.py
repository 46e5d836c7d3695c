"""Opens the pickles of release 0.1 that name a function or a class by a module that has another name today.

A pickle of `functools.partial(cuda.device_array, 8)`, for one, holds the name of the module that defines it.
"""

import importlib
import sys
from functools import partial
from types import ModuleType

from lanewise._forks import IMPORTING

_MODULES = {
    "allocation": "memory.allocation",
    "arrays": "memory.arrays",
    "cuda.offline": "launch.ptx",
    "explanation": "launch.explain",
    "foreign": "memory.allocation",
    "jit": "launch.jit",
    "selection": "devices.selection",
    "streams": "devices.streams",
    "vector_views": "memory.vector_views",
}


def register_stored_names() -> None:
    sys.modules["lanewise._runtime.cuda"] = ModuleType("lanewise._runtime.cuda")
    for stored, current in _MODULES.items():
        module = sys.modules[f"lanewise._runtime.{stored}"] = ModuleType(f"lanewise._runtime.{stored}")
        vars(module)["__getattr__"] = partial(_find, f"lanewise._runtime.{current}")


def _find(module: str, name: str) -> object:
    if name.startswith("__"):  # tools ask every module for these, which must import nothing
        raise AttributeError(name)
    with IMPORTING:
        return getattr(importlib.import_module(module), name)
