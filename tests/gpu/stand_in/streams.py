"""The stand-in's streams and events."""

from __future__ import annotations

import time

from cuda.bindings import driver as real
from gpu.stand_in.devices import Devices, entry, require
from gpu.stand_in.schedule import Event, Stream


class Streams(Devices):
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
        self._spoil_captures([self._stream(hStream, anywhere=True)])
        self._add(hStream, anywhere=True).finish()

    @entry()
    def cuStreamWaitEvent(self, hStream, hEvent, Flags):
        require(Flags == 0)
        event = self._get(hEvent, Event)
        if event.is_captured or self._stream(hStream, anywhere=True) in self.capturing:
            require(not (event.is_captured or event.work), "STREAM_CAPTURE_ISOLATION")
        self._add(hStream, after=event.work, anywhere=True)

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
        event.work = self._add(hStream, time.perf_counter, anywhere=True)
        event.is_captured = stream in self.capturing

    @entry(unsafe=True)
    def cuEventQuery(self, hEvent):
        require(not self._get(hEvent, Event).is_captured, "CAPTURED_EVENT")
        work = self._get(hEvent, Event).work
        require(work is None or work.poll(), "NOT_READY")

    @entry(unsafe=True)
    def cuEventSynchronize(self, hEvent):
        if work := self._get(hEvent, Event).work:
            work.finish()

    @entry(1)
    def cuEventElapsedTime(self, hStart, hEnd):
        start, end = self._get(hStart, Event), self._get(hEnd, Event)
        require(start.timing and end.timing and start.work and end.work, "INVALID_HANDLE")
        require(start.work.done and end.work.done, "NOT_READY")
        return (end.work.result - start.work.result) * 1000
