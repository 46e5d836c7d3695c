"""Reuse what was just loaded or stored, and join accesses to adjacent elements into wide ones.

It works within runs of straight-line code. A load moves up to its first neighbour, but never above a check
that might guard it; a store moves down to its last neighbour, but never past a check.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import pointers
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS
from lanewise._types.scalars import ScalarType

_Key: TypeAlias = tuple[Value, Value, ScalarType]  # base, offset, element type


def merge_accesses(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    function = _Forwarder(function, _Aliases(function, assumptions)).run()
    return replace(function, body=_merged(function.body, _Aliases(function, assumptions)))


def _key(access: ir.Load | ir.Store) -> _Key:
    scalars = access.results if isinstance(access, ir.Load) else access.values
    return access.address.base, access.address.offset, scalars[0].type


class _Aliases:
    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        self.roots = pointers.roots(function)
        self.parameters = frozenset(() if assumptions.disjoint else function.parameters)
        self.dynamic = frozenset(each.pointer for each in function.allocations if each.size is None)

    def may_overlap(self, a: _Key, a_at: int, b: _Key, b_at: int) -> bool:
        if a[:2] == b[:2]:
            return a_at < b_at + b[2].itemsize and b_at < a_at + a[2].itemsize
        return self.may_share(a[0], b[0])

    def may_share(self, a: Value, b: Value) -> bool:
        left, right = self.roots.get(a), self.roots.get(b)
        if left is None or right is None or left & right:
            return True
        return any(left & pool and right & pool for pool in (self.parameters, self.dynamic))


class _Forwarder(Rewriter):
    """Replaces a load by the value that is known to be there."""

    def __init__(self, function: ir.Function, aliases: _Aliases) -> None:
        super().__init__(function)
        self.aliases = aliases
        self.contents: dict[tuple[_Key, int], Value] = {}

    def nested(self, old: ir.Block) -> ir.Block:
        before = dict(self.contents)
        block = super().nested(old)
        self.contents = before
        return block

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Load | ir.Store):
            self._access(old)
            return None
        if isinstance(old, ir.Operation | ir.Query | ir.Check):
            return super().statement(old)
        if not isinstance(old, ir.If):
            self.contents = {}
        end = super().statement(old)
        if not (isinstance(old, ir.If) and not old.then_block.statements and not old.else_block.statements):
            self.contents = {}
        return end

    def _access(self, old: ir.Load | ir.Store) -> None:
        place = _key(old), old.address.displacement
        (scalar,) = old.results if isinstance(old, ir.Load) else old.values
        if isinstance(old, ir.Store):
            overlaps = self.aliases.may_overlap
            self.contents = {key: held for key, held in self.contents.items() if not overlaps(*key, *place)}
        elif place in self.contents:
            self.values[scalar] = self.contents[place]
            return
        super().statement(old)
        self.contents[place] = self.value(scalar)
        if len(self.contents) > LIMITS.tracked_accesses:
            del self.contents[next(iter(self.contents))]


@dataclass
class _Group:
    """Accesses of one kind that differ only in displacement, and can all happen at `position`."""

    position: int
    members: dict[int, ir.Load | ir.Store] = field(default_factory=dict)
    blocked: set[int] = field(
        default_factory=set
    )  # bytes stored since `position`, which no load may join from


def _merged(block: ir.Block, aliases: _Aliases) -> ir.Block:
    groups: list[_Group] = []
    loads: dict[_Key, _Group] = {}  # the groups that are still open
    stores: dict[_Key, _Group] = {}
    places: list[list[ir.Statement]] = [[] for _ in block.statements]
    for position, statement in enumerate(block.statements):
        if not isinstance(statement, ir.Load | ir.Store):
            places[position].append(_with_merged_blocks(statement, aliases))
            if not isinstance(statement, ir.Operation | ir.Query):
                loads, stores = {}, {}
            continue
        key, at = _key(statement), statement.address.displacement
        stores = {
            other: group
            for other, group in stores.items()
            if not any(aliases.may_overlap(other, held, key, at) for held in group.members)
        }
        if isinstance(statement, ir.Store):
            loads = {
                other: group
                for other, group in loads.items()
                if other == key or not aliases.may_share(other[0], key[0])
            }
            if key in loads:
                loads[key].blocked.update(range(at, at + key[2].itemsize))
        table = loads if isinstance(statement, ir.Load) else stores
        group = table.get(key)
        if (
            group is None
            or at in group.members
            or len(group.members) >= LIMITS.merged_scalars
            or not group.blocked.isdisjoint(range(at, at + key[2].itemsize))
        ):
            group = table[key] = _Group(position)
            groups.append(group)
            if len(table) > LIMITS.tracked_accesses:
                del table[next(iter(table))]
        group.members[at] = statement
        if isinstance(statement, ir.Store):
            group.position = position
    for group in groups:
        places[group.position] += _wide_accesses(group)
    return ir.Block([statement for place in places for statement in place], block.end)


def _with_merged_blocks(statement: ir.Statement, aliases: _Aliases) -> ir.Statement:
    if isinstance(statement, ir.If):
        arms = _merged(statement.then_block, aliases), _merged(statement.else_block, aliases)
        return replace(statement, then_block=arms[0], else_block=arms[1])
    if isinstance(statement, ir.Loop | ir.Scope):
        return replace(statement, body=_merged(statement.body, aliases))
    return statement


def _wide_accesses(group: _Group) -> list[ir.Statement]:
    """Return one access for each run of adjacent members."""
    runs: list[ir.Load | ir.Store] = []
    following = None
    for at, access in sorted(group.members.items()):
        last = runs[-1] if at == following else None
        if isinstance(last, ir.Load) and isinstance(access, ir.Load):
            runs[-1] = replace(last, results=last.results + access.results)
        elif isinstance(last, ir.Store) and isinstance(access, ir.Store):
            runs[-1] = replace(last, values=last.values + access.values)
        else:
            runs.append(access)
        following = at + _key(access)[2].itemsize
    return list(runs)
