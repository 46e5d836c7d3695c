"""A *geometry* says how the threads of a launch are laid onto lanes, and in what order the gangs run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._limits import LIMITS

WARP = 32
# A kernel whose lanes lie along z has `a[x, y, z]`, so its next row in memory is that of the next y.
AXES = (0, 1, 2), (1, 0, 2), (2, 1, 0)
_HALF_REGISTER = 8  # lanes, with AVX-512
# The queries that rise from lane to lane along the lane axis.
POSITIONS: tuple[ir.Quantity, ...] = ("thread", "global", "rank")


class Order(Enum):
    """The order in which gangs go through the threads."""

    ROWS = "each block in turn; a gang lies along one of its axes"
    FLAT = "each block in turn; a gang takes consecutive threads in CUDA's order, across rows"
    GRID = "along one axis of the whole grid; a gang may span blocks"
    GRID_ALIGNED = "as GRID, with blocks that are whole gangs long"
    GRID_SINGLE = "as GRID, with blocks that are one thread long"


class Geometry(NamedTuple):
    """A thread's *position* is its index in its block if the order goes `by_block`, and else in the grid."""

    order: Order
    axis: int  # along which the lanes lie
    lanes: int
    full_rows: bool  # whether the threads along that axis always make whole gangs
    band: int = 1  # how many rows of the grid are walked together, column by column, as suits a transpose
    edge_lanes: int = 0  # if the gangs outside a region's interior may be narrower, their width
    one_gang: bool = False  # whether a gang holds a whole block
    in_step: bool = False  # whether the kernel may count on a warp's threads running in step
    slides: bool = False  # whether a gang may start at any position, and not only at a multiple of its width
    walks_columns: bool = False  # whether the gangs of a row go down the columns of an array together
    has_interiors: bool = True  # False once a launch has shown that most of its threads miss them
    streamed: tuple[int, ...] = ()  # the numbers of the arrays whose stores may bypass the caches

    @property
    def by_block(self) -> bool:
        """Whether each block runs as a unit, on one core."""
        return self.order in (Order.ROWS, Order.FLAT)

    @property
    def position(self) -> ir.Quantity:
        """The query that gives a thread's position."""
        return "rank" if self.order is Order.FLAT else "thread" if self.by_block else "global"

    @property
    def team_axis(self) -> int | None:
        """The one axis along which the threads of a team differ, if there is just one."""
        return None if self.by_block or self.band > 1 else self.axis

    @property
    def axes(self) -> tuple[int, int, int]:
        """The lane axis, then the others from the inner to the outer."""
        return AXES[self.axis]

    def items(self, extents: Sequence[int]) -> int:
        """Count the gangs that cover a block or the grid. A column of gangs in a band counts as one."""
        if self.order is Order.FLAT:
            return -(-math.prod(extents) // self.lanes)
        along, inner, outer = (extents[axis] for axis in self.axes)
        return -(-along // self.lanes) * -(-inner // self.band) * outer


class Geometries(NamedTuple):
    """The facts about one kernel from which `choose` picks a geometry for each shape of launch."""

    uses_warps: bool
    by_block: bool  # whether its threads cooperate, or it is compiled for one shape of block
    relies_on_step: bool
    sees_blocks: set[int]  # the axes on which it asks about its block, and not only about the grid
    splits_positions: bool  # whether it takes the low bits of an index apart from the others
    best_axes: list[int]  # for the lanes, the best first
    bands: list[int]  # the `Geometry.band` for each lane axis
    walked_axes: set[int]  # the lane axes on which it has column walks
    widest: int  # the most lanes that a gang should have
    narrowest: int  # and the fewest
    outputs: dict[int, float]  # the arrays that may be streamed, and the bytes that a thread stores in each

    def choose(self, grid: Sequence[int], block: Sequence[int]) -> Geometry:
        threads = math.prod((*grid, *block))
        large = (number for number, size in self.outputs.items() if threads * size >= LIMITS.streamed_bytes)
        return self._laid_out(grid, block)._replace(streamed=tuple(large))

    def _laid_out(self, grid: Sequence[int], block: Sequence[int]) -> Geometry:
        threads = math.prod(block)
        if self.uses_warps or self.relies_on_step:
            lanes = (
                WARP if self.uses_warps else min(max(1 << (threads - 1).bit_length(), self.narrowest), WARP)
            )
            in_rows = block[0] % lanes == 0 or block[0] == threads
            return self._by_block(Order.ROWS if in_rows else Order.FLAT, 0, lanes, block)
        if self.by_block:
            axis = self._axis(block)
            if block[axis] < min(self.narrowest, 8) and block[axis] != threads:
                return self._by_block(Order.FLAT, 0, self.narrowest, block)
            return self._by_block(Order.ROWS, axis, self._lanes(block[axis]), block)
        extents = [blocks * size for blocks, size in zip(grid, block, strict=True)]
        axis, lanes, order = self._axis(extents), self.widest, Order.GRID
        while lanes > self.narrowest and extents[axis] < 2 * lanes <= math.prod(extents) // 4:
            lanes //= 2  # for many short rows
        if axis in self.sees_blocks and block[axis] % self.narrowest == 0:
            order, lanes = Order.GRID_ALIGNED, math.gcd(lanes, block[axis])
        elif axis in self.sees_blocks and block[axis] == 1:
            order = Order.GRID_SINGLE
        elif axis in self.sees_blocks and block[axis] > _HALF_REGISTER // 2:
            return self._in_odd_blocks(axis, block[axis])
        slides = order is not Order.GRID_ALIGNED and not self.splits_positions
        walks = self._walks_columns(axis, extents[axis])
        band = 1 if walks else self.bands[axis]
        return Geometry(
            order,
            axis,
            lanes,
            order is Order.GRID_ALIGNED,
            band,
            self.narrowest,
            slides=slides,
            walks_columns=walks,
        )

    def packs_rows(self, block: Sequence[int]) -> bool:
        """Say whether a gang should take several rows of a block. It must then know the block's shape."""
        has_short_rows = max(block) <= _HALF_REGISTER // 2 and math.prod(block) >= _HALF_REGISTER
        return has_short_rows and self._axis(block) in self.sees_blocks

    def _in_odd_blocks(self, axis: int, row: int) -> Geometry:
        """A gang that spanned two blocks would have to gather all that depends on the block's index."""
        lanes = min(max(1 << row.bit_length() - 1, _HALF_REGISTER), self.widest)
        edge_lanes, slides = min(self.narrowest, lanes), row % lanes != 0 and not self.splits_positions
        return Geometry(Order.ROWS, axis, lanes, row % lanes == 0, edge_lanes=edge_lanes, slides=slides)

    def _walks_columns(self, axis: int, extent: int) -> bool:
        """A band is better, unless rows of a round length crowd each other out of the cache."""
        row = LIMITS.walked_row
        return axis in self.walked_axes and (
            extent >= row if self.bands[axis] == 1 else extent % (2 * row) == 0
        )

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
        return next(axis for axis in self.best_axes if extents[axis] >= enough)

    def _lanes(self, extent: int) -> int:
        """Return the widest gang that wastes no more lanes than a narrower one."""
        lanes = self.widest
        while lanes > self.narrowest and -extent % lanes >= lanes // 2:
            lanes //= 2
        if lanes > _HALF_REGISTER and extent % lanes == lanes // 2:  # whole gangs need no masks
            lanes //= 2
        return lanes


def cooperates(function: ir.Function) -> bool:
    """Say whether the threads of a block work together or wait, so that one core must run them all."""
    return any(allocation.space == "shared" for allocation in function.allocations) or any(
        isinstance(each, ir.Barrier | ir.BlockCount | ir.Warp | ir.Sleep)
        for each in walk.statements(function.body)
    )
