"""Derives kernels from a kernel: one for forward mode, and up to three for reverse mode."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lanewise._analysis.waits import find_waits
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.slopes import REINTERPRET, RULE
from lanewise._lazy import cached_property
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.forward_loads import forward_loads
from lanewise._passes.fuse import fuse_multiplies
from lanewise._passes.gradients.activity import Activity, Refusal
from lanewise._passes.gradients.barriers import gather_at_barriers
from lanewise._passes.gradients.flatten import flatten
from lanewise._passes.gradients.forward import ForwardMode
from lanewise._passes.gradients.marks import expand_rules, expose_shuffles
from lanewise._passes.gradients.memories import Memories
from lanewise._passes.gradients.ownership import Owned, Ownership
from lanewise._passes.gradients.prune import Pruner, waits_in
from lanewise._passes.gradients.replay import recording_run, replay
from lanewise._passes.gradients.reverse import ReverseMode
from lanewise._passes.gradients.signature import DerivedKernel, Extension, untyped_memories
from lanewise._passes.gradients.slots import TapeSlot
from lanewise._passes.gradients.tapes import TapeLayout
from lanewise._passes.gradients.trips import Numbered, number_trips
from lanewise._passes.gradients.twins import follow_twins
from lanewise._passes.inline import inline_calls
from lanewise._passes.pointer_tags import tag_pointers
from lanewise._passes.simplify import simplify
from lanewise._passes.unroll import unroll_loops
from lanewise._passes.use_ranges import use_ranges
from lanewise._types.scalars import int64

_STEPS = (
    inline_calls,
    expose_shuffles,
    tag_pointers,
    simplify,
    remove_dead_code,
    use_ranges,
    remove_dead_code,
    unroll_loops,  # a loop that is unrolled needs no tape
    forward_loads,  # nor does a load that is gone
    simplify,
    remove_dead_code,
)


class Situation(NamedTuple):
    """What differs from launch to launch. Arrays are named by their numbers."""

    varied: tuple[int, ...]  # those that depend on the arguments of the differentiated function
    overlapping: tuple[tuple[int, ...], ...]  # groups that share memory. An array may overlap itself


class Flow(NamedTuple):
    """What a launch does to the arrays that it writes, by their numbers."""

    varied: frozenset[int]  # those that get a derivative
    summed: tuple[int, ...]  # those of them that have atomics
    refusals: Mapping[int, Refusal]
    sources: Mapping[int, frozenset[int]]  # the arrays whose values may reach each


class Backward(NamedTuple):
    """The kernels of reverse mode. The counter finds the room that the forward kernel's records need."""

    forward: DerivedKernel | None  # None if the plain kernel will do
    counter: DerivedKernel | None
    counter_writes: frozenset[int]
    backward: Callable[[bool], DerivedKernel]  # given whether its scratch fits local memory
    reads: frozenset[int]  # the arrays that the backward kernel loads from
    layout: TapeLayout
    in_waves: bool


