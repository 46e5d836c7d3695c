"""Public names that are imported at their first use, which keeps `import lanewise` cheap."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any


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
        found = importlib.import_module(module)
        namespace[name] = getattr(found, attribute) if attribute else found
        return namespace[name]

    return load, lambda: sorted({*namespace, *places})
