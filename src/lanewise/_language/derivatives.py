"""The objects of `lanewise.diff` that kernels can call. The runtime adds what they do on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lanewise._language.bundles import Invocable
from lanewise.errors import TypingError

Argnums: TypeAlias = int | tuple[int, ...]
IN_KERNELS: list[Callable[..., object]] = []  # `grad`, `jacobian` and `stop`, once they have been imported


class Derivative:
    """What `grad` or `jacobian` returns on the host."""

    def __init__(self, function: Callable[..., Any], name: str, argnums: Argnums) -> None:
        self._function, self._name, self._argnums = function, name, checked_argnums(argnums)


class Derived(Invocable):
    """What they return in a kernel. The part is the function, and the tag has their name and `argnums`."""


class CustomFunction:
    """A function with a derivative of the user's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._derivative: Callable[..., Any] | None = None


def is_about_derivatives(callee: object) -> bool:
    return isinstance(callee, Derivative | CustomFunction) or any(callee is each for each in IN_KERNELS)


def checked_argnums(argnums: Any) -> Argnums:
    numbers = argnums if isinstance(argnums, tuple | list) else [argnums]
    if not all(isinstance(each, int | np.integer) for each in numbers):
        raise TypingError("`argnums` must be a constant integer, or a tuple of them")
    return tuple(map(int, numbers)) if numbers is argnums else int(argnums)
