"""Decides whether the last gang of a row may overlap the one before it.

A row is seldom a whole number of gangs long. If its last gang starts early, over threads that have already
run, then that gang is full too, and can run the interior with no mask.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from lanewise._analysis.aliases import Aliases
from lanewise._backends.cpu.prepare.speculation import has_guards
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions

# With "repeats", the threads that run twice store the same again. With "discards", their stores are masked.
Overlap: TypeAlias = Literal["repeats", "discards"]
# What a thread must not do twice.
_ONCE = (ir.Atomic, ir.Print, ir.Call, ir.Fence, ir.Warp, ir.Instruction)


def find_overlap(function: ir.Function, assumptions: Assumptions) -> Overlap | None:
    """Return how the threads that run twice are kept harmless, or None if they cannot be."""
    subroutines, (region,) = walk.subroutines(function.body), function.regions
    if not region.interior:
        return None
    body = subroutines[region.interior].body
    # A gang that fails a guard runs the region as it was written, which may do more than the interior.
    if is_idempotent(function, assumptions, subroutines[region.body].body if has_guards(body) else body):
        return "repeats"
    statements = list(walk.statements(body))
    if any(isinstance(each, _ONCE) for each in statements):
        return None
    loads = [each for each in statements if isinstance(each, ir.Load)]
    # A launch with one row has one such gang, which is not worth a test at every store.
    has_rows = len({each.axis for each in statements if isinstance(each, ir.Query)}) > 1
    return "discards" if has_rows and not _is_steered_by_memory(body, loads) else None


def is_idempotent(function: ir.Function, assumptions: Assumptions, body: ir.Block) -> bool:
    """Say whether running a body again, in whole or in part, would change nothing."""
    statements = list(walk.statements(body))
    own = {each.pointer for each in function.allocations if each.space == "local"}
    read, written = (
        {each.address.base for each in statements if isinstance(each, kind)} for kind in (ir.Load, ir.Store)
    )
    if any(isinstance(each, _ONCE) for each in statements) or any(
        isinstance(base, ir.Constant) for base in written
    ):
        return False  # a constant base may be anywhere
    aliases = Aliases(function, assumptions)
    return not any(aliases.may_share(a, b) for a in read for b in written - own)


def _is_steered_by_memory(body: ir.Block, loads: list[ir.Load]) -> bool:
    """Say whether what a thread reads could lead it out of an array, into an error or round a loop."""
    statements = list(walk.statements(body))
    branches = [each for each in statements if isinstance(each, ir.If)]
    needs = walk.inputs(body)
    for each in branches:
        for result in each.results:
            needs[result].append(each.condition)
    steering = [each.address.offset for each in statements if isinstance(each, ir.Load | ir.Store)]
    steering += [each.condition for each in statements if isinstance(each, ir.Check)]
    steering += [each.condition for each in branches if not all(map(_is_plain, walk.blocks(each)))]
    return not walk.closure(steering, needs).isdisjoint(value for each in loads for value in each.results)


def _is_plain(arm: ir.Block) -> bool:
    """Say whether a thread that has taken an arm by mistake would only compute and store."""
    return isinstance(arm.end, ir.Yield) and all(
        isinstance(each, ir.Operation | ir.Query | ir.Store) for each in arm.statements
    )
