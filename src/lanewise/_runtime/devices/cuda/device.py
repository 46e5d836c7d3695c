"""One NVIDIA GPU."""

from __future__ import annotations

import gc
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from lanewise._analysis.alignment import WIDEST
from lanewise._backends.cuda import libdevice
from lanewise._backends.cuda.compiler import compile_kernel
from lanewise._backends.cuda.target import OLDEST, GpuTarget
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function
from lanewise._lazy import cached_property
from lanewise._options import Options
from lanewise._runtime.devices.cuda.driver import OUT_OF_MEMORY, Driver, PrimaryContext
from lanewise._runtime.devices.cuda.mailbox import Mailbox
from lanewise._runtime.devices.cuda.memory import GpuBuffer, Memory, Registration
from lanewise._runtime.devices.cuda.ordering import Ordering, home_of
from lanewise._runtime.devices.cuda.program import CudaProgram
from lanewise._runtime.devices.cuda.streams import GpuEvent, GpuStream
from lanewise._runtime.devices.protocol import Buffer, Device, MemoryKind, Order, Program
from lanewise.errors import CudaAPIError, CudaSupportError, DeviceError


def open_devices() -> Sequence[Device]:
    """Return the GPUs in the driver's order, or raise `CudaSupportError` with what is missing."""
    driver = Driver.open()
    libdevice.locate()
    devices: list[CudaDevice] = []
    try:
        devices += [CudaDevice(driver, number, devices) for number in range(driver.call("cuDeviceGetCount"))]
        if not devices:
            raise CudaSupportError("NVIDIA's driver finds no GPU")
        devices[0].target  # noqa: B018 (refuses a GPU that is too old)
    except CudaAPIError as error:
        raise CudaSupportError(str(error)) from error
    return devices


