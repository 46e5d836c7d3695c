"""Prints text that may hold the user's paths or source."""

from __future__ import annotations

import sys


def show(text: str) -> None:
    """Print, with escapes if need be. On Windows, a pipe or a file takes only the local code page."""
    encoding = sys.stdout.encoding or "utf-8"  # a `StringIO` has none
    print(text.encode(encoding, "backslashreplace").decode(encoding))
