"""The members of `numba.extending` and `numba.cuda.extending`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, NoReturn

from lanewise import extending
from lanewise._forks import IMPORTING
from lanewise._frontend.function import SourceFunction
from lanewise._types.overloads import NO_LLVM, refuse_as_llvm, written_in_llvm
from lanewise.errors import UnsupportedError

_NO_TYPES = "lanewise has no data models for new types; use a `cuda.struct`, a named tuple or a record"
_LOWERING = """lower_builtin lower_cast lower_getattr lower_getattr_generic lower_setattr
    lower_setattr_generic type_callable infer infer_getattr get_cython_function_address"""
_MODELS = """models core_models register_model make_attribute_wrapper typeof_impl as_numba_type
    box unbox reflect NativeValue"""


class _LeftOut:
    """A name that can be imported, and says that it is left out when it is used."""

    def __init__(self, name: str, reason: str) -> None:
        self._message = f"`extending.{name}` is not supported: {reason}"

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else UnsupportedError(self._message)


def intrinsic(definition: Any = None, /, **options: object) -> Any:
    """Return a function that cannot be called. A library that defines one can still run its other kernels."""
    if definition is None:
        return intrinsic

    @functools.wraps(definition)
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise written_in_llvm(definition.__name__)

    refuse_as_llvm(refuse)
    return refuse


def _for_cuda(name: str) -> Callable[..., Any]:
    """Return a decorator whose target is CUDA by default. Any other goes to Numba, for `njit` to see too."""

    def decorator(*arguments: Any, target: str = "cuda", **options: Any) -> Any:
        with IMPORTING:
            module = extending if target == "cuda" else importlib.import_module("numba.extending")
        return getattr(module, name)(*arguments, target=target, **options)

    return functools.wraps(getattr(extending, name))(decorator)


GENERIC = {
    **{name: getattr(extending, name) for name in extending.__all__},
    **{name: _LeftOut(name, f"lanewise takes no LLVM IR; {NO_LLVM}") for name in _LOWERING.split()},
    **{name: _LeftOut(name, _NO_TYPES) for name in _MODELS.split()},
    "intrinsic": intrinsic,
    "is_jitted": lambda function: isinstance(function, SourceFunction),
}
FOR_CUDA = GENERIC | {name: _for_cuda(name) for name in extending.__all__ if name.startswith("overload")}
