"""Receives what kernels print and the checks that they fail. `_backends/cuda/reports.py` lays it out."""

from __future__ import annotations

import atexit
import ctypes
import itertools
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lanewise._backends.cuda import reports
from lanewise._ir import failures
from lanewise._ir import nodes as ir
from lanewise._lazy import cached_property
from lanewise._runtime.devices.cuda.driver import PrimaryContext, ProcessLock
from lanewise._runtime.devices.cuda.memory import GpuBuffer, Memory
from lanewise._runtime.devices.cuda.streams import GpuStream
from lanewise.errors import LanewiseWarning

_MOST_DEPARTED = 256


@dataclass(frozen=True, slots=True)
class _Sender:
    """A loaded module that can print or fail."""

    module: object
    statements: Sequence[ir.Check | ir.Print]
    link: int  # the address of its `reports.LINK`


class Mailbox:
    """Host memory that kernels write to, so that a synchronisation with nothing to report costs nothing."""

    def __init__(self, context: PrimaryContext, allocator: Memory) -> None:
        self._context, self._allocator = context, allocator
        self._memory: GpuBuffer | None = None
        self._words: Any = ()
        self._senders: dict[int, _Sender] = {}
        self._departed: list[int] = []
        self._numbers = itertools.count(1)
        self._process = os.getpid()
        self.lock = ProcessLock()  # held to launch a sender, so that none runs while records are read

    def connect(self, module: object, statements: Sequence[ir.Check | ir.Print]) -> int:
        """Tell a module where to write, and return the number that marks its records."""
        with self.lock:
            if self._memory is None:
                self._memory = self._allocator.allocate(8 * reports.WORDS, "mapped")
                self._words = (ctypes.c_uint64 * reports.WORDS).from_address(self._memory.host_address)
                self._empty()
                atexit.register(self._deliver_at_exit)
            if len(self._departed) > _MOST_DEPARTED:  # in a program that never synchronises
                self._context.call("cuCtxSynchronize")
                if not self._has_mail():
                    self._unload_departed()
            link, _ = self._context.call("cuModuleGetGlobal", module, reports.LINK.encode())
            number = next(self._numbers)
            self._senders[number] = _Sender(module, statements, int(link))
            self._write_links([number])
            return number

    def disconnect(self, number: int) -> None:
        """Unload a module once what it has sent is read. Finalizers call this, so it takes no lock."""
        self._departed.append(number)

    def deliver(self, is_idle: bool = False) -> None:
        """Print what kernels have printed, and raise the error of the first that failed.

        If the program has just waited for the whole GPU, also unload the modules that are no longer used.
        """
        if not (self._has_mail() or (is_idle and self._departed)):
            return
        with self.lock:
            self._context.call("cuCtxSynchronize")  # other streams may be halfway through a record
            lines = [self._line(*record) for record in self._records(reports.PRINTS)]
            error = next((self._error(*record) for record in self._records(reports.FAILURES)), None)
            overflowed = self._words[reports.PRINTS.start] > reports.PRINTS.capacity
            self._empty()
            self._unload_departed()
            if error is not None:
                self._write_links(tuple(self._senders))
        if lines and sys.stdout is not None:
            sys.stdout.write("".join(lines))
        if overflowed:
            message = f"kernels printed more than a GPU keeps; only the first {len(lines)} lines are shown"
            warnings.warn(f"{message}. Synchronize more often, or print less", LanewiseWarning, stacklevel=4)
        if error is not None:
            raise error

    @cached_property
    def _stream(self) -> GpuStream:
        """Copies on this wait for no kernel."""
        return GpuStream(self._context, blocking=False)

    def _deliver_at_exit(self) -> None:
        if os.getpid() == self._process:
            self._context.call("cuCtxSynchronize")
            self.deliver()

    def _unload_departed(self) -> None:
        while self._departed:
            self._context.call("cuModuleUnload", self._senders.pop(self._departed.pop()).module)

    def _has_mail(self) -> bool:
        words = self._words
        return bool(words and (words[reports.FAILURES.start] or words[reports.PRINTS.start]))

    def _empty(self) -> None:
        assert self._memory is not None
        for log in (reports.FAILURES, reports.PRINTS):
            # The records that fit are followed by a zero, which is how their end is found.
            used = min(self._words[log.start], log.capacity) if self._senders else log.capacity
            ctypes.memset(self._memory.host_address + 8 * log.start, 0, 8 * (used + 1))

    def _write_links(self, numbers: Sequence[int]) -> None:
        assert self._memory is not None
        stream = self._stream.handle
        for number in numbers:
            link = reports.link(self._memory.address, number)
            self._context.call("cuMemcpyHtoDAsync", self._senders[number].link, link, len(link), stream)
        self._context.call("cuStreamSynchronize", stream)

    def _records(self, log: reports.Log) -> Iterator[tuple[ir.Check | ir.Print, Sequence[int]]]:
        position = log.start + 1
        end = position + min(self._words[log.start], log.capacity)
        while position < end and self._words[position]:
            number, index = divmod(self._words[position], reports.SENDER_STEP)
            statement = self._senders[number].statements[index]
            start, position = position + 1, position + reports.length(statement)
            yield statement, self._words[start:position]

    def _line(self, statement: ir.Check | ir.Print, words: Sequence[int]) -> str:
        assert isinstance(statement, ir.Print)
        return failures.formatted(statement.text, failures.numbers(statement.text, words))

    def _error(self, statement: ir.Check | ir.Print, words: Sequence[int]) -> BaseException:
        assert isinstance(statement, ir.Check)
        place, values = words[: reports.PLACE_WORDS], words[reports.PLACE_WORDS :]
        return failures.failure(statement, failures.numbers(statement.message, values), place[:3], place[3:])
