"""Room on Python's stack for walks over deep syntax trees and deeply nested IR."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise._forks import COMPILING

_ROOM = 12_000  # frames: Python compiles sums of about 3,000 terms, and a walk takes a few for each


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Hold `COMPILING`, and raise the recursion limit. Calls between Python functions need no C stack."""
    with COMPILING:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _ROOM)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
