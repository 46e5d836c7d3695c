"""Runs the regions of one team in turn, until its threads have ended or it gives up the core.

Threads that have paused, or that wait for their warp, go first. When none of those is left, all that have not
ended wait at one barrier, which then opens.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.abi.job import Header, Job, Status
from lanewise._backends.cpu.lower.code import Routine, Variable
from lanewise._backends.cpu.lower.gang import Lanes
from lanewise._backends.cpu.lower.launch import LaunchView
from lanewise._backends.cpu.lower.meetings import Meeting
from lanewise._backends.cpu.lower.regions import RegionRun, first_frame, gangs_in_team
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant
from lanewise._ir.terms import Term
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64

_NO_REGION = -1
_SHORT_SWEEP = 8


def run_team(launch: LaunchView) -> None:
    regions = launch.plan.function.regions
    if len(regions) == 1:
        RegionRun(launch, regions[0]).lower()
    elif launch.plan.reasons == {"block"}:
        _Scheduler(launch).lower_barriers_alone()
    else:
        _Scheduler(launch).lower()


class _Scheduler:
    def __init__(self, launch: LaunchView) -> None:
        self.launch, self.code, self.reasons = launch, launch.code, launch.plan.reasons
        self.regions = launch.plan.function.regions
        self.routines = [self._routine(each) for each in self.regions]

    def _routine(self, region: ir.Region) -> Routine:
        name = self.launch.plan.subroutines[region.body].name
        return self.code.function(name, (), lambda: RegionRun(self.launch, region).lower())

    def _points(self, *reasons: str) -> list[int]:
        """Return the numbers of the regions that follow a suspension for one of these reasons."""
        return [
            point for point, each in enumerate(self.regions) if each.after and each.after.reason in reasons
        ]

    def lower_barriers_alone(self) -> None:
        """Where threads wait only at the block's barriers, one region mostly leads to the next."""
        point = self.code.variable(int64, initial=0)
        self._run_to_barrier(0, point)
        with self.code.forever() as finished:
            self.code.leave_if(point.term().equals(0), finished)
            self._sweep(point, range(1, len(self.regions)))

    def _run_to_barrier(self, region: int, point: Variable) -> None:
        self.launch.header(Header.BARRIER).set(0)
        self.code.call(self.routines[region])
        point.set(self.launch.header(Header.BARRIER).get())

    def _sweep(self, point: Variable, regions: range) -> None:
        """Run, in order, each of these regions whose turn comes. Long stretches are skipped with one test."""
        if len(regions) <= _SHORT_SWEEP:
            for region in regions:
                with self.code.when(point.term().equals(region)):
                    self._run_to_barrier(region, point)
            return
        for half in (regions[: len(regions) // 2], regions[len(regions) // 2 :]):
            with self.code.when((point.term() >= half.start) & (point.term() < half.stop)):
                self._sweep(point, half)

    def lower(self) -> None:
        code, launch = self.code, self.launch
        point, rounds = code.variable(int64, initial=0), code.variable(int64, initial=LIMITS.unparked_rounds)
        with code.scope() as finished:
            if self.reasons & {"pause", "grid"}:
                self._resume_block(point, rounds, finished)
            with code.forever():
                with code.when(point.term().differs(_NO_REGION)):
                    launch.header(Header.BARRIER).set(0)
                    launch.header(Header.PENDING).set(0)
                    self._dispatch(point.term(), [0, *self._points("block", "grid")])
                if self.reasons & {"pause", "warp"}:
                    self._run_pending(rounds, finished)
                point.set(barrier := launch.header(Header.BARRIER).get())
                with code.when(barrier.equals(0)):
                    self._leave(Status.ENDED if "grid" in self.reasons else Status.NEW, finished)
                for each in self._points("grid"):
                    with code.when(barrier.equals(each)):
                        self._leave(Status.AT_GRID_BARRIER, finished)

    def _resume_block(self, point: Variable, rounds: Variable, finished: ir.Label) -> None:
        """Go on from where the block gave up the core, if it has."""
        code, launch = self.code, self.launch
        status = launch.header(Header.STATUS).get()
        with code.when(status.equals(Status.WAITING)):
            point.set(_NO_REGION)
            rounds.set(-(-LIMITS.unparked_rounds // 8))
        if "grid" in self.reasons:
            code.leave_if(status.equals(Status.ENDED), finished)
            with code.when(status.equals(Status.AT_GRID_BARRIER)):
                with code.when(code.op("eq", launch.setting(Job.OPEN), 0)):
                    self._leave(Status.AT_GRID_BARRIER, finished)
                point.set(launch.header(Header.BARRIER).get())

    def _leave(self, status: Status, finished: ir.Label) -> None:
        """Give the core back to the pool, and note in the arena how far the block has got."""
        code, launch = self.code, self.launch
        launch.header(Header.STATUS).set(int(status))
        if "grid" in self.reasons and status is not Status.ENDED:
            parked = launch.word(launch.job, Job.PARKED)
            with code.when((parked.get() & int(status)).equals(0)):
                code.value("atomic", int64, 0, parked.place, Constant(int64, int(status)), details=("or",))
        code.goto(finished)

    def _dispatch(self, point: Term, points: Sequence[int]) -> None:
        """Call the region with this number, which is among `points`, by a binary search."""
        if len(points) == 1:
            self.code.call(self.routines[points[0]])
            return
        lower, upper = points[: len(points) // 2], points[len(points) // 2 :]
        self.code.either(
            point < upper[0], lambda: self._dispatch(point, lower), lambda: self._dispatch(point, upper)
        )

    def _run_pending(self, rounds: Variable, finished: ir.Label) -> None:
        """Run the threads that wait at no barrier. After many `rounds` of pauses, let other blocks run."""
        code, launch, pending = self.code, self.launch, self.launch.header(Header.PENDING)
        with code.forever() as drained:
            code.leave_if(pending.get().equals(0), drained)
            if "pause" in self.reasons:
                rounds.set(left := rounds.term() - 1)
                with code.when(left < 0):
                    self._leave(Status.WAITING, finished)
            pending.set(0)
            code.do("fence", details=(False,))  # so that loads are made again
            if "warp" in self.reasons:
                with code.counting(code.term(0), gangs_in_team(launch)) as number:
                    frame = code.advance(first_frame(launch), number * launch.plan.arena.frame_bytes)
                    Meeting(Lanes(launch, launch.plan.geometry.lanes), frame).hold()
            for point in self._points("pause", "warp"):
                code.call(self.routines[point])
