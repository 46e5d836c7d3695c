"""The log of a checkpoint: what its memory held at the start, and the launches and copies that followed.

Running it again calls none of the user's Python. A launch whose results depend on the order of its threads
could go another way, so it is never part of a segment.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeAlias

import numpy as np

from lanewise._runtime.addresses import HostArray
from lanewise._runtime.gradients.memories import (
    Contents,
    Memory,
    Place,
    State,
    bytes_of,
    new_bytes,
)
from lanewise._runtime.gradients.programs import KernelCall
from lanewise._runtime.gradients.recording import Recording
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.views import DeviceView

_Keep: TypeAlias = Callable[[Memory, DeviceView], Contents]


class _Start:
    """What the parts of a memory held when the segment first used each. New memory needs none."""

    def __init__(self, state: State, is_new: bool) -> None:
        self.state, self.is_new = state, is_new
        self.parts: dict[tuple[int, int], Contents] = {}  # by their addresses, from the earliest on
        self._is_whole, self._kept_bytes = is_new, 0

    def cover(self, memory: Memory, view: DeviceView, keep: _Keep) -> None:
        low, high = view.bounds
        if self._is_whole or low == high or (low, high) in self.parts:
            return
        self._kept_bytes += high - low
        if self._kept_bytes >= memory.size:
            low, high, self._is_whole = memory.address, memory.address + memory.size, True
        self.parts[low, high] = keep(memory, bytes_of(view, low, high))

    def restored(self, memory: Memory) -> DeviceView:
        whole = new_bytes(memory.device, memory.size, memory.address, is_zero=self.is_new)
        shift = whole.address - memory.address
        for (low, high), contents in reversed(self.parts.items()):
            transfers.copy(bytes_of(whole, low + shift, high + shift), contents.bytes, 0)
        return whole


class _Entry(NamedTuple):
    places: Sequence[Place]
    work: KernelCall | HostArray | None  # a launch, an upload, or a copy from the second place to the first


class Segment:
    def __init__(self) -> None:
        self.starts: dict[Memory | None, _Start] = {}
        self.entries: list[_Entry | Segment] = []
        self._uploads: dict[bytes, bytes] = {}  # steps often upload the same, such as zeros

    def nested(self) -> Segment:
        self.entries.append(inner := copy.copy(self))
        inner.entries = []
        return inner

    def note_new(self, memory: Memory) -> None:
        self.starts[memory] = _Start(State(), is_new=True)

    def log_launch(
        self, call: KernelCall, views: Sequence[DeviceView], places: Sequence[Place], keep: _Keep
    ) -> None:
        self.entries.append(_Entry(self._touched(views, places, call.overlapping, keep), call))

    def log_copy(
        self,
        views: Sequence[DeviceView],
        places: Sequence[Place],
        source: DeviceView | HostArray,
        keep: _Keep,
    ) -> None:
        upload = None
        if not isinstance(source, DeviceView):
            data = source.tobytes()
            upload = np.frombuffer(self._uploads.setdefault(data, data), source.dtype).reshape(source.shape)
        self.entries.append(_Entry(self._touched(views, places, (), keep), upload))

    def _touched(
        self,
        views: Sequence[DeviceView],
        places: Sequence[Place],
        groups: Sequence[Sequence[int]],
        keep: _Keep,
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
                self.starts[memory] = _Start(memory.state, is_new=False)
            for number in group:
                self.starts[memory].cover(memory, views[number], keep)
        return found

    def repeat(self, recording: Recording, checkpointed: Callable[[], AbstractContextManager[None]]) -> None:
        """Do the same work again in new memory, for a recording that is not watching."""
        lasts = {place.memory: entry for entry in self._entered(nullcontext) for place in entry.places}
        buffers: dict[Memory, DeviceView] = {}

        def view_of(place: Place) -> DeviceView:
            if (memory := place.memory) not in buffers:
                start = self.starts[memory]
                buffers[memory] = whole = start.restored(memory)
                if memory.size:
                    recording.memories[whole.owner] = stand_in = Memory(
                        memory.device, whole.address, memory.size, False
                    )
                    stand_in.stands_for, stand_in.state = memory.original, start.state
                if start.is_new:
                    recording.allocated(whole)
            return place.within(buffers[memory])

        for entry in self._entered(checkpointed):
            _run(recording, entry, list(map(view_of, entry.places)))
            for memory in {place.memory for place in entry.places if lasts[place.memory] is entry}:
                del buffers[memory]

    def _entered(self, checkpointed: Callable[[], AbstractContextManager[None]]) -> Iterator[_Entry]:
        """Yield all the entries, those of each inner segment within a `checkpointed`."""
        for entry in self.entries:
            if isinstance(entry, Segment):
                with checkpointed():
                    yield from entry._entered(checkpointed)
            else:
                yield entry


def _run(recording: Recording, entry: _Entry, views: Sequence[DeviceView]) -> None:
    if isinstance(entry.work, KernelCall):
        recording.launch(entry.work, views)
    else:
        source = views[1] if entry.work is None else entry.work
        recording.copy(views[0], source)
        transfers.assign(views[0], source, 0)
