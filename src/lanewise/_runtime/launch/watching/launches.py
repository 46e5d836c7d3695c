"""Launches a translation with counters or probes in place of the plain one."""

from __future__ import annotations

import ctypes
import io
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from typing import TYPE_CHECKING, TypeVar, cast

from lanewise._backends.cpu import settings
from lanewise._forks import IMPORTING
from lanewise._ir.failures import Culprit
from lanewise._options import running_coverage, stops_at_errors
from lanewise._runtime.devices.protocol import Device
from lanewise._runtime.launch.arguments import Bound
from lanewise._runtime.launch.variants import TypedKernel
from lanewise._runtime.launch.watching.lines import LineCounter
from lanewise._runtime.launch.watching.probes import Call, Event, Position, Prober
from lanewise.errors import TypingError

if TYPE_CHECKING:
    from lanewise._runtime.launch.watching.debugger import KernelDebugger

_T = TypeVar("_T")
_MOST_REPEATS = 3  # of a launch that has failed, since another thread may fail first the next time


class _Debugged(TypedKernel):
    def __init__(self, plain: TypedKernel, culprit: Culprit | None = None) -> None:
        self.listen: Callable[[Event], None] = lambda event: None
        super().__init__(
            plain.source, plain.types, observer=Prober(lambda event: self.listen(event), culprit)
        )


def run_watched(
    typed: TypedKernel, bound: Bound, device: Device, run: Callable[[TypedKernel], _T]
) -> _T | None:
    """`run` makes the launch with any translation of the kernel. Return its result if it may be repeated."""
    if typed.function.breakpoint:
        _run_with_breakpoints(typed, device, run)
    elif device.is_host and stops_at_errors():
        _run_until_error(typed, bound, run)
    elif device.is_host and (coverage := running_coverage()):
        if (coverage, device) not in typed.watched:
            typed.watched[coverage, device] = TypedKernel(
                typed.source, typed.types, observer=LineCounter(coverage)
            )
        return run(typed.watched[coverage, device])
    else:
        return run(typed)
    return None


def _debugger() -> KernelDebugger:
    with IMPORTING:
        from lanewise._runtime.launch.watching.debugger import KernelDebugger  # loads pdb

    return KernelDebugger()


def _run_with_breakpoints(typed: TypedKernel, device: Device, run: Callable[[TypedKernel], object]) -> None:
    if not device.is_host:
        hint = 'launch it under `with lanewise.device("cpu"):`, or set PYTHONBREAKPOINT=0'
        raise TypingError(
            "only the CPU device can stop at a breakpoint", span=typed.function.breakpoint, hint=hint
        )
    if Prober not in typed.watched:
        typed.watched[Prober] = _Debugged(typed)
    debugged = cast(_Debugged, typed.watched[Prober])
    debugged.listen = _debugger().listen
    with settings.overridden(lanes=1, verify=False):  # each thread then runs on by itself
        run(debugged)


def _run_until_error(typed: TypedKernel, bound: Bound, run: Callable[[TypedKernel], object]) -> None:
    """If a thread fails, put the arrays back and launch again, with that thread reporting its variables."""
    ranges = bound.ranges + typed.captured.ranges
    before = [
        (low, ctypes.string_at(low, high - low)) for low, high, _ in map(ranges.__getitem__, typed.written)
    ]
    try:
        run(typed)
    except Exception as error:
        culprit, seen = getattr(error, "_culprit", None), None
        for _ in range(_MOST_REPEATS):
            if culprit and not seen:
                for address, contents in before:
                    ctypes.memmove(address, contents, len(contents))
                seen, culprit = _last_at(culprit, typed, run)
        if seen:
            print("".join(traceback.format_exception_only(error)), end="", file=sys.stderr)
            with suppress(BdbQuit):
                _debugger().show(*seen)
        raise


def _last_at(
    culprit: Culprit, typed: TypedKernel, run: Callable[[TypedKernel], object]
) -> tuple[tuple[Position, list[Call]] | None, Culprit | None]:
    """Return the thread's state when it last came to its line, and whoever has failed this time."""
    debugged, seen, span = _Debugged(typed, culprit), None, culprit.span

    def listen(event: Event) -> None:
        nonlocal seen
        calls = event.calls()
        if (
            calls
            and span
            and calls[-1].source.file == span.file
            and calls[-1].line <= span.line <= calls[-1].last_line
        ):
            seen = event.position, calls

    debugged.listen = listen
    try:
        with redirect_stdout(io.StringIO()):  # the first run has printed it all
            run(debugged)
    except Exception as error:
        return seen, getattr(error, "_culprit", None)
    return seen, None
