"""Devices, contexts and handles, and the way that every function of the stand-in answers."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import gc
import itertools
import re
import threading
from dataclasses import dataclass, field

from cuda.bindings import driver as real
from gpu.ptx.memory import BrokenRule, GlobalMemory
from gpu.stand_in.schedule import Schedule, Stream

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
    "MEMORY_POOLS_SUPPORTED": 1,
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


@contextlib.contextmanager
def _without_finalizers():
    """The real driver runs no Python, so no call can start in the middle of another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def entry(results=0, context=True, unsafe=False):
    """Make a method return a status and its results, which after a failure are None, as the bindings do.

    An `unsafe` call spoils any capture that is under way, unless its thread has relaxed that rule.
    """

    def decorate(method):
        @functools.wraps(method)
        def call(self, *arguments):
            with self.lock, _without_finalizers():
                self.calls[method.__name__] = arguments
                self.log.append(method.__name__)
                try:
                    require(
                        self.initialised or method.__name__ in ("cuInit", "cuGetErrorString"),
                        "NOT_INITIALIZED",
                    )
                    require(method.__name__ not in self.failing, self.failing.get(method.__name__))
                    if context:
                        require(self.stack(), "INVALID_CONTEXT")
                        require(not self.gpu.error, self.gpu.error)
                    if unsafe and not self.local.__dict__.get("mode"):
                        self._spoil_captures()
                    found = method(self, *arguments)
                    if context:
                        require(not self.gpu.error, self.gpu.error)
                except Refused as refusal:
                    return getattr(real.CUresult, f"CUDA_ERROR_{refusal}"), *[None] * results
                return real.CUresult.CUDA_SUCCESS, *(found if results > 1 else [found][:results])

        call.results = results
        return call

    return decorate


class Devices:
    def __init__(self, capability=(7, 5), gpus=2, memory=2**33, version=real.CUDA_VERSION, registers=32):
        self.registers = registers  # what every kernel takes, unless it is held to fewer
        self.capability, self.capacity, self.version = capability, memory, version
        self.gpus = [Gpu(number) for number in range(gpus)]
        self.memory = GlobalMemory()
        self.initialised = False
        self.failing = {}  # function name -> the error that a test wants of it
        self.calls = {}  # the latest arguments of each function
        self.log = collections.deque(maxlen=1000)  # the names of the latest calls
        self.attributes = dict(ATTRIBUTES)
        self.capturing = {}  # stream -> its graph
        self.lock, self.local = threading.RLock(), threading.local()
        self.objects, self.handles = {}, itertools.count(0x1000, 16)

    def __getattr__(self, name):
        """Types and constants are the real ones."""
        if re.match("cu[A-Z]", name):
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

    def _spoil_captures(self, among=None):
        spoiled = [graph for stream, graph in self.capturing.items() if among is None or stream in among]
        for graph in spoiled:
            graph.is_spoiled = True
        require(not spoiled, "STREAM_CAPTURE_UNSUPPORTED")

    def _add(self, handle, action=None, after=None, anywhere=False):
        """Queue work, or put it into the graph that its stream is making."""
        stream = self._stream(handle, anywhere)
        if stream in self.capturing:
            return self.capturing[stream].actions.append(action)
        if stream is self.gpu.schedule.legacy:
            self._spoil_captures([each for each in self.capturing if each.blocking])
        return stream.add(action, after)

    def _device(self, dev):
        require(0 <= int(dev) < len(self.gpus), "INVALID_DEVICE")
        return self.gpus[int(dev)]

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
        known = {**self.attributes, "COMPUTE_CAPABILITY_MAJOR": major, "COMPUTE_CAPABILITY_MINOR": minor}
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

    @entry(1, context=False)
    def cuCtxGetCurrent(self):
        return real.CUcontext(0x100 + self.gpu.number if self.stack() else 0)

    @entry(context=False)
    def cuCtxSetCurrent(self, ctx):
        self.stack()[-1:] = [self._device(int(ctx) - 0x100)]

    @entry(1, context=False)
    def cuThreadExchangeStreamCaptureMode(self, mode):
        before, self.local.mode = self.local.__dict__.get("mode", 0), int(mode)
        return real.CUstreamCaptureMode(before)

    @entry()
    def cuCtxSynchronize(self):
        self._spoil_captures()
        self.gpu.schedule.finish()
