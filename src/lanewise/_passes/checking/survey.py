"""What must be watched in a kernel: each access, and the accesses that another thread may make meanwhile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from lanewise._analysis import pointers
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value

Access: TypeAlias = ir.Load | ir.Store | ir.Atomic
# The barriers that a thread may have passed last. None is the start of the kernel.
_Intervals: TypeAlias = frozenset[ir.Statement | None]
_SETTLING = ("cas", "min", "max", "nanmin", "nanmax")


@dataclass(eq=False)
class Memory:
    """Arrays that may overlap, and so have one shadow. It has an entry for each `cell` bytes."""

    space: ir.Space
    roots: list[Value] = field(default_factory=list)
    cell: int = 8
    kinds: dict[ir.Statement | None, set[type]] = field(default_factory=lambda: defaultdict(set))
    signals: bool = False  # some thread may learn from it that another has got somewhere


def scalar_of(access: Access) -> Value:
    (scalar,) = access.values if isinstance(access, ir.Store) else walk.results(access)
    return scalar


def is_barrier(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Barrier | ir.BlockCount)


class Survey:
    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        statements = list(walk.statements(function.body))
        self.roots, self.allocations = pointers.roots(function), function.allocations
        self.sites = {each: number for number, each in enumerate(filter(_is_site, statements), 1)}
        self.has_barriers = any(map(is_barrier, statements))
        self.has_fences = any(isinstance(each, ir.Fence) for each in statements)
        self.syncs_warps = any(isinstance(each, ir.Warp) and each.name == "sync" for each in statements)
        self.uses_warps = any(isinstance(each, ir.Warp) and each.name != "active" for each in statements)
        self.is_grid_wide = any(isinstance(each, ir.Barrier) and each.scope == "grid" for each in statements)
        self.memories = _memories(function, assumptions)
        self._intervals: dict[ir.Statement, _Intervals] = {}
        self._exits: dict[ir.Label, _Intervals] = defaultdict(frozenset)
        self._follow(function.body, frozenset({None}))
        used = walk.used_values(function.body)
        # Reads by which a thread hears from others. They are taken to be atomic.
        self.listening = {each for each in statements if isinstance(each, ir.Atomic) and each.result in used}
        self.polls = {read for loop in statements if _spins(loop) for read in _polls(loop, self.listening)}
        self.polls |= self._guesses(function, statements)
        # A store to what its thread has just read conflicts with all that the read does, and stands for both.
        self.rewrites = {} if self.has_fences else dict(_rewrites(function.body))
        for access in (each for each in statements if isinstance(each, Access)):
            for root in self.roots[access.address.base]:
                self._enter(self.memories[root], access)

    def rivals(self, access: Access, memory: Memory) -> set[type]:
        """Return the kinds of access to the same memory that nothing is known to order with this one."""
        if memory.space in ("local", "constant"):
            return set()
        return set().union(*(memory.kinds[interval] for interval in self._when(access, memory)))

    def _when(self, access: ir.Statement, memory: Memory) -> _Intervals:
        return self._intervals.get(access, frozenset()) if memory.space == "shared" else frozenset({None})

    def _enter(self, memory: Memory, access: Access) -> None:
        memory.cell = min(memory.cell, scalar_of(access).type.itemsize)
        memory.signals |= access in self.listening or access in self.polls
        if not (isinstance(access, ir.Load) and (access in self.polls or access in self.rewrites)):
            for interval in self._when(access, memory):
                memory.kinds[interval].add(type(access))

    def _follow(self, block: ir.Block, current: _Intervals) -> _Intervals:
        """Note the intervals of each statement, and return those in which the block yields."""
        for statement in block.statements:
            before = self._intervals.get(statement, frozenset())
            self._intervals[statement] = current = current | before
            if is_barrier(statement):
                current = frozenset({statement})
            elif isinstance(statement, ir.If):
                current = self._follow(statement.then_block, current) | self._follow(
                    statement.else_block, current
                )
            elif isinstance(statement, ir.Scope):
                current = self._follow(statement.body, current) | self._exits[statement.label]
            elif isinstance(statement, ir.Loop):
                while not (again := self._follow(statement.body, current)) <= current:
                    self._intervals[statement] = current = current | again
                current = self._exits[statement.label]
        if isinstance(block.end, ir.Break):
            self._exits[block.end.label] |= current
        return current if isinstance(block.end, ir.Yield) else frozenset()

    def _guesses(self, function: ir.Function, statements: list[ir.Statement]) -> set[ir.Load]:
        """Find the reads that guess what an atomic then settles: `if x > a[0]: atomic.max(a, 0, x)`."""
        atomics = [each for each in statements if isinstance(each, ir.Atomic) and each.name in _SETTLING]
        if not atomics:
            return set()
        needs = walk.sources(function.body)
        needs |= {each.result: list(each.operands) for each in statements if isinstance(each, ir.Operation)}
        guards = defaultdict[ir.Statement, list[Value]](list)
        for branch in statements:
            for arm in walk.blocks(branch) if isinstance(branch, ir.If) else ():
                for inner in arm.statements:
                    guards[inner] += walk.operands(branch)
        found = set()
        for atomic in atomics:
            inputs = walk.closure([*atomic.operands[:-1], *guards[atomic]], needs)
            found |= {
                each
                for each in statements
                if isinstance(each, ir.Load)
                and each.results[0] in inputs
                and each.address.base is atomic.address.base
            }
        return found


def _spins(statement: ir.Statement) -> bool:
    """Say whether a statement is a wait in which no barrier orders the threads."""
    return (
        isinstance(statement, ir.Loop)
        and not any(map(is_barrier, statement.body.statements))
        and any(isinstance(each, ir.Sleep) for each in walk.statements(statement.body))
    )


def _polls(loop: ir.Statement, listening: Container[ir.Statement]) -> Iterator[ir.Statement]:
    for each in walk.statements(ir.Block([loop])):
        if each in listening or (isinstance(each, ir.Load) and each.caching in ("cg", "cv", "volatile")):
            yield each


def _rewrites(body: ir.Block) -> Iterator[tuple[ir.Load, ir.Store]]:
    for block in walk.all_blocks(body):
        loads: dict[object, ir.Load] = {}
        for each in block.statements:
            if isinstance(each, ir.Load | ir.Store):
                place = (
                    each.address.base,
                    each.address.offset,
                    each.address.displacement,
                    scalar_of(each).type,
                )
                if isinstance(each, ir.Load):
                    loads[place] = each
                elif place in loads:
                    yield loads.pop(place), each
            elif not isinstance(each, ir.Operation | ir.Query | ir.Check):
                loads.clear()


def _is_site(statement: ir.Statement) -> bool:
    return isinstance(statement, Access | ir.Warp | ir.Print) or is_barrier(statement)


def _memories(function: ir.Function, assumptions: Assumptions) -> dict[Value, Memory]:
    arguments, dynamic = Memory("global"), Memory("shared")
    memories = {
        function.parameters[array.pointer]: Memory("global") if assumptions.disjoint else arguments
        for array in function.arrays
    }
    memories |= {
        each.pointer: dynamic if each.size is None else Memory(each.space) for each in function.allocations
    }
    for root, memory in memories.items():
        memory.roots.append(root)
    return memories
