"""The function that the pool calls with a range of items. It makes teams of them, and runs each in turn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise._backends.cpu.abi.geometry import Order
from lanewise._backends.cpu.abi.job import Job
from lanewise._backends.cpu.abi.pool import REFILL
from lanewise._backends.cpu.lower.launch import LaunchView, Team
from lanewise._backends.cpu.lower.scheduler import run_team
from lanewise._backends.cpu.lower.tallies import keep_tallies
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64, pointer, uint64


def lower_to_gangs(function: ir.Function, assumptions: Assumptions, plan: Plan) -> ir.Function:
    """Return the program of one core, whose parameters are those of `abi.job.ENTRY`."""
    launch, first, last = LaunchView(plan), Value(int64), Value(int64)
    each_team = _each_block if plan.geometry.by_block else _each_stretch

    def write() -> None:
        keep_tallies(launch, first, last)
        with each_team(launch, launch.code.term(first), launch.code.term(last)) as launch.team:
            run_team(launch)
        if plan.streamed:
            launch.code.do("fence", details=(True,))

    body = launch.code.body(write)
    body.statements[:0] = launch.code.subroutines
    parameters = launch.core_words, launch.job, launch.arena, first, last
    return ir.Function(function.name, parameters, (), (), body, function.span)


def _quotient(a: Term, b: Term) -> Term:
    """Divide counts, which needs none of the corrections for a sign."""
    if isinstance(b.value, Constant) and int(b.value.value).bit_count() == 1:
        return a >> int(b.value.value).bit_length() - 1
    return a.cast(uint64).apply("floordiv", b.cast(uint64)).cast(int64)


class _Odometer:
    """The indices of an item along three axes, of which the first two have these extents."""

    def __init__(self, launch: LaunchView, item: Term, extents: tuple[Term, Term]) -> None:
        self.code, self.extents = launch.code, extents
        rows = _quotient(item, extents[0])
        layers = _quotient(rows, extents[1])
        self.digits = [
            self.code.variable(int64, initial=each)
            for each in (item - rows * extents[0], rows - layers * extents[1], layers)
        ]

    def read(self) -> list[Term]:
        return [each.term() for each in self.digits]

    def advance(self, count: Term | int) -> None:
        """Go on by some items, but not past the end of the first axis."""
        for digit, extent in zip(self.digits, self.extents, strict=False):
            following = digit.term() + count
            is_over = following >= extent
            digit.set(is_over.choose(following.like(0), following))
            count = is_over.cast(int64)
        self.digits[2].set(self.digits[2].term() + count)


@contextmanager
def _each_block(launch: LaunchView, first: Term, last: Term) -> Iterator[Team]:
    """Loop over the items, each of which is a block and so a team."""
    code, zero = launch.code, launch.code.term(0)
    # Blocks go along the lane axis, as memory does. But one that waits may count on CUDA's order.
    is_free = launch.plan.has_fast_paths and not launch.plan.signals
    axes = launch.plan.geometry.axes if is_free else (0, 1, 2)
    odometer = _Odometer(launch, first, (launch.grid_size(axes[0]), launch.grid_size(axes[1])))
    extents = [launch.block_size(axis) for axis in range(3)]
    if launch.plan.geometry.order is Order.FLAT:
        extents = [extents[0] * extents[1] * extents[2], code.term(1), code.term(1)]
    with code.counting(first, last) as item:
        arena = launch.arena
        if "grid" in launch.plan.reasons:  # all the blocks are under way at once
            arena = code.advance(
                launch.setting(Job.ARENAS, pointer), item * code.term(launch.setting(Job.ARENA_BYTES))
            )
        indices = odometer.read()
        yield Team([zero] * 3, extents, [indices[axes.index(axis)] for axis in range(3)], arena)
        odometer.advance(1)


@contextmanager
def _each_stretch(launch: LaunchView, first: Term, last: Term) -> Iterator[Team]:
    """Loop over teams that are stretches of a row, or of a band of rows. None delays a poll for long."""
    code, plan, geometry = launch.code, launch.plan, launch.plan.geometry
    (along, inner, outer), lanes, band = geometry.axes, geometry.lanes, geometry.band
    extents = [launch.grid_size(axis) * launch.block_size(axis) for axis in range(3)]
    columns, rows = (
        _quotient(extents[axis] + (size - 1), code.term(size))
        for axis, size in ((along, lanes), (inner, band))
    )
    regions = plan.function.regions
    most = LIMITS.team_gangs if len(regions) > 1 else max(REFILL // (band * plan.work(regions[0])), 1)
    odometer, left = _Odometer(launch, first, (columns, rows)), code.variable(int64, initial=last - first)
    with code.forever() as done:
        column, row, layer = odometer.read()
        count, start = left.term().apply("min", columns - column).apply("min", most), column * lanes
        block = [code.term(0)] * 3
        if geometry.order is Order.GRID_ALIGNED:  # a team then stays within one block
            block[along] = _quotient(start, size := launch.block_size(along))
            count = count.apply("min", _quotient((block[along] + 1) * size - start, code.term(lanes)))
        corners = {
            along: (start, (start + count * lanes).apply("min", extents[along])),
            inner: (row * band, (row * band + band).apply("min", extents[inner])),
            outer: (layer, layer + 1),
        }
        yield Team(
            [corners[axis][0] for axis in range(3)],
            [corners[axis][1] for axis in range(3)],
            block,
            launch.arena,
        )
        odometer.advance(count)
        left.set(rest := left.term() - count)
        code.leave_if(rest <= 0, done)
