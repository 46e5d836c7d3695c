"""Which loops may be waiting for another thread, and which reads they wait on.

A loop is a *wait* if leaving it may depend on memory that another thread, another kernel or the host changes
meanwhile. The value may pass through other memory and through calls. A loop that works its way through an
array with plain loads is no wait: nothing that it reads is expected to change.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from lanewise._analysis import pointers
from lanewise._analysis.aliases import Aliases
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value

PAST_THE_CACHE = ("cg", "cv", "volatile")  # reads that see what other blocks write
_Read = ir.Load | ir.Atomic | ir.Call


class Wait(NamedTuple):
    reads: list[_Read]
    is_idle: bool  # nothing but those reads can end it, so one trip that fails says that the next will too


def find_waits(function: ir.Function, assumptions: Assumptions) -> dict[ir.Loop, Wait]:
    loops = [each for each in walk.statements(function.body) if isinstance(each, ir.Loop)]
    if not loops:
        return {}
    memory = _Memory(function, assumptions)
    return {loop: wait for loop in loops if (wait := _Trip(loop, memory).wait())}


def _place(access: ir.Load | ir.Store | ir.Atomic) -> tuple[Value, Value, int]:
    return access.address.base, access.address.offset, access.address.displacement


class _Memory:
    """What the whole kernel does with its arrays."""

    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        self.aliases, self._roots = Aliases(function, assumptions), pointers.roots(function)
        self._spaces = {each.pointer: each.space for each in function.allocations}
        writes = (each for each in walk.statements(function.body) if isinstance(each, ir.Store | ir.Atomic))
        self._written = {each.address.base for each in writes}

    def spaces(self, read: _Read) -> set[ir.Space]:
        if isinstance(read, ir.Call):
            return {"global"}
        return {self._spaces.get(root, "global") for root in self._roots.get(read.address.base, ())}

    def is_written(self, read: _Read) -> bool:
        return isinstance(read, ir.Call) or any(
            self.aliases.may_share(read.address.base, base) for base in self._written
        )


class _Trip:
    """What decides whether a thread leaves one loop."""

    def __init__(self, loop: ir.Loop, memory: _Memory) -> None:
        self.loop, self.memory = loop, memory
        self.inside = list(walk.statements(loop.body))
        self.reads = {
            value: each for each in self.inside if isinstance(each, _Read) for value in walk.results(each)
        }
        self.flows = walk.sources(ir.Block([loop]))
        self.needs = defaultdict[Value, list[Value]](
            list, {value: list(among) for value, among in self.flows.items()}
        )
        self.writes: list[tuple[ir.Store | ir.Atomic, list[Value]]] = []  # each with all that decides it
        self.exits: list[Value] = []
        self._labels: dict[ir.Label, ir.Values] = {}
        if self.reads and isinstance(loop.body.end, ir.Yield):
            self._follow(loop.body, [])

    def _follow(self, block: ir.Block, guards: list[Value]) -> list[Value]:
        """Note what each value depends on.

        Return the conditions under which threads jump out of the block.
        """
        jumps: list[Value] = []
        for statement in block.statements:
            inputs = list(walk.operands(statement))
            if isinstance(statement, ir.Loop | ir.Scope):
                self._labels[statement.label] = statement.results
            for inner in walk.blocks(statement):
                jumps += self._follow(
                    inner, guards + jumps[-1:] + (inputs if isinstance(statement, ir.If) else [])
                )
            if isinstance(statement, ir.Store | ir.Atomic):
                self.writes.append((statement, inputs + guards))
            for result in walk.results(statement):
                self.needs[result] += inputs
        if isinstance(block.end, ir.Yield) or walk.has_raised(block):
            return jumps
        if isinstance(block.end, ir.Break) and block.end.label in self._labels:
            for result in self._labels[block.end.label]:
                self.needs[result] += guards
        else:
            self.exits += guards
        return jumps + guards[-1:]

    def wait(self) -> Wait | None:
        deciding = self._through_memory(self.exits)
        reads = list(dict.fromkeys(read for value, read in self.reads.items() if value in deciding))
        # A barrier on every trip lets the block's own threads run, so only other blocks can be awaited.
        has_barrier = any(isinstance(each, ir.Barrier | ir.BlockCount) for each in self.loop.body.statements)
        reads = [
            each
            for each in reads
            if self.memory.spaces(each) & {"global", "global" if has_barrier else "shared"}
        ]
        if not reads:
            return None
        moving = {value for value in self.loop.carried if value in deciding and self._moves_on(value)}
        is_meant = any(isinstance(each, ir.Fence | ir.Sleep) for each in self.inside) or any(
            isinstance(each, ir.Atomic) or (isinstance(each, ir.Load) and each.caching in PAST_THE_CACHE)
            for each in reads
        )
        if not is_meant:
            reads = self._awaited(reads, moving)
        return Wait(reads, not moving) if reads else None

    def _through_memory(self, start: list[Value]) -> set[Value]:
        """Return all that decides some values, also by way of what the loop writes and reads back."""
        found, writes = walk.closure(start, self.needs), self.writes
        while True:
            bases = {
                read.address.base
                for value, read in self.reads.items()
                if value in found and not isinstance(read, ir.Call)
            }
            feeding = {
                each
                for each, _ in writes
                if any(self.memory.aliases.may_share(each.address.base, base) for base in bases)
            }
            if not feeding:
                return found
            found |= walk.closure(
                (value for each, inputs in writes if each in feeding for value in inputs), self.needs
            )
            writes = [pair for pair in writes if pair[0] not in feeding]

    def _moves_on(self, carried: Value) -> bool:
        """Say whether a carried value gets a new value from its old one, on every path round the loop."""
        following = self.flows[carried][1:]
        may_stay = carried in walk.closure(following, self.flows)
        return not may_stay and carried in walk.closure(following, self.needs)

    def _awaited(self, reads: list[_Read], moving: set[Value]) -> list[_Read]:
        """Choose among plain reads.

        With no fence they are races, but `while flag[0] == 0` can mean nothing else.
        """
        own = {_place(each) for each, _ in self.writes}
        reads = [each for each in reads if isinstance(each, ir.Call) or _place(each) not in own]
        changing = moving | {
            value for value, read in self.reads.items() if isinstance(read, ir.Load) and _place(read) in own
        }
        repeated = [
            each for each in reads if changing.isdisjoint(walk.closure(walk.operands(each), self.needs))
        ]
        if not moving:
            return repeated
        if not self._indexes_by(moving):  # it may be counting its tries
            return [each for each in repeated if self.memory.is_written(each)]
        counts = not moving.isdisjoint(
            walk.closure(self.exits, {v: n for v, n in self.needs.items() if v not in self.reads})
        )
        # Without a count, it goes from place to place until it finds what it is after, or another thread puts
        # it there.
        return (
            []
            if counts
            else [
                each
                for each in reads
                if self.memory.is_written(each) and "global" in self.memory.spaces(each)
            ]
        )

    def _indexes_by(self, values: set[Value]) -> bool:
        offsets = [
            each.address.offset for each in self.inside if isinstance(each, ir.Load | ir.Store | ir.Atomic)
        ]
        offsets += [value for each in self.inside if isinstance(each, ir.Call) for value in each.arguments]
        return not values.isdisjoint(walk.closure(offsets, self.needs))
