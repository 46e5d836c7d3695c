"""Fills in the job for a launch, runs it, and turns what it reports into output or an exception."""

from __future__ import annotations

import ctypes
import math
import struct
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from lanewise._backends.cpu import loader
from lanewise._backends.cpu.arena import ALIGNMENT, PADDING, aligned
from lanewise._backends.cpu.compiler import Module
from lanewise._backends.cpu.geometry import Walk
from lanewise._backends.cpu.job import Job, Report, State
from lanewise._backends.cpu.kernel import ENTRY
from lanewise._backends.cpu.pool import FIRST_FUEL
from lanewise._backends.cpu.target import Target
from lanewise._ir import failures
from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import to_bits
from lanewise._ir.nodes import Number
from lanewise._limits import LIMITS
from lanewise._runtime.cpu import workers
from lanewise._runtime.cpu.machine_code import machine_code
from lanewise._runtime.cpu.threads import thread_count
from lanewise._runtime.device import Launch
from lanewise._types.scalars import ScalarType, float32, float64
from lanewise.errors import BarrierError

_MAX_THREADS = 2**62
_PRINT_BATCH = 1024


def _code(type: ScalarType) -> str:
    if type in (float32, float64):
        return "f4x" if type is float32 else "d"
    return "q" if type.signed else "Q"


def _aligned_bytes(size: int) -> np.ndarray[Any, np.dtype[np.uint8]]:
    space = np.zeros(size + ALIGNMENT, np.uint8)
    return space[-space.ctypes.data % ALIGNMENT :][:size]


class Executable:
    """A kernel's machine code and constant arrays, which stay loaded while this lives."""

    def __init__(self, function: ir.Function, module: Module, target: Target) -> None:
        self.module = module
        self.library = loader.load(machine_code(module.text, target), (ENTRY,))
        self.constants = [_aligned_bytes(len(data)) for data in module.constants]
        for array, data in zip(self.constants, module.constants, strict=True):
            array[:] = np.frombuffer(data, np.uint8)
        types = [parameter.type for parameter in function.parameters]
        self.pack = struct.Struct("=" + "".join(map(_code, types))).pack_into
        self.halves = {at: type for at, type in enumerate(types) if type.is_float and type.bitwidth == 16}
        self.job_type = ctypes.c_uint64 * (module.report_start + module.report_words)
        self.prints = any(isinstance(site, ir.Print) for site in module.sites)
        self.grid_wide = any(cut.scope == "grid" for cut in module.cuts)


