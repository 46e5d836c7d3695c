"""The order of accesses that release 0.1's `merge_accesses` chose, kept as a fault to plant.

A group of stores moves down to its last member, and a group of loads up to its first. The mistake is that a
load may join a group above a store that has moved down. Usually such a load has been replaced by the stored
value before this, so the fault shows only after `LIMITS.tracked_accesses` other accesses.
"""

from dataclasses import dataclass, field, replace

from lanewise._analysis.aliases import Aliases, row_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._limits import LIMITS


@dataclass
class _Group:
    position: int
    members: set = field(default_factory=set)  # displacements
    barred: set = field(default_factory=set)  # for loads, which are stored after `position`


def reordered(function, assumptions):
    return replace(function, body=_reordered(function.body, Aliases(function, assumptions)))


def _reordered(block, aliases):
    placed, loads, stores = [], {}, {}
    for position, statement in enumerate(block.statements):
        if not isinstance(statement, ir.Load | ir.Store) or statement.caching:
            inner = [_reordered(each, aliases) for each in walk.blocks(statement)]
            placed.append((_Group(position), walk.with_blocks(statement, inner)))
            if not isinstance(statement, ir.Operation | ir.Query):
                loads, stores = {}, {}
            continue
        row, at, is_store = row_of(statement), statement.address.displacement, isinstance(statement, ir.Store)
        for other, group in list(stores.items()):
            if any(aliases.may_overlap(other, held, row, at) for held in group.members):
                del stores[other]
        for other, group in list(loads.items()) if is_store else ():
            if other == row:
                group.barred.update(
                    range(at - row.type.itemsize + 1, at + row.type.itemsize)
                )  # only this store
            elif aliases.may_share(other.base, row.base):
                del loads[other]
        groups = stores if is_store else loads
        group = groups.get(row)
        if group is None or at in group.members | group.barred or len(group.members) >= LIMITS.merged_scalars:
            group = groups[row] = _Group(position)
            if len(groups) > LIMITS.tracked_accesses:
                del groups[next(iter(groups))]
        group.members.add(at)
        group.position = position if is_store else group.position
        placed.append((group, statement))
    return ir.Block(
        [statement for _, statement in sorted(placed, key=lambda pair: pair[0].position)], block.end
    )
