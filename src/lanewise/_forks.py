"""Makes `fork` wait until no other thread is in the middle of our work.

A child has only the thread that forked, so a lock that any other thread held would stay held for good.
"""

from __future__ import annotations

import importlib._bootstrap
import os
import threading
import time
from contextlib import AbstractContextManager, ExitStack

# Held while a kernel is translated, and around all work in LLVM.
COMPILING = threading.RLock()
# Held around each import inside a function, since Python locks a module while it loads.
# It is taken after `COMPILING`, and the code at the top of a module takes neither.
IMPORTING = threading.RLock()
# The locks of libraries that we also call from elsewhere, as when an object is dropped.
library_locks: list[AbstractContextManager[object]] = []
# The names under which our modules load. A fork waits for no others, as they may need a lock that another
# fork hook holds by then: Numba needs that of `logging`.
own_packages = {"lanewise"}

_PATIENCE = 10  # seconds to wait for an import, whose thread an earlier fork may have left behind

_held = ExitStack()


def _before_fork() -> None:
    _held.enter_context(COMPILING)
    _held.enter_context(IMPORTING)
    deadline = time.monotonic() + _PATIENCE
    while _is_being_imported() and time.monotonic() < deadline:
        time.sleep(0.001)
    for lock in library_locks:
        _held.enter_context(lock)


def _is_being_imported() -> bool:
    """Return whether an import statement of the program's, which takes no lock of ours, is loading us."""
    names = tuple(importlib._bootstrap._module_locks)  # type: ignore[attr-defined]
    return any(f"{name}.".startswith(f"{package}.") for package in tuple(own_packages) for name in names)


def _after_fork() -> None:
    _held.pop_all().close()  # emptied first, as another thread's fork fills it once the locks are free


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