class JobTemplate:
    """All of a job but its arguments."""

    def __init__(self, executable: Executable, launch: Launch, max_threads: int | None) -> None:
        self.executable, self.launch, module = executable, launch, executable.module
        extents = [blocks * threads for blocks, threads in zip(launch.grid, launch.block, strict=True)]
        if math.prod(extents) > _MAX_THREADS:
            raise ValueError(
                f"a launch on the CPU can have at most 2**62 threads, not {math.prod(extents):,}"
            )
        geometry = module.geometry
        items = math.prod(launch.grid) if geometry.by_block else geometry.gangs(extents)
        gangs = geometry.gangs(launch.block) if geometry.by_block else 1  # in one item
        job = executable.job_type()
        job[Job.ENTRY], job[Job.ITEMS] = executable.library[ENTRY], items
        job[Job.LEAST_CLAIM] = max(FIRST_FUEL // 2 // (module.work * gangs), 1) if module.work else 1
        job[Job.THREADS] = min(max_threads or thread_count(), items)
        if module.cuts and not geometry.by_block:  # a small team would leap about in memory
            gangs = min(LIMITS.team_gangs, items)
            job[Job.LEAST_CLAIM] = max(min(LIMITS.team_gangs // 2, items // (4 * job[Job.THREADS])), 1)
        job[Job.FRAMES] = aligned(module.shared_end + launch.shared_bytes) + PADDING
        job[Job.ARENA_BYTES] = job[Job.FRAMES] + module.frame_bytes * (gangs if module.cuts else 1)
        job[Job.PRINT] = workers.print_address()
        job[Job.GRID : Job.SHARED_BYTES + 1] = [*launch.grid, *launch.block, launch.shared_bytes]
        first_constant = module.report_start - len(executable.constants)
        job[first_constant : module.report_start] = [array.ctypes.data for array in executable.constants]
        self.blank = bytearray(job)
        self.plain = not (executable.prints or executable.grid_wide)

    def run(self, parameters: Sequence[Number], start: int = 8 * Job.PARAMETERS) -> None:
        executable = self.executable
        if executable.halves:
            halves = executable.halves
            parameters = [
                to_bits(each, halves[at]) if at in halves else each for at, each in enumerate(parameters)
            ]
        job = self.blank.copy()
        executable.pack(job, start, *parameters)
        state = workers.launch(job) if self.plain else self._run_with_extras(job)
        if state:
            raise self._failure(State(state), executable.job_type.from_buffer(job))

    def _run_with_extras(self, memory: bytearray) -> int:
        job = self.executable.job_type.from_buffer(memory)
        output = _Output(self.executable.module)
        job[Job.LISTENER] = id(output)
        arenas = _aligned_bytes(job[Job.ARENA_BYTES] * job[Job.ITEMS] * self.executable.grid_wide)
        job[Job.ARENAS] = arenas.ctypes.data
        try:
            while not (state := workers.launch(memory)) and job[Job.SUSPENDED]:
                job[Job.NEXT], job[Job.SUSPENDED], job[Job.RESUMING] = 0, 0, 1
        finally:
            output.flush()
        return state

    def _failure(self, state: State, job: Any) -> BaseException:
        module, launch = self.executable.module, self.launch
        report = job[module.report_start :]
        if state is State.NO_MEMORY:
            needed = job[Job.ARENA_BYTES]
            return MemoryError(
                f"there is no room for the {needed:,} bytes of shared and local memory of a block"
            )
        block = unravelled(report[Report.BLOCK], launch.grid)
        if state is State.BARRIERS_DIFFER:
            spans = [module.cuts[number - 1].span for number in report[Report.VALUES :][:2]]
            labels = "some wait here", "others wait here"
            places = [span.render(label) for span, label in zip(spans, labels, strict=True) if span]
            hint = "  hint: move the barrier out of the branch, so that every thread reaches the same one"
            return BarrierError(
                "\n".join([f"the threads of block {block} wait at different barriers", *places, hint])
            )
        position = report[Report.POSITION : Report.VALUES]
        position[module.geometry.axis] += report[Report.LANE]
        thread = unravelled(position[0], launch.block) if module.geometry.walk is Walk.FLAT else position
        if not module.geometry.by_block:
            block, thread = zip(*map(divmod, position, launch.block), strict=True)
        check = module.sites[report[Report.SITE]]
        assert isinstance(check, ir.Check)
        return failures.failure(check, _numbers(check.message, report), block, thread)


class _Output:
    """Collects what a kernel prints. Workers call it, and hold the GIL meanwhile."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.texts: list[str] = []

    def __call__(self, address: int) -> None:
        report = (ctypes.c_uint64 * self.module.report_words).from_address(address)
        site = self.module.sites[report[Report.SITE]]
        assert isinstance(site, ir.Print)
        text = failures.formatted(site.text, _numbers(site.text, report))
        self.texts.append(text)  # looked up only now, since another worker may have flushed
        if len(self.texts) >= _PRINT_BATCH:
            self.flush()

    def flush(self) -> None:
        texts, self.texts = self.texts, []
        if texts and sys.stdout is not None:
            sys.stdout.write("".join(texts))


def _numbers(text: ir.Text, report: Any) -> list[Number]:
    return failures.numbers(text, report[Report.VALUES : Report.VALUES + len(text.values)])


def unravelled(number: int, extents: Sequence[int]) -> tuple[int, ...]:
    rest, x = divmod(number, extents[0])
    z, y = divmod(rest, extents[1])
    return x, y, z
