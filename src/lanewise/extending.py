"""Give kernels other code for a function, an operator, a method or an attribute, chosen by type."""

from __future__ import annotations

from collections.abc import Callable as _Callable
from typing import Any as _Any
from typing import TypeVar as _TypeVar

from lanewise import types as _types
from lanewise._types import overloads as _overloads
from lanewise._types.overloads import literally

__all__ = [
    "literally",
    "overload",
    "overload_attribute",
    "overload_classmethod",
    "overload_method",
    "register_jitable",
]

_F = _TypeVar("_F", bound=_Callable[..., _Any])


def overload(
    func: object,
    jit_options: object = None,
    strict: bool = True,
    inline: object = "never",
    prefer_literal: bool = False,
    target: str = "generic",
) -> _Callable[[_F], _F]:
    """Decorate a chooser, which takes the types of the arguments of `func` and returns the code to compile.

    It returns None for types that it does not take. With `prefer_literal`, it is first asked with types that
    hold the values of constants. With `target="cuda"` it goes before the built-in meaning of `func`, and
    with `target="cpu"` kernels do not use it. The other options are Numba's, and have no effect.
    """
    return _registering(func, None, prefer_literal=prefer_literal, target=target)


def overload_method(typ: object, attr: str, **options: _Any) -> _Callable[[_F], _F]:
    """As `overload`, for the method `attr` of a type, or of a class of types such as `types.Array`."""
    return _registering(typ, ("method", attr), **options)


def overload_attribute(typ: object, attr: str, **options: _Any) -> _Callable[[_F], _F]:
    """As `overload_method`, for an attribute. The chosen function takes the owner and returns the value."""
    return _registering(typ, ("attribute", attr), **options)


def overload_classmethod(typ: object, attr: str, **options: _Any) -> _Callable[[_F], _F]:
    """As `overload_method`, for a method that is called on `typ` itself."""
    return _registering(_types.TypeRef(typ), ("method", attr), **options)


def register_jitable(function: _Any = None, /, **options: _Any) -> _Any:
    """Return the function as it is, since kernels can call any plain function."""
    return register_jitable if function is None else function


def _registering(
    subject: object,
    member: tuple[_overloads.Member, str] | None,
    *,
    prefer_literal: bool = False,
    target: str = "generic",
    jit_options: object = None,
    strict: bool = True,
    inline: object = "never",
) -> _Callable[[_F], _F]:
    if target not in (*_overloads.TARGETS, "cpu", "CPU"):
        raise ValueError(f"the target of an overload is 'cuda', 'generic' or 'cpu', not {target!r}")

    def decorate(chooser: _F) -> _F:
        _overloads.register(_overloads.Overload(chooser, subject, target, prefer_literal), member)
        return chooser

    return decorate
