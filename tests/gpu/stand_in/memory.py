"""The stand-in's allocations and copies."""

from __future__ import annotations

import numpy as np
from cuda.bindings import driver as real
from gpu.ptx.memory import BrokenRule, Region, host_bytes, junk
from gpu.stand_in.devices import Devices, Gpu, entry, require


class Memory(Devices):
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

    @entry(1, unsafe=True)
    def cuMemAlloc(self, bytesize):
        require(bytesize)
        require(bytesize <= self._free_bytes(), "OUT_OF_MEMORY")
        return real.CUdeviceptr(self.memory.allocate(bytesize, self.gpu).start)

    @entry(1)
    def cuMemPoolCreate(self, poolProps):
        require(self.attributes["MEMORY_POOLS_SUPPORTED"], "NOT_SUPPORTED")
        require(poolProps.location.id == self.gpu.number)
        return self._new(real.CUmemoryPool, self.gpu)

    @entry()
    def cuMemPoolSetAttribute(self, pool, attr, value):
        require(self._get(pool, Gpu) and isinstance(value, real.cuuint64_t))

    @entry(1)
    def cuMemPoolGetAttribute(self, pool, attr):
        """This pool keeps nothing idle, so what it has reserved is what is used."""
        return real.cuuint64_t(self.capacity - self._free_bytes())

    @entry()
    def cuMemPoolTrimTo(self, pool, minBytesToKeep):
        self._get(pool, Gpu)

    @entry(1, unsafe=True)
    def cuMemAllocFromPoolAsync(self, bytesize, pool, hStream):
        """Until its stream gets here, the memory is an earlier array's, which writes junk to it last."""
        require(bytesize and self._get(pool, Gpu) is self.gpu)
        require(bytesize <= self._free_bytes(), "OUT_OF_MEMORY")
        if self._stream(hStream) in self.capturing:
            raise BrokenRule("memory that a graph allocates exists only while the graph runs")
        region = self.memory.allocate(bytesize, self.gpu)
        self._add(hStream, lambda: np.copyto(region.data, junk(len(region.data))))
        return real.CUdeviceptr(region.start)

    @entry(unsafe=True)
    def cuMemFreeAsync(self, dptr, hStream):
        require(self._stream(hStream) not in self.capturing)
        self._add(hStream, lambda: self._remove(dptr, ("device",)))

    @entry(1, unsafe=True)
    def cuMemAllocManaged(self, bytesize, flags):
        require(flags in (1, 2))
        return real.CUdeviceptr(self._host_region(bytesize, "managed").start)

    @entry(1, unsafe=True)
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

    @entry(unsafe=True)
    def cuMemFree(self, dptr):
        self._remove(dptr, ("device", "managed"))

    @entry(unsafe=True)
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
        self._add(hStream, lambda: np.copyto(target(), source()))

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
