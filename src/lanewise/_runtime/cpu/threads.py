"""How many threads a launch may use."""

from __future__ import annotations

import math
import os
from functools import cache
from pathlib import Path

_MAX_THREADS = 1024


@cache
def thread_count() -> int:
    """Return `LANEWISE_NUM_THREADS`, or else the cores that this process may use."""
    setting = os.environ.get("LANEWISE_NUM_THREADS", "").strip()
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(cores, _container_quota() or cores, _MAX_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
        raise ValueError(
            f"LANEWISE_NUM_THREADS must be a whole number from 1 to {_MAX_THREADS}, not {setting!r}"
        )
    return int(setting)


def _container_quota() -> int | None:
    """A container often sees every core but gets the time of a few."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):  # no such file, or a quota of "max"
        return None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_count.cache_clear)
