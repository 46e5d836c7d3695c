"""Makes `fork` wait until no other thread is in the middle of our work.

A child has only the thread that forked, so a lock that any other thread held would stay held for good.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import AbstractContextManager, ExitStack
from types import FrameType

# Held while a kernel is translated, and around all work in LLVM.
COMPILING = threading.RLock()
# Held around each import inside a function, since Python locks a module while it loads.
# It is taken after `COMPILING`, and the code at the top of a module takes neither.
IMPORTING = threading.RLock()
# The locks of libraries that we also call from elsewhere, as when an object is dropped.
library_locks: list[AbstractContextManager[object]] = []

_held = ExitStack()


def _before_fork() -> None:
    _held.enter_context(COMPILING)
    _held.enter_context(IMPORTING)
    # The program's own import statements do not take our lock.
    me = threading.get_ident()
    while any(_imports_us(frame) for thread, frame in sys._current_frames().items() if thread != me):
        time.sleep(0.001)
    for lock in library_locks:
        _held.enter_context(lock)


def _imports_us(frame: FrameType | None) -> bool:
    """Return whether a thread's stack holds an import of lanewise, by its own name or by Numba's."""
    while frame is not None:
        is_import = frame.f_code.co_name == "_find_and_load" and "importlib" in frame.f_code.co_filename
        if is_import and frame.f_locals["name"].partition(".")[0] in ("lanewise", "numba"):
            return True
        frame = frame.f_back
    return False


def _after_fork() -> None:
    _held.pop_all().close()  # emptied first, as another thread's fork fills it once the locks are free


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
