"""Finds the *column walks*: loops in which neighbouring threads go down neighbouring columns of an array."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise._analysis.loops import Counter, counter_of, has_one_exit
from lanewise._analysis.uniformity import Dependence
from lanewise._backends.cpu.abi.geometry import POSITIONS
from lanewise._backends.cpu.plan.lane_axis import NEAR, AccessSteps
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64

_LEAP = 256  # bytes, or elements of a flat array
_STATEMENTS_PER_ACCESS = 32  # a trip with more has time to prefetch


def find_column_walks(function: ir.Function, axis: int) -> dict[ir.Loop, Counter]:
    """Return the walks that lie in no other loop, if all a team's threads can be brought to each together."""
    spine = list(_spine(function.body))
    loops = {
        each: counter
        for each in spine
        if isinstance(each, ir.Loop) and (counter := counter_of(each)) and _is_long(counter)
        if _is_plain(each) and keeps_results(each, counter)
    }
    if not loops or not _can_be_cut(function, spine):
        return {}
    team, steps = thread_dependence(function), AccessSteps(function).along(axis)
    walks = {
        loop: counter
        for loop, counter in loops.items()
        if not (team[counter.start] or team[counter.stop])
        if _waits_for_rows(loop, counter, steps)
    }
    return {} if not walks or _loses_shapes(function, spine, walks) else walks


def thread_dependence(function: ir.Function, axis: int | None = None) -> Dependence:
    """Find the values that may differ within any team. One may span blocks, so their indices count."""
    return Dependence(function, (*POSITIONS, "block", "lane", "gang_lane"), axis=axis)


def _is_plain(loop: ir.Loop) -> bool:
    """Say whether a loop is short and innermost, accesses memory, and ends only when its counter does."""
    inside = list(walk.statements(loop.body))
    return (
        len(inside) <= LIMITS.team_loop_statements
        and has_one_exit(loop)
        and any(isinstance(each, ir.Load | ir.Store) for each in inside)
        and not any(isinstance(each, ir.Loop) for each in inside)
    )


def keeps_results(loop: ir.Loop, counter: Counter) -> bool:
    """Say whether the loop's results are carried values, other than the counter."""
    return all(
        value in loop.carried and value is not counter.value
        for value in walk.operands(counter.test.else_block.end)
    )


def _spine(block: ir.Block) -> Iterator[ir.Statement]:
    """Yield the statements that have only branches around them."""
    for each in block.statements:
        yield each
        for arm in walk.blocks(each) if isinstance(each, ir.If) else ():
            yield from _spine(arm)


def _is_long(counter: Counter) -> bool:
    """Say whether a loop counts by ones, and may make enough trips."""
    start, stop = counter.start, counter.stop
    if counter.step != Constant(int64, 1 if counter.rises else -1):
        return False
    if isinstance(start, Constant) and isinstance(stop, Constant):
        return abs(int(stop.value) - int(start.value)) > 4 * LIMITS.walked_trips
    return True


def _can_be_cut(function: ir.Function, spine: list[ir.Statement]) -> bool:
    """Say whether a kernel is short, keeps nothing in local memory, and ends only from its spine."""
    others = (block for each in spine if not isinstance(each, ir.If) for block in walk.blocks(each))
    return (
        len(spine) <= LIMITS.team_loop_statements
        and not any(each.space == "local" for each in function.allocations)
        and not any(isinstance(each, ir.Print) for each in walk.statements(function.body))
        and not any(map(may_exit, others))
    )


def may_exit(block: ir.Block) -> bool:
    return any(isinstance(each.end, ir.Exit) and not walk.has_raised(each) for each in walk.all_blocks(block))


def _waits_for_rows(loop: ir.Loop, counter: Counter, steps: dict[Value, int]) -> bool:
    """Say whether a loop spends its time on reaching the next row, and not on gathers or arithmetic."""
    inside = list(walk.statements(loop.body))
    accesses = (each for each in inside if isinstance(each, ir.Load | ir.Store | ir.Atomic))
    if any(steps.get(each.address.offset, 0) > NEAR for each in accesses):
        return False
    leaps = sum(steps.get(each, 0) > 0 for each in _leaping_offsets(loop, counter))
    return len(inside) <= leaps * _STATEMENTS_PER_ACCESS


def _leaping_offsets(loop: ir.Loop, counter: Counter) -> Iterator[Value]:
    """Yield the offsets that move far on each trip."""
    moving, leaping = {counter.value}, set[Value]()
    for each in walk.statements(loop.body):
        if isinstance(each, ir.Load | ir.Store) and each.address.offset in leaping:
            yield each.address.offset
        elif isinstance(each, ir.Operation) and not moving.isdisjoint(each.operands):
            moving.add(each.result)
            factor = each.operands[-1]
            is_small = isinstance(factor, Constant) and abs(factor.value) < _LEAP
            if (each.name == "mul" and not is_small) or not leaping.isdisjoint(each.operands):
                leaping.add(each.result)


def _loses_shapes(function: ir.Function, spine: list[ir.Statement], walks: dict[ir.Loop, Counter]) -> bool:
    """Say whether a walk's bounds or addresses need a value that would vary once it came out of a guard."""
    guarded = [each for each in spine if not isinstance(each, ir.Operation | ir.Query)]
    varying = {value for each in guarded for value in walk.results(each)}
    needs, steering = walk.inputs(function.body), list[Value]()
    for loop, counter in walks.items():
        varying |= set(loop.carried) - {counter.value}
        accesses = (each for each in walk.statements(loop.body) if isinstance(each, ir.Load | ir.Store))
        steering += [counter.start, counter.stop, *(each.address.offset for each in accesses)]
    return not varying.isdisjoint(walk.closure(steering, needs))
