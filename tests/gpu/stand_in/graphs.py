"""The stand-in's capture of a stream into a graph, as PyTorch and CuPy ask for it."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field

from cuda.bindings import driver as real
from gpu.stand_in.devices import Devices, entry, require


@dataclass(eq=False)
class Graph:
    handle: object = None
    actions: list = field(default_factory=list)
    user_objects: list = field(default_factory=list)
    is_spoiled: bool = False


@dataclass(eq=False)
class UserObject:
    pointer: int
    destroy: int


class Graphs(Devices):
    @entry()
    def cuStreamBeginCapture(self, hStream, mode):
        graph = self.capturing[self._stream(hStream)] = Graph()
        graph.handle = self._new(real.CUgraph, graph)

    @entry(1)
    def cuStreamEndCapture(self, hStream):
        graph = self.capturing.pop(self._stream(hStream))
        require(not graph.is_spoiled, "STREAM_CAPTURE_INVALIDATED")
        return graph.handle

    @entry()
    def cuGraphLaunch(self, hGraphExec, hStream):
        """Takes the graph itself, where the driver takes an instance of it."""
        for action in self._get(hGraphExec, Graph).actions:
            self._add(hStream, action)

    @entry()
    def cuGraphDestroy(self, hGraph):
        for each in self.objects.pop(int(hGraph)).user_objects:
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(each.destroy)(each.pointer)

    @entry(1)
    def cuStreamIsCapturing(self, hStream):
        stream = self._stream(hStream, anywhere=True)
        is_implicit = stream is self.gpu.schedule.legacy and any(each.blocking for each in self.capturing)
        require(not is_implicit, "STREAM_CAPTURE_IMPLICIT")
        return real.CUstreamCaptureStatus(int(stream in self.capturing))

    @entry(6)
    def cuStreamGetCaptureInfo(self, hStream):
        graph = self.capturing[self._stream(hStream)]
        return real.CUstreamCaptureStatus(1), real.cuuint64_t(int(graph.handle)), graph.handle, [], [], 0

    @entry(1)
    def cuUserObjectCreate(self, ptr, destroy, initialRefcount, flags):
        require(initialRefcount == flags == 1)
        return self._new(real.CUuserObject, UserObject(ptr, int(destroy)))

    @entry()
    def cuGraphRetainUserObject(self, graph, object, count, flags):
        require(count == flags == 1)
        self._get(graph, Graph).user_objects.append(self.objects.pop(int(object)))