class Differentiable:
    """A kernel that was translated with marks, made ready for any situation."""

    def __init__(self, function: ir.Function, assumptions: Assumptions, fuses: bool) -> None:
        # Products fuse here and now, so that every derived kernel takes the same branches.
        function = _Settler(fuse_multiplies(function, assumptions) if fuses else function).run()
        for step in _STEPS:
            function = step(function, assumptions)
        function = replace(function, body=follow_twins(function.body))
        self.function, self.ownership = function, Ownership(function)
        self.roots = [function.parameters[each.pointer] for each in function.arrays]
        statements = list(walk.statements(function.body))
        self._loaded = {each.address.base for each in statements if isinstance(each, ir.Load)}
        self._written = {each.address.base for each in statements if isinstance(each, ir.Store | ir.Atomic)}
        self.bytes_read = self._bytes_read(statements)
        waits = (loop for loop, wait in find_waits(function, assumptions).items() if wait.is_idle)
        self._signal = next(itertools.chain(_signals(function.body), waits), None)
        # Whether a second run gives the same results, but for the rounding of atomic sums.
        self.is_repeatable = not (self._signal or _follows_order(statements, walk.used_values(function.body)))

    def _bytes_read(self, statements: Sequence[ir.Statement]) -> dict[int, int]:
        """Return the most that a thread loads from each array that it does not load from in a loop."""
        loops = (each for each in statements if isinstance(each, ir.Loop))
        repeated = {
            each.address.base
            for loop in loops
            for each in walk.statements(loop.body)
            if isinstance(each, ir.Load)
        }
        totals = Counter[Value]()
        for each in statements:
            if isinstance(each, ir.Load) and each.address.base not in repeated:
                totals[each.address.base] += each.results[0].type.itemsize
        return {number: totals[root] for number, root in enumerate(self.roots) if root in totals}

    def plain(self) -> DerivedKernel:
        extension = Extension(self.function)
        return extension.finished(extension.with_body(self.function.body), "forward")

    def owned(self, situation: Situation, grid: Sequence[int], block: Sequence[int]) -> Owned:
        return self.ownership.at(grid, block, set(itertools.chain(*self._groups(situation))))

    def flow(self, situation: Situation, owned: Owned | None) -> Flow:
        """`owned` is for reverse mode, which cannot follow as much as forward mode can."""
        activity, more = self._activity(self.function, situation), []
        if self._signal and owned:
            refusal = Refusal(
                "threads that hand floats to each other through a lock, a fence or a wait have no gradient",
                self._signal.span,
                "use `cuda.atomic.add`, a barrier or a second launch",
            )
            exchanged = self._with_overlaps(self._written, situation) & self._loaded & activity.varied
            more = [(root, refusal) for root in exchanged if not self._is_private(root, owned)]
        refusals, reaches = activity.refusals(more), list(map(activity.reach, self.roots))
        written = {number: root for number, root in enumerate(self.roots) if root in self._written}
        varied = [number for number, root in written.items() if root in activity.varied]
        atomics = {
            each.address.base for each in walk.statements(self.function.body) if isinstance(each, ir.Atomic)
        }
        return Flow(
            frozenset(varied),
            tuple(number for number in varied if self.roots[number] in atomics),
            {number: refusals[root] for number, root in written.items() if root in refusals},
            {
                n: frozenset(k for k, reach in enumerate(reaches) if root in reach)
                for n, root in written.items()
            },
        )

    def _is_private(self, root: Value, owned: Owned) -> bool:
        accesses = (
            each
            for each in walk.statements(self.function.body)
            if isinstance(each, ir.Load | ir.Store | ir.Atomic)
        )
        places = {
            (type(each) is ir.Atomic, each.address.offset) for each in accesses if each.address.base is root
        }
        is_local = any(each.pointer is root and each.space == "local" for each in self.function.allocations)
        return is_local or (root in owned.loads & owned.stores and len(places) == 1)

    def with_slopes(self, situation: Situation) -> DerivedKernel:
        active = self._activity(self.function, situation).active
        extension = Extension(self.function, active)
        mode = ForwardMode(active, {root: [shadow] for root, shadow in extension.shadows.items()}, 1)
        mode.untyped = untyped_memories(self.function)
        return extension.finished(extension.with_body(mode.differentiated(self.function.body)), "slopes")

    def reversed(
        self, situation: Situation, owned: Owned, recorded: Iterable[int], local_bytes: int
    ) -> Backward:
        """The arrays that are `recorded` will not be kept, although this kernel only reads them."""
        numbered = self._numbered
        active = self._activity(numbered.function, situation).active
        changing = self._with_overlaps(self._written, situation) | {self.roots[number] for number in recorded}
        memories = Memories(numbered, changing.intersection(self.roots), owned, self._signal is not None)
        extension = Extension(numbered.function, active, widens=True)
        mode = ReverseMode(numbered, active, extension, memories, owned)
        backward_body = body = self._backward_body(mode, extension)
        slots = mode.slots.used_in(body)
        layout = TapeLayout(slots.values(), local_bytes)
        counts = [mode.slots.of(loop, "count", int64, loop) for loop in layout.loops]
        layout.slots |= {each.pointer: each for each in counts}
        waits = any(isinstance(each, ir.Barrier) and each.scope == "grid" for each in walk.statements(body))
        private = extension.shadows_of(root for root in self.roots if root in owned.blocks)

        def backward(is_short: bool) -> DerivedKernel:
            placed = layout.placed(
                extension, backward_body, "local" if is_short else "whole" if waits else "waves"
            )
            derived = extension.finished(placed, "backward")
            return derived._replace(block_private=tuple(map(extension.parameters.index, private)))

        loaded = {each.address.base for each in walk.statements(body) if isinstance(each, ir.Load)}
        forward = counter = None
        plain, writes = Extension(numbered.function), set[Value]()
        if counts or layout.first_records:
            forward = plain.finished(layout.placed(plain, recording_run(numbered, slots, counts)), "forward")
        if any(layout.frames["record"]):
            body, writes = self._counter_body(recording_run(numbered, {}, counts), counts, situation)
            counter = plain.finished(layout.placed(plain, body), "count")
        return Backward(
            forward, counter, self._numbers(writes), backward, self._numbers(loaded), layout, not waits
        )

    @cached_property
    def _numbered(self) -> Numbered:
        return number_trips(gather_at_barriers(*flatten(expand_rules(self.function))))

    def _backward_body(self, mode: ReverseMode, extension: Extension) -> ir.Block:
        """Clear the shadows, replay what must be replayed, and go back through the kernel."""
        pruner = Pruner(mirror := mode.run())
        pruner.keep_writes(extension.shadows_of(self.roots))
        pruner.keep(waits_in(walk.statements(mirror)))
        mirror, undone = pruner.pruned(), pruner.written(walk.statements(mirror))
        again = replay(mode.numbered, mode.memories, mode.slots, mode.slots.used_in(mirror))
        replayed = list(walk.statements(again))
        pruner = Pruner(ir.Block([*again.statements, *mirror.statements], ir.Yield()))
        pruner.keep(walk.statements(mirror))
        if pruner.written(replayed) & mode.memories.shared:
            # A race there could give the replay an index that the forward kernel never checked.
            suspects = _following(again, mode.memories.shared)
            pruner.keep(
                each for each in replayed if isinstance(each, ir.Check) and each.condition in suspects
            )
            pruner.keep(waits_in(replayed))
        return ir.Block([*extension.cleared(undone), *pruner.pruned().statements], ir.Yield())

    def _counter_body(
        self, body: ir.Block, counts: Sequence[TapeSlot], situation: Situation
    ) -> tuple[ir.Block, set[Value]]:
        """Keep what decides the numbers of trips, and return the memories that this has to write."""
        pruner, statements = Pruner(body, self._groups(situation)), list(walk.statements(body))
        pruner.keep_writes(each.pointer for each in counts)
        totals = {each.total.base for each in self._numbered.trips.values()}
        accesses = (
            each for each in statements if isinstance(each, ir.Load | ir.Atomic) and each in pruner.kept
        )
        is_simple = all(
            each.address.base in totals or each.address.base in {c.pointer for c in counts}
            for each in accesses
        )
        if not is_simple or any(isinstance(each, ir.Loop) and each in pruner.kept for each in statements):
            pruner.keep([*waits_in(statements), *(each for each in statements if isinstance(each, ir.Check))])
        return pruner.pruned(), pruner.written(statements)

    def _numbers(self, roots: Container[Value]) -> frozenset[int]:
        return frozenset(number for number, root in enumerate(self.roots) if root in roots)

    def _groups(self, situation: Situation) -> list[list[Value]]:
        return [[self.roots[number] for number in group] for group in situation.overlapping]

    def _with_overlaps(self, roots: set[Value], situation: Situation) -> set[Value]:
        return roots.union(*(group for group in self._groups(situation) if not roots.isdisjoint(group)))

    def _activity(self, function: ir.Function, situation: Situation) -> Activity:
        sources = [self.roots[number] for number in situation.varied]
        return Activity(
            function.body, sources, self._written.intersection(self.roots), self._groups(situation)
        )


