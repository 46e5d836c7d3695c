"""Private switches with which tests reach code that the host would not choose."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from lanewise._backends.cpu.target import Target, target_named


class Settings(NamedTuple):
    cpu: str | Target | None = None  # a name in `target.py`, or a processor for which code is only inspected
    lanes: int | None = None  # a power of two up to 32
    verify: bool = False  # check the IR after every pass

    @property
    def target(self) -> Target:
        return self.cpu if isinstance(self.cpu, Target) else target_named(self.cpu)


_DEFAULT = Settings()
_CURRENT = ContextVar("lanewise_cpu_settings", default=_DEFAULT)
current = _CURRENT.get


@contextmanager
def overridden(
    cpu: str | Target | None = None, lanes: int | None = None, verify: bool = True
) -> Iterator[None]:
    """Apply these settings to the kernels that are first launched inside."""
    token = _CURRENT.set(Settings(cpu, lanes, verify))
    try:
        yield
    finally:
        _CURRENT.reset(token)
