"""The module that answers to each of Numba's names. Those outside `numba.cuda` serve when it is absent."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

from lanewise import errors, types
from lanewise._numba import extending
from lanewise._numba import served_cuda as cuda
from lanewise._runtime.launch.dispatcher import Dispatcher
from lanewise._runtime.ufuncs import guvectorize, vectorize
from lanewise._types.constructors import from_dtype
from lanewise._types.typeof import typeof
from lanewise.cuda.np import numpy_support

_VERSION = "0.68.0"  # of the Numba whose behaviour lanewise follows


def exists(name: str) -> bool:
    """Return whether a module answers to `name`, whose parent has been imported. This imports nothing."""
    if name in stand_ins():
        return True
    ours = _our_name(name)
    parent = sys.modules.get(ours.rpartition(".")[0])
    is_public = name.startswith("numba.cuda.") and "._" not in name
    return is_public and PathFinder.find_spec(ours, getattr(parent, "__path__", [])) is not None


def module_for(name: str) -> ModuleType:
    """Return what `import <name>` should give."""
    module: ModuleType = stand_ins().get(name) or importlib.import_module(_our_name(name))
    return module


def _our_name(name: str) -> str:
    return name.replace("numba", "lanewise", 1)


def _jit(function: Any = None, *signatures: Any, **options: Any) -> Any:
    """Stand in for `numba.njit`: kernels compile the function, and the host runs it as plain Python."""
    decorate: Callable[[Any], Dispatcher] = cuda.jit(device=True)
    return decorate(function) if isinstance(function, FunctionType) else decorate


def _module(name: str, /, **members: object) -> ModuleType:
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(members)
    return module


@cache
def stand_ins() -> dict[str, Any]:
    common = {"config": cuda.config, "errors": errors, "types": types}
    generic = _module("numba.extending", **extending.GENERIC)
    for_cuda = vars(cuda)["extending"] = _module("numba.cuda.extending", **extending.FOR_CUDA)
    numba = _module(
        "numba",
        __version__=_VERSION,
        cuda=cuda,
        core=_module("numba.core", extending=generic, **common),
        extending=generic,
        literally=generic.literally,
        literal_unroll=cuda.literal_unroll,
        np=_module("numba.np", numpy_support=numpy_support),
        jit=_jit,
        njit=_jit,
        prange=range,
        carray=numpy_support.carray,
        farray=numpy_support.farray,
        **common,
        **{name: getattr(errors, name) for name in errors.__all__ if name.startswith(("Numba", "Typing"))},
        **{name: getattr(types, name) for name in types.__all__},
        from_dtype=from_dtype,
        typeof=typeof,
        vectorize=partial(vectorize, target="cpu"),  # Numba's default target
        guvectorize=partial(guvectorize, target="cpu"),
    )
    return {
        "numba": numba,
        "numba.core": numba.core,
        "numba.extending": generic,
        "numba.core.extending": generic,
        "numba.cuda.extending": for_cuda,
        "numba.np": numba.np,
        "numba.np.numpy_support": numpy_support,
        "numba.cuda": cuda,
        "numba.cuda.api": cuda,
        "numba.cuda.cg": cuda.cg,
        "numba.cuda.fp16": cuda.fp16,
        "numba.cuda.core": _module("numba.cuda.core", **common),
        "numba.cuda.dispatcher": _module("numba.cuda.dispatcher", CUDADispatcher=Dispatcher),
        **{
            f"{package}.{name}": module
            for package in ("numba", "numba.core", "numba.cuda", "numba.cuda.core")
            for name, module in common.items()
        },
    }
