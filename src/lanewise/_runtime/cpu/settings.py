"""Private switches with which tests reach code that the host would not choose."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    cpu: str | None = None  # one of the names in `_backends/cpu/target.py`; the host must be able to run it
    lanes: int | None = None  # a power of two up to 32
    verify: bool = False  # check the IR after every pass


_DEFAULT = Settings()
_CURRENT = ContextVar("lanewise_cpu_settings", default=_DEFAULT)
current = _CURRENT.get


@contextmanager
def overridden(cpu: str | None = None, lanes: int | None = None, verify: bool = True) -> Iterator[None]:
    """Apply these settings to the kernels that are first launched inside."""
    token = _CURRENT.set(Settings(cpu, lanes, verify))
    try:
        yield
    finally:
        _CURRENT.reset(token)
