"""The text of a function's file."""

from __future__ import annotations

import importlib.util
import io
import linecache
from types import FunctionType
from typing import TypeAlias

Lines: TypeAlias = tuple[str, ...]


def file_lines(function: FunctionType) -> Lines:
    """Return what the function's file holds at this moment, which may not be the code that is loaded."""
    file = function.__code__.co_filename
    linecache.checkcache(file)
    try:
        return tuple(linecache.getlines(file, function.__globals__))
    except UnicodeDecodeError as error:  # `zipimport` ignores the encoding that a file declares
        return tuple(io.StringIO(importlib.util.decode_source(error.object)))
