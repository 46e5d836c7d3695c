"""Takes a kernel from its IR to LLVM IR for the CPU. The tables of passes are here.

`Optimised` holds the program of one thread after the passes that suit any launch. Its `module` method then
prepares, plans, lowers and emits that program for one geometry.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.abi.image import Image
from lanewise._backends.cpu.emit.module import emit_module
from lanewise._backends.cpu.lower.entry import lower_to_gangs
from lanewise._backends.cpu.lower.instructions import verify_lowered
from lanewise._backends.cpu.lower.outline import split_long_functions
from lanewise._backends.cpu.mathlib import expand_library_calls
from lanewise._backends.cpu.plan.geometries import find_geometries
from lanewise._backends.cpu.plan.plan import Plan
from lanewise._backends.cpu.prepare.active_ranges import add_active_ranges
from lanewise._backends.cpu.prepare.addresses import resolve_addresses
from lanewise._backends.cpu.prepare.block_counts import expand_block_counts
from lanewise._backends.cpu.prepare.columns import synchronise_column_walks
from lanewise._backends.cpu.prepare.grid_strides import synchronise_grid_strides
from lanewise._backends.cpu.prepare.interior import add_interiors
from lanewise._backends.cpu.prepare.invariant_loads import hoist_loads
from lanewise._backends.cpu.prepare.layouts import reorder_shared_arrays
from lanewise._backends.cpu.prepare.narrowing import narrow_vectors
from lanewise._backends.cpu.prepare.reductions import find_uniform_shuffles
from lanewise._backends.cpu.prepare.regions import split_regions
from lanewise._backends.cpu.prepare.suspensions import insert_suspensions
from lanewise._backends.cpu.prepare.threads import place_threads
from lanewise._backends.cpu.prepare.tiles import load_tiles_by_rows
from lanewise._backends.cpu.prepare.trials import try_in_32_bits
from lanewise._backends.cpu.prepare.unrolling import unroll_block_strides, unroll_stages
from lanewise._backends.cpu.prepare.words import pack_words
from lanewise._backends.cpu.settings import Settings
from lanewise._backends.cpu.target import Target
from lanewise._dump import dump_for
from lanewise._forks import IMPORTING
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._options import Options
from lanewise._passes.dead_code import remove_dead_code
from lanewise._passes.forward_loads import forward_loads
from lanewise._passes.fuse import fuse_multiplies
from lanewise._passes.hoist import hoist_invariants
from lanewise._passes.inline import inline_calls, inline_cooperating_calls, inline_small_calls
from lanewise._passes.mark_waits import mark_waits
from lanewise._passes.merge_accesses import merge_accesses
from lanewise._passes.pipeline import COMMON, Pass, run_passes
from lanewise._passes.simplify import simplify
from lanewise._span import Span

if TYPE_CHECKING:
    from lanewise._passes.checking.instrument import Checks
    from lanewise._passes.checking.interface import ArrayFacts


def thread_passes(target: Target, add_checks: Pass | None) -> Sequence[Pass]:
    """Return the passes that do not depend on the geometry. `add_checks` is the pass of checking mode."""
    # The checker must see each access as it was written, so merging waits until the checks are in.
    common = [each for each in COMMON if not (add_checks and each.run in (forward_loads, merge_accesses))]
    # These need the block's shape, which `specialise` fills in, and they help `use_ranges`.
    tiles = [] if add_checks else [Pass(remove_dead_code), Pass(load_tiles_by_rows)]
    common[2:2] = *tiles, Pass(unroll_block_strides), Pass(unroll_stages)
    tidying = map(Pass, (simplify, forward_loads, merge_accesses, remove_dead_code))
    return (
        # This comes first, so that every variant of the kernel rounds alike.
        *[Pass(fuse_multiplies, required=True)] * target.has_fma,
        Pass(inline_calls if add_checks else inline_small_calls, required=True),
        Pass(inline_cooperating_calls, required=True),
        *common,
        Pass(hoist_invariants),
        Pass(mark_waits, required=True),  # after the last pass that could unroll a waiting loop
        Pass(inline_cooperating_calls, required=True),  # again, for functions that turned out to wait
        *([add_checks, *tidying] if add_checks else []),
        Pass(expand_block_counts, required=True),
        Pass(pack_words),
    )


def geometry_passes(geometry: Geometry, target: Target, has_fast_paths: bool) -> Sequence[Pass]:
    """Return the passes that prepare a kernel for one geometry."""

    def with_geometry(run: Callable[..., ir.Function], required: bool = False) -> Pass:
        return Pass(partial(run, geometry=geometry), required)

    return (
        with_geometry(synchronise_grid_strides),
        with_geometry(synchronise_column_walks),
        with_geometry(place_threads, required=True),
        Pass(resolve_addresses, required=True),
        *[with_geometry(reorder_shared_arrays)] * has_fast_paths,
        with_geometry(insert_suspensions, required=True),
        with_geometry(split_regions, required=True),
        *[with_geometry(add_interiors)] * (has_fast_paths and geometry.has_interiors),
        *[with_geometry(add_active_ranges)] * has_fast_paths,
        *[with_geometry(hoist_loads)] * has_fast_paths,
        Pass(remove_dead_code),
        with_geometry(narrow_vectors),  # late: its casts would hide how indices follow the thread's position
        *[Pass(remove_dead_code), with_geometry(find_uniform_shuffles)] * has_fast_paths,
        *[with_geometry(try_in_32_bits)] * has_fast_paths,
        # This comes late, so that the other passes see `exp` or `sin` as one operation.
        Pass(partial(expand_library_calls, fuses=target.has_fma), required=True),
        Pass(remove_dead_code),
    )


class Module(NamedTuple):
    """A kernel as LLVM IR, with the plan that tells the launcher how to run it."""

    text: str
    plan: Plan
    lowered: ir.Function

    def image(self, code: bytes) -> Image:
        """Return the machine code with all that the launcher must know to run it."""
        plan, arena, may_wait = self.plan, self.plan.arena, "pause" in self.plan.reasons
        return Image(
            code,
            plan.geometry,
            plan.report_start,
            plan.report_words,
            [each.data for each in plan.constants],
            arena.shared_end,
            arena.frame_bytes,
            arena.frame_per_gang,
            prints=any(isinstance(site, ir.Print) for site in plan.sites),
            grid_wide="grid" in plan.reasons,
            may_wait=may_wait,
            work=sum(map(plan.work, plan.function.regions))
            if plan.costs.is_bounded and not may_wait
            else None,
        )

    def remarks(self, copied: Container[int] = ()) -> list[tuple[str, Span | None]]:
        """Return each slow thing that most gangs do, such as a gather, with its place in the source.

        `copied` has the numbers of the tallies of which the cores keep their own copies.
        """
        instructions = (
            each for each in walk.statements(self.lowered.body) if isinstance(each, ir.Instruction)
        )
        return [
            (str(each.details[0]), each.span)
            for each in instructions
            if each.name == "remark" and each.details[1] not in copied
        ]


class Optimised:
    """One variant of a kernel, after the passes that do not depend on the geometry.

    Given `facts` about its arrays, it is compiled for checking mode.
    """

    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        options: Options,
        settings: Settings,
        facts: Sequence[ArrayFacts] | None = None,
    ) -> None:
        self.assumptions, self.target, self.dump = assumptions, settings.target, dump_for(function.name)
        self.checks: Checks | None = None
        self._verifies, self._optimises = settings.verify, options.opt
        self._run = partial(
            run_passes, assumptions=assumptions, optimise=options.opt, verify=settings.verify, dump=self.dump
        )
        add_checks = None if facts is None else Pass(partial(self.add_checks, facts=facts), required=True)
        passes = thread_passes(self.target, add_checks)
        self.function = self._run(function, passes, boundscheck=options.boundscheck is not False)
        # The checks' own accesses have no say in how the threads are laid out.
        survey = self.checks.survey if self.checks else None
        self.geometries = find_geometries(
            survey.function if survey else self.function, assumptions, self.target, settings.lanes
        )
        if survey and survey.has_events:
            self.geometries = self.geometries._replace(uses_warps=True, by_block=True)

    def add_checks(
        self, function: ir.Function, assumptions: Assumptions, facts: Sequence[ArrayFacts]
    ) -> ir.Function:
        with IMPORTING:
            from lanewise._passes.checking.instrument import instrument

        checked, self.checks = instrument(function, assumptions, facts)
        return checked

    def plan(self, geometry: Geometry) -> Plan:
        # Looking for races takes so long that fast paths would only add to the time to compile.
        has_fast_paths = self._optimises and not (self.checks and self.checks.looks_for_races)
        prepared = self._run(self.function, geometry_passes(geometry, self.target, has_fast_paths))
        return Plan(prepared, self.assumptions, geometry, self.target, has_fast_paths)

    def module(self, geometry: Geometry) -> Module:
        plan = self.plan(geometry)
        if self.dump:
            self.dump.write("plan.txt", str(plan))
        lowering = (
            Pass(partial(lower_to_gangs, plan=plan), required=True),
            Pass(split_long_functions, required=True),
        )
        lowered = self._run(plan.function, lowering)
        if self._verifies:
            verify_lowered(lowered)
        text = emit_module(lowered, self.target)
        if self.dump:
            self.dump.write("emitted.ll", text)
        return Module(text, plan, lowered)
