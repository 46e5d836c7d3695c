"""Says so when a kernel does what only the host can: launching, allocating, copying and so on."""

from __future__ import annotations

import sys
from types import FunctionType, MethodType

from lanewise._frontend.function import SourceFunction
from lanewise.errors import TypingError


def launch_refusal() -> TypingError:
    return TypingError(
        "a kernel cannot launch another, since lanewise has no dynamic parallelism",
        hint="launch it from the host, or call it without `[...]` to run its body in this thread",
    )


def refuse_host_call(target: object) -> None:
    """Raise an error for our own objects that would be compiled from their source, with puzzling results."""
    function = target.__func__ if isinstance(target, MethodType) else target
    home = (
        function.__globals__.get("__name__")
        if isinstance(function, FunctionType)
        else type(target).__module__
    )
    if not str(home).startswith("lanewise._runtime."):
        return
    owner = target.__self__ if isinstance(target, MethodType) else getattr(target, "dispatcher", None)
    if isinstance(owner, SourceFunction):
        raise launch_refusal()
    name = getattr(target, "__name__", "")
    if getattr(sys.modules.get("lanewise.cuda"), name, None) is target:
        raise TypingError(
            f"`cuda.{name}` works only on the host",
            hint="call it before or after the launch; a kernel's own memory is `cuda.local.array` or "
            "`cuda.shared.array`",
        )
