"""Puts what checking mode has found into words."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lanewise._ir import nodes as ir
from lanewise._ir.failures import Culprit
from lanewise._passes.checking.instrument import Checks
from lanewise._passes.checking.interface import RANK_BITS, Finding, State
from lanewise._passes.checking.probe import WARP
from lanewise._passes.checking.roles import Access
from lanewise._runtime.devices.cpu.reports import unravelled
from lanewise._runtime.devices.cpu.shadows import ShadowMemory
from lanewise._runtime.devices.protocol import Launch
from lanewise._span import Span
from lanewise.errors import BarrierError, RaceError, UninitializedError

_VERBS: dict[type, str] = {ir.Load: "reads it", ir.Store: "writes it", ir.Atomic: "updates it atomically"}
_HOW_TO_FILL = {
    "global": "on a GPU, a new device array holds junk; fill it first, as with `a[:] = 0`",
    "shared": "shared memory starts as junk in every block; fill it, then call `cuda.syncthreads()`",
    "local": "a local array starts as junk; fill it first, as with `a[:] = 0`",
}


def wrap_warning(span: Span) -> str:
    hint = (
        "`cuda.jit(wraparound=False)` makes this an `IndexError`; with `wraparound=True` there is no warning"
    )
    return _lines("a computed index is negative, so it counts from the end", span.render(), hint=hint)


@dataclass(frozen=True)
class _Step:
    """One thread at one statement."""

    statement: ir.Statement
    block: tuple[int, ...]
    thread: tuple[int, ...]
    warp: int | None

    def shown(self, verb: str = "") -> str:
        label = f"block {self.block}, thread {self.thread} {verb or _VERBS[type(self.statement)]}"
        return _shown(self.statement, label)


class Findings:
    def __init__(self, checks: Checks, launch: Launch, memory: ShadowMemory) -> None:
        self.checks, self.survey, self.launch, self.memory = checks, checks.survey, launch, memory
        self.state: list[int] = memory.state.tolist()

    def error(self) -> Exception:
        finding, detail = Finding(self.state[State.FINDING]), self.state[State.DETAIL]
        if finding is Finding.OUT_OF_TIME:
            return OverflowError(
                "a block synchronises more often than checking mode can count; check a smaller launch"
            )
        if finding is Finding.OUT_OF_MEMORY:
            return MemoryError("there is no room for the notes of checking mode; check a smaller launch")
        step = self._step(self.state[State.STAMP])
        error = self._at(step, finding, detail)
        vars(error)["_culprit"] = Culprit(step.block, step.thread, step.statement.span)
        return error

    def _at(self, step: _Step, finding: Finding, detail: int) -> Exception:
        if finding not in (Finding.RACE, Finding.UNWRITTEN):
            return BarrierError(self._missing_threads(finding, step, detail))
        assert isinstance(step.statement, Access)
        element, space = self._element(step.statement)
        if finding is Finding.UNWRITTEN:
            problem = f"{element} is read before anything is written to it"
            return UninitializedError(_lines(problem, step.shown(), hint=_HOW_TO_FILL[space]))
        earlier, problem = self._step(detail), f"two threads use {element} with nothing to order them"
        return RaceError(
            _lines(problem, earlier.shown(), step.shown(), hint=self._cure(earlier, step, space))
        )

    def _missing_threads(self, finding: Finding, step: _Step, detail: int) -> str:
        if finding is Finding.NOT_IN_OWN_MASK:
            problem = f"a thread takes part in a warp operation whose mask, {detail:#010x}, leaves it out"
            return _lines(problem, step.shown("is here"), hint="each thread must name itself")
        if finding is Finding.BYPASSED_WARP_OPERATION:
            problem = f"the mask of a warp operation names lanes that do not reach it: {detail:#010x}"
            hint = "move it out of the branch, or take its mask from a `cuda.ballot_sync` before the branch"
            return _lines(problem, step.shown("waits for them here"), hint=hint)
        if finding is Finding.UNDEFINED_VALUE:
            site, lane = divmod(detail, WARP)
            problem = (
                f"a shuffle reads from lane {lane}, which takes no part in it, so the value is undefined"
            )
            places = _shown(self._statement(site), "it is read here"), step.shown("uses it here")
            hint = "the lane must be in the mask and reach the shuffle; if it cannot, leave the value unused"
            return _lines(problem, *places, hint=hint)
        problem = "a thread goes round a barrier at which others of its block wait"
        places = step.shown("waits here"), self._step(detail).shown("has gone on to here")
        hint = "move the barrier out of the branch, or give every thread's loop the same number of trips"
        return _lines(problem, *places, hint=hint)

    def _statement(self, site: int) -> ir.Statement:
        return list(self.survey.sites)[site - 1]

    def _step(self, stamp: int) -> _Step:
        number, site = divmod(stamp % (1 << self.memory.time_shift), 1 << self.checks.rank_shift)
        statement, grid, shape = self._statement(site // 2), self.launch.grid, self.launch.block
        if self.survey.has_blocks:
            block, rank = divmod(number, 1 << RANK_BITS)
            return _Step(statement, unravelled(block, grid), unravelled(rank, shape), rank // WARP)
        position = unravelled(number, [blocks * threads for blocks, threads in zip(grid, shape, strict=True)])
        blocks, threads = zip(*map(divmod, position, shape), strict=True)
        return _Step(statement, blocks, threads, None)

    def _element(self, access: Access) -> tuple[str, ir.Space]:
        """Name the finding's element, in one of the arrays that the access may have gone to."""
        roots, place = self.survey.roots[access.address.base], self.state[State.PLACE]
        (watched,) = (
            each for each in self.survey.memories_of(access) if each.number == self.state[State.MEMORY]
        )
        for each in self.survey.function.allocations:
            if each.pointer in roots and each.pointer in watched.roots:
                if each.strides is None:  # it holds the arrays of all the calls of a recursive function
                    return "an element of a local array", each.space
                return _indexed(each.name, place, [1] * len(each.strides), each.strides), each.space
        tables = self.memory.tables
        for root in filter(roots.__contains__, watched.roots):
            array, offset = self.memory.arrays[tables.roots.index(root)], place - tables.origins[root]
            if array.low <= array.address + offset < array.high:
                break
        shape, strides, _ = array.layout
        steps = [stride * (extent > 1) for extent, stride in zip(shape, strides, strict=True)]
        return _indexed(array.name, offset, shape, steps), "global"

    def _cure(self, earlier: _Step, later: _Step, space: ir.Space) -> str:
        in_block = earlier.block == later.block
        if _has_lock(self.survey.roles.awaited):
            return (
                "hold the same lock for both, and call `cuda.threadfence()` before a lock or flag is released"
            )
        if _are_one_update(earlier.statement, later.statement):
            return "give each thread its own element, or use a `cuda.atomic` operation"
        if not in_block and self.survey.has_fences:
            return "to pass data between blocks, write it, call `cuda.threadfence()`, and only then signal"
        if not in_block:
            return "blocks run in any order; use `cuda.atomic` operations, two arrays, or two launches"
        if self.survey.syncs_warps and earlier.warp == later.warp:
            return "put a `cuda.syncwarp` whose mask names both between the two"
        if space == "global" and math.prod(self.launch.grid) > 1:
            return "put `cuda.syncthreads()` between the two; if other blocks use it too, make two launches"
        return "put `cuda.syncthreads()` between the two"


def _shown(statement: ir.Statement, label: str) -> str:
    return statement.span.render(label) if statement.span else f"  {label}"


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


def _has_lock(awaited: Collection[ir.Statement]) -> bool:
    """A `cas` that stores data is no lock, and nor is a read of the array that it settles."""
    atomics = [each for each in awaited if isinstance(each, ir.Atomic)]
    lock_free = [
        each for each in atomics if each.name == "cas" and not isinstance(each.operands[1], ir.Constant)
    ]
    settled = {each.address.base for each in lock_free}
    return any(isinstance(each, Access) and each.address.base not in settled for each in awaited)


def _lines(*lines: str, hint: str) -> str:
    return "\n".join((*lines, f"  hint: {hint}"))
