"""The table of overloads: those of `lanewise.extending`, and those that the program has given to Numba."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar

from lanewise._forks import COMPILING
from lanewise._types.compounds import none
from lanewise._types.numba import numba_classes
from lanewise.errors import TypingError

_T = TypeVar("_T")
Member: TypeAlias = Literal["attribute", "method"]

# The targets whose overloads kernels use, and whether each goes before the built-in meaning.
TARGETS = {"cuda": True, "CUDA": True, "gpu": True, "GPU": True, "generic": False}
NO_LLVM = "write it in Python, as a plain function or with `overload`"


class Overload(NamedTuple):
    """A *chooser* takes the types of a call's arguments, and returns the function to compile or None."""

    chooser: Callable[..., Any]
    subject: Any  # the function that is overloaded, or the type or class of types that gains a member
    target: str = "generic"
    prefer_literal: bool = False
    is_numbas: bool = False  # whether it was registered with Numba itself


class OverloadedMethod:
    """What a kernel calls for a method that has overloads."""

    def __init__(self, name: str) -> None:
        self.__name__ = name


_TABLE: dict[Hashable, list[Overload]] = {}  # by the `id` of a function, or a member's kind and name
_seen: dict[int, int] = {}  # how much of each of Numba's lists is in the table, by its `id`


def register(overload: Overload, member: tuple[Member, str] | None = None) -> None:
    if overload.target not in TARGETS:
        if member or not isinstance(overload.subject, FunctionType):
            return
        overload = Overload(lambda *types, **keywords: None, overload.subject)  # its body may be a stub
    _TABLE.setdefault(member or id(overload.subject), []).append(overload)


def registered() -> dict[Hashable, list[Overload]]:
    """Return the table, with whatever Numba has been given since the last call."""
    with COMPILING:
        for module in ("numba.core.typing.templates", "numba.cuda.typing.templates"):
            for template in (*_unseen(module, "functions"), *_unseen(module, "attributes")):
                _adopt(template)
        for module in ("numba.core.imputils", "numba.cuda.core.imputils"):
            for lowering, function, _ in _unseen(module, "functions"):
                if isinstance(function, FunctionType) and not (is_numbas(lowering) or is_numbas(function)):
                    refuse_as_llvm(function)
    return _TABLE


def literally(value: _T) -> _T:
    """Return a constant. In an overload, this asks for the chooser to be called again with literal types."""
    return value


def is_nonelike(given: object) -> bool:
    """Return whether a chooser's argument was left out, with a default of None, or was given as None."""
    return given is None or given == none or bool(numba_classes(given) & {"NoneType", "Omitted"})


def is_numbas(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("numba.")


def written_in_llvm(name: str) -> TypingError:
    return TypingError(
        f"`{name}` is written for Numba in LLVM IR, which lanewise does not take", hint=NO_LLVM
    )


def refuse_as_llvm(function: Callable[..., Any]) -> None:
    def refuse(*types: object, **keywords: object) -> NoReturn:
        raise written_in_llvm(function.__name__)

    register(Overload(refuse, function))


def _unseen(module: str, kind: str) -> Iterator[Any]:
    entries = getattr(getattr(sys.modules.get(module), "builtin_registry", None), kind, ())
    start, _seen[id(entries)] = _seen.get(id(entries), 0), len(entries)
    return iter(entries[start : _seen[id(entries)]])


def _adopt(template: Any) -> None:
    """Take over a user's overload. Numba's own, and so `register_jitable`, are left to the usual rules."""
    chooser = getattr(template, "_overload_func", None)
    if chooser is None or is_numbas(chooser) or template.key is chooser:
        return
    target = template.metadata.get("target", "generic")
    overload = Overload(chooser, template.key, target, template.prefer_literal, is_numbas=True)
    kind: Member = "method" if getattr(template, "is_method", False) else "attribute"
    register(overload, (kind, template._attr) if hasattr(template, "_attr") else None)
