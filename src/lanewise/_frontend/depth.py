"""Room on Python's stack for walks over deep syntax trees."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_ROOM = 12_000  # frames: Python compiles sums of about 3,000 terms, and a walk takes a few for each

_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Raise the recursion limit for a while. Calls between Python functions take no room on the C stack."""
    with _lock:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _ROOM)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
