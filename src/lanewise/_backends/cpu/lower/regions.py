"""Writes the loops that run one region for all the gangs of a team.

They go row by row. Within a row's active range, the gangs for which the interior's bounds hold run that copy
in a tight loop. The others call the *edge* function, which has the region as it was written.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from lanewise._backends.cpu.abi.job import Core, Job
from lanewise._backends.cpu.lower.code import USUALLY, Routine
from lanewise._backends.cpu.lower.gang import Gang, GangContext, Lanes
from lanewise._backends.cpu.lower.launch import OWN, LaunchView
from lanewise._backends.cpu.lower.statements import lower_body
from lanewise._backends.cpu.lower.suspensions import read_lanes, resumable_state, slot_place, write_lanes
from lanewise._backends.cpu.plan.plan import STATES
from lanewise._backends.cpu.prepare.speculation import has_guards
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import int32, int64, pointer

_Edge: TypeAlias = Callable[[Term, Term], None]  # runs a stretch of the row as the region was written


def gangs_in_row(launch: LaunchView) -> Term:
    axis, lanes = launch.plan.geometry.axis, launch.plan.geometry.lanes
    return (launch.team.stop[axis] - launch.team.first[axis] + (lanes - 1)) >> lanes.bit_length() - 1


def gangs_in_team(launch: LaunchView) -> Term:
    inner, outer = (
        launch.team.stop[axis] - launch.team.first[axis] for axis in launch.plan.geometry.axes[1:]
    )
    return gangs_in_row(launch) * inner * outer


def first_frame(launch: LaunchView) -> Value:
    return launch.code.advance(launch.team.arena, launch.setting(Job.FRAMES))


class _Row(NamedTuple):
    """A row of gangs, or a band of rows."""

    inner: Term
    outer: Term
    frames: Value  # that of its first gang


class RegionRun:
    """The loops for one region, which `lower` writes."""

    def __init__(self, launch: LaunchView, region: ir.Region) -> None:
        self.launch, self.code, self.plan, self.region = launch, launch.code, launch.plan, region
        self.geometry, self.team = launch.plan.geometry, launch.team
        self.lanes = Lanes(launch, self.geometry.lanes)
        self.has_states = not self.plan.function.in_lockstep
        # Early gangs spill to the team's slots while later ones still need what was there.
        reloads = (
            each
            for each in walk.statements(self.plan.subroutines[region.body].body)
            if isinstance(each, ir.Reload)
        )
        slots = dict.fromkeys(each.slot for each in reloads if each.slot.owner == "team")
        self.team_slots = {
            each: self.code.read(slot_place(self.lanes, self.team.arena, each), each.type, OWN)
            for each in slots
        }

    def lower(self) -> None:
        self.launch.spend(gangs_in_team(self.launch) * self.plan.work(self.region))
        edge = self._edge_routine() if self.region.interior else None
        if edge:
            self._count_edges(gangs_in_team(self.launch) * -self.geometry.lanes)
        with self._each_row() as row:
            first, stop = self._active_range(row)
            with self.code.when(first < stop):
                if edge:
                    self._row(row, first, stop, edge)
                else:
                    self._general(row, first, stop, is_usual=True)

    def _active_range(self, row: _Row) -> tuple[Term, Term]:
        """Return the stretch of a row that has anything to do."""
        first = self.team.first[self.geometry.axis]
        stop = self.team.stop[self.geometry.axis]
        lanes = self.lanes.lanes
        if not self.region.active_range or self._is_one_gang(first, stop):
            return first, stop
        low, high = map(
            self.code.term, self._run(self.region.active_range, self._context(row, first, False), TRUE)
        )
        if len(self.plan.function.regions) > 1:  # the first gang must run, to suspend the team
            return first, ((high.apply("max", first + 1) + (lanes - 1)) & -lanes).apply("min", stop)
        if not self._slides:
            low, high = low & -lanes, (high + (lanes - 1)) & -lanes
        return low.apply("max", first), high.apply("min", stop)

    def _is_one_gang(self, first: Term, stop: Term) -> bool:
        return isinstance(length := (stop - first).value, Constant) and length.value <= self.lanes.lanes

    @property
    def _slides(self) -> bool:
        return self.geometry.slides and len(self.plan.function.regions) == 1

    @contextmanager
    def _each_row(self) -> Iterator[_Row]:
        code, team, (_, inner, outer) = self.code, self.team, self.geometry.axes
        frames = code.variable(pointer, initial=first_frame(self.launch))
        row_bytes = gangs_in_row(self.launch) * self._frame_step
        if not self.geometry.by_block:
            yield _Row(team.first[inner], team.first[outer], frames.get())
            return
        with (
            code.counting(team.first[outer], team.stop[outer]) as z,
            code.counting(team.first[inner], team.stop[inner]) as y,
        ):
            yield _Row(y, z, start := frames.get())
            frames.set(code.advance(start, row_bytes))

    @property
    def _frame_step(self) -> int:
        return self.plan.arena.frame_bytes * self.plan.arena.frame_per_gang

    def _context(self, row: _Row, along: Term, is_usual: bool) -> GangContext:
        position = [
            term
            for _, term in sorted(
                zip(self.geometry.axes, (along, row.inner, row.outer), strict=True), key=lambda pair: pair[0]
            )
        ]
        number = (along - self.team.first[self.geometry.axis]) >> self.geometry.lanes.bit_length() - 1
        frame = self.code.advance(row.frames, number * self._frame_step) if self._frame_step else row.frames
        return GangContext(position, frame, is_usual, self.team_slots)

    @contextmanager
    def _each_gang(
        self, row: _Row, first: Term, stop: Term, lanes: int, is_usual: bool
    ) -> Iterator[GangContext]:
        """Loop over the gangs of a stretch. In a band of rows, finish each column before the next."""
        code, (_, inner, _) = self.code, self.geometry.axes
        with code.counting(first, stop, lanes) as along:
            if self.geometry.band == 1:
                yield self._context(row, along, is_usual)
                return
            with code.counting(row.inner, self.team.stop[inner]) as across:
                yield self._context(row._replace(inner=across), along, is_usual)

    def _edge_routine(self) -> Routine:
        code = self.code
        first, stop, inner, outer = (Value(int64) for _ in range(4))
        row = _Row(code.term(inner), code.term(outer), Value(pointer))
        name = self.plan.subroutines[self.region.body].name
        parameters = (first, stop, inner, outer, row.frames)

        def run() -> None:
            self._count_edges((code.term(stop) - code.term(first)) * (2 * self.geometry.band))
            self._general(row, code.term(first), code.term(stop), False)

        return code.function(f"{name} edge", parameters, run)

    def _count_edges(self, change: Term) -> None:
        word = self.launch.word(self.launch.core_words, Core.EDGES)
        word.set(word.get() + change)

    def _row(self, row: _Row, first: Term, stop: Term, edge: Routine) -> None:
        """Run a row, switching between the interior and the edge function as the bounds say.

        The bounds may depend on where they are asked from, as with `i // width`, so they are asked again
        after each stretch. Each time that they fail, the edge function gets a stretch twice as long. The
        first is as short as it can be, since a gang that reached into the next row would have to gather.
        """
        code, lanes = self.code, self.geometry.lanes

        def on_edge(start: Term, end: Term) -> None:
            code.call(edge, start.value, end.value, row.inner.value, row.outer.value, row.frames)

        if self._is_one_gang(first, stop):
            low, high, *given = self._bounds(row, first, stop)
            fits = (low <= first) & (first + lanes <= high.apply("min", stop))
            code.either(
                fits,
                lambda: self._interior(row, first, stop, given, on_edge),
                lambda: on_edge(first, stop),
                USUALLY,
            )
            return
        # Unless the bounds depend on the start, all the rest of the row is an edge once they have ended.
        bounds = self.plan.subroutines[self.region.bounds].body.statements if self.region.bounds else ()
        depend_on_start = any(
            isinstance(each, ir.Query) and (each.quantity, each.axis) == ("first", self.geometry.axis)
            for each in bounds
        )
        shortest = 1 if self._slides else lanes
        cursor, edge_length = code.variable(int64, initial=first), code.variable(int64, initial=shortest)
        with code.forever() as done:
            start = cursor.term()
            low, high, *given = self._bounds(row, start, stop)
            high = high.apply("max", start).apply("min", stop)
            end = high if self.plan.overlap else start + ((high - start) & -lanes)

            def inside() -> None:
                (self._overlapping if self.plan.overlap else self._interior)(row, start, end, given, on_edge)
                cursor.set(end)
                edge_length.set(shortest)

            def outside() -> None:
                ahead, leftover = low.apply("min", stop) - start, high - start if self._slides else 0
                distance = (start < low).choose(
                    ahead if self._slides else (ahead + (lanes - 1)) & -lanes,
                    edge_length.term().apply("max", leftover) if depend_on_start else stop - start,
                )
                cursor.set(until := (start + distance).apply("min", stop))
                edge_length.set((start < low).choose(edge_length.term(), edge_length.term() * 2))
                on_edge(start, until)

            fits = (low <= start) & (start < end)
            if self.plan.overlap:
                fits &= low.apply("max", 0) + lanes <= high
            code.either(fits, inside, outside, odds=2)
            code.leave_if(cursor.term() >= stop, done)

    def _bounds(self, row: _Row, start: Term, stop: Term) -> list[Term]:
        """Return the first and the end position of the interior, and then the interior's arguments."""
        if not self.region.bounds:
            return [self.code.term(0), stop]
        return list(
            map(self.code.term, self._run(self.region.bounds, self._context(row, start, False), TRUE))
        )

    def _overlapping(self, row: _Row, first: Term, stop: Term, given: Sequence[Term], on_edge: _Edge) -> None:
        """Run the whole gangs of a stretch, and then one more that overlaps them and ends at `stop`."""
        code, lanes, cursor = self.code, self.lanes.lanes, self.code.variable(int64, initial=first)
        with code.forever() as done:
            start = (fresh := cursor.term()).apply("min", stop - lanes)
            end, stale = start + ((stop - start) & -lanes), fresh - start
            self._interior(
                row, start, end, given, on_edge, stale if self.plan.overlap == "discards" else None
            )
            cursor.set(end)
            code.leave_if(end >= stop, done)

    def _interior(
        self,
        row: _Row,
        first: Term,
        stop: Term,
        given: Sequence[Term],
        on_edge: _Edge,
        stale: Term | None = None,
    ) -> None:
        """Run full gangs in the interior. One that fails a guard, or lacks some threads, runs as an edge."""
        code, lanes, label = self.code, self.lanes, self.region.interior
        assert label
        with self._each_gang(row, first, stop, lanes.lanes, True) as context:
            along = context.position[self.geometry.axis]

            def run() -> None:
                with code.scope() as done:
                    with code.scope() as on_failed_guard:
                        started = self._started(context, TRUE)._replace(
                            stale=stale, on_failed_guard=on_failed_guard
                        )
                        self._run(label, started, TRUE, [each.value for each in given])
                        code.goto(done)
                    if has_guards(self.plan.subroutines[label].body):
                        on_edge(along if stale is None else along + stale, along + lanes.lanes)

            is_whole = lanes.all(self._resuming(context)) if self.has_states and self.region.after else TRUE
            code.either(is_whole, run, lambda: on_edge(along, along + lanes.lanes), USUALLY)

    def _general(self, row: _Row, first: Term, stop: Term, is_usual: bool) -> None:
        """Run the gangs of a stretch in the region as it was written, under a mask if they need one."""
        code, lanes = self.code, Lanes(self.launch, self.plan.shapes.edge_lanes)
        with self._each_gang(row, first, stop, lanes.lanes, is_usual) as context, code.scope() as skip:
            mask = TRUE
            if self.has_states and self.region.after:
                mask = self._resuming(context)
                code.leave_if(code.op("not", lanes.any(mask)), skip)
            elif not self.geometry.full_rows and lanes.width:
                count = (stop - context.position[self.geometry.axis]).apply("min", lanes.lanes).cast(int32)
                mask = (code.term(lanes.steps(int32)) < count).value
            self._run(self.region.body, self._started(context, mask), mask if lanes.width else TRUE)

    def _resuming(self, context: GangContext) -> Value:
        """Return the mask of the threads that are ready to run this region."""
        assert self.region.after
        return self.code.op(
            "eq", read_lanes(self.lanes, context.frame, STATES), resumable_state(self.region.after)
        )

    def _started(self, context: GangContext, mask: Value) -> GangContext:
        """Set the states of the threads in a mask to 0, which is how they stay unless they are suspended."""
        if not self.has_states:
            return context
        alive = (
            self.code.op("ne", read_lanes(self.lanes, context.frame, STATES), 0)
            if self.region.after
            else mask
        )
        write_lanes(
            self.lanes, context.frame, STATES, Constant(int32, 0), mask if self.region.after else TRUE
        )
        return context._replace(alive=alive)

    def _run(
        self, label: ir.Label, context: GangContext, mask: Value, arguments: Sequence[Value] = ()
    ) -> list[Value]:
        gang = Gang(self.launch, self.plan.shapes.of[label], context, mask)
        return lower_body(gang, self.plan.subroutines[label], arguments)
