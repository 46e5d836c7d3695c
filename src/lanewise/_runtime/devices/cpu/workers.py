"""Starts the native worker threads, and hands jobs to them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint64, c_ulong, c_void_p
from functools import cache
from typing import Any

from lanewise._backends.cpu.abi import loader
from lanewise._backends.cpu.abi.job import Pool, Worker
from lanewise._backends.cpu.abi.pool import LAUNCH, PRINT, WORKER, pool_text
from lanewise._backends.cpu.target import target_named
from lanewise._forks import COMPILING
from lanewise._runtime.devices.cpu import threads
from lanewise._runtime.devices.cpu.machine_code import machine_code

# Python's `METH_` flags, which say how a built-in function takes its arguments.
ONE_ARGUMENT, ANY_ARGUMENTS = 8, 3


def _python(name: str, result: Any, *parameters: Any) -> Any:
    """Return a function of Python's C API, without changing the prototype that others share."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def immortal(kept: Any) -> Any:
    """Never free an object, since native code may use it during and after the interpreter's clean-up."""
    _python("Py_IncRef", None, ctypes.py_object)(kept)
    return kept


def _held_lock() -> int:
    lock: int = _python("PyThread_allocate_lock", c_void_p)()
    _python("PyThread_acquire_lock", c_int, c_void_p, c_int)(lock, 1)
    return lock


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("function", c_void_p), ("flags", c_int), ("doc", c_char_p))


def builtin(address: int, flags: int) -> Callable[[object], Callable[..., Any]]:
    """Return a maker of built-in functions that run native code, each with a `self` of its own.

    They are far quicker to call than a function of ctypes.
    """
    definition = ctypes.addressof(immortal(_MethodDefinition(b"launch", address, flags, None)))
    make = _python("PyCFunction_NewEx", ctypes.py_object, c_void_p, ctypes.py_object, c_void_p)
    return lambda owner: make(definition, owner, None)


@cache
def _code() -> Any:
    """The pool does little but call and wait. Optimising it would add a tenth to the first launch."""
    target = target_named(None)
    return immortal(
        loader.load(machine_code(pool_text(target), target, is_hot=False), (LAUNCH, WORKER, PRINT))
    )


def print_address() -> int:
    with COMPILING:
        return int(_code()[PRINT])


class _Pool:
    """Has room for a worker on each core, and starts them as the limit allows."""

    def __init__(self) -> None:
        self._workers = immortal((c_uint64 * Worker.SIZE * (threads.thread_count() - 1))())
        pool = bytearray(8 * Pool.SIZE)
        self._words = immortal((c_uint64 * Pool.SIZE).from_buffer(pool))
        self._words[Pool.LOCK], self._words[Pool.WORKERS] = _held_lock(), ctypes.addressof(self._workers)
        self._started = 0
        self.launch: Callable[[bytearray], int] = builtin(_code()[LAUNCH], ONE_ARGUMENT)(pool)

    def use(self, count: int) -> None:
        """Let this many workers help. Any others sleep."""
        start = _python("PyThread_start_new_thread", c_ulong, c_void_p, c_void_p)
        for number in range(self._started, count):  # a thread that fails to start is never seen to help
            worker = self._workers[number]
            worker[Worker.POOL], worker[Worker.NUMBER] = ctypes.addressof(self._words), number
            worker[Worker.LOCK] = _held_lock()
            self._started = number + 1
            start(_code()[WORKER], ctypes.addressof(worker))
        self._words[Pool.HELPERS] = count


_pool = cache(_Pool)


def _prepare_and_launch(job: bytearray) -> int:
    global launch
    with COMPILING:
        pool = _pool()
        pool.use(threads.thread_limit() - 1)
        launch = pool.launch
    return pool.launch(job)


def _prepare_again() -> None:
    global launch
    with COMPILING:
        launch = _prepare_and_launch


def _forget_workers() -> None:
    """The first launch of a forked child starts workers of its own."""
    _pool.cache_clear()
    _prepare_again()


launch: Callable[[bytearray], int] = _prepare_and_launch
threads.watchers.append(_prepare_again)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
