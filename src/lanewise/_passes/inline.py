"""Replace calls by the bodies of their subroutines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container
from dataclasses import replace
from functools import cache

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.respan import CallCopier
from lanewise._limits import LIMITS
from lanewise._types.scalars import pointer
from lanewise.errors import TypingError

MOST_INLINED = 500_000  # statements; more would take minutes to compile
_MOST_COPIED_BYTES = 256 * 1024  # of local arrays; past this, the calls of a subroutine share its arrays


def inline_calls(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Inline every call."""
    return _inlined(function, walk.subroutines(function.body))


def inline_small_calls(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Keep only the subroutines whose copies would add much code."""
    callees = walk.subroutines(function.body)
    calls = Counter(each.callee for each in walk.statements(function.body) if isinstance(each, ir.Call))

    @cache
    def size(label: ir.Label) -> int:
        inside = walk.statements(callees[label].body)
        return sum(
            size(each.callee) if isinstance(each, ir.Call) and is_small(each.callee) else 1 for each in inside
        )

    def is_small(label: ir.Label) -> bool:
        return (
            size(label) < LIMITS.subroutine_statements
            or size(label) * (calls[label] - 1) < LIMITS.inlined_statements
        )

    return _inlined(function, set(filter(is_small, callees)))


def inline_cooperating_calls(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Keep only the subroutines in which a thread has no dealings with others."""
    callees = walk.subroutines(function.body)
    used = walk.used_values(function.body) if callees else ()

    @cache
    def cooperates(label: ir.Label) -> bool:
        inside = walk.statements(callees[label].body)
        return any(
            cooperates(each.callee) if isinstance(each, ir.Call) else _cooperates(each, used)
            for each in inside
        )

    return _inlined(function, set(filter(cooperates, callees)))


def _cooperates(statement: ir.Statement, used: Container[ir.Value]) -> bool:
    """Say whether a statement may suspend its thread, or make a loop around it a wait."""
    if isinstance(statement, ir.Load):
        return statement.caching is not None
    if isinstance(statement, ir.Atomic):
        return statement.result in used
    return isinstance(statement, ir.Barrier | ir.BlockCount | ir.Warp | ir.Fence | ir.Sleep)


def _inlined(function: ir.Function, chosen: Collection[ir.Label]) -> ir.Function:
    if not chosen:
        return function
    require_size(function, chosen, MOST_INLINED)
    return _Inliner(function, chosen).run()


def inline_single_calls(function: ir.Function) -> ir.Function:
    """Inline each subroutine that has one call, which makes the kernel no larger."""
    callees = [each.callee for each in walk.statements(function.body) if isinstance(each, ir.Call)]
    return _inlined(function, {label for label, count in Counter(callees).items() if count == 1})


def require_size(function: ir.Function, chosen: Collection[ir.Label], limit: int) -> None:
    """Refuse a kernel that would have more than `limit` statements if these subroutines were inlined."""
    callees = walk.subroutines(function.body)

    @cache
    def body_size(label: ir.Label) -> int:
        return sum(map(size, walk.statements(callees[label].body)))

    def size(statement: ir.Statement) -> int:
        return (
            body_size(statement.callee)
            if isinstance(statement, ir.Call) and statement.callee in chosen
            else 1
        )

    total = sum(body_size(label) for label in callees if label not in chosen)
    for statement in walk.statements(ir.Block(function.body.statements[len(callees) :])):
        if (total := total + size(statement)) > limit:
            raise TypingError(
                f"with its calls inlined, this kernel has more than {limit:,} operations",
                span=statement.span,
                hint="split it into smaller kernels, or use loops in place of repeated calls",
            )


class _Inliner(CallCopier):
    """If no subroutine stays, each call gets its own local arrays, which the checker can tell apart."""

    def __init__(self, function: ir.Function, chosen: Collection[ir.Label]) -> None:
        super().__init__(function)
        callees = walk.subroutines(function.body)
        self.chosen = {label: each for label, each in callees.items() if label in chosen}
        self.spare_bytes = _MOST_COPIED_BYTES if len(self.chosen) == len(callees) else 0
        owned = {array for each in self.chosen.values() for array in each.local_arrays}
        self.local_arrays = {each.pointer: each for each in function.allocations if each.pointer in owned}
        self.taken: set[ir.Value] = set()  # the arrays that some call has used

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Subroutine) and old.label in self.chosen:
            return None
        if isinstance(old, ir.Call) and (callee := self.chosen.get(old.callee)):
            for array in callee.local_arrays:
                self.values.pop(array, None)
            return self.carry_on(self.inline_call(old, callee, self.mapped(old.arguments)), old.results)
        return super().statement(old)

    def value(self, old: ir.Value) -> ir.Value:
        if isinstance(old, ir.Constant):
            return old  # without hashing it, which is slow
        if old in self.local_arrays and old not in self.values:
            self.values[old] = self._own_copy(self.local_arrays[old])
        return self.values.get(old, old)

    def _own_copy(self, array: ir.Allocation) -> ir.Value:
        if array.pointer not in self.taken or (array.size or 0) >= self.spare_bytes:
            self.taken.add(array.pointer)
            return array.pointer
        self.spare_bytes -= array.size or 0
        self.allocations.append(replace(array, pointer=ir.Value(pointer)))
        return self.allocations[-1].pointer
