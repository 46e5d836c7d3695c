"""Which loops may be waiting for another thread, and which reads they wait on.

A loop is a *wait* if leaving it may depend on memory that another thread, another kernel or the host changes
meanwhile. The value may pass through other memory and through calls. A loop that works its way through an
array with plain loads is no wait: nothing that it reads is expected to change.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from lanewise._analysis import pointers
from lanewise._analysis.aliases import Aliases
from lanewise._analysis.phases import Phases, find_phases
from lanewise._analysis.stalls import always_written, may_stall, place_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._lazy import cached_property
from lanewise._types.scalars import boolean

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


class _Memory:
    """What the whole kernel does with its arrays."""

    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        self.aliases, self._roots = Aliases(function, assumptions), pointers.roots(function)
        self._spaces = {each.pointer: each.space for each in function.allocations}
        self._body = body = function.body
        self._writes = [each for each in walk.statements(body) if isinstance(each, ir.Store | ir.Atomic)]

    @cached_property
    def _phases(self) -> dict[ir.Statement, Phases]:
        return find_phases(self._body)

    def spaces(self, read: _Read) -> set[ir.Space]:
        if isinstance(read, ir.Call):
            return {"global"}
        return {self._spaces.get(root, "global") for root in self._roots.get(read.address.base, ())}

    def is_written(self, read: _Read) -> bool:
        """Say whether a thread of this kernel may write to the same array, with no barrier between."""
        if isinstance(read, ir.Call):
            return True
        writes = [
            each for each in self._writes if self.aliases.may_share(read.address.base, each.address.base)
        ]
        if "global" in self.spaces(read) or read not in self._phases:
            return bool(writes)
        return any(each not in self._phases or self._phases[each] & self._phases[read] for each in writes)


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
        if is_meant:
            return Wait(reads, not moving)
        if awaited := self._awaited(reads, moving, deciding):
            return Wait(awaited, not moving)
        awaited = self._stalled_by(reads, deciding)
        return Wait(awaited, False) if awaited else None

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

    def _depends_on(self, values: Iterable[Value], sources: Set[Value]) -> bool:
        return not sources.isdisjoint(walk.closure(values, self.needs))

    def _counters(self, deciding: set[Value]) -> list[Value]:
        """Return the carried values that help to end the loop, and follow from their old values."""
        return [
            each
            for each in self.loop.carried
            if each in deciding and self._depends_on(self.flows[each][1:], {each})
        ]

    def _awaited(self, reads: list[_Read], moving: set[Value], deciding: set[Value]) -> list[_Read]:
        """Choose among plain reads of places that the loop does not write to.

        With no fence they are races, but `while flag[0] == 0` can mean nothing else.
        """
        own = {place_of(each) for each, _ in self.writes}
        reads = [each for each in reads if isinstance(each, ir.Call) or place_of(each) not in own]
        changing = moving | {
            value for value, read in self.reads.items() if isinstance(read, ir.Load) and place_of(read) in own
        }
        repeated = [each for each in reads if not self._depends_on(walk.operands(each), changing)]
        if not moving and may_stall(self.loop, self._counters(deciding)):
            return repeated
        if not self._indexes_by(moving):  # it may be counting its tries, or merging two lists
            if self._only_counts(moving, deciding):
                return repeated
            return [each for each in repeated if self.memory.is_written(each)]
        computed = {value: needs for value, needs in self.needs.items() if value not in self.reads}
        if not moving.isdisjoint(walk.closure(self.exits, computed)):
            return []
        # Without a count, it goes from place to place until it finds what it is after, or another thread puts
        # it there. In shared memory, one that follows links is a search.
        follows_links = self._depends_on(moving, self.reads.keys())
        return [
            each
            for each in reads
            if self.memory.is_written(each) and ("global" in self.memory.spaces(each) or not follows_links)
        ]

    def _only_counts(self, moving: set[Value], deciding: set[Value]) -> bool:
        """Say whether the loop does nothing but count its tries, while it tests something else."""
        if self.writes or not moving or any(each.type.is_float for each in self.loop.carried):
            return False
        tests = ([each] for each in deciding if each.type is boolean)
        return not self._depends_on(moving, self.reads.keys()) and any(
            self._depends_on(each, self.reads.keys()) and not self._depends_on(each, moving) for each in tests
        )

    def _stalled_by(self, reads: list[_Read], deciding: set[Value]) -> list[_Read]:
        """Choose the plain reads that may keep the loop from getting on, as in `j += is_ready[j]`.

        They may be of a place that the loop writes to at other times, as when threads take turns.
        """
        reads = [each for each in reads if self.memory.is_written(each)]
        if not reads:
            return []
        written = always_written(self.loop)
        if any(isinstance(each, ir.Load) and place_of(each) in written for each in reads):
            return []
        sweeping = {value for each in self.inside if isinstance(each, ir.Loop) for value in each.carried}
        reads = [each for each in reads if not self._depends_on(walk.operands(each), sweeping)]
        results = {value for each in reads for value in walk.results(each)}
        stalls = may_stall(
            self.loop, self._counters(deciding), lambda term: self._depends_on([term], results)
        )
        return reads if stalls else []

    def _indexes_by(self, values: set[Value]) -> bool:
        offsets = [
            each.address.offset for each in self.inside if isinstance(each, ir.Load | ir.Store | ir.Atomic)
        ]
        offsets += [value for each in self.inside if isinstance(each, ir.Call) for value in each.arguments]
        return self._depends_on(offsets, values)
