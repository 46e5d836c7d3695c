"""The objects that users name in kernels, such as `cuda.grid`. They are keys of the registry."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanewise._forks import IMPORTING
from lanewise._language.registry import Pattern, Rule, rule
from lanewise._language.weak_typing import TYPED, WeakTyping


class CudaName:
    """Something that lives at `lanewise.cuda.<name>`."""

    def __init__(self, name: str, doc: str | None) -> None:
        self._name = name
        self.__name__ = f"cuda.{name}"
        self.__doc__ = doc

    def __repr__(self) -> str:
        return f"<{self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        with IMPORTING:
            import pkgutil

        return pkgutil.resolve_name, (f"lanewise.cuda:{self._name}",)

    def _refusal(self) -> RuntimeError:
        return RuntimeError(
            f"`{self.__name__}` works only inside a kernel; launch one with `kernel[blocks, threads](...)`"
        )


class Intrinsic(CudaName):
    """A function that only kernels can call."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise self._refusal()


class Register(CudaName):
    """A value that only kernels can read, such as `cuda.laneid`. Reading the name applies its rule."""

    def __index__(self) -> int:
        raise self._refusal()

    def __bool__(self) -> bool:
        raise self._refusal()


class Namespace(CudaName):
    """A group of names, such as `cuda.atomic`. Each member goes by the last part of its own name."""

    def __init__(self, name: str, doc: str, *members: CudaName) -> None:
        super().__init__(name, doc)
        vars(self).update({member._name.rpartition(".")[2]: member for member in members})

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Axes(Namespace):
    """The registers `x`, `y` and `z`, which together act as a tuple."""


def intrinsic(name: str, *patterns: Pattern, weak: WeakTyping = TYPED) -> Callable[[Rule], Intrinsic]:
    """Turn a rule into `cuda.<name>`, which takes the rule's docstring. `rule` can add further forms."""

    def declare(function: Rule) -> Intrinsic:
        key = Intrinsic(name, function.__doc__)
        rule(key, *patterns, weak=weak)(function)
        return key

    return declare
