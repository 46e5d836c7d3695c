"""Lets whoever is differentiating a function see the launches and copies that it makes, in any thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from lanewise._runtime.devices.protocol import Launch


class Recorder(Protocol):
    """Each method is called before the work that it is about. Views are `DeviceView`s."""

    def allocated(self, view: Any) -> None: ...

    def copying(self, target: Any, source: Any) -> None:
        """The source is a view or a NumPy array."""

    def converted(self, view: Any, dtype: Any) -> Any:
        """Return a copy in another dtype, or None if the conversion may go through the host."""

    def launching(self, variant: Any, launch: Launch, bound: Any) -> bool:
        """Return whether the recorder has made the launch itself."""

    def leaving(self, view: Any, is_shared: bool) -> None:
        """The host or another library is to read this. If it `is_shared`, they may use it at any time."""


ACTIVE: list[Recorder] = []  # `launch/shortcuts.ll` leaves launches to Python unless this is empty
_is_unseen = ContextVar("lanewise_unseen", default=False)


def recorders() -> Sequence[Recorder]:
    return tuple(ACTIVE) if ACTIVE and not _is_unseen.get() else ()


@contextmanager
def unseen(is_unseen: bool = True) -> Iterator[None]:
    """Hide this thread's work from the recorders, as they do with their own."""
    token = _is_unseen.set(is_unseen)
    try:
        yield
    finally:
        _is_unseen.reset(token)
