"""Puts what checking mode has found into words."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lanewise._ir import nodes as ir
from lanewise._passes.checking.probe import THREAD_BITS, Finding, Probe, State
from lanewise._passes.checking.survey import Access
from lanewise._runtime.devices.cpu.reports import unravelled
from lanewise._runtime.devices.protocol import Launch
from lanewise.errors import BarrierError, RaceError, UninitializedError

_VERBS: dict[type, str] = {ir.Load: "reads it", ir.Store: "writes it", ir.Atomic: "updates it atomically"}
_FILLING = {
    "global": "on a GPU, a new device array holds junk; fill it first, as with `a[:] = 0`",
    "shared": "shared memory starts as junk in every block; fill it, then call `cuda.syncthreads()`",
    "local": "a local array starts as junk; fill it first, as with `a[:] = 0`",
}


@dataclass(frozen=True)
class _Deed:
    statement: ir.Statement
    block: tuple[int, ...]
    thread: tuple[int, ...]

    def shown(self, verb: str = "") -> str:
        label = f"block {self.block}, thread {self.thread} {verb or _VERBS[type(self.statement)]}"
        return self.statement.span.render(label) if self.statement.span else f"  {label}"


@dataclass(frozen=True)
class Findings:
    function: ir.Function
    probe: Probe
    launch: Launch
    parameters: Sequence[ir.Number]
    time_shift: int

    def error(self, state: Sequence[int]) -> Exception:
        finding, other = Finding(state[State.FINDING]), state[State.OTHER]
        if finding is Finding.OUT_OF_TIME:
            return OverflowError("this launch passes more barriers and fences than checking mode can count")
        deed = self._deed(state[State.STAMP])
        if finding is Finding.UNNAMED:
            problem = f"a thread takes part in a warp operation whose mask, {other:#010x}, leaves it out"
            return BarrierError(_lines(problem, deed.shown("is here"), hint="each thread must name itself"))
        if finding is Finding.ABSENT:
            problem = f"the mask of a warp operation names lanes that do not reach it: {other:#010x}"
            hint = "move it out of the branch, or take its mask from a `cuda.ballot_sync` before the branch"
            return BarrierError(_lines(problem, deed.shown("waits for them here"), hint=hint))
        if finding is Finding.BYPASSED:
            problem = "a thread goes round a barrier at which others of its block wait"
            places = deed.shown("waits here"), self._deed(other).shown("has gone on to here")
            hint = "move the barrier out of the branch, or give every thread's loop the same number of trips"
            return BarrierError(_lines(problem, *places, hint=hint))
        root = list(self.probe.root_numbers)[state[State.ROOT]]
        element = self._element(root, (state[State.OFFSET] + 2**63) % 2**64 - 2**63)
        space = self.probe.survey.memories[root].space
        if finding is Finding.UNWRITTEN:
            problem = f"{element} is read before anything is written to it"
            return UninitializedError(_lines(problem, deed.shown(), hint=_FILLING[space]))
        earlier = self._deed(other)
        problem = f"two threads use {element} with nothing to order them"
        return RaceError(
            _lines(problem, earlier.shown(), deed.shown(), hint=self._cure(earlier, deed, space))
        )

    def _deed(self, stamp: int) -> _Deed:
        number, site = divmod(stamp % (1 << self.time_shift), 1 << self.probe.thread_shift)
        block, thread = divmod(number, 1 << THREAD_BITS)
        statement = list(self.probe.survey.sites)[site // 2 - 1]
        return _Deed(statement, unravelled(block, self.launch.grid), unravelled(thread, self.launch.block))

    def _element(self, root: ir.Value, offset: int) -> str:
        for allocation in self.probe.survey.allocations:
            if allocation.pointer is root:
                strides = allocation.strides or ()
                return _indexed(allocation.name, offset, [1] * len(strides), strides)
        array = next(each for each in self.function.arrays if self.function.parameters[each.pointer] is root)
        shape, steps = ([int(self.parameters[at]) for at in part] for part in (array.shape, array.strides))
        return _indexed(
            array.name, offset, shape, [step * (n > 1) for n, step in zip(shape, steps, strict=True)]
        )

    def _cure(self, earlier: _Deed, later: _Deed, space: ir.Space) -> str:
        survey, in_block = self.probe.survey, earlier.block == later.block
        if _has_lock(survey.polls):
            return (
                "hold the same lock for both, and call `cuda.threadfence()` before a lock or flag is released"
            )
        if _are_one_update(earlier.statement, later.statement):
            return "give each thread its own element, or use a `cuda.atomic` operation"
        if not in_block and survey.has_fences:
            return "to pass data between blocks, write it, call `cuda.threadfence()`, and only then signal"
        if not in_block:
            return "blocks run in any order; use `cuda.atomic` operations, two arrays, or two launches"
        if space == "global" and math.prod(self.launch.grid) > 1:
            return "put `cuda.syncthreads()` between the two; if other blocks use it too, make two launches"
        return "put `cuda.syncthreads()` between the two"


def _indexed(name: str, offset: int, shape: Sequence[int], strides: Sequence[int]) -> str:
    """Name the element that holds the byte at `offset`."""
    offset -= sum(stride * (extent - 1) for extent, stride in zip(shape, strides, strict=True) if stride < 0)
    indices = [0] * len(shape)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if strides[axis]:
            steps, offset = divmod(offset, abs(strides[axis]))
            indices[axis] = steps if strides[axis] > 0 else shape[axis] - 1 - steps
    return f"`{name}[{', '.join(map(str, indices))}]`" if indices else f"`{name}`"


def _are_one_update(first: ir.Statement, second: ir.Statement) -> bool:
    """Return whether one line makes both accesses with one index. `a[t] += a[t + step]` has two."""
    assert isinstance(first, Access)
    assert isinstance(second, Access)
    lines = {each.span and (each.span.file, each.span.line) for each in (first, second)}
    places = {(each.address.offset, each.address.displacement) for each in (first, second)}
    return len(lines) == len(places) == 1


def _has_lock(polls: Collection[ir.Statement]) -> bool:
    """A `cas` that stores data is no lock, and nor is a read of the array that it settles."""
    atomics = [each for each in polls if isinstance(each, ir.Atomic)]
    lock_free = [
        each for each in atomics if each.name == "cas" and not isinstance(each.operands[1], ir.Constant)
    ]
    settled = {each.address.base for each in lock_free}
    return any(isinstance(each, Access) and each.address.base not in settled for each in polls)


def _lines(*lines: str, hint: str) -> str:
    return "\n".join((*lines, f"  hint: {hint}"))