class CudaDevice:
    """A `Device`. Asking about it is cheap; its context starts with the first allocation or launch."""

    is_host = False

    def __init__(self, driver: Driver, number: int, siblings: Sequence[CudaDevice]) -> None:
        self.id = number
        self._driver, self._siblings = driver, siblings
        self._handle = driver.call("cuDeviceGet", number)
        self._context = PrimaryContext(driver, self._handle, number)
        self._memory = Memory(self._context, lambda: bool(self.attribute("MEMORY_POOLS_SUPPORTED")))
        self._mailbox = Mailbox(self._context, self._memory)
        self._ordering = Ordering(self._context)

    def __str__(self) -> str:
        return f"cuda:{self.id}"

    @property
    def name(self) -> str:
        padded: bytes = self._driver.call("cuDeviceGetName", 256, self._handle)
        return padded.partition(b"\0")[0].decode(errors="replace")

    @property
    def uuid(self) -> str:
        return f"GPU-{uuid.UUID(bytes=bytes(self._driver.call('cuDeviceGetUuid', self._handle).bytes))}"

    @cached_property
    def target(self) -> GpuTarget:
        capability = self.attribute("COMPUTE_CAPABILITY_MAJOR"), self.attribute("COMPUTE_CAPABILITY_MINOR")
        if capability < OLDEST:
            raise CudaSupportError(
                f"{self} ({self.name}) has compute capability {capability[0]}.{capability[1]}, and lanewise "
                f"needs {OLDEST[0]}.{OLDEST[1]} or later; CUDA_VISIBLE_DEVICES chooses another GPU"
            )
        return GpuTarget.for_capability(capability)

    def attribute(self, name: str) -> int:
        names = self._driver.api.CUdevice_attribute
        attribute = getattr(names, f"CU_DEVICE_ATTRIBUTE_{name}", None)
        if attribute is None:
            raise AttributeError(f"a GPU has no attribute {name!r}")
        return int(self._driver.call("cuDeviceGetAttribute", attribute, self._handle))

    def versions(self) -> tuple[int, int]:
        major, rest = divmod(int(self._driver.call("cuDriverGetVersion")), 1000)
        return major, rest // 10

    def compile(self, function: Function, assumptions: Assumptions, options: Options) -> Program:
        if options.check:
            raise DeviceError(
                'checking mode runs on the CPU; set LANEWISE_DEVICE=cpu, or use `lanewise.device("cpu")`'
            )
        compiled = compile_kernel(function, assumptions, options, self.target)
        waits = options.debug or bool(options.boundscheck)
        return CudaProgram(self._context, self._memory, self._mailbox, compiled, waits)

    def resident_blocks(self, program: Program, threads: int, shared_bytes: int) -> int:
        assert isinstance(program, CudaProgram)
        return program.resident_blocks(threads, shared_bytes)

    def registers(self, program: Program) -> int:
        assert isinstance(program, CudaProgram)
        return program.registers()

    def memory_info(self) -> tuple[int, int]:
        self._ordering.drop_finished()
        free, total = self._context.call("cuMemGetInfo")
        return free + self._memory.idle_bytes(), total

    def allocate(
        self, size: int, kind: MemoryKind = "device", overwritten: bool = False, stream: int = 0
    ) -> GpuBuffer:
        # LLVM may widen an aligned load, and the bindings take no size past 64 bits.
        size = min(size + -size % WIDEST, 2**63)
        # Another library's stream may not outlive the array, so it is no home.
        home = self._ordering.own_streams.get(stream) if stream else None
        self._ordering.drop_finished()
        try:
            return self._memory.allocate(size, kind, home)
        except CudaAPIError as error:
            if error.code != OUT_OF_MEMORY:
                raise
        # Arrays may be waiting for queued work to end, or in reference cycles.
        self._memory.synchronize()
        self._ordering.drop_finished()
        gc.collect()
        self._memory.synchronize()
        self._memory.trim()
        return self._memory.allocate(size, kind, home)

    def register(self, host_address: int, size: int) -> Registration:
        self._ordering.drop_finished()
        return Registration(self._context, host_address, size)

    def unregister(self, buffer: Buffer) -> None:
        assert isinstance(buffer, Registration)
        buffer.release()

    def share(self, owner: object) -> None:
        if not isinstance(owner, GpuBuffer):
            return
        owner.is_shared = True
        if owner.block and not owner.block.is_shared:
            owner.block.ready.synchronize()
            owner.block.is_shared = True

    def holding_frees(self) -> AbstractContextManager[object]:
        return self._memory.holding()

    def device_holding(self, address: int, number: int | None = None) -> Device:
        if number is not None and 0 <= number < len(self._siblings):
            return self._siblings[number]
        attribute = self._driver.api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        failed, found = self._driver.api.cuPointerGetAttribute(attribute, address)  # any context will do
        try:
            if failed:
                found = self._context.call("cuPointerGetAttribute", attribute, address)
            return self._siblings[int(found)]
        except CudaAPIError as error:
            raise DeviceError(f"the array's address {address:#x} is in no GPU's memory: {error}") from error

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        self._context.call("cuMemcpyHtoDAsync", target, source, size, stream)

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        self._context.call("cuMemcpyDtoHAsync", target, source, size, stream)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._context.call("cuMemcpyDtoDAsync", target, source, size, stream)

    def using(
        self, owners: Sequence[object], stream: int, code: object = None
    ) -> AbstractContextManager[Order]:
        self._context.callbacks.wait_for_turn(stream)
        return self._ordering.using(owners, stream, code)

    def home_of(self, owner: object) -> int:
        return home_of(owner)

    def is_at_home(self, owners: Sequence[object], stream: int) -> bool:
        return self._ordering.is_at_home(owners, stream)

    def is_capturing(self, stream: int) -> bool:
        return self._context.is_capturing(stream)

    def call_in_order(self, function: Callable[..., object], stream: int) -> None:
        """Later work waits for the function on the host, where waiting releases the GIL.

        If the driver held the stream instead, any library that waits for the GPU with the GIL would deadlock.
        """
        event = GpuEvent(self._context, timing=False)  # this kind leaves a kernel's error for a later wait
        self._context.call("cuEventRecord", event.handle, stream)

        def call(task: object = None) -> None:
            try:
                event.synchronize()
            except CudaAPIError as error:
                function(error.code)
            else:
                function()

        if stream in self._ordering.own_streams:
            self._context.callbacks.submit(stream, call)
        else:  # other libraries use this stream, and nothing else would hold their work back
            self._context.callbacks.wait_for_turn(stream)
            call()

    def create_stream(self) -> GpuStream:
        stream = GpuStream(self._context)
        self._ordering.own_streams[stream.handle] = stream
        return stream

    def create_event(self, timing: bool) -> GpuEvent:
        return GpuEvent(self._context, timing, self._after_waiting)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self._memory.synchronize()
        else:
            self._context.call("cuStreamSynchronize", stream)
        if self._context.callbacks.is_active:
            self._context.callbacks.synchronize(stream or 0)
        self._after_waiting(is_idle=stream is None)

    def _after_waiting(self, is_idle: bool = False) -> None:
        self._ordering.drop_finished()
        self._mailbox.deliver(is_idle)
