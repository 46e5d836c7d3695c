"""One variant of a kernel on one GPU."""

from __future__ import annotations

import ctypes
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lanewise._backends.cuda.compiler import STATIC_SHARED_BYTES, Compiled
from lanewise._lazy import cached_property
from lanewise._runtime.devices.cuda.driver import OUT_OF_MEMORY, PrimaryContext, ProcessLock, when_dropped
from lanewise._runtime.devices.cuda.mailbox import Mailbox
from lanewise._runtime.devices.cuda.memory import Memory
from lanewise._runtime.devices.cuda.streams import GpuEvent
from lanewise._runtime.devices.protocol import Arguments, Launch
from lanewise._runtime.devices.words import WordPacker
from lanewise.errors import CudaAPIError

_LOG_BYTES = 8192
_MOST_LAUNCHERS = 256
_REGISTER_LIMIT = re.compile(r"^\.maxnreg \d+$", re.MULTILINE)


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


class _Parameters:
    """Room for the words of a launch's parameters, and the list of their addresses that the driver takes."""

    def __init__(self, count: int) -> None:
        words = (ctypes.c_uint64 * count)()
        start = ctypes.addressof(words)
        self.room = memoryview(words).cast("B") if count else memoryview(bytearray())
        self._addresses = (ctypes.c_void_p * count)(*range(start, start + 8 * count, 8))
        self.address = ctypes.addressof(self._addresses) if count else 0


class CudaProgram:
    """With `waits`, a launch that can fail raises its error at once rather than at a synchronisation."""

    def __init__(
        self, context: PrimaryContext, memory: Memory, mailbox: Mailbox, compiled: Compiled, waits: bool
    ) -> None:
        self._context, self._memory, self._mailbox, self._compiled = context, memory, mailbox, compiled
        self._waits = waits and bool(compiled.reports)
        self.words = WordPacker(compiled.parameters).words
        self._spare_parameters: list[_Parameters] = []
        self._calls: dict[Launch, tuple[object, ...]] = {}
        self._builds: dict[int | None, _LoadedCode] = {}  # by the limit on registers
        self._lock = mailbox.lock if compiled.reports else ProcessLock()

    def assembly(self, launch: Launch) -> str:
        return self._compiled.ptx

    def llvm_ir(self, launch: Launch) -> str:
        return self._compiled.llvm_ir

    def run(self, launch: Launch, arguments: Arguments) -> None:
        self.launcher(launch)(self.words(arguments.parameters))

    def launcher(self, launch: Launch) -> Callable[[bytes], None]:
        """Return a function that launches with the words of the parameters, usually by one driver call."""
        call = self._calls.get(launch)
        if call is None:
            if len(self._calls) >= _MOST_LAUNCHERS:
                self._calls.clear()
            with self._lock:
                function = self._function_for(math.prod(launch.block), launch.shared_bytes)
            stream = self._context.api.CUstream(launch.stream)
            call = self._calls[launch] = function, *launch.grid, *launch.block, launch.shared_bytes, stream
        return partial(self._launch_in_turn, call, launch.stream)

    def _launch_in_turn(self, call: tuple[object, ...], stream: int, words: bytes) -> None:
        if self._context.callbacks.is_active:
            self._context.callbacks.wait_for_turn(stream)
        if self._compiled.reports or self._compiled.cooperative:
            self._launch_with_extras(call, stream, words)
        else:
            self._launch("cuLaunchKernel", call, (0,), words)

    def _launch(self, name: str, call: tuple[object, ...], rest: tuple[int, ...], words: bytes) -> None:
        try:  # other threads run during the call, so each launch has room of its own
            parameters = self._spare_parameters.pop()
        except IndexError:
            parameters = _Parameters(len(self._compiled.parameters))
        parameters.room[:] = words
        if getattr(self._context.api, name)(*call, parameters.address, *rest)[0]:
            try:
                self._context.call_again(name, *call, parameters.address, *rest)
            except CudaAPIError as error:
                if error.code == OUT_OF_MEMORY:
                    local = self._attribute(call[0], "LOCAL_SIZE_BYTES")
                    error.add_note(
                        f"The driver sets {local} bytes of local memory "
                        "aside for every thread that the GPU can hold, however small the launch is. "
                        "Use smaller local arrays, or a smaller `cuda.jit(stack_bytes=...)`."
                    )
                raise
        self._spare_parameters.append(parameters)

    def _launch_with_extras(self, call: tuple[object, ...], stream: int, words: bytes) -> None:
        cooperative = self._compiled.cooperative
        runs_now = (cooperative or self._waits) and not self._context.is_capturing(stream)
        with self._lock:
            if not cooperative:
                self._launch("cuLaunchKernel", call, (0,), words)
            elif runs_now:
                # The grid barrier's state is in the module, so launches on different streams take turns.
                self._last_launch.delay(stream)
                self._launch("cuLaunchCooperativeKernel", call, (), words)
                self._context.call("cuEventRecord", self._last_launch.handle, stream)
            else:
                self._launch("cuLaunchCooperativeKernel", call, (), words)
        if self._waits and runs_now:
            self._context.call("cuStreamSynchronize", stream)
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
        # A limit in the PTX would override that option.
        image = (_REGISTER_LIMIT.sub("", compiled.ptx) if registers else compiled.ptx).encode() + b"\0"
        self._memory.limit_leftovers()
        try:
            module = context.call("cuModuleLoadDataEx", image, len(options), [*options], [*options.values()])
        except CudaAPIError as error:
            if text := log.partition(b"\0")[0]:
                error.add_note(text.decode(errors="replace"))
            raise
        if compiled.reports:
            when_dropped(self, self._mailbox.disconnect, self._mailbox.connect(module, compiled.reports))
        else:
            self._memory.free_after(self, "cuModuleUnload", module)
        return context.call("cuModuleGetFunction", module, compiled.name.encode())
