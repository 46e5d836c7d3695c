"""Runs the threads of a launch in the reference interpreter.

Threads take turns, and blocks start in order. A further block starts when those before it have ended, wait,
or take long, so a kernel finishes here if it does under any fair schedule.

The threads that take part in a warp operation are those that would reach it together in lockstep: at the same
statement, on the same trip of each loop around it. They wait while a thread of their mask may still arrive.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterable, Iterator, Sequence

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.interpreter.thread import WARP_SIZE, Dim3, Machine, Pause, Thread
from lanewise._ir.nodes import Number
from lanewise.errors import BarrierError

UNINITIALISED = 0xA5  # every byte of shared and local memory, until the kernel writes it
_ROUNDS_PER_ADMISSION = 1024
_WHOLE_WARP = 2**WARP_SIZE - 1


def interpret(
    function: ir.Function, parameters: Sequence[Number], grid: Dim3, block: Dim3, shared_bytes: int = 0
) -> None:
    """Run a kernel, given a number for each parameter; a pointer is a host address."""
    order = {statement: place for place, statement in enumerate(walk.statements(function.body))}
    machine = Machine(grid, block, shared_bytes, order, walk.subroutines(function.body))
    constants = _Memory(function, "constant")
    values = dict(zip(function.parameters, parameters, strict=True)) | constants.pointers
    waiting = (_Block(function, machine, index, values) for index in _indices(grid))
    started: list[_Block] = []
    for round in itertools.count(1):
        changes = machine.changes
        moved = sum(resident.step() for resident in started) or changes != machine.changes
        started = [resident for resident in started if resident.tasks]
        if moved and round % _ROUNDS_PER_ADMISSION:
            continue
        if (following := next(waiting, None)) is not None:
            started.append(following)
        elif not started:
            return
        elif not moved:
            _unblock_grid(started)


def _indices(shape: Dim3) -> Iterator[Dim3]:
    return ((x, y, z) for z in range(shape[2]) for y in range(shape[1]) for x in range(shape[0]))


def _unblock_grid(blocks: list[_Block]) -> None:
    """Go on, now that every block has started and no thread can get further by itself."""
    tasks = [task for block in blocks for task in block.tasks]
    if all(task.at_barrier for task in tasks):
        _pass_barrier(tasks, "grid")
        return
    # A thread that spins for ever cannot arrive, so the others of its warp stop waiting for it.
    for block in blocks:
        for warp in block.warps():
            if groups := _groups(warp):
                _exchange(groups[0])
                return


class _Memory:
    """One copy of a kernel's allocations in one space."""

    def __init__(self, function: ir.Function, space: ir.Space, dynamic_bytes: int = 0) -> None:
        allocations = [allocation for allocation in function.allocations if allocation.space == space]
        alignment = max((allocation.alignment for allocation in allocations), default=1)
        self.buffers: list[ctypes.Array[ctypes.c_char]] = []
        self.pointers: dict[ir.Value, Number] = {}
        dynamic = None
        for allocation in allocations:
            if allocation.size is None:
                address = dynamic = dynamic or self.reserve(dynamic_bytes, alignment)
            else:
                address = self.reserve(allocation.size, alignment)
                ctypes.memmove(address, allocation.data, len(allocation.data))
            self.pointers[allocation.pointer] = address

    def reserve(self, size: int, alignment: int) -> int:
        buffer = ctypes.create_string_buffer(bytes([UNINITIALISED]) * (size + alignment))
        self.buffers.append(buffer)
        return -(-ctypes.addressof(buffer) // alignment) * alignment


class _Task:
    """A thread, and where it stands."""

    pause: Pause  # set by the first turn

    def __init__(self, function: ir.Function, thread: Thread, warp: int) -> None:
        self.local = _Memory(function, "local")
        thread.values |= self.local.pointers
        self.thread = thread
        self.warp = warp
        self.steps = thread.run(function.body)
        self.is_new = True
        self.has_ended = False
        self.answer: Sequence[Number] | None = ()  # None while it waits for other threads

    @property
    def at_barrier(self) -> bool:
        return self.answer is None and not isinstance(self.pause.statement, ir.Warp)

    def take_turn(self, answer: Sequence[Number]) -> bool:
        """Run to the next pause, and say whether the thread got anywhere."""
        try:
            self.pause = next(self.steps) if self.is_new else self.steps.send(answer)
        except StopIteration:
            self.has_ended = True
            return True
        self.is_new = False
        self.answer = () if isinstance(self.pause.statement, ir.Loop) else None
        return not self.pause.spinning


class _Block:
    def __init__(
        self, function: ir.Function, machine: Machine, index: Dim3, values: dict[ir.Value, Number]
    ) -> None:
        self.shared = _Memory(function, "shared", machine.shared_bytes)
        self.tasks: list[_Task] = []  # the threads that have not ended
        for number, thread in enumerate(_indices(machine.block)):
            warp, lane = divmod(number, WARP_SIZE)
            state = Thread(machine, index, thread, lane, values | self.shared.pointers)
            self.tasks.append(_Task(function, state, warp))

    def warps(self) -> Iterator[list[_Task]]:
        return (list(tasks) for _, tasks in itertools.groupby(self.tasks, lambda task: task.warp))

    def step(self) -> bool:
        """Give each thread that can run a turn, release those that may go on, and say if any got anywhere."""
        moved = sum(task.take_turn(task.answer) for task in self.tasks if task.answer is not None) > 0
        self.tasks = [task for task in self.tasks if not task.has_ended]
        if all(task.at_barrier for task in self.tasks):
            if not all(_is_grid_barrier(task.pause) for task in self.tasks):
                _pass_barrier(self.tasks, "block")
                return True
            return moved
        for warp in self.warps():
            if group := next((group for group in _groups(warp) if _is_complete(group, warp)), None):
                _exchange(group)
                moved = True
        return moved


def _is_grid_barrier(pause: Pause) -> bool:
    return isinstance(pause.statement, ir.Barrier) and pause.statement.scope == "grid"


def _pass_barrier(tasks: list[_Task], scope: str) -> None:
    first = tasks[0]
    for task in tasks:
        if task.pause.statement is not first.pause.statement or task.thread.calls != first.thread.calls:
            places = "\n".join(_whereabouts(waiter) for waiter in (first, task))
            raise BarrierError(f"the threads of a {scope} wait at different barriers\n{places}")
    counts = isinstance(first.pause.statement, ir.BlockCount)
    answer = (sum(task.pause.operands[0] for task in tasks),) if counts else ()
    for task in tasks:
        task.answer = answer


def _whereabouts(task: _Task) -> str:
    label = f"block {task.thread.block}, thread {task.thread.index} waits here"
    span = task.thread.whole_span(task.pause.statement)
    return span.render(label) if span else f"  {label}"


def _groups(warp: list[_Task]) -> list[list[_Task]]:
    """Return the threads that wait together at each warp operation, earliest first."""
    groups: dict[tuple[int, ...], list[_Task]] = {}
    for task in warp:
        if task.answer is None and not task.at_barrier:
            groups.setdefault(task.pause.position, []).append(task)
    return [groups[position] for position in sorted(groups)]


def _is_complete(group: list[_Task], warp: list[_Task]) -> bool:
    """Say whether none of the threads that the masks name can still arrive."""
    masks = {int(task.pause.operands[0]) if task.pause.operands else _WHOLE_WARP for task in group}
    position = group[0].pause.position
    behind = _bits(
        task.thread.lane for task in warp if task.pause.position < position and not task.at_barrier
    )
    return not any(mask & behind for mask in masks)


def _bits(lanes: Iterable[int]) -> int:
    return sum(1 << lane for lane in lanes)


def _exchange(group: list[_Task]) -> None:
    statement = group[0].pause.statement
    assert isinstance(statement, ir.Warp)
    operands = {task.thread.lane: [int(number) for number in task.pause.operands] for task in group}
    for task in group:
        task.answer = _warp_results(statement.name, task.thread.lane, operands)


def _warp_results(name: ir.WarpName, lane: int, operands: dict[int, list[int]]) -> tuple[int, ...]:
    """Return what one lane receives, given the operands of each lane that takes part."""
    if name == "sync":
        return ()
    if name == "active":
        return (_bits(operands),)
    mask, value, *rest = operands[lane]
    if name in ("ballot", "match"):
        wanted = 1 if name == "ballot" else value
        return (mask & _bits(other for other, given in operands.items() if given[1] == wanted),)
    amount = rest[0] % WARP_SIZE
    sources = {
        "shuffle": amount,
        "shuffle_up": lane - amount,
        "shuffle_down": lane + amount,
        "shuffle_xor": lane ^ amount,
    }
    return (operands.get(sources[name], operands[lane])[1],)
