"""How the threads of a launch are laid onto lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from lanewise._analysis.in_step import relies_on_step
from lanewise._backends.cpu.plan.lane_axis import Movement
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._limits import LIMITS

WARP = 32
# The queries that rise from lane to lane along the lane axis.
POSITIONS: tuple[ir.Quantity, ...] = ("thread", "global", "rank")


class Order(Enum):
    """The order in which gangs go through the threads."""

    ROWS = "each block in turn; a gang lies along one of its axes"
    FLAT = "each block in turn; a gang takes consecutive threads in CUDA's order, across rows"
    GRID = "along one axis of the whole grid; a gang may span blocks"
    GRID_ALIGNED = "as GRID, with blocks that are whole gangs long"
    GRID_SINGLE = "as GRID, with blocks that are one thread long"


@dataclass(frozen=True)
class Geometry:
    """A thread's *position* is its index in its block, or in the grid if the order goes by that."""

    order: Order
    axis: int  # along which the lanes lie
    lanes: int
    full_rows: bool  # whether the threads along that axis always make whole gangs
    band: int = 1  # rows of the grid that are walked together
    edge_lanes: int = 0  # if the gangs outside a region's interior may be narrower, their width
    one_gang: bool = False  # whether a gang holds a whole block
    in_step: bool = False  # whether the kernel may count on a warp's threads running in step

    @property
    def by_block(self) -> bool:
        return self.order in (Order.ROWS, Order.FLAT)

    @property
    def position(self) -> ir.Quantity:
        return "rank" if self.order is Order.FLAT else "thread" if self.by_block else "global"

    @property
    def axes(self) -> tuple[int, int, int]:
        """The lane axis, then the others from the inner to the outer."""
        inner, outer = (axis for axis in range(3) if axis != self.axis)
        return self.axis, inner, outer

    def items(self, extents: Sequence[int]) -> int:
        """Count the gangs that cover a block or the grid. A column of gangs in a band counts as one."""
        if self.order is Order.FLAT:
            return -(-math.prod(extents) // self.lanes)
        along, inner, outer = (extents[axis] for axis in self.axes)
        return -(-along // self.lanes) * -(-inner // self.band) * outer


class Geometries:
    """Chooses the geometry of one kernel for each shape of launch. `lanes` overrides the gang's width."""

    def __init__(self, function: ir.Function, target: Target, lanes: int | None) -> None:
        statements = list(walk.statements(function.body))
        self.uses_warps = any(isinstance(each, ir.Warp) for each in statements)
        self.cooperates = cooperates(function)
        self.relies_on_step = self.cooperates and relies_on_step(function)
        queries = [each for each in statements if isinstance(each, ir.Query)]
        self.sees_blocks = {each.axis for each in queries if each.quantity in ("thread", "block", "lane")}
        self.movement = Movement(function)
        self.widest = lanes or _widest_gang(statements, target)
        self.narrowest = min(self.widest, target.register_bytes // 4)

    def choose(self, grid: Sequence[int], block: Sequence[int]) -> Geometry:
        threads = math.prod(block)
        if self.uses_warps or self.relies_on_step:
            lanes = (
                WARP if self.uses_warps else min(max(1 << (threads - 1).bit_length(), self.narrowest), WARP)
            )
            in_rows = block[0] % lanes == 0 or block[0] == threads
            return self._by_block(Order.ROWS if in_rows else Order.FLAT, 0, lanes, block)
        if self.cooperates:
            axis = self._axis(block)
            if block[axis] < min(self.narrowest, 8) and block[axis] != threads:
                return self._by_block(Order.FLAT, 0, self.narrowest, block)
            return self._by_block(Order.ROWS, axis, self._lanes(block[axis]), block)
        extents = [blocks * size for blocks, size in zip(grid, block, strict=True)]
        axis, lanes, order = self._axis(extents), self.widest, Order.GRID
        if axis in self.sees_blocks and block[axis] % self.narrowest == 0:
            order, lanes = Order.GRID_ALIGNED, math.gcd(lanes, block[axis])
        elif axis in self.sees_blocks and block[axis] == 1:
            order = Order.GRID_SINGLE
        band = LIMITS.band_rows if self.movement.favours_bands(axis, int(axis == 0)) else 1
        return Geometry(order, axis, lanes, order is Order.GRID_ALIGNED, band, self.narrowest)

    def _by_block(self, order: Order, axis: int, lanes: int, block: Sequence[int]) -> Geometry:
        threads = math.prod(block)
        row = threads if order is Order.FLAT else block[axis]
        return Geometry(
            order,
            axis,
            lanes,
            row % lanes == 0,
            one_gang=row == threads <= lanes,
            in_step=self.relies_on_step,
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


def cooperates(function: ir.Function) -> bool:
    """Say whether the threads of a block work together or wait, so that one core must run them all."""
    return any(allocation.space == "shared" for allocation in function.allocations) or any(
        isinstance(each, ir.Barrier | ir.BlockCount | ir.Warp | ir.Sleep)
        for each in walk.statements(function.body)
    )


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
