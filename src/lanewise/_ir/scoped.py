"""A dictionary for facts that hold only until the end of a block."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


class Scoped(Generic[_K, _V]):
    """Forgets, at the end of each `scope`, what was set inside it. None is not a valid value."""

    def __init__(self) -> None:
        self._entries: dict[_K, _V] = {}
        self._undo: list[tuple[_K, _V | None]] = []
        self.get = self._entries.get

    def __setitem__(self, key: _K, value: _V) -> None:
        self._undo.append((key, self._entries.get(key)))
        self._entries[key] = value

    @contextmanager
    def scope(self) -> Iterator[None]:
        depth = len(self._undo)
        yield
        while len(self._undo) > depth:
            key, previous = self._undo.pop()
            if previous is None:
                del self._entries[key]
            else:
                self._entries[key] = previous
