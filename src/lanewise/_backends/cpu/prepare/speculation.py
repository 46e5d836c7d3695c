"""Lets an interior assume that integers read from memory are small, and that indices are not negative.

They can then be computed in 32 bits, and need no wrapping round. A *guard* tests each assumption. If one
fails, the gang starts again in the region as it was written. So guards stand only where the gang has had no
effect yet, or where running it again does no harm.
"""

from __future__ import annotations

from collections.abc import Iterable

from lanewise._backends.cpu.abi.geometry import POSITIONS
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE, Builder
from lanewise._ir.nodes import Value
from lanewise._limits import LIMITS
from lanewise._passes.simplify import Simplifier
from lanewise._types.scalars import int32, int64

_SMALL = 2**28
_HALF = 2**30 - 2**20  # two such terms and a small one add up in 32 bits
_ORDERS = frozenset({"lt", "le", "min", "max"})
_NO_TEXT = ir.Text(("",))
_PURE = (ir.Operation, ir.Query, ir.Load, ir.Reload, ir.Check, ir.If, ir.Loop, ir.Scope)
_CARRIES_INDICES = frozenset({"add", "sub", "min", "max", "select", "wrap_index"})


class GuardFailed(Exception):
    """Marks a `Check` as a guard, whose failure restarts the gang as an edge. It is never raised."""


class RangeHint(Exception):
    """Marks a `Check` that is sure to pass. It informs the analysis of ranges, and no code is made for it."""


def hint_range(build: Builder, value: Value, low: int, high: int) -> None:
    """Tell the analysis of ranges that `low <= value <= high`."""
    holds = build.op("and", build.op("le", low, value), build.op("le", value, high))
    build.emit(ir.Check(holds, RangeHint, _NO_TEXT, build.span))


def has_guards(body: ir.Block) -> bool:
    return any(isinstance(each, ir.Check) and each.error is GuardFailed for each in walk.statements(body))


def speculate(interior: ir.Function, can_rerun: bool, is_narrow: bool) -> ir.Block:
    """Return the body of an interior, with guards wherever they allow faster code.

    `can_rerun` says that running a thread twice does no harm. `is_narrow` says that all the arrays are short,
    so that an index which is not small is out of range anyway.
    """
    statements = list(walk.statements(interior.body))
    operations = {each.result: each for each in statements if isinstance(each, ir.Operation)}
    data = [value for each in statements if isinstance(each, ir.Load) for value in each.results]
    data += [
        value
        for value, each in operations.items()
        if each.operands[0].type.is_float and value.type.is_integer
    ]
    data = [value for value in data if value.type.is_integer]
    positions = [
        each.result for each in statements if isinstance(each, ir.Query) and each.quantity in POSITIONS
    ]
    sources = walk.sources(interior.body)
    users = walk.inverted(sources | {value: list(each.operands) for value, each in operations.items()})
    moving = walk.closure([*data, *positions], users)
    allowed = set(statements if can_rerun else _before_effects(interior.body))
    checks = {
        each: test
        for each in statements
        if isinstance(each, ir.Check) and each.bounds and (test := operations.get(each.condition))
        if test.name == "in_range" and test.operands[0] in moving
    }
    needs = sources | {
        value: list(each.operands) for value, each in operations.items() if _carries_index(each)
    }
    indices = walk.closure((test.operands[0] for test in checks.values()), needs) if is_narrow else set()
    limits = {value: _SMALL for value in data if value.type is int64 and value in indices}
    limits |= dict.fromkeys(_compared_terms(operations, sources).intersection(data), _HALF)
    return (
        _Speculator(interior, allowed, limits, checks, operations).run().body
        if checks or limits
        else interior.body
    )


