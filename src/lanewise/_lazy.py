"""Names and attributes that are loaded at their first use, which keeps `import lanewise` cheap."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

from lanewise._forks import IMPORTING

_Value = TypeVar("_Value")


class cached_property(functools.cached_property[_Value]):  # noqa: TID251
    """The standard one, without the lock that it has in Python 3.11 and that a fork may copy while held."""

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        super().__init__(function)
        self.lock = nullcontext()


def lazy_names(
    namespace: dict[str, Any],
    places: Mapping[str, str],
    hint: Callable[[str], str | None] = lambda name: None,
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a module's `__getattr__` and `__dir__`. A place is "module" or "module:attribute"."""

    def load(name: str) -> Any:
        if name not in places:
            advice = None if name.startswith("_") else hint(name)
            problem = f"module {namespace['__name__']!r} has no attribute {name!r}"
            raise AttributeError(f"{problem}: {advice}" if advice else problem)
        module, _, attribute = places[name].partition(":")
        with IMPORTING:
            found = importlib.import_module(module)
        namespace[name] = getattr(found, attribute) if attribute else found
        return namespace[name]

    return load, lambda: sorted({*namespace, *places})
