"""Join accesses to adjacent elements into wide ones, within each run of straight-line code.

A load moves up to its first neighbour, and a store moves down to its last. Neither passes an access that it
may conflict with, nor any other statement but an operation or an atomic whose result is unused: a check,
for one, may be what guards it.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field, replace

from lanewise._analysis.aliases import Aliases, Row, row_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._limits import LIMITS


def merge_accesses(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return replace(
        function, body=_merged(function.body, Aliases(function, assumptions), walk.used_values(function.body))
    )


@dataclass
class _Group:
    """Loads or stores of one row, by displacement, that can all happen at one position in the block."""

    row: Row
    position: int
    members: dict[int, ir.Load | ir.Store] = field(default_factory=dict)
    # For loads: the displacements in this row of the stores that will come after `position`.
    later_stores: set[int] = field(default_factory=set)


class _Grouping:
    """Sorts accesses into groups. A group is open while more may join it, and closing one is always safe."""

    def __init__(self, aliases: Aliases) -> None:
        self.aliases = aliases
        self.groups: list[_Group] = []
        self.loads: dict[Row, _Group] = {}
        self.stores: dict[Row, _Group] = {}

    def close_all(self) -> None:
        self.loads, self.stores = {}, {}

    def pass_over(self, changed: ir.Value) -> None:
        """Keep open only the loads that are from other memory."""
        self.stores = {}
        self.loads = {
            row: each for row, each in self.loads.items() if not self.aliases.may_share(row.base, changed)
        }

    def add_load(self, load: ir.Load, position: int) -> None:
        row, at, conflicts = row_of(load), load.address.displacement, self.aliases.may_communicate
        self.stores = {
            other: group
            for other, group in self.stores.items()
            if not any(conflicts(other, held, row, at) for held in group.members)
        }
        group = self.loads.get(row)
        if group and any(conflicts(row, stored, row, at) for stored in group.later_stores):
            del self.loads[row]
        self._join(self.loads, load, position)

    def add_store(self, store: ir.Store, position: int) -> None:
        row, at, aliases = row_of(store), store.address.displacement, self.aliases
        self.stores = {
            other: group
            for other, group in self.stores.items()
            if not any(aliases.may_overlap(other, held, row, at) for held in group.members)
        }
        group = self._join(self.stores, store, position)
        group.position = position
        self.loads = {
            other: loads
            for other, loads in self.loads.items()
            if other == row or not aliases.may_share(other.base, row.base)
        }
        if row in self.loads:  # the group's earlier stores have just moved down to here too
            self.loads[row].later_stores.update(group.members)
            if len(self.loads[row].later_stores) > LIMITS.tracked_accesses:
                del self.loads[row]

    def _join(self, open_groups: dict[Row, _Group], access: ir.Load | ir.Store, position: int) -> _Group:
        row, at = row_of(access), access.address.displacement
        group = open_groups.get(row)
        if group is None or at in group.members or len(group.members) >= LIMITS.merged_scalars:
            group = open_groups[row] = _Group(row, position)
            self.groups.append(group)
            if len(open_groups) > LIMITS.tracked_accesses:
                del open_groups[next(iter(open_groups))]
        group.members[at] = access
        return group


def _merged(block: ir.Block, aliases: Aliases, used: Container[ir.Value]) -> ir.Block:
    grouping = _Grouping(aliases)
    places: list[list[ir.Statement]] = [[] for _ in block.statements]
    for position, statement in enumerate(block.statements):
        match statement:
            case ir.Load(results=(_,), caching=None):
                grouping.add_load(statement, position)
            case ir.Store(values=(_,), caching=None):
                grouping.add_store(statement, position)
            case ir.Operation() | ir.Query():
                places[position].append(statement)
            case ir.Atomic(address=address, result=result) if result not in used:
                # With its result unused, it cannot be a wait that guards a later load.
                places[position].append(statement)
                grouping.pass_over(address.base)
            case _:
                blocks = [_merged(inner, aliases, used) for inner in walk.blocks(statement)]
                places[position].append(walk.with_blocks(statement, blocks))
                grouping.close_all()
    for group in grouping.groups:
        places[group.position] += _wide_accesses(group)
    return ir.Block([statement for place in places for statement in place], block.end)


def _wide_accesses(group: _Group) -> list[ir.Load | ir.Store]:
    """Return one access for each run of adjacent members. Stores that are apart keep their order."""
    runs: dict[int, ir.Load | ir.Store] = {}  # by the displacement that each starts at
    start = following = None
    for at, access in sorted(group.members.items()):
        start = start if at == following and start is not None else at
        run = runs.get(start)
        if isinstance(run, ir.Load) and isinstance(access, ir.Load):
            access = replace(run, results=run.results + access.results)
        elif isinstance(run, ir.Store) and isinstance(access, ir.Store):
            access = replace(run, values=run.values + access.values)
        runs[start], following = access, at + group.row.type.itemsize
    return [runs[at] for at in group.members if at in runs]
