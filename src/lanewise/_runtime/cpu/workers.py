"""Starts the native worker threads, and hands jobs to them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import c_int, c_int64, c_uint64, c_ulong, c_void_p
from functools import cache, partial
from typing import Any

from lanewise._backends.cpu import loader
from lanewise._backends.cpu.pool import LAUNCH, WORKER, pool_text
from lanewise._backends.cpu.target import target_named
from lanewise._backends.llvm import toolchain
from lanewise._runtime.cpu.machine_code import machine_code
from lanewise._runtime.cpu.threads import thread_count

_WORKER_WORDS = 4  # as `%worker` in pool.ll


def _python(name: str, result: Any, *parameters: Any) -> Any:
    """Return a function of Python's C API, without changing the prototype that others share."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def _immortal(kept: Any) -> Any:
    """Workers outlive the interpreter's clean-up, so what they use is never freed."""
    _python("Py_IncRef", None, ctypes.py_object)(kept)
    return kept


def _held_lock() -> int:
    lock: int = _python("PyThread_allocate_lock", c_void_p)()
    _python("PyThread_acquire_lock", c_int, c_void_p, c_int)(lock, 1)
    return lock


@cache
def _code() -> Any:
    target = target_named(None)
    return _immortal(loader.load(machine_code(pool_text(target), target), (LAUNCH, WORKER)))


@cache
def _launcher() -> Callable[[Any], int]:
    count = thread_count() - 1
    workers = _immortal((c_uint64 * (_WORKER_WORDS * count))())
    pool = _immortal((c_uint64 * 7)(0, 0, 0, 0, count, _held_lock(), ctypes.addressof(workers)))
    start = _python("PyThread_start_new_thread", c_ulong, c_void_p, c_void_p)
    for number in range(count):  # a thread that fails to start is simply never seen to help
        at = _WORKER_WORDS * number
        workers[at : at + _WORKER_WORDS] = ctypes.addressof(pool), number, 0, _held_lock()
        start(_code()[WORKER], ctypes.addressof(workers) + 8 * at)
    return partial(ctypes.PYFUNCTYPE(c_int64)(_code()[LAUNCH]), pool)


launch: Callable[[Any], int]


def _start_and_launch(job: Any) -> int:
    global launch
    with toolchain.LOCK:
        launch = _launcher()
    return launch(job)


def _forget_workers() -> None:
    """The first launch of a process, forked or not, starts its workers."""
    global launch
    _launcher.cache_clear()
    launch = _start_and_launch


_forget_workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
