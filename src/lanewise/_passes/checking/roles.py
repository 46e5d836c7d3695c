"""What each access is for, where that decides which other accesses it races with."""

from __future__ import annotations

from collections.abc import Container, Iterator
from enum import Enum
from functools import cache
from typing import TypeAlias, TypeGuard

from lanewise._analysis.waits import Wait, find_waits
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._lazy import cached_property

Access: TypeAlias = ir.Load | ir.Store | ir.Atomic
LOCKING = ("cas", "exch", "and", "or")  # the atomic operations that can take a lock, or claim an element
_ONE_WAY = ("min", "max", "nanmin", "nanmax", "and", "or")  # those that a stale read can only ask for in vain


class Role(Enum):
    READ = "read"
    WRITE = "write"
    UPDATE = "update"  # an atomic operation
    GUARD = "guard"  # the read in `if x > a[k]: atomic.max(a, k, x)`, where a stale value does no harm
    POLL = "poll"  # a read that a wait repeats, or that `atomic.cas` or its like confirms
    REWRITTEN = "rewritten"  # the read in `a[k] += x`, which races only with what its store races with


# The roles that each races with, if nothing orders the two accesses.
CONFLICTS: dict[Role, frozenset[Role]] = {
    Role.READ: frozenset({Role.WRITE, Role.UPDATE}),
    Role.WRITE: frozenset({Role.WRITE, Role.UPDATE, Role.READ, Role.GUARD}),
    Role.UPDATE: frozenset({Role.WRITE, Role.READ}),
    Role.GUARD: frozenset({Role.WRITE}),
    Role.POLL: frozenset(),
    Role.REWRITTEN: frozenset(),
}
_PLAIN_ROLES = {ir.Load: Role.READ, ir.Store: Role.WRITE, ir.Atomic: Role.UPDATE}


def is_barrier(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Barrier | ir.BlockCount)


def is_users_write(statement: ir.Statement) -> TypeGuard[ir.Store | ir.Atomic]:
    """An atomic with no span sets one of coverage's counters."""
    return isinstance(statement, ir.Store) or (isinstance(statement, ir.Atomic) and bool(statement.span))


class Roles:
    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        statements, used = list(walk.statements(function.body)), walk.used_values(function.body)
        self.of = {each: _PLAIN_ROLES[type(each)] for each in statements if isinstance(each, Access)}
        rewrites = dict(_rewrites(function.body))
        self.of |= dict.fromkeys(rewrites, Role.REWRITTEN)
        self.of |= dict(_Guesses(function.body, statements).found(used))
        waits = find_waits(function, assumptions)
        self.of |= dict.fromkeys(_polls(waits, {each.pointer for each in function.allocations}), Role.POLL)
        self.rewriting = {store for load, store in rewrites.items() if self.of[load] is Role.REWRITTEN}
        # The accesses by which a thread can learn how far another has got.
        self.listening = {
            each
            for each, role in self.of.items()
            if role is Role.POLL or (isinstance(each, ir.Atomic) and each.result in used)
        }
        self.awaited = self.listening & {read for wait in waits.values() for read in wait.reads}


def _polls(waits: dict[ir.Loop, Wait], own: Container[Value]) -> Iterator[ir.Load]:
    """Find the plain reads of flags. Other reads may end a wait too, such as those made under a lock.

    `own` are the kernel's shared and local arrays.
    """
    for loop, wait in waits.items():
        inside = list(walk.statements(loop.body))
        in_inner_waits = {read for each in inside if each in waits for read in waits[each].reads}
        if in_inner_waits or any(isinstance(each, ir.Atomic) for each in wait.reads):
            continue
        loads = [each for each in wait.reads if isinstance(each, ir.Load)]
        is_meant = any(isinstance(each, ir.Fence) or _is_users_sleep(each) for each in inside)
        is_idle = any(isinstance(each, ir.Sleep) for each in loop.body.statements)
        inner = _changing(loop)
        if any(map(is_barrier, loop.body.statements)):  # which orders the block's own threads
            # With no write of its own outside the block, the loop can only be watching for another block's.
            watches = all(each.address.base in own for each in inside if is_users_write(each))
            yield from (
                each
                for each in loads
                if each.caching in ("cg", "cv")
                or (is_meant and is_idle)
                or (watches and each.address.offset not in inner)
            )
            continue
        for load in loads:
            # A search goes from place to place, and does not expect anything to change.
            is_search = load.address.offset in inner and load.caching == "volatile"
            if load.caching and (is_meant or is_idle or not is_search):
                yield load


def _changing(loop: ir.Loop) -> set[Value]:
    """Return the values that may differ from one trip to the next."""
    found = set(loop.carried)
    for each in walk.statements(loop.body):
        if isinstance(each, ir.Loop):
            found.update(each.carried)
        if not (isinstance(each, ir.Operation | ir.Query) and found.isdisjoint(walk.operands(each))):
            found.update(walk.results(each))
    return found


