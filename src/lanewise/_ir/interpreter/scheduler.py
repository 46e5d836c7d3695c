"""Runs the threads of a launch in the reference interpreter, each on its own and in a seeded random order.

All blocks start at once. A turn goes to any thread that can run, and lasts for a random number of its
accesses. So no two lanes are ever in step, and a kernel ends here if it does under any fair order.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.interpreter.machine import Allocations, Dim3, Machine, Observer
from lanewise._ir.interpreter.meetings import BarrierGroup, WarpGroup, deadlock
from lanewise._ir.interpreter.thread import WARP_SIZE, Steps, Thread
from lanewise._ir.nodes import Number

_TURN_LENGTHS = (0, 0, 1, 2, 5, 20, 100)
_SPINNERS_SHARE = 0.25  # of the turns, while other threads can run


def interpret(
    function: ir.Function,
    parameters: Sequence[Number],
    grid: Dim3,
    block: Dim3,
    shared_bytes: int = 0,
    *,
    seed: int = 0,
    observer: Observer | None = None,
) -> None:
    """Run a kernel, given a number for each parameter; a pointer is a host address."""
    machine = Machine(
        grid, block, shared_bytes, function.stack_bytes, walk.subroutines(function.body), observer
    )
    _Scheduler(function, dict(zip(function.parameters, parameters, strict=True)), machine, seed).run()


def _indices(shape: Dim3) -> Iterator[Dim3]:
    return ((x, y, z) for z in range(shape[2]) for y in range(shape[1]) for x in range(shape[0]))


class _Task(NamedTuple):
    steps: Steps
    warp: WarpGroup
    block: BarrierGroup
    memory: tuple[Allocations, ...]


class _Scheduler:
    def __init__(
        self, function: ir.Function, arguments: dict[ir.Value, Number], machine: Machine, seed: int
    ) -> None:
        self.machine, self.rng = machine, random.Random(seed)
        self.grid = BarrierGroup("grid", math.prod(machine.grid) * math.prod(machine.block))
        self.tasks: dict[Thread, _Task] = {}
        constants = Allocations(function, "constant")
        for block in _indices(machine.grid):
            shared = Allocations(function, "shared", machine.shared_bytes)
            team = BarrierGroup("block", math.prod(machine.block))
            for rank, index in enumerate(_indices(machine.block)):
                if (lane := rank % WARP_SIZE) == 0:
                    warp = WarpGroup()
                local = Allocations(function, "local")
                values = arguments | constants.pointers | shared.pointers | local.pointers
                thread = warp.alive[lane] = Thread(machine, len(self.tasks), block, index, lane, values)
                self.tasks[thread] = _Task(thread.run(function.body), warp, team, (constants, shared, local))
        self.ready = list(self.tasks)
        # Threads whose last trip round a loop changed nothing, by whether memory has changed since.
        self.asleep: list[Thread] = []
        self.stirred: list[Thread] = []

    def run(self) -> None:
        rng, machine = self.rng, self.machine
        while self.ready or self.stirred:
            stirs = self.stirred and (not self.ready or rng.random() < _SPINNERS_SHARE)
            threads, changes = self.stirred if stirs else self.ready, machine.changes
            chosen = rng.randrange(len(threads))
            threads[chosen], threads[-1] = threads[-1], threads[chosen]
            self._turn(threads.pop())
            if changes != machine.changes:
                self.stirred += self.asleep
                self.asleep.clear()
        if self.asleep:
            raise deadlock("a thread waits for memory that no other can change", self.asleep[:1])
        if self.grid.alive:
            elsewhere = next(task.block.waiting[0] for task in self.tasks.values() if task.block.waiting)
            raise deadlock(
                "the threads of a block wait at different barriers", (self.grid.waiting[0], elsewhere)
            )

    def _turn(self, thread: Thread) -> None:
        steps, warp, block, _ = self.tasks[thread]
        if isinstance(thread.place, ir.Warp) and thread.place.name == "active" and not thread.answer:
            warp.find_active(thread)
        thread.patience = self.rng.choice(_TURN_LENGTHS)
        try:
            thread.place = next(steps)
        except StopIteration:
            freed = warp.leave(thread) + block.leave() + self.grid.leave()
        else:
            match thread.place:
                case None | ir.Warp(name="active"):
                    self.ready.append(thread)
                    return
                case ir.Loop():
                    self.asleep.append(thread)
                    return
                case ir.Warp() as operation:
                    freed = warp.arrive(thread, operation)
                case ir.Barrier(scope="grid"):
                    freed = self.grid.arrive(thread)
                case _:
                    freed = block.arrive(thread)
            thread.is_blocked = True
        for each in freed:
            each.is_blocked = False
        self.ready += freed
        warp.require_progress()
