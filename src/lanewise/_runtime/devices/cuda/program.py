"""One variant of a kernel on one GPU."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise._backends.cuda.compiler import STATIC_SHARED_BYTES, Compiled
from lanewise._ir.evaluate import to_bits
from lanewise._lazy import cached_property
from lanewise._runtime.devices.cuda.driver import PrimaryContext, ProcessLock, when_dropped
from lanewise._runtime.devices.cuda.mailbox import Mailbox
from lanewise._runtime.devices.cuda.resources import GpuEvent
from lanewise._runtime.devices.protocol import Arguments, Launch
from lanewise._types.scalars import ScalarType, pointer
from lanewise.errors import CudaAPIError

_LOG_BYTES = 8192


def _is_half(type: ScalarType) -> bool:
    return type.is_float and type.bitwidth == 16


def _c_type(type: ScalarType) -> Any:
    if type is pointer:
        return ctypes.c_void_p
    if type.is_integer and type.bitwidth == 64:
        return ctypes.c_longlong if type.signed else ctypes.c_ulonglong
    return ctypes.c_ushort if _is_half(type) else np.ctypeslib.as_ctypes_type(type.dtype)


def _registers_for(threads: int) -> int:
    """Return the most registers that each thread of a block of this size can have.

    A multiprocessor spreads the block's warps over four schedulers, which each have 512 registers per lane.
    """
    return min(512 // math.ceil(threads / 128) // 8 * 8, 255)  # they are handed out in eights


@dataclass(slots=True)
class _LoadedCode:
    """The machine code that the driver has made of the PTX."""

    function: object
    most_threads: int  # in a block
    dynamic_limit: int  # to use more dynamic shared memory than this, a kernel must ask the driver


class CudaProgram:
    """With `waits`, a launch that can fail raises its error at once rather than at a synchronisation."""

    def __init__(self, context: PrimaryContext, mailbox: Mailbox, compiled: Compiled, waits: bool) -> None:
        self._context, self._mailbox, self._compiled = context, mailbox, compiled
        self._waits = waits and bool(compiled.reports)
        self._c_types = tuple(map(_c_type, compiled.parameters))
        self._halves = [(index, type) for index, type in enumerate(compiled.parameters) if _is_half(type)]
        self._builds: dict[int | None, _LoadedCode] = {}  # by the limit on registers
        self._lock = mailbox.lock if compiled.reports else ProcessLock()

    def assembly(self, launch: Launch) -> str:
        return self._compiled.ptx

    def llvm_ir(self, launch: Launch) -> str:
        return self._compiled.llvm_ir

    def run(self, launch: Launch, arguments: Arguments) -> None:
        values = list(arguments.parameters)
        for index, type in self._halves:
            values[index] = to_bits(values[index], type)
        typed = (tuple(values), self._c_types) if values else None
        with self._lock:
            function = self._function_for(math.prod(launch.block), launch.shared_bytes)
            call = function, *launch.grid, *launch.block, launch.shared_bytes, launch.stream, typed
            if self._compiled.cooperative:
                # The grid barrier's state is in the module, so launches on different streams take turns.
                self._last_launch.delay(launch.stream)
                self._context.call("cuLaunchCooperativeKernel", *call)
                self._last_launch.record(launch.stream)
            else:
                self._context.call("cuLaunchKernel", *call, 0)
        if self._waits:
            self._context.call("cuStreamSynchronize", launch.stream)
            self._mailbox.deliver()

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        with self._lock:
            call = self._function_for(threads, shared_bytes), threads, shared_bytes
        return int(self._context.call("cuOccupancyMaxActiveBlocksPerMultiprocessor", *call))

    def registers(self) -> int:
        with self._lock:
            return self._attribute(self._build(None).function, "NUM_REGS")

    def _function_for(self, threads: int, shared_bytes: int) -> object:
        """Return a function that fits a block of this size and may use this much dynamic shared memory."""
        build = self._build(None)
        if threads > build.most_threads:  # compile again with fewer registers, so that the block fits
            build = self._build(_registers_for(threads))
        if shared_bytes > build.dynamic_limit:
            attribute = self._context.api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            try:
                self._context.call("cuFuncSetAttribute", build.function, attribute, shared_bytes)
            except CudaAPIError as error:
                error.add_note(
                    f"The launch needs {self._compiled.shared_bytes + shared_bytes} bytes of shared memory; "
                    "the limit is the device's MAX_SHARED_MEMORY_PER_BLOCK_OPTIN."
                )
                raise
            build.dynamic_limit = shared_bytes
        return build.function

    @cached_property
    def _last_launch(self) -> GpuEvent:
        return GpuEvent(self._context, timing=False)

    def _attribute(self, function: object, name: str) -> int:
        attribute = getattr(self._context.api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        return int(self._context.call("cuFuncGetAttribute", attribute, function))

    def _build(self, registers: int | None) -> _LoadedCode:
        if registers not in self._builds:
            function = self._load(registers)
            most_threads = self._attribute(function, "MAX_THREADS_PER_BLOCK")
            self._builds[registers] = _LoadedCode(
                function, most_threads, STATIC_SHARED_BYTES - self._compiled.shared_bytes
            )
        return self._builds[registers]

    def _load(self, registers: int | None) -> object:
        context, compiled, log = self._context, self._compiled, bytearray(_LOG_BYTES)
        option = context.api.CUjit_option
        options = {option.CU_JIT_ERROR_LOG_BUFFER: log, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: len(log)}
        if registers:
            options[option.CU_JIT_MAX_REGISTERS] = registers
        if compiled.lineinfo:
            options[option.CU_JIT_GENERATE_LINE_INFO] = 1
        image = compiled.ptx.encode() + b"\0"
        try:
            module = context.call("cuModuleLoadDataEx", image, len(options), [*options], [*options.values()])
        except CudaAPIError as error:
            if text := log.partition(b"\0")[0]:
                error.add_note(text.decode(errors="replace"))
            raise
        if compiled.reports:
            when_dropped(self, self._mailbox.disconnect, self._mailbox.connect(module, compiled.reports))
        else:
            when_dropped(self, context.release, "cuModuleUnload", module)
        return context.call("cuModuleGetFunction", module, compiled.name.encode())
