"""How the threads of a launch are laid onto lanes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from lanewise._backends.cpu.lane_axis import Movement
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._limits import LIMITS

WARP = 32


class Walk(Enum):
    """The order in which gangs go through the threads."""

    ROWS = "each block in turn; a gang lies along one of its axes"
    FLAT = "each block in turn; a gang takes consecutive threads in CUDA's order, across rows"
    GRID = "along one axis of the whole grid; a gang may span blocks"
    GRID_ALIGNED = "as GRID, with blocks that are whole gangs long"
    GRID_SINGLE = "as GRID, with blocks that are one thread long"


@dataclass(frozen=True)
class Geometry:
    walk: Walk
    axis: int
    lanes: int
    band: int = 1  # rows of the grid that are walked together

    @property
    def by_block(self) -> bool:
        return self.walk in (Walk.ROWS, Walk.FLAT)

    @property
    def axes(self) -> tuple[int, int, int]:
        """The lane axis, then the others from the inner to the outer."""
        inner, outer = (axis for axis in range(3) if axis != self.axis)
        return self.axis, inner, outer

    def gangs(self, extents: Sequence[int]) -> int:
        """Count the gangs that cover a block, or for a walk over the grid, all its threads."""
        if self.walk is Walk.FLAT:
            return -(-extents[0] * extents[1] * extents[2] // self.lanes)
        along, inner, outer = (extents[axis] for axis in self.axes)
        return -(-along // self.lanes) * -(-inner // self.band) * self.band * outer


def cooperates(function: ir.Function) -> bool:
    """Say whether the threads of a block work together, so that one core must run them all."""
    return any(allocation.space == "shared" for allocation in function.allocations) or any(
        isinstance(each, ir.Barrier | ir.BlockCount | ir.Warp) for each in walk.statements(function.body)
    )


class Planner:
    """Chooses the geometry of one kernel for each shape of launch."""

    def __init__(self, function: ir.Function, target: Target, lanes: int | None) -> None:
        statements = list(walk.statements(function.body))
        self.uses_warps = any(isinstance(each, ir.Warp) for each in statements)
        self.cooperates = cooperates(function)
        queries = [each for each in statements if isinstance(each, ir.Query)]
        self.sees_blocks = {each.axis for each in queries if each.quantity in ("thread", "block", "lane")}
        self.movement = Movement(function)
        self.narrowest = lanes or target.register_bytes // 4
        self.widest = lanes or _widest_gang(statements, target)

    def choose(self, grid: Sequence[int], block: Sequence[int]) -> Geometry:
        if self.uses_warps:
            in_rows = block[0] % WARP == 0 or block[1] == block[2] == 1
            return Geometry(Walk.ROWS if in_rows else Walk.FLAT, 0, WARP)
        if self.cooperates:
            axis = self._axis(block)
            if block[axis] < min(self.narrowest, 8) and block[axis] != block[0] * block[1] * block[2]:
                return Geometry(Walk.FLAT, 0, self.narrowest)
            return Geometry(Walk.ROWS, axis, self._lanes(block[axis]))
        extents = [blocks * threads for blocks, threads in zip(grid, block, strict=True)]
        axis, lanes = self._axis(extents), self.widest
        if axis in self.sees_blocks and block[axis] % self.narrowest == 0:
            lanes = self._lanes(block[axis])
        order = Walk.GRID
        if axis in self.sees_blocks and block[axis] % lanes == 0:
            order = Walk.GRID_ALIGNED
        elif axis in self.sees_blocks and block[axis] == 1:
            order = Walk.GRID_SINGLE
        return Geometry(
            order, axis, lanes, LIMITS.band_rows if self.movement.favours_bands(axis, int(axis == 0)) else 1
        )

    def _axis(self, extents: Sequence[int]) -> int:
        """Return the best axis among those that are long enough to fill much of a gang."""
        enough = min(max(extents), self.narrowest, 8)
        return next(axis for axis in self.movement.best_axes if extents[axis] >= enough)

    def _lanes(self, extent: int) -> int:
        """Return the widest gang that wastes no more lanes than a narrower one."""
        lanes = self.widest
        while lanes > self.narrowest and -extent % lanes >= lanes // 2:
            lanes //= 2
        return lanes


def _widest_gang(statements: list[ir.Statement], target: Target) -> int:
    """Two registers to a value hide the latency of dependent operations."""
    floats = [value.type for each in statements for value in walk.results(each) if value.type.is_float]
    doubles = sum(type.bitwidth == 64 for type in floats) * 2 > len(floats)
    if doubles or len(statements) > LIMITS.wide_gang_statements:
        return target.register_bytes // 4
    if "avx2" in target.enabled and any(map(_only_computes, statements)):
        return WARP  # without mask registers, each trip waits long for its mask
    return target.register_bytes // 2


def _only_computes(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Loop) and not any(
        isinstance(each, ir.Load | ir.Store | ir.Atomic) for each in walk.statements(statement.body)
    )
