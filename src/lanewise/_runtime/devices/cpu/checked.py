"""Launches in checking mode: gives a kernel its shadow memory, and raises what it has found."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lanewise._ir.nodes import Function, Number, Value
from lanewise._passes.checking.probe import ROW_WORDS, THREAD_BITS, THREAD_WORDS, Need, Probe, State
from lanewise._passes.checking.unwritten import filler_type
from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.devices.cpu.findings import Findings
from lanewise._runtime.devices.cpu.jobs import JobTemplate
from lanewise._runtime.devices.cpu.program import CpuProgram
from lanewise._runtime.devices.cpu.queues import Task
from lanewise._runtime.devices.protocol import Arguments, ByteRange, Launch

_LEAST_TIME_BITS = 8


class CheckedProgram(CpuProgram):
    is_checked = True

    def execute(self, template: JobTemplate, arguments: Arguments, task: Task | None) -> None:
        launch, parameters = template.launch, arguments.parameters
        probe = self.build_for(launch.block).kernel.probe
        assert probe
        shadows = _Shadows(self.function, probe, launch, parameters, arguments.ranges)
        findings = Findings(self.function, probe, launch, parameters, shadows.time_shift)
        try:
            extended = [*parameters, *(shadows.supply(*need) for need in probe.needs)]
            super().execute(template, replace(arguments, parameters=extended), task)
        except Exception:
            if not shadows.state[State.FINDING]:  # or else this may be the result of an unwritten read
                raise
        if shadows.state[State.FINDING]:
            raise findings.error(shadows.state.tolist())


class _Shadows:
    """The memory of one checked launch. Pages that are never touched cost nothing."""

    def __init__(
        self,
        function: Function,
        probe: Probe,
        launch: Launch,
        parameters: Sequence[Number],
        ranges: Sequence[ByteRange],
    ) -> None:
        self.survey, self.blocks, self.threads = probe.survey, math.prod(launch.grid), math.prod(launch.block)
        self.time_shift = probe.thread_shift + THREAD_BITS + (self.blocks - 1).bit_length()
        if self.time_shift > 64 - _LEAST_TIME_BITS or self.blocks >= 2**32:
            raise ValueError(
                f"checking mode cannot tell {self.blocks:,} blocks apart; check a smaller launch"
            )
        self.state = np.zeros(State.SIZE, np.uint64)
        self.kept: dict[object, HostArray] = {}
        positions = sorted(array.pointer for array in function.arrays)
        self.addresses = {function.parameters[at]: int(parameters[at]) for at in positions}
        self.ranges = dict(zip(self.addresses, ranges, strict=True))
        self.shared = {
            each.pointer: launch.shared_bytes if each.size is None else each.size
            for each in function.allocations
        }

    def supply(self, need: Need, root: Value | None) -> int:
        if root is not None:
            return self._for_shared(need, root) if root in self.shared else self._for_argument(need, root)
        if need is Need.TICK:
            return 1 << self.time_shift
        if need is Need.STATE:
            return address_of(self.state)
        words = {
            Need.BLOCKS: ROW_WORDS,
            Need.WARPS: ROW_WORDS * -(-self.threads // 32),
            Need.THREADS: THREAD_WORDS * self.threads,
        }
        return self._zeros(need, 8 * words[need] * self.blocks)

    def _zeros(self, key: object, size: int) -> int:
        if key not in self.kept:
            self.kept[key] = np.zeros(size + 64, np.uint8)
        return (start := address_of(self.kept[key])) + -start % 64

    def _for_shared(self, need: Need, root: Value) -> int:
        memory = self.survey.memories[root]
        if need is Need.EXTENT:
            return self.shared[root]
        entry = filler_type(memory).itemsize if need is Need.FILLER else 8
        copies = self.blocks if self.survey.is_grid_wide else 1
        return self._zeros((need, memory), self.shared[root] * copies * entry // memory.cell)

    def _for_argument(self, need: Need, root: Value) -> int:
        low, high, written = self.ranges[root]
        if need in (Need.IS_WATCHED, Need.WRITTEN):
            if written is None or written.is_whole:
                return 0
            record = self.kept[root] = written.record()
            return 1 if need is Need.IS_WATCHED else address_of(record) + self.addresses[root] - written.start
        memory = self.survey.memories[root]
        for _ in memory.roots:  # grow the range until it holds every array that overlaps it
            for other_low, other_high, _ in map(self.ranges.__getitem__, memory.roots):
                if other_low < high and low < other_high:
                    low, high = min(low, other_low), max(high, other_high)
        scale = 8 // memory.cell
        return (
            self._zeros((need, memory, low, high), (high - low) * scale)
            + (self.addresses[root] - low) * scale
        )
