"""Wrappers that say which way a host array travels in a launch. `staging.py` acts on them."""

from __future__ import annotations

from typing import Any


class ArgHint:
    """The base of `In`, `Out` and `InOut`. They have no effect on anything but an array on the host."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, ArgHint) else value

    def __repr__(self) -> str:
        return f"cuda.{type(self).__name__}({self.value!r})"


class In(ArgHint):
    """Passes a host array that stays as it is, whatever the kernel writes."""


class Out(ArgHint):
    """Passes a host array that is not copied to the device, so the kernel must write all of it."""


class InOut(ArgHint):
    """Passes a host array that the kernel reads and writes, as it does one without a wrapper."""


def wrap_arg(value: Any, default: type[ArgHint] = InOut) -> ArgHint:
    """Return an argument in a wrapper, unless it has one."""
    return value if isinstance(value, ArgHint) else default(value)
