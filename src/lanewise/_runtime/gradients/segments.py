"""The log of a checkpoint: what its memory held at the start, and the launches and copies that followed.

Running it again calls none of the user's Python, so it cannot go another way.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from lanewise._runtime.addresses import HostArray
from lanewise._runtime.gradients.memories import (
    Contents,
    Memory,
    Place,
    State,
    bytes_of,
    duplicate,
    new_bytes,
)
from lanewise._runtime.gradients.programs import KernelCall
from lanewise._runtime.gradients.recording import Recording
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.views import DeviceView


class _Start(NamedTuple):
    contents: Contents | None  # None if the memory is new
    state: State


class _Entry(NamedTuple):
    places: Sequence[Place]
    work: KernelCall | HostArray | None  # a launch, an upload, or a copy from the second place to the first


class Segment:
    def __init__(self, keep: Callable[[Memory, DeviceView], Contents]) -> None:
        self._keep = keep
        self.starts: dict[Memory | None, _Start] = {}
        self.entries: list[_Entry | Segment] = []
        self._uploads: dict[bytes, bytes] = {}  # steps often upload the same, such as zeros

    def nested(self) -> Segment:
        self.entries.append(inner := copy.copy(self))
        inner.entries = []
        return inner

    def note_new(self, memory: Memory) -> None:
        self.starts[memory] = _Start(None, State())

    def log_launch(self, call: KernelCall, views: Sequence[DeviceView], places: Sequence[Place]) -> None:
        self.entries.append(_Entry(self._touched(views, places, call.overlapping), call))

    def log_copy(
        self, views: Sequence[DeviceView], places: Sequence[Place], source: DeviceView | HostArray
    ) -> None:
        upload = None
        if not isinstance(source, DeviceView):
            data = source.tobytes()
            upload = np.frombuffer(self._uploads.setdefault(data, data), source.dtype).reshape(source.shape)
        self.entries.append(_Entry(self._touched(views, places, ()), upload))

    def _touched(
        self, views: Sequence[DeviceView], places: Sequence[Place], groups: Sequence[Sequence[int]]
    ) -> list[Place]:
        found = list(places)
        alone = [[number] for number in range(len(views)) if not any(number in each for each in groups)]
        for group in (*groups, *alone):
            view, memory = views[group[0]], places[group[0]].memory
            if memory.is_foreign:  # which may change at any time, so each use counts as other memory
                lows, highs = zip(*(views[number].bounds for number in group), strict=True)
                memory = Memory(view.device, min(lows), max(highs) - min(lows), is_foreign=True)
                for number in group:
                    found[number] = Place(
                        memory, views[number].address - memory.address, views[number].layout
                    )
            if memory not in self.starts:
                whole = bytes_of(view, memory.address, memory.address + memory.size)
                self.starts[memory] = _Start(self._keep(memory, whole), memory.state)
        return found

    def repeat(self, recording: Recording, checkpointed: Callable[[], AbstractContextManager[None]]) -> None:
        """Do the same work again in new memory, for a recording that is not watching."""
        lasts = {place.memory: entry for entry in self._all_entries() for place in entry.places}
        buffers: dict[Memory, DeviceView] = {}

        def view_of(place: Place) -> DeviceView:
            if (memory := place.memory) not in buffers:
                contents, state = self.starts[memory]
                whole = (
                    duplicate(contents.bytes)
                    if contents
                    else new_bytes(memory.device, memory.size, memory.address, True)
                )
                buffers[memory] = whole
                if memory.size:
                    recording.memories[whole.owner] = stand_in = Memory(
                        memory.device, whole.address, memory.size, False
                    )
                    stand_in.original, stand_in.state = memory.original, state
                if not contents:
                    recording.allocated(whole)
            return place.within(buffers[memory])

        def run(segment: Segment) -> None:
            for entry in segment.entries:
                if isinstance(entry, Segment):
                    with checkpointed():
                        run(entry)
                    continue
                _run(recording, entry, list(map(view_of, entry.places)))
                for memory in {place.memory for place in entry.places if lasts[place.memory] is entry}:
                    del buffers[memory]

        run(self)

    def _all_entries(self) -> Iterator[_Entry]:
        for entry in self.entries:
            yield from entry._all_entries() if isinstance(entry, Segment) else [entry]


def _run(recording: Recording, entry: _Entry, views: Sequence[DeviceView]) -> None:
    if isinstance(entry.work, KernelCall):
        recording.launch(entry.work, views)
    else:
        source = views[1] if entry.work is None else entry.work
        recording.copy(views[0], source)
        transfers.assign(views[0], source, 0)
