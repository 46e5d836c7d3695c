"""The module that answers to each of Numba's names. Those outside `numba.cuda` serve when it is absent."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable
from functools import cache, partial
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

import lanewise
from lanewise import errors, types
from lanewise._numba import cuda
from lanewise._runtime.dispatcher import Dispatcher
from lanewise.cuda.np import numpy_support

_VERSION = "0.68.0"  # of the Numba whose behaviour lanewise follows


def module_for(name: str) -> ModuleType | None:
    """Return what `import <name>` should give, or None if lanewise has nothing like it."""
    stand_in: ModuleType | None = _stand_ins().get(name)
    if stand_in is not None:
        return stand_in
    ours = name.replace("numba", "lanewise", 1)
    if not name.startswith("numba.cuda.") or "._" in name:
        return None
    try:
        return importlib.import_module(ours)
    except ModuleNotFoundError as error:
        if not ours.startswith(error.name or ""):
            raise
        return None


def _jit(function: Any = None, *signatures: Any, **options: Any) -> Any:
    """Stand in for `numba.njit`: kernels compile the function, and the host runs it as plain Python."""
    decorate: Callable[[Any], Dispatcher] = cuda.jit(device=True)
    return decorate(function) if isinstance(function, FunctionType) else decorate


def _module(name: str, /, **members: object) -> ModuleType:
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(members)
    return module


@cache
def _stand_ins() -> dict[str, Any]:
    config = _module("numba.core.config", ENABLE_CUDASIM=False, DISABLE_JIT=False)  # takes any setting
    common = {"config": config, "errors": errors, "types": types}
    numba = _module(
        "numba",
        __version__=_VERSION,
        cuda=cuda,
        core=_module("numba.core", **common),
        np=_module("numba.np", numpy_support=numpy_support),
        jit=_jit,
        njit=_jit,
        prange=range,
        **common,
        **{name: getattr(errors, name) for name in errors.__all__ if name.startswith(("Numba", "Typing"))},
        **{name: getattr(lanewise, name) for name in (*types.__all__, "from_dtype", "typeof")},
        # Numba's default target is the CPU.
        **{name: partial(getattr(lanewise, name), target="cpu") for name in ("vectorize", "guvectorize")},
    )
    return {
        "numba": numba,
        "numba.core": numba.core,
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