def _compared_terms(operations: dict[Value, ir.Operation], sources: dict[Value, list[Value]]) -> set[Value]:
    """Return the int32 terms of sums that are compared. Unless they are small, such a sum needs 64 bits."""
    wide = {value: each for value, each in operations.items() if each.operands[-1].type is int64}
    needs = {value: among for value, among in sources.items() if value.type is int32}
    needs |= {value: list(each.operands) for value, each in wide.items() if each.name in _CARRIES_INDICES}
    compared = walk.closure(
        (value for each in wide.values() if each.name in _ORDERS for value in each.operands), needs
    )
    sums = (each for value, each in wide.items() if value in compared and each.name in ("add", "sub"))
    terms = [value for each in sums if sources.keys().isdisjoint(each.operands) for value in each.operands]
    needs |= {
        value: list(each.operands)
        for value, each in operations.items()
        if each.name == "cast" and value.type is int64
    }
    return {value for value in walk.closure(terms, needs) if value.type is int32}


def _carries_index(operation: ir.Operation) -> bool:
    return operation.name in _CARRIES_INDICES or (operation.name == "mul" and operation.result.type is int64)


def _before_effects(body: ir.Block) -> list[ir.Statement]:
    """Return the statements that run before the first that could have an effect."""
    found: list[ir.Statement] = []
    for statement in body.statements:
        inside = list(walk.statements(ir.Block([statement])))
        if not all(isinstance(each, _PURE) for each in inside):
            break
        found += inside
    return found


class _Speculator(Simplifier):
    """Adds guards at the `allowed` statements: for the size of each value in `limits`, and for indices."""

    def __init__(
        self,
        function: ir.Function,
        allowed: set[ir.Statement],
        limits: dict[Value, int],
        checks: dict[ir.Check, ir.Operation],
        operations: dict[Value, ir.Operation],
    ) -> None:
        super().__init__(function)
        self.allowed, self.limits = allowed, limits
        self.wraps = {operations.get(test.operands[0]) for check, test in checks.items() if check in allowed}

    def operation(self, old: ir.Operation) -> Value:
        if (
            old.name == "cast"
            and old.result.type is int64
            and old.result in self.limits
            and old in self.allowed
        ):
            # A float that is too large for 32 bits saturates, and so fails its guard.
            return self.cast(self.cast(self.value(old.operands[0]), int32), int64)
        if old.name == "wrap_index" and old in self.wraps:
            holds = self.op("in_range", *self.mapped(old.operands))
            self.emit(ir.Check(holds, GuardFailed, _NO_TEXT, old.span))
            self.known[holds] = TRUE  # so the bounds check goes
            return self.value(old.operands[0])
        return super().operation(old)

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        end = super().statement(old)
        if isinstance(old, ir.Operation | ir.Load) and old in self.allowed:
            for value in filter(self.limits.__contains__, walk.results(old)):
                self._guard(self.value(value), self.limits[value])
        return end

    def _guard(self, value: Value, limit: int) -> None:
        (narrow,) = self.made_by("cast", value) or (value,)
        narrow = narrow if narrow.type is int32 else value
        holds = self.op("in_range", self.op("add", narrow, limit), 2 * limit)
        self.emit(ir.Check(holds, GuardFailed, _NO_TEXT, self.span))
        hint_range(self, value, -limit, limit)


def checks_first(block: ir.Block) -> ir.Block:
    """Move each load down past the checks that do not need it, so that neighbouring loads can merge."""
    statements: list[ir.Statement] = []
    waiting: dict[Value, ir.Statement] = {}

    def release(values: Iterable[Value]) -> None:
        needed = walk.closure(values, {value: walk.operands(each) for value, each in waiting.items()})
        released = dict.fromkeys(each for value, each in waiting.items() if value in needed)
        statements.extend(released)
        for value in (value for each in released for value in walk.results(each)):
            del waiting[value]

    for old in block.statements:
        if isinstance(old, ir.Operation | ir.Query) or (isinstance(old, ir.Load) and not old.caching):
            if len(waiting) >= LIMITS.tracked_accesses:
                release(list(waiting))
            waiting |= dict.fromkeys(walk.results(old), old)
        else:
            release(walk.operands(old) if isinstance(old, ir.Check) else list(waiting))
            statements.append(walk.with_blocks(old, [checks_first(each) for each in walk.blocks(old)]))
    release(list(waiting))
    return ir.Block(statements, block.end)
