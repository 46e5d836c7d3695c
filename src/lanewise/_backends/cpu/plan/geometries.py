"""Surveys a kernel for the facts from which `Geometries` chooses a geometry for each launch."""

from __future__ import annotations

from lanewise._analysis.in_step import relies_on_step
from lanewise._backends.cpu.abi.geometry import AXES, POSITIONS, WARP, Geometries, cooperates
from lanewise._backends.cpu.plan.columns import find_column_walks
from lanewise._backends.cpu.plan.lane_axis import AccessSteps
from lanewise._backends.cpu.plan.pressure import most_live_values
from lanewise._backends.cpu.plan.streaming import find_outputs
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._limits import LIMITS


def find_geometries(
    function: ir.Function, assumptions: Assumptions, target: Target, lanes: int | None
) -> Geometries:
    """`lanes` fixes the width of a gang, which is otherwise chosen to suit the kernel and the processor."""
    statements, steps = list(walk.statements(function.body)), AccessSteps(function)
    queries = [each for each in statements if isinstance(each, ir.Query)]
    axes = {each.axis for each in queries}
    widest, together = lanes or _widest_gang(function, statements, target), cooperates(function)
    return Geometries(
        uses_warps=any(isinstance(each, ir.Warp) for each in statements),
        by_block=together or bool(assumptions.block),
        relies_on_step=together and relies_on_step(function),
        sees_blocks={each.axis for each in queries if each.quantity in ("thread", "block", "lane")},
        splits_positions=_splits_positions(statements),
        best_axes=steps.best_axes,
        bands=[LIMITS.band_rows if steps.favours_bands(along, inner) else 1 for along, inner, _ in AXES],
        walked_axes={axis for axis in axes if not together and find_column_walks(function, axis)},
        widest=widest,
        narrowest=min(widest, target.register_bytes // 4),
        outputs=find_outputs(function, statements) if target.streams and assumptions.disjoint else {},
    )


def _splits_positions(statements: list[ir.Statement]) -> bool:
    """Say whether a kernel takes a position apart by its bits. Gangs should then start at round positions."""
    placed = {
        each.result
        for each in statements
        if isinstance(each, ir.Query) and each.quantity in (*POSITIONS, "lane")
    }
    for each in statements:
        if (
            isinstance(each, ir.Operation)
            and not placed.isdisjoint(each.operands)
            and each.result.type.is_integer
        ):
            if each.name in ("and", "or", "xor", "shr"):
                return True
            placed.add(each.result)
    return False


def _widest_gang(function: ir.Function, statements: list[ir.Statement], target: Target) -> int:
    """Return how many lanes a gang should have at most.

    Two registers to a value hide the latency of dependent operations. Kernels on bytes gain from four, and so
    do kernels with loops, unless so many values are held at once that they would not stay in registers.
    """
    floats = [value.type for each in statements for value in walk.results(each) if value.type.is_float]
    doubles = sum(type.bitwidth == 64 for type in floats) * 2 > len(floats)
    loops = any(isinstance(each, ir.Loop) for each in statements) and (
        len(statements) <= LIMITS.widest_gang_statements
        or most_live_values(function) <= LIMITS.widest_gang_values
    )
    moved = [walk.moved(each) for each in statements if isinstance(each, ir.Load | ir.Store)]
    is_small = not floats and all(
        each[0].type.itemsize * len(each) < 4 or each[0].type.itemsize == 1 for each in moved
    )
    lanes = min(target.register_bytes // (4 if doubles else 2) * (2 if loops or is_small else 1), WARP)
    has_bytes = any(each[0].type.itemsize == 1 for each in moved)
    return max(lanes, 8) if has_bytes and target.is_arm else lanes  # NEON's narrowest vector has eight