def _is_users_sleep(statement: ir.Statement) -> bool:
    """Those that `mark_waits` adds take no time."""
    return isinstance(statement, ir.Sleep) and statement.nanoseconds != ir.Constant(
        statement.nanoseconds.type, 0
    )


def _rewrites(body: ir.Block) -> Iterator[tuple[ir.Load, ir.Store]]:
    for block in walk.all_blocks(body):
        loads: dict[object, ir.Load] = {}
        for each in block.statements:
            if isinstance(each, ir.Load | ir.Store):
                address = each.address
                place = address.base, address.offset, address.displacement, walk.moved(each)[0].type
                if isinstance(each, ir.Load):
                    loads[place] = each
                elif place in loads:
                    yield loads.pop(place), each
            elif not isinstance(each, ir.Operation | ir.Query | ir.Check | ir.Instruction):
                loads.clear()


class _Guesses:
    """Finds the reads that only guess what an atomic operation on the same element then settles."""

    def __init__(self, body: ir.Block, statements: list[ir.Statement]) -> None:
        self.statements, self.merges = statements, walk.sources(body)
        self.definitions = {value: each for each in statements for value in walk.results(each)}
        self.operands = self.merges | {
            each.result: list(each.operands) for each in statements if isinstance(each, ir.Operation)
        }
        self.conditions = dict[ir.Atomic, list[Value]]()  # that decide whether each runs
        self._follow(body, [])
        self._same = cache(self._compare)

    def _follow(self, block: ir.Block, conditions: list[Value]) -> None:
        for statement in block.statements:
            if isinstance(statement, ir.Atomic):
                self.conditions[statement] = conditions
            elif isinstance(statement, ir.If):
                within = [*conditions, statement.condition]
                for result in statement.results:  # as in `a and b`
                    self.operands[result] = [*self.operands[result], statement.condition]
                self._follow(statement.then_block, within)
                self._follow(statement.else_block, within)
                if not all(isinstance(arm.end, ir.Yield) for arm in walk.blocks(statement)):
                    conditions = within
            elif isinstance(statement, ir.Loop | ir.Scope):
                self._follow(statement.body, conditions)

    def found(self, used: Container[Value]) -> Iterator[tuple[ir.Load, Role]]:
        for atomic, conditions in self.conditions.items():
            confirms = atomic.name == "cas" or (atomic.name in LOCKING and atomic.result in used)
            inputs = [*atomic.operands[:-1], *conditions] if confirms or atomic.name in _ONE_WAY else []
            for value in walk.closure(inputs, self.operands):
                load = self.definitions.get(value)
                if isinstance(load, ir.Load) and self._same_address(
                    load.address, atomic.address, frozenset()
                ):
                    if confirms:
                        yield load, Role.POLL
                    elif value not in self.stored:
                        yield load, Role.GUARD

    @cached_property
    def stored(self) -> set[Value]:
        """The values that are written to memory, and those that they are computed from."""
        stores = (each for each in self.statements if isinstance(each, ir.Store))
        return walk.closure((each.values[0] for each in stores), self.operands)

    def _same_address(self, read: ir.Address, settled: ir.Address, entered: frozenset[Value]) -> bool:
        return self._same(read.base, settled.base, 0, entered) and self._same(
            read.offset, settled.offset, read.displacement - settled.displacement, entered
        )

    def _compare(self, read: Value, settled: Value, gap: int, entered: frozenset[Value]) -> bool:
        """Say whether `read + gap` is computed just as `settled` is, or was on the trip before."""
        if read == settled and not gap:
            return True
        match self.definitions.get(read, read), self.definitions.get(settled, settled):
            case ir.Constant(value=first), ir.Constant(value=second):
                return first + gap == second
            case ir.Operation("add", (rest, ir.Constant(value=step))), _ if read.type.is_integer:
                return self._same(rest, settled, gap + int(step), entered)
            case _, ir.Operation("add", (rest, ir.Constant(value=step))) if read.type.is_integer:
                return self._same(read, rest, gap - int(step), entered)
            case ir.Operation("mul", (a, ir.Constant() as scale)), ir.Operation("mul", (b, other)) if gap:
                steps, misfit = divmod(gap, int(scale.value) or 1)
                return scale == other and not misfit and self._same(a, b, steps, entered)
            case ir.Operation() as first, ir.Operation() as second if first.name == second.name and not gap:
                pairs = zip(first.operands, second.operands, strict=True)
                return all(self._same(*pair, 0, entered) for pair in pairs)
            case ir.Load() as first, ir.Load() as second if not gap:
                return self._same_address(first.address, second.address, entered)
            case ir.Query() as first, ir.Query() as second if not gap:
                return (first.quantity, first.axis) == (second.quantity, second.axis)
        sources = () if settled in entered else self.merges.get(settled, ())
        return any(self._same(read, source, gap, entered | {settled}) for source in sources)
