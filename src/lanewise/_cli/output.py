"""Prints text that may hold the user's paths or source."""

from __future__ import annotations


def show(text: str) -> None:
    """Print, with escapes if need be. On Windows, a pipe or a file takes only the local code page."""
    try:
        print(text)
    except UnicodeEncodeError:
        print(text.encode("ascii", "backslashreplace").decode())
