"""The texts that a function's file has had while this process ran."""

from __future__ import annotations

import linecache
from types import FunctionType
from typing import TypeAlias

Lines: TypeAlias = tuple[str, ...]

_KEPT_PER_FILE = 4
_SEEN: dict[str, tuple[Lines, ...]] = {}


def snapshots(function: FunctionType) -> tuple[Lines, ...]:
    """Return the known versions of the function's file, newest first. Any of them may be the wrong one."""
    file = function.__code__.co_filename
    cached = tuple(linecache.getlines(file, function.__globals__))
    linecache.checkcache(file)
    current = tuple(linecache.getlines(file, function.__globals__))
    versions = _SEEN.get(file, ())
    for lines in (cached, current):
        if lines and lines not in versions:
            versions = _SEEN[file] = (lines, *versions[: _KEPT_PER_FILE - 1])
    return versions
