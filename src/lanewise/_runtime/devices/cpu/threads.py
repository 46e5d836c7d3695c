"""How many threads a launch may use."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from functools import cache

_MAX_THREADS = 1024
_CONTAINER = "/sys/fs/cgroup"

# Each is called when the limit has changed.
watchers: list[Callable[[], None]] = []


@cache
def thread_count() -> int:
    """Return `LANEWISE_NUM_THREADS`, or else the cores that this process may use."""
    setting = _own_setting()
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, _container_quota() or cores, _MAX_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
        raise ValueError(
            f"LANEWISE_NUM_THREADS must be a whole number from 1 to {_MAX_THREADS}, not {setting!r}"
        )
    return int(setting)


def thread_limit() -> int:
    """Return how many of those threads the program around us lets a launch use at present."""
    limit = _chosen_limit or (None if _own_setting() else _INHERITED_LIMIT)
    return min(limit or _MAX_THREADS, thread_count())


def set_thread_limit(limit: int) -> None:
    global _chosen_limit
    _chosen_limit = max(int(limit), 1)
    for watcher in watchers:
        watcher()


def _own_setting() -> str:
    return os.environ.get("LANEWISE_NUM_THREADS", "").strip()


def _openmp_limit() -> int | None:
    """Dask, joblib and batch systems share out the cores with this. A value that is no number is ignored."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() and len(outermost) < 10 else None


def _container_quota() -> int | None:
    """A container often sees every core but gets the time of a few."""
    for files in (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):  # cgroups 2, then 1
        try:
            quota, period = (int(word) for name in files for word in _words(f"{_CONTAINER}/{name}"))
        except (OSError, ValueError):  # no such file, or a quota of "max"
            continue
        if quota > 0 and period > 0:
            return math.ceil(quota / period)
    return None


def _words(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().split()


_chosen_limit: int | None = None
# Read at once, as OpenMP does: Dask later sets it in the client's process too, meaning it for the workers.
_INHERITED_LIMIT = _openmp_limit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_count.cache_clear)
