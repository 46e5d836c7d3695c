"""Compiled code on disk, found by a hash of everything that it was compiled from.

The cache is disposable: whatever goes wrong with it costs a compilation and nothing more.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from lanewise._version import __version__

MAX_BYTES = 256 * 2**20
_SUFFIX = ".lanewise"
_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if chosen := os.environ.get("LANEWISE_CACHE_DIR"):
        return Path(chosen)
    if chosen := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(chosen, "lanewise")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "lanewise"


def entries() -> list[Path]:
    """Return the files of the cache, half-written ones included, and nothing else in its folder."""
    return list(folder().glob(f"*{_SUFFIX}"))


def delete(paths: Iterable[Path]) -> None:
    """Delete all that can be, and then raise if any could not. Windows keeps a file while it is open."""
    refusals = []
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


@cache
def installation() -> str:
    """Return text that changes with any file of lanewise, by the test that Python uses for its bytecode."""
    found, pending = [__version__], [os.path.dirname(os.path.dirname(__file__))]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as listing:  # a zip has only its version
            for entry in listing:
                if not entry.is_dir():
                    status = entry.stat()
                    found.append(f"{entry.path!a} {status.st_size} {status.st_mtime_ns}")
                elif entry.name != "__pycache__":
                    pending.append(entry.path)
    return hashlib.sha256(" ".join(sorted(found)).encode()).hexdigest()


def cached(inputs: Iterable[str], make: Callable[[], bytes]) -> bytes:
    """Return what `make` gives, which must depend on `inputs` alone."""
    key = hashlib.sha256("\0".join(inputs).encode()).digest()
    with suppress(OSError, RuntimeError):  # the latter if there is no home folder
        path = folder() / (key.hex() + _SUFFIX)
        stored = path.read_bytes()
        digest, contents = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if digest == _digest(key, contents):
            with suppress(OSError):
                path.touch()
            return contents
    contents = make()
    with suppress(OSError, RuntimeError):
        _store(key, contents)
    return contents


def _digest(key: bytes, contents: bytes) -> bytes:
    return hashlib.sha256(key + contents).digest()


def _store(key: bytes, contents: bytes) -> None:
    place = folder()
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = place / f"draft-{os.urandom(8).hex()}{_SUFFIX}"
    try:
        draft.write_bytes(_digest(key, contents) + contents)
        draft.replace(place / (key.hex() + _SUFFIX))
    finally:
        draft.unlink(missing_ok=True)
    # Listing the folder is slow, so it happens about once for each hundredth of the cap that is written.
    if int.from_bytes(key[:8]) % (MAX_BYTES // 100 + 1) < len(contents):
        _evict()


def _evict() -> None:
    """Delete the entries that were used longest ago, down to nine tenths of the cap."""
    room, oldest = MAX_BYTES * 9 // 10, []
    for status, path in sorted(
        ((each.stat(), each) for each in entries()), key=lambda pair: -pair[0].st_mtime
    ):
        room -= status.st_size
        if room < 0:
            oldest.append(path)
    delete(oldest)
