"""The stand-in's modules and launches."""

from __future__ import annotations

import ctypes
import math
import re
from dataclasses import dataclass

from cuda.bindings import driver as real
from gpu.ptx.machine import Module
from gpu.ptx.memory import BrokenRule, Fault
from gpu.stand_in.devices import ATTRIBUTES, Devices, Gpu, entry, require


@dataclass(eq=False)
class Loaded:
    gpu: Gpu
    module: Module
    registers: int
    launch_bound: int
    local_bytes: int
    unloaded: bool = False

    @property
    def most_threads(self):
        """A warp takes registers in units of 256, from one of four files of 16,384."""
        return min(16384 // (math.ceil(self.registers * 32 / 256) * 256) * 4 * 32, self.launch_bound)


@dataclass(eq=False)
class Kernel:
    loaded: Loaded
    name: str
    dynamic_limit: int


class Launches(Devices):
    @entry(1)
    def cuModuleLoadDataEx(self, image, numOptions, options, optionValues):
        require(numOptions == len(options) == len(optionValues))
        text, terminated, _ = image.partition(b"\0")
        if not terminated:
            raise BrokenRule("PTX must end with a zero byte")
        architecture = self.capability[0] * 10 + self.capability[1]
        module = Module(text.decode(), self.memory, self.gpu)
        require(module.source.target <= architecture, "INVALID_PTX")
        limit = dict(zip(options, optionValues, strict=True)).get(real.CUjit_option.CU_JIT_MAX_REGISTERS, 255)
        if directive := re.search(rb"^\.maxnreg (\d+)", text, re.MULTILINE):  # which overrides the option
            limit = int(directive[1])
        bound = re.search(rb"^\.maxntid (\d+)", text, re.MULTILINE)
        local = sum(map(int, re.findall(rb"\.local [^;\[]*\[(\d+)\]", text)))
        loaded = Loaded(self.gpu, module, min(self.registers, limit), int(bound[1]) if bound else 1024, local)
        return self._new(real.CUmodule, loaded)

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
        loaded, name = self._kernel(hfunc).loaded, attrib.name.removeprefix("CU_FUNC_ATTRIBUTE_")
        return {
            "NUM_REGS": loaded.registers,
            "MAX_THREADS_PER_BLOCK": loaded.most_threads,
            "LOCAL_SIZE_BYTES": loaded.local_bytes,
        }[name]

    @entry()
    def cuFuncSetAttribute(self, hfunc, attrib, value):
        kernel = self._kernel(hfunc)
        require(attrib.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES", "NOT_SUPPORTED")
        require(value + kernel.loaded.module.dynamic_start <= ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"])
        kernel.dynamic_limit = value

    def _resident(self, kernel, threads, dynamic):
        shared = max(kernel.loaded.module.dynamic_start + dynamic, 1)
        fitting = min(32, 2048 // threads, ATTRIBUTES["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"] // shared)
        return fitting * (dynamic <= kernel.dynamic_limit and threads <= kernel.loaded.most_threads)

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
        require(math.prod(block) <= kernel.loaded.most_threads, "LAUNCH_OUT_OF_RESOURCES")
        resident = ATTRIBUTES["MULTIPROCESSOR_COUNT"] * ATTRIBUTES["MAX_THREADS_PER_MULTIPROCESSOR"]
        require(kernel.loaded.local_bytes * resident <= self.capacity, "OUT_OF_MEMORY")
        room = self._resident(kernel, math.prod(block), dynamic) * ATTRIBUTES["MULTIPROCESSOR_COUNT"]
        require(not cooperative or math.prod(grid) <= room, "COOPERATIVE_LAUNCH_TOO_LARGE")
        sizes = [size for _, size in kernel.loaded.module.argument_places[kernel.name]]
        addresses = (ctypes.c_void_p * len(sizes)).from_address(kernelParams)
        arguments = [ctypes.string_at(address, size) for address, size in zip(addresses, sizes, strict=True)]

        def run():
            if kernel.loaded.unloaded:
                raise BrokenRule("a module was unloaded while a launch was using it")
            try:
                if not gpu.error:
                    kernel.loaded.module.launch(kernel.name, grid, block, dynamic, arguments, cooperative)
            except Fault as fault:
                print(f"the stand-in GPU faults: {fault}")
                gpu.error = fault.error.removeprefix("CUDA_ERROR_")

        self._add(hStream, run)
