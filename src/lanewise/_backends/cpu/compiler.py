"""From a kernel's IR to machine code for one geometry."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu import costs
from lanewise._backends.cpu.arena import Arena, Locals
from lanewise._backends.cpu.expand import expand
from lanewise._backends.cpu.gang import Remark
from lanewise._backends.cpu.geometry import Geometry
from lanewise._backends.cpu.grid_walk import GridWalk
from lanewise._backends.cpu.kernel import KernelEmitter
from lanewise._backends.cpu.laps import insert_lap
from lanewise._backends.cpu.mathlib import expand_library_calls
from lanewise._backends.cpu.pauses import insert_pauses
from lanewise._backends.cpu.place_threads import place_threads
from lanewise._backends.cpu.regions import split_at_barriers
from lanewise._backends.cpu.scheduler import Scheduler
from lanewise._backends.cpu.shapes import find_strides
from lanewise._backends.cpu.target import Target
from lanewise._backends.cpu.warp_barriers import join_warp_barriers
from lanewise._backends.llvm import toolchain
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._limits import LIMITS
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.fuse import fuse_multiplies
from lanewise._passes.pipeline import COMMON, Pass
from lanewise._span import Span


def passes(target: Target) -> tuple[Pass, ...]:
    return (
        *[Pass(fuse_multiplies, required=True)]
        * target.has_fma,  # before anything that depends on the variant
        *COMMON,
        Pass(join_warp_barriers, required=True),  # after unrolling, which brings calls out of loops
        Pass(expand, required=True),
        Pass(insert_pauses, required=True),  # after the last pass that could unroll a loop
    )


def math_pass(target: Target) -> Pass:
    """It comes last, so that the other passes see one operation and not its polynomial."""

    def expand_math(function: ir.Function, assumptions: Assumptions) -> ir.Function:
        return expand_library_calls(function, target.has_fma)

    return Pass(expand_math, required=True)


@dataclass(frozen=True)
class Module:
    """A kernel as LLVM IR, with what the launcher must know to run it."""

    text: str
    geometry: Geometry
    sites: list[ir.Check | ir.Print]
    cuts: list[ir.Barrier]  # cut `k` is at `k - 1`
    constants: list[bytes]
    shared_end: int
    frame_bytes: int
    report_start: int
    report_words: int
    remarks: list[tuple[Remark, Span | None]]
    work: int | None  # for one gang, unless it has long loops or may wait for other blocks


def generate(function: ir.Function, assumptions: Assumptions, geometry: Geometry, target: Target) -> Module:
    """Lay a kernel that has been through `PASSES` onto lanes."""
    if not geometry.by_block:
        function = insert_lap(function, geometry.axis)
    function = remove_dead_code(place_threads(function, assumptions, geometry), assumptions)
    ranges, locals_ = Ranges(function, assumptions), Locals(function)
    strides = find_strides(function, geometry, ranges, locals_.bytes)
    trips = costs.short_loops(function.body, ranges)
    regions = split_at_barriers(function, strides, trips)
    arena = Arena(function, locals_, regions, geometry.lanes)
    kernel = KernelEmitter(function, assumptions, regions, arena, geometry, target)
    if geometry.by_block:
        Scheduler(kernel, function.body).emit()
    else:
        GridWalk(kernel).emit()
    loops = [each for each in walk.statements(function.body) if isinstance(each, ir.Loop)]
    return Module(
        kernel.module(),
        geometry,
        list(kernel.link.sites),
        list(regions.cuts),
        [each.data for each in kernel.constants],
        arena.shared_end,
        arena.frame_bytes,
        kernel.link.report_start,
        kernel.link.report_words,
        kernel.gang.remarks,
        costs.work(function.body, trips) if all(loop.label in trips for loop in loops) else None,
    )


def is_light(text: str) -> bool:
    """Say whether only LLVM's linear passes are to run."""
    # The full pipeline can abort on vectors of one element. No processor gets a gang that narrow by itself.
    return text.count("\n") > LIMITS.fully_optimised_lines or "<1 x i1>" in text


def optimised(text: str, target: Target) -> tuple[Any, Any]:
    """Return LLVM's optimised module, and the machine that turns it into code. Hold `COMPILING`."""
    light = is_light(text)
    machine = toolchain.target_machine(
        target.triple, target.cpu, target.features, 2 - light, *target.code_model
    )
    module = toolchain.parse(text, machine)
    (toolchain.tidy if light else toolchain.optimise)(module, machine)
    return module, machine
