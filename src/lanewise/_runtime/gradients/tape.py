"""Reverse mode: a list of steps, each of which takes the shadows back past one launch or copy."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from lanewise._passes.gradients.kernels import Differentiable, Situation
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.gradients.backward import Reversal
from lanewise._runtime.gradients.memories import Contents, Memory, Place, bytes_of
from lanewise._runtime.gradients.programs import KernelCall
from lanewise._runtime.gradients.recording import Recording
from lanewise._runtime.gradients.segments import Segment
from lanewise._runtime.gradients.shadows import Shadows
from lanewise._runtime.memory.recorders import ACTIVE
from lanewise._runtime.memory.views import DeviceView

Step: TypeAlias = Callable[[Shadows], None]
# An array that is this much larger than what a launch can read of it is recorded, and not copied.
_SPARSE = 8
# In bytes for each thread, on a GPU and on the CPU. A GPU sets it aside for all that it can hold.
_LOCAL_SCRATCH = 512, 4096


class Tape(Recording):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self._open: list[Segment] = []  # the checkpoints that are running, from the outermost on
        # The latest copy of each range of the host's memory.
        self._foreign: dict[tuple[int, int], Contents] = {}

    @property
    def segment(self) -> Segment | None:
        return self._open[-1] if self._open else None

    def run_backward(self, shadows: Shadows) -> None:
        for step in reversed(self.steps):
            step(shadows)

    def finish(self) -> None:
        """Copy whatever the backward pass needs and the user can still change."""
        for memory in list(self.memories.values()):
            if memory.awaited and memory.is_held_elsewhere():
                memory.release()
        self._foreign.clear()

    def kept(self, memory: Memory, part: DeviceView) -> Contents:
        """Return what some bytes hold now, for later."""
        if not (memory.is_foreign and part.device.is_host):
            return memory.contents(part)
        latest = self._foreign.get(part.bounds)
        if latest is None or not np.array_equal(latest.bytes.on_host(), part.on_host()):
            latest = self._foreign[part.bounds] = memory.contents(part)
        return latest

    # A checkpoint only logs its work. Its steps come from running that again.

    @contextmanager
    def checkpointed(self) -> Iterator[None]:
        self._enter()
        try:
            yield
        finally:
            self._open.pop()

    def _enter(self) -> None:
        self._open.append(self.segment.nested() if self.segment else Segment())
        if len(self._open) == 1:
            self.steps.append(partial(_repeat_backward, self._open[0]))

    @contextmanager
    def _between_checkpoints(self) -> Iterator[None]:
        """End the running checkpoints, and start as many new ones afterwards."""
        depth, self._open = len(self._open), []
        try:
            yield
        finally:
            for _ in range(depth):
                self._enter()

    def allocated(self, view: DeviceView) -> None:
        if not (self.segment and threading.get_ident() == self.thread):
            return
        ours = [each for each in ACTIVE if isinstance(each, Recording) and each.thread == self.thread]
        if self not in ours[:-1]:  # or else the memory belongs to an unrelated `vjp` inside this one
            self.segment.note_new(self.place(view).memory)

    def _wants(self, views: Sequence[DeviceView], written: Iterable[int]) -> bool:
        logs = self.segment and any(self.known(views[number]) in self.segment.starts for number in written)
        return logs or super()._wants(views, written)

    def copy(self, target: DeviceView, source: DeviceView | HostArray) -> None:
        views = [target, source] if isinstance(source, DeviceView) else [target]
        if self.segment and target.layout.nbytes and self._wants(views, [0]):
            self.segment.log_copy(views, list(map(self.place, views)), source, self.kept)
        super().copy(target, source)

    def _begin(self, memory: Memory) -> None:
        if not self.segment:
            self.steps.append(lambda shadows: shadows.forget(memory))

    def _copy(self, target: Place, source: Place | None) -> None:
        if not self.segment:
            self.steps.append(partial(_copy_backward, target, source))

    def _launch(
        self, call: KernelCall, situation: Situation, views: Sequence[DeviceView], places: Sequence[Place]
    ) -> None:
        family = call.family
        if self.segment and not family.kernel.is_repeatable:
            with self._between_checkpoints():
                return self._launch(call, situation, views, places)
        owned = family.derived(Differentiable.owned, situation, call.launch.grid, call.launch.block)
        flow = family.derived(Differentiable.flow, situation, owned)
        if self.segment:
            self.segment.log_launch(call, views, places, self.kept)
        self._settle(flow, views, places)
        call = call._replace(summed=flow.summed)
        if self.segment or not flow.varied:
            return call.run(family.derived(Differentiable.plain), views)
        threads = math.prod(call.launch.grid) * math.prod(call.launch.block)
        recorded = tuple(
            number
            for number, most in family.kernel.bytes_read.items()
            if places[number].memory.copies > 1 and _SPARSE * most * threads < views[number].layout.nbytes
        )
        kernels = family.derived(
            Differentiable.reversed, situation, owned, recorded, _LOCAL_SCRATCH[family.device.is_host]
        )
        reads = self._read(kernels.reads, views, places)
        self.steps.append(_LaunchStep(Reversal(call, kernels, views), reads, places, flow.varied).run)

    def _read(
        self, numbers: Iterable[int], views: Sequence[DeviceView], places: Sequence[Place]
    ) -> dict[int, tuple[Contents, int]]:
        """Keep some arrays. Return the contents of each, and where its first element is in those."""
        parts = {number: bytes_of(views[number], *views[number].bounds) for number in numbers}
        return {
            n: (self.kept(places[n].memory, part), views[n].address - part.address)
            for n, part in parts.items()
        }


class _LaunchStep(NamedTuple):
    reversal: Reversal
    reads: Mapping[int, tuple[Contents, int]]
    places: Sequence[Place]
    written: Collection[int]

    def run(self, shadows: Shadows) -> None:
        if not any(self.places[number] in shadows for number in self.written):
            return
        arrays: list[DeviceView | None] = [None] * len(self.places)
        for number, (contents, offset) in self.reads.items():
            arrays[number] = (
                self.places[number]._replace(offset=offset).within(contents.bytes)._replace(written=None)
            )
        self.reversal.run_backward(
            arrays, lambda number, is_wide: shadows.plane(self.places[number], is_wide)
        )


def _copy_backward(target: Place, source: Place | None, shadows: Shadows) -> None:
    if source is None:
        shadows.clear(target)
    elif target in shadows:
        shadows.add(source, shadows.taken(target))


def _repeat_backward(segment: Segment, shadows: Shadows) -> None:
    tape = Tape()
    segment.repeat(tape, tape.checkpointed)
    tape.memories.clear()  # so that each step frees what only it needs
    while tape.steps:
        tape.steps.pop()(shadows)
