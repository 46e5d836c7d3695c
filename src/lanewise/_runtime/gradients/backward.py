"""One launch in reverse mode: its forward kernel and records, and later its backward kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lanewise._passes.gradients.kernels import Backward, Differentiable
from lanewise._passes.gradients.signature import DerivedKernel
from lanewise._passes.gradients.slots import SlotKind
from lanewise._passes.gradients.tapes import PLACE_WORDS
from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.gradients.memories import bytes_of, duplicate, new_bytes
from lanewise._runtime.gradients.programs import KernelCall
from lanewise._runtime.launch.configuration import MAX_GRID
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory import transfers
from lanewise._runtime.memory.views import DeviceView
from lanewise.errors import RaceError

# The scratch for the blocks that run backward together. Within these limits, it keeps every core busy.
_LEAST_SCRATCH, MOST_SCRATCH = 4 * 2**20, 256 * 2**20
_BLOCKS_FOR_EACH_CORE = 8
_WORD = np.dtype(np.int64)


class Reversal:
    """Made by running a launch forward. It then holds all that the backward kernel reads, but the arrays."""

    def __init__(self, call: KernelCall, kernels: Backward, views: Sequence[DeviceView]) -> None:
        self.call, self.kernels, self.device = call, kernels, call.family.device
        self.blocks, self.threads = math.prod(call.launch.grid), math.prod(call.launch.block)
        self.tables: dict[str, DeviceView] = {}
        self.places = np.zeros(
            (self.blocks if kernels.layout.loops else 0, len(kernels.layout.loops), PLACE_WORDS), _WORD
        )
        if kernels.forward is None:
            call.run(call.family.derived(Differentiable.plain), views)
            return
        if kernels.counter is None:
            self.places[..., 0] = self._counted(kernels.forward, views, fills=True)
            return
        # If the trips depend on what the kernel writes, counting them changes those arrays for a while.
        saved = _saved(views, kernels.counter_writes)
        self.places[..., 0] = self._counted(kernels.counter, views, fills=False)
        _restore(saved)
        saved = saved and _saved(views, call.family.written)
        while ((counts := self._counted(kernels.forward, views, fills=True)) > self.places[..., 0]).any():
            if not saved:
                raise RaceError("the kernel's loops made other trips in a second run, so it has a race")
            _restore(saved)  # the order of the threads has decided the trips
            self.places[..., 0] = 2 * np.maximum(counts, self.places[..., 0]).max(axis=0)
        self.places[..., 0] = counts

    def _words(self, kind: SlotKind) -> HostArray:
        """Return the length of each block's frames for each loop."""
        frames = np.array(self.kernels.layout.frames[kind], _WORD) * self.threads
        return -(-self.places[..., 0] * frames // 8)

    def _tape(self, words: int) -> DeviceView:
        if 8 * words > MOST_SCRATCH and 8 * words > (limit := self.device.memory_info()[1] // 2):
            name = self.call.family.kernel.function.name
            raise MemoryError(
                f"the gradient of kernel `{name}` needs {8 * words:,} bytes for its loops, and may take "
                f"{limit:,}. Use smaller blocks, or spread the trips over launches under `diff.checkpoint`"
            )
        return new_bytes(self.device, 8 * words)

    def _uploaded(self, numbers: HostArray) -> DeviceView:
        if self.device.is_host:
            return DeviceView(self.device, address_of(numbers), ArrayLayout.of(numbers), numbers)
        view = DeviceView.allocate(self.device, ArrayLayout.of(numbers), 0, overwritten=True)
        transfers.upload(view, numbers, 0)
        return view

    def _counted(self, derived: DerivedKernel, views: Sequence[DeviceView], fills: bool) -> HostArray:
        """Run a kernel that may fill the records, and return the frames that it has used."""
        if fills and self.kernels.layout.has_records:
            first = -(-self.kernels.layout.first_records * self.threads * self.blocks // 8)
            words = self._words("record")
            self.places[..., 1] = first + words.cumsum().reshape(words.shape) - words
            self.tables = {"records": self._tape(first + int(words.sum()))}
        if not self.places.size:
            self.call.run(derived, views, tables=self.tables)
            return self.places[..., 0]
        counts = self._uploaded(np.zeros(self.places.shape[:2], _WORD))
        self.call.run(
            derived, views, tables=self.tables | {"places": self._uploaded(self.places), "counts": counts}
        )
        return transfers.fetch(counts, 0)

    def run_backward(
        self, arrays: Sequence[DeviceView | None], shadow: Callable[[int, bool], DeviceView]
    ) -> None:
        tables, waves, places = dict(self.tables), list[range | None]([None]), self.places.copy()
        words = self._words("scratch")
        is_short = not words.any() or places[..., 0][words > 0].max() <= self.kernels.layout.local_frames
        if not is_short:
            ends = words.sum(axis=1).cumsum()
            places[..., 2] = words.cumsum().reshape(words.shape) - words
            longest = int(ends[-1])
            if self.kernels.in_waves:
                waves, longest = list(ranges := self._waves(ends, int(words.sum(axis=1).max()))), 0
                for wave in ranges:
                    start = int(places[wave.start, 0, 2])
                    places[wave.start : wave.stop, :, 2] -= start
                    longest = max(longest, int(ends[wave[-1]]) - start)
            tables["scratch"] = self._tape(longest)
        if places.size:
            tables["places"] = self._uploaded(places)
        derived = self.call.family.derived(_placed, self.kernels.backward, bool(is_short))
        for blocks in waves:
            self.call.run(derived, arrays, [shadow(*each) for each in derived.shadowed], tables, blocks)

    def _waves(self, ends: HostArray, largest: int) -> list[range]:
        wanted = 8 * largest * _BLOCKS_FOR_EACH_CORE * self.device.attribute("MULTIPROCESSOR_COUNT")
        room, waves, start = min(max(wanted, _LEAST_SCRATCH), MOST_SCRATCH) // 8, [], 0
        while start < self.blocks:
            stop = int(ends.searchsorted((ends[start - 1] if start else 0) + room, side="right"))
            waves.append(range(start, min(max(stop, start + 1), start + MAX_GRID[2])))
            start = waves[-1].stop
        return waves


def _placed(_: Differentiable, backward: Callable[[bool], DerivedKernel], is_short: bool) -> DerivedKernel:
    return backward(is_short)


def _saved(views: Sequence[DeviceView], numbers: Iterable[int]) -> list[tuple[DeviceView, DeviceView]]:
    parts = (bytes_of(views[number], *views[number].bounds) for number in numbers)
    return [(part, duplicate(part)) for part in parts]


def _restore(saved: Iterable[tuple[DeviceView, DeviceView]]) -> None:
    for part, copy in saved:
        transfers.copy(part._replace(written=None), copy, 0)
