"""Show or clear the cache of compiled kernels."""

from __future__ import annotations

import argparse
import sys
from contextlib import suppress

from lanewise._cli.output import show
from lanewise._runtime import disk_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("info", "dir", "clear"),
        default="info",
        help="show its size (the default), print its folder, or delete its entries",
    )


def main(options: argparse.Namespace) -> int:
    try:
        if options.action == "dir":
            show(str(disk_cache.folder()))
        elif options.action == "clear":
            before = summary()
            disk_cache.delete(disk_cache.entries())
            show(f"deleted {before}")
        else:
            show(f"{summary()}; the limit is {disk_cache.MAX_BYTES // 2**20} MiB")
    except (OSError, RuntimeError) as error:  # the latter if there is no home folder
        print(f"lanewise cache: {error}", file=sys.stderr)
        return 1
    return 0


def summary() -> str:
    """Return a line with the cache's size and place."""
    sizes = []
    for entry in disk_cache.entries():
        with suppress(FileNotFoundError):  # another process has evicted it
            sizes.append(entry.stat().st_size)
    noun = "entry" if len(sizes) == 1 else "entries"
    return f"{len(sizes)} {noun}, {sum(sizes) / 2**20:.1f} MiB, in {disk_cache.folder()}"
