"""Turns what a running kernel reports into output or an exception."""

from __future__ import annotations

import ctypes
import math
import sys
import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lanewise._backends.cpu.abi.geometry import Order
from lanewise._backends.cpu.abi.job import Job, Outcome, Report
from lanewise._ir import failures, walk
from lanewise._ir import nodes as ir
from lanewise._runtime.devices.protocol import Launch
from lanewise._span import Span
from lanewise.errors import BarrierError

if TYPE_CHECKING:
    from lanewise._backends.cpu.plan.plan import Plan

_PRINT_BATCH = 1024


def failure(plan: Plan, launch: Launch, state: Outcome, job: Any) -> BaseException:
    if state is Outcome.NO_MEMORY:
        return MemoryError(
            f"there is no room for the {job[Job.ARENA_BYTES]:,} bytes of shared and local memory of a block"
        )
    report = job[plan.report_start :]
    block, position = tuple(report[Report.BLOCK : Report.POSITION]), report[Report.POSITION : Report.VALUES]
    if state is Outcome.BARRIERS_DIFFER:
        problem = f"the threads of block {block} wait at different barriers"
        hint = "move the barrier out of the branch, so that every thread reaches the same one"
        return _deadlock(plan, report, problem, ("some wait here", "others wait here"), hint)
    if state is Outcome.WARP_STUCK:
        problem = f"the threads of a warp in block {block} can never meet"
        labels = "some wait here for all the lanes in their mask", "one of those lanes waits here"
        hint = "every lane in a mask must end, or reach the same kind of call with the same mask"
        return _deadlock(plan, report, problem, labels, hint)
    check, thread = list(plan.sites)[report[Report.SITE]], position
    assert isinstance(check, ir.Check)
    if plan.geometry.order is Order.FLAT or check.thread:
        thread = unravelled(position[0] % math.prod(launch.block), launch.block)
    if not plan.geometry.by_block:
        block, thread = zip(*map(divmod, position, launch.block), strict=True)
    return failures.failure(
        replace(check, span=_with_callers(plan, check, report)),
        _numbers(check.message, report),
        block,
        thread,
    )


def _deadlock(plan: Plan, report: Any, problem: str, labels: Sequence[str], hint: str) -> BarrierError:
    suspensions = [plan.function.regions[point].after for point in report[Report.VALUES :][:2]]
    places = [
        each.span.render(label) for each, label in zip(suspensions, labels, strict=True) if each and each.span
    ]
    return BarrierError("\n".join([problem, *places, f"  hint: {hint}"]))


def _with_callers(plan: Plan, statement: ir.Statement, report: Any) -> Span | None:
    """Return the place of a statement, with the calls that led to it in the thread that failed."""
    for label, number in plan.callees.items():
        if statement.span and statement in walk.statements(plan.subroutines[label].body):
            call = list(plan.sites)[report[plan.callers_start + number]]
            return statement.span.called_from(_with_callers(plan, call, report))
    return statement.span


class Output:
    """Collects what a kernel prints. Several workers may call it at once."""

    def __init__(self, plan: Plan) -> None:
        self.report_type = ctypes.c_uint64 * plan.report_words
        self.sites = list(plan.sites)
        self.texts: deque[str] = deque()
        self.flushing = threading.Lock()

    def __call__(self, address: int) -> None:
        report = self.report_type.from_address(address)
        site = self.sites[report[Report.SITE]]
        assert isinstance(site, ir.Print)
        if site.text.probe:
            self.flush()
            return site.text.probe(_numbers(site.text, report))
        self.texts.append(failures.formatted(site.text, _numbers(site.text, report)))
        if len(self.texts) >= _PRINT_BATCH:
            self.flush()

    def flush(self) -> None:
        with self.flushing:
            texts = [self.texts.popleft() for _ in range(len(self.texts))]
            if texts and sys.stdout is not None:
                sys.stdout.write("".join(texts))


def _numbers(text: ir.Text, report: Any) -> list[ir.Number]:
    return failures.numbers(text, report[Report.VALUES : Report.VALUES + len(text.values)])


def unravelled(number: int, extents: Sequence[int]) -> tuple[int, ...]:
    rest, x = divmod(number, extents[0])
    z, y = divmod(rest, extents[1])
    return x, y, z
