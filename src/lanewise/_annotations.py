"""Reads signatures and annotations. From Python 3.14 on, an annotation may name what is not defined."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def parameters_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
        """Return a signature to bind arguments with."""
        return inspect.signature(function, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF)

    def annotations_of(cls: type, names: Mapping[str, Any]) -> dict[str, Any]:
        """Return a class's own annotations. Those that are strings are evaluated with these local `names`."""
        found = get_annotations(cls, format=Format.FORWARDREF)
        scope = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        return {
            key: eval(note, scope, names) if isinstance(note, str) else note for key, note in found.items()
        }

else:

    def parameters_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
        return inspect.signature(function, follow_wrapped=follow_wrapped)

    def annotations_of(cls: type, names: Mapping[str, Any]) -> dict[str, Any]:
        return inspect.get_annotations(cls, locals=names, eval_str=True)
