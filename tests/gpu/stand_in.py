"""A stand-in for `cuda.bindings.driver` that keeps callers to the documented rules and interprets their PTX.

It is as unhelpful as the documents allow. Queued work runs only when something waits for it, freeing waits
for nothing, new memory holds junk, and the host cannot touch device memory. Where the driver returns an
error, so does this; where CUDA leaves the outcome undefined, this raises `BrokenRule`.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import math
import threading
import time
from dataclasses import dataclass, field

import numpy as np
from cuda.bindings import driver as real
from gpu.ptx.machine import Module
from gpu.ptx.memory import BrokenRule, Fault, GlobalMemory, Region, host_bytes, junk
from gpu.schedule import Event, Schedule, Stream

ATTRIBUTES = {
    "WARP_SIZE": 32,
    "MULTIPROCESSOR_COUNT": 4,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": 32,
    **dict.fromkeys(("MAX_THREADS_PER_BLOCK", "MAX_BLOCK_DIM_X", "MAX_BLOCK_DIM_Y"), 1024),
    "MAX_BLOCK_DIM_Z": 64,
    "MAX_GRID_DIM_X": 2**31 - 1,
    **dict.fromkeys(("MAX_GRID_DIM_Y", "MAX_GRID_DIM_Z"), 65535),
    "MAX_SHARED_MEMORY_PER_BLOCK": 48 * 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 * 1024,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 228 * 1024,
    **dict.fromkeys(("MAX_REGISTERS_PER_BLOCK", "TOTAL_CONSTANT_MEMORY"), 65536),
    **dict.fromkeys(("COOPERATIVE_LAUNCH", "MANAGED_MEMORY", "CAN_MAP_HOST_MEMORY", "UNIFIED_ADDRESSING"), 1),
}


class Refused(Exception):
    """The driver would return `CUDA_ERROR_` and this name."""


def require(condition, error="INVALID_VALUE"):
    if not condition:
        raise Refused(error)


@dataclass(eq=False)
class Gpu:
    number: int
    retained: bool = False
    error: str | None = None  # a kernel's fault, which every later call repeats
    schedule: Schedule = field(default_factory=Schedule)


@dataclass(eq=False)
class Loaded:
    gpu: Gpu
    module: Module
    unloaded: bool = False


@dataclass(eq=False)
class Kernel:
    loaded: Loaded
    name: str
    dynamic_limit: int


def entry(results=0, context=True):
    """Make a method return a status and its results, which after a failure are None, as the bindings do."""

    def decorate(method):
        @functools.wraps(method)
        def call(self, *arguments):
            with self.lock:
                self.calls[method.__name__] = arguments
                try:
                    require(
                        self.initialised or method.__name__ in ("cuInit", "cuGetErrorString"),
                        "NOT_INITIALIZED",
                    )
                    require(method.__name__ not in self.failing, self.failing.get(method.__name__))
                    if context:
                        require(self.stack(), "INVALID_CONTEXT")
                        require(not self.gpu.error, self.gpu.error)
                    found = method(self, *arguments)
                    if context:
                        require(not self.gpu.error, self.gpu.error)
                except Refused as refusal:
                    return getattr(real.CUresult, f"CUDA_ERROR_{refusal}"), *[None] * results
                return real.CUresult.CUDA_SUCCESS, *(found if results > 1 else [found][:results])

        call.results = results
        return call

    return decorate


class StandIn:
    def __init__(self, capability=(7, 5), gpus=2, memory=2**33, version=real.CUDA_VERSION):
        self.capability, self.capacity, self.version = capability, memory, version
        self.gpus = [Gpu(number) for number in range(gpus)]
        self.memory = GlobalMemory()
        self.initialised = False
        self.failing = {}  # function name -> the error that a test wants of it
        self.calls = {}  # the latest arguments of each function
        self.lock, self.local = threading.RLock(), threading.local()
        self.objects, self.handles = {}, itertools.count(0x1000, 16)

    def __getattr__(self, name):
        """Types and constants are the real ones."""
        if name.startswith("cu"):
            raise BrokenRule(f"the stand-in has no {name}")
        return getattr(real, name)

    def stack(self):
        return self.local.__dict__.setdefault("stack", [])

    @property
    def gpu(self):
        return self.stack()[-1]

    def allocated(self, *kinds):
        return sum(len(region.data) for region in self.memory.regions if region.kind in kinds)

    def _new(self, handle_type, thing):
        handle = next(self.handles)
        self.objects[handle] = thing
        return handle_type(handle)

    def _get(self, handle, kind):
        require(isinstance(self.objects.get(int(handle)), kind), "INVALID_HANDLE")
        return self.objects[int(handle)]

    def _stream(self, handle, anywhere=False):
        if int(handle) <= 2:
            return self.gpu.schedule.default(per_thread=int(handle) == 2)
        stream = self._get(handle, Stream)
        require(anywhere or stream.schedule is self.gpu.schedule, "INVALID_HANDLE")
        return stream

    def _device(self, dev):
        require(0 <= int(dev) < len(self.gpus), "INVALID_DEVICE")
        return self.gpus[int(dev)]

    # Devices and contexts

    @entry(context=False)
    def cuInit(self, Flags):
        require(Flags == 0)
        require(self.gpus, "NO_DEVICE")
        self.initialised = True

    @entry(1, context=False)
    def cuGetErrorString(self, error):
        return error.name.removeprefix("CUDA_ERROR_").lower().replace("_", " ").encode()

    @entry(1, context=False)
    def cuDriverGetVersion(self):
        return self.version

    @entry(1, context=False)
    def cuDeviceGetCount(self):
        return len(self.gpus)

    @entry(1, context=False)
    def cuDeviceGet(self, ordinal):
        return real.CUdevice(self._device(ordinal).number)

    @entry(1, context=False)
    def cuDeviceGetName(self, length, dev):
        return f"Stand-in {self._device(dev).number}\0".encode().ljust(length)

    @entry(1, context=False)
    def cuDeviceGetUuid(self, dev):
        uuid = real.CUuuid()
        ctypes.memset(uuid.getPtr(), 0xA0 + self._device(dev).number, 16)
        return uuid

    @entry(1, context=False)
    def cuDeviceGetAttribute(self, attrib, dev):
        self._device(dev)
        major, minor = self.capability
        known = {**ATTRIBUTES, "COMPUTE_CAPABILITY_MAJOR": major, "COMPUTE_CAPABILITY_MINOR": minor}
        return known.get(attrib.name.removeprefix("CU_DEVICE_ATTRIBUTE_"), 0)

    @entry(1, context=False)
    def cuDevicePrimaryCtxRetain(self, dev):
        self._device(dev).retained = True
        return real.CUcontext(0x100 + int(dev))

    @entry(context=False)
    def cuCtxPushCurrent(self, ctx):
        require(self._device(int(ctx) - 0x100).retained, "INVALID_CONTEXT")
        self.stack().append(self.gpus[int(ctx) - 0x100])

    @entry(1, context=False)
    def cuCtxPopCurrent(self):
        require(self.stack(), "INVALID_CONTEXT")
        return real.CUcontext(0x100 + self.stack().pop().number)

    @entry()
    def cuCtxSynchronize(self):
        self.gpu.schedule.finish()

    # Memory

    def _free_bytes(self):
        return self.capacity - sum(len(r.data) for r in self.memory.regions if r.owner is self.gpu)

    def _host_region(self, size, kind):
        require(size)
        require(size <= self.capacity, "OUT_OF_MEMORY")
        storage = junk(size + 256)
        start = -storage.ctypes.data % 256
        return self.memory.add(Region(storage.ctypes.data + start, storage[start : start + size], kind))

    def _remove(self, address, kinds, error="INVALID_VALUE"):
        region = self.memory.find(int(address))
        require(region and region.start == int(address) and region.kind in kinds, error)
        self.memory.regions.remove(region)

    @entry(2)
    def cuMemGetInfo(self):
        return self._free_bytes(), self.capacity

    @entry(1)
    def cuMemAlloc(self, bytesize):
        require(bytesize)
        require(bytesize <= self._free_bytes(), "OUT_OF_MEMORY")
        return real.CUdeviceptr(self.memory.allocate(bytesize, self.gpu).start)

    @entry(1)
    def cuMemAllocManaged(self, bytesize, flags):
        require(flags in (1, 2))
        return real.CUdeviceptr(self._host_region(bytesize, "managed").start)

    @entry(1)
    def cuMemHostAlloc(self, bytesize, Flags):
        require(0 <= Flags < 8)
        return self._host_region(bytesize, "pinned").start

    @entry()
    def cuMemHostRegister(self, p, bytesize, Flags):
        require(bytesize and Flags & real.CU_MEMHOSTREGISTER_DEVICEMAP)
        clear = all(region.end <= p or p + bytesize <= region.start for region in self.memory.regions)
        require(clear, "HOST_MEMORY_ALREADY_REGISTERED")
        self.memory.add(Region(p, host_bytes(p, bytesize), "registered"))

    @entry(1)
    def cuMemHostGetDevicePointer(self, p, Flags):
        region = self.memory.find(p)
        require(Flags == 0 and region and region.kind in ("pinned", "registered"))
        return real.CUdeviceptr(p)

    @entry()
    def cuMemFree(self, dptr):
        self._remove(dptr, ("device", "managed"))

    @entry()
    def cuMemFreeHost(self, p):
        self._remove(p, ("pinned",))

    @entry()
    def cuMemHostUnregister(self, p):
        self._remove(p, ("registered",), "HOST_MEMORY_NOT_REGISTERED")

    @entry(1)
    def cuPointerGetAttribute(self, attribute, ptr):
        require(attribute == real.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, "NOT_SUPPORTED")
        require(region := self.memory.find(int(ptr)))
        return (region.owner or self.gpu).number

    def _range(self, address, size):
        """Return a function that gives the bytes of an allocation, if it still exists."""
        require(region := self.memory.find(int(address), size))

        def view():
            if self.memory.find(region.start) is not region:
                raise BrokenRule("memory was freed while a copy was using it")
            return region.data[int(address) - region.start :][:size]

        return view

    def _host_range(self, address, size):
        if not isinstance(address, int):
            return lambda: np.frombuffer(address, np.uint8)[:size]
        if region := self.memory.find(address):
            require(region.kind != "device")
            return self._range(address, size)
        return lambda: host_bytes(address, size)

    def _copy(self, target, source, hStream):
        self._stream(hStream).add(lambda: np.copyto(target(), source()))

    @entry()
    def cuMemcpyHtoDAsync(self, dstDevice, srcHost, ByteCount, hStream):
        source = self._host_range(srcHost, ByteCount)
        if not (isinstance(srcHost, int) and self.memory.find(srcHost)):
            source = source().copy().view  # pageable memory is staged at once
        self._copy(self._range(dstDevice, ByteCount), source, hStream)

    @entry()
    def cuMemcpyDtoHAsync(self, dstHost, srcDevice, ByteCount, hStream):
        self._copy(self._host_range(dstHost, ByteCount), self._range(srcDevice, ByteCount), hStream)

    @entry()
    def cuMemcpyDtoDAsync(self, dstDevice, srcDevice, ByteCount, hStream):
        if abs(int(dstDevice) - int(srcDevice)) < ByteCount:
            raise BrokenRule("a copy between ranges that overlap")
        self._copy(self._range(dstDevice, ByteCount), self._range(srcDevice, ByteCount), hStream)

    # Streams and events

    @entry(1)
    def cuStreamCreate(self, Flags):
        require(Flags in (0, 1))
        return self._new(real.CUstream, Stream(self.gpu.schedule, blocking=Flags == 0))

    @entry()
    def cuStreamDestroy(self, hStream):
        self._get(hStream, Stream)
        del self.objects[int(hStream)]

    @entry()
    def cuStreamSynchronize(self, hStream):
        self._stream(hStream, anywhere=True).add().finish()

    @entry()
    def cuStreamWaitEvent(self, hStream, hEvent, Flags):
        require(Flags == 0)
        self._stream(hStream, anywhere=True).add(after=self._get(hEvent, Event).work)

    @entry(1)
    def cuEventCreate(self, Flags):
        require(0 <= Flags < 4)
        return self._new(real.CUevent, Event(self.gpu.schedule, timing=not Flags & 2))

    @entry()
    def cuEventDestroy(self, hEvent):
        self._get(hEvent, Event)
        del self.objects[int(hEvent)]

    @entry()
    def cuEventRecord(self, hEvent, hStream):
        event, stream = self._get(hEvent, Event), self._stream(hStream, anywhere=True)
        require(event.schedule is stream.schedule, "INVALID_HANDLE")
        event.work = stream.add(time.perf_counter)

    @entry()
    def cuEventQuery(self, hEvent):
        work = self._get(hEvent, Event).work
        require(work is None or work.poll(), "NOT_READY")

    @entry()
    def cuEventSynchronize(self, hEvent):
        if work := self._get(hEvent, Event).work:
            work.finish()

    @entry(1)
    def cuEventElapsedTime(self, hStart, hEnd):
        start, end = self._get(hStart, Event), self._get(hEnd, Event)
        require(start.timing and end.timing and start.work and end.work, "INVALID_HANDLE")
        require(start.work.done and end.work.done, "NOT_READY")
        return (end.work.result - start.work.result) * 1000

    # Modules and launches

    @entry(1)
    def cuModuleLoadDataEx(self, image, numOptions, options, optionValues):
        require(numOptions == len(options) == len(optionValues))
        text, terminated, _ = image.partition(b"\0")
        if not terminated:
            raise BrokenRule("PTX must end with a zero byte")
        architecture = self.capability[0] * 10 + self.capability[1]
        module = Module(text.decode(), self.memory, self.gpu)
        require(module.source.target <= architecture, "INVALID_PTX")
        return self._new(real.CUmodule, Loaded(self.gpu, module))

    @entry()
    def cuModuleUnload(self, hmod):
        loaded = self._get(hmod, Loaded)
        for region in loaded.module.globals.values():
            self.memory.regions.remove(region)
        loaded.unloaded, loaded.module = True, None
        del self.objects[int(hmod)]

    @entry(1)
    def cuModuleGetFunction(self, hmod, name):
        loaded = self._get(hmod, Loaded)
        require(name.decode() in loaded.module.argument_places, "NOT_FOUND")
        limit = ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK"] - loaded.module.dynamic_start
        return self._new(real.CUfunction, Kernel(loaded, name.decode(), limit))

    @entry(2)
    def cuModuleGetGlobal(self, hmod, name):
        require(region := self._get(hmod, Loaded).module.globals.get(name.decode()), "NOT_FOUND")
        return real.CUdeviceptr(region.start), len(region.data)

    def _kernel(self, handle):
        kernel = self._get(handle, Kernel)
        require(kernel.loaded.gpu is self.gpu and not kernel.loaded.unloaded, "INVALID_HANDLE")
        return kernel

    @entry(1)
    def cuFuncGetAttribute(self, attrib, hfunc):
        require(self._kernel(hfunc) and attrib.name == "CU_FUNC_ATTRIBUTE_NUM_REGS", "NOT_SUPPORTED")
        return 32

    @entry()
    def cuFuncSetAttribute(self, hfunc, attrib, value):
        kernel = self._kernel(hfunc)
        require(attrib.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", "NOT_SUPPORTED")
        require(value + kernel.loaded.module.dynamic_start <= ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"])
        kernel.dynamic_limit = value

    def _resident(self, kernel, threads, dynamic):
        shared = max(kernel.loaded.module.dynamic_start + dynamic, 1)
        fitting = min(32, 2048 // threads, ATTRIBUTES["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"] // shared)
        return fitting * (dynamic <= kernel.dynamic_limit)

    @entry(1)
    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, func, blockSize, dynamicSMemSize):
        return self._resident(self._kernel(func), blockSize, dynamicSMemSize)

    @entry()
    def cuLaunchKernel(
        self, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
        sharedMemBytes, hStream, kernelParams, extra
    ):  # fmt: skip
        require(extra == 0)
        grid, block = (gridDimX, gridDimY, gridDimZ), (blockDimX, blockDimY, blockDimZ)
        self._launch(f, grid, block, sharedMemBytes, hStream, kernelParams, cooperative=False)

    @entry()
    def cuLaunchCooperativeKernel(
        self, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
        sharedMemBytes, hStream, kernelParams
    ):  # fmt: skip
        grid, block = (gridDimX, gridDimY, gridDimZ), (blockDimX, blockDimY, blockDimZ)
        self._launch(f, grid, block, sharedMemBytes, hStream, kernelParams, cooperative=True)

    def _launch(self, f, grid, block, dynamic, hStream, kernelParams, cooperative):
        kernel, gpu = self._kernel(f), self.gpu
        for kind, extents in (("GRID", grid), ("BLOCK", block)):
            for axis, extent in zip("XYZ", extents, strict=True):
                require(0 < extent <= ATTRIBUTES[f"MAX_{kind}_DIM_{axis}"])
        require(math.prod(block) <= ATTRIBUTES["MAX_THREADS_PER_BLOCK"] and dynamic <= kernel.dynamic_limit)
        room = self._resident(kernel, math.prod(block), dynamic) * ATTRIBUTES["MULTIPROCESSOR_COUNT"]
        require(not cooperative or math.prod(grid) <= room, "COOPERATIVE_LAUNCH_TOO_LARGE")
        values, types = kernelParams or ((), ())
        assert type(values) is type(types) is tuple, "the bindings take two tuples"
        arguments = [bytes(c_type(value)) for value, c_type in zip(values, types, strict=True)]
        sizes = [size for _, size in kernel.loaded.module.argument_places[kernel.name]]
        if sizes != [len(argument) for argument in arguments]:
            raise BrokenRule(f"the kernel's parameters have the sizes {sizes}, but it was given {types}")

        def run():
            if kernel.loaded.unloaded:
                raise BrokenRule("a module was unloaded while a launch was using it")
            try:
                if not gpu.error:
                    kernel.loaded.module.launch(kernel.name, grid, block, dynamic, arguments, cooperative)
            except Fault as fault:
                print(f"the stand-in GPU faults: {fault}")
                gpu.error = fault.error.removeprefix("CUDA_ERROR_")

        self._stream(hStream).add(run)
