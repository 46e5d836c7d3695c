"""What must be watched in a kernel: each access, and the accesses that another thread may make meanwhile."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from lanewise._analysis import pointers
from lanewise._analysis.alignment import Alignments
from lanewise._analysis.phases import Phases, find_phases
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._passes.checking.interface import ArrayFacts
from lanewise._passes.checking.roles import CONFLICTS, Access, Role, Roles, is_barrier

_SITES = Access | ir.Warp | ir.Print | ir.Barrier | ir.BlockCount | ir.Check | ir.If


@dataclass(eq=False)
class WatchedMemory:
    """Arrays that may overlap, and so are watched as one. Every access covers whole *cells* of it."""

    number: int
    space: ir.Space
    size: int | None = None  # in bytes, if that is known while compiling
    is_private: bool = False  # no two threads use one element, or none writes
    is_sparse: bool = False
    roots: list[Value] = field(default_factory=list)  # the arrays' pointers
    cell_bytes: int = 8
    roles: dict[ir.Statement | None, set[Role]] = field(default_factory=lambda: defaultdict(set))  # by phase
    has_signals: bool = False  # its elements may be locks, flags or counters that order other accesses


def scalar_of(access: Access) -> Value:
    (scalar,) = walk.moved(access)
    return scalar


class Survey:
    def __init__(self, function: ir.Function, assumptions: Assumptions, facts: Sequence[ArrayFacts]) -> None:
        self.statements = statements = list(walk.statements(function.body))
        self.function, self.roots, self.roles = (
            function,
            pointers.roots(function),
            Roles(function, assumptions),
        )
        reported = (each for each in statements if isinstance(each, _SITES))
        self.sites: dict[ir.Statement, int] = {each: number for number, each in enumerate(reported, 1)}
        self.memories = _memories(function, facts)
        self._phases = find_phases(function.body)

        alignments = Alignments(function, _multiples(function, assumptions))
        for access, role in self.roles.of.items():
            for memory in self.memories_of(access):
                size = scalar_of(access).type.itemsize
                memory.cell_bytes = min(memory.cell_bytes, size, alignments.at(access.address))
                for phase in self.phases_of(access, memory):
                    memory.roles[phase].add(role)

        self.has_barriers = any(map(is_barrier, statements))
        self.has_grid_barriers = any(
            isinstance(each, ir.Barrier) and each.scope == "grid" for each in statements
        )
        self.has_fences = any(isinstance(each, ir.Fence) for each in statements)
        masks = [each.operands[0] for each in statements if isinstance(each, ir.Warp) and each.name == "sync"]
        self.syncs_warps = bool(masks)
        self.syncs_parts_of_warps = any(each != ir.Constant(each.type, 2**32 - 1) for each in masks)
        for access in self.roles.listening:
            for memory in self.memories_of(access):
                # Without a fence, a signal still orders the accesses to its own element.
                is_stored = Role.WRITE in self.concurrent(access, memory)
                memory.has_signals |= not memory.is_private and (self.has_fences or is_stored)
        self.has_signals = any(each.has_signals for each in self.memories.values())
        # Whether anything but barriers orders threads. Such a kernel keeps a graph, and its gangs are warps.
        self.has_events = self.has_signals or self.syncs_warps
        shares = any(each.space == "shared" for each in function.allocations)
        self.has_blocks = self.has_barriers or self.has_events or shares  # whether they make any difference

    def memories_of(self, access: Access) -> set[WatchedMemory]:
        return {self.memories[root] for root in self.roots[access.address.base]}

    def concurrent(self, access: Access, memory: WatchedMemory) -> frozenset[Role]:
        """Return the roles in which other threads may use a memory with no barrier between."""
        phases = () if memory.is_private else self.phases_of(access, memory)
        return frozenset().union(*(memory.roles[phase] for phase in phases))

    def rivals(self, access: Access, memory: WatchedMemory) -> frozenset[Role]:
        """Return those of the `concurrent` roles that an access could race with."""
        return self.concurrent(access, memory) & CONFLICTS[self.roles.of[access]]

    def phases_of(self, access: Access, memory: WatchedMemory) -> Phases:
        """A barrier does nothing for global memory, where other blocks may be in any phase."""
        return self._phases.get(access, frozenset()) if memory.space == "shared" else frozenset({None})


def _multiples(function: ir.Function, assumptions: Assumptions) -> dict[Value, int]:
    known = {at: math.gcd(value, 8) for at, value in assumptions.constants} | dict(assumptions.multiples)
    given = {function.parameters[at]: multiple for at, multiple in known.items()}
    return given | {each.pointer: 8 for each in function.allocations}


def _memories(function: ir.Function, facts: Sequence[ArrayFacts]) -> dict[Value, WatchedMemory]:
    """Return the memory behind each array's pointer."""
    groups: dict[object, WatchedMemory] = {}
    for array, known in zip(function.arrays, facts, strict=True):
        new = WatchedMemory(len(groups), "global", None, known.is_private, known.is_sparse)
        groups.setdefault(known.group, new).roots.append(function.parameters[array.pointer])
    for each in function.allocations:
        new = WatchedMemory(len(groups), each.space, each.size, each.space != "shared")
        groups.setdefault("dynamic" if each.size is None else each, new).roots.append(each.pointer)
    return {root: memory for memory in groups.values() for root in memory.roots}