def _signals(body: ir.Block) -> Iterator[ir.Statement]:
    """Yield the statements by which threads may hand each other data, other than barriers."""
    needless = {  # as a barrier is a fence for the block too
        fence
        for block in walk.all_blocks(body)
        for pair in itertools.pairwise(block.statements)
        for fence, barrier in (pair, pair[::-1])
        if isinstance(fence, ir.Fence) and fence.scope == "block" and isinstance(barrier, ir.Barrier)
    }
    for each in walk.statements(body):
        is_swap = isinstance(each, ir.Atomic) and each.name == "cas"
        if is_swap or (isinstance(each, ir.Fence | ir.Sleep) and each not in needless):
            yield each


def _follows_order(statements: Iterable[ir.Statement], used: Container[Value]) -> bool:
    """Say whether a kernel's results may depend on the order in which its threads run."""
    return any(
        each.name == "exch" or each.result in used
        if isinstance(each, ir.Atomic)
        else isinstance(each, ir.Warp) and each.name == "active"
        for each in statements
    )


def _following(body: ir.Block, memories: Container[Value]) -> set[Value]:
    """Return the values that are computed from what some memories hold."""
    users = walk.inverted(walk.inputs(body))
    loads = (each for each in walk.statements(body) if isinstance(each, ir.Load))
    return walk.closure((each.results[0] for each in loads if each.address.base in memories), users)


class _Settler(Rewriter):
    """Ends fusing, drops the checker's notes, and gives all dynamic shared memory one pointer."""

    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        dynamic = [each.pointer for each in function.allocations if each.size is None]
        self.values = dict.fromkeys(dynamic, *dynamic[:1])

    def operation(self, old: ir.Operation) -> Value:
        self.fuse = False
        return super().operation(old)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        is_note = isinstance(old, ir.Instruction) and old.name not in (RULE, REINTERPRET)
        return None if is_note else super().statement(old)
