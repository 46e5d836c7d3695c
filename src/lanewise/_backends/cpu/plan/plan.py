"""All that lowering needs to know about a kernel that has been cut into regions."""

from __future__ import annotations

from collections.abc import Iterator

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.abi.job import Job, Report
from lanewise._backends.cpu.plan.arena import Arena, interleaved_locals, user_subroutines
from lanewise._backends.cpu.plan.costs import Costs
from lanewise._backends.cpu.plan.overlap import find_overlap
from lanewise._backends.cpu.plan.shapes import ShapeRules, Shapes
from lanewise._backends.cpu.plan.tallies import find_tallies
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.printer import show
from lanewise._types.scalars import int32

STATES = ir.Slot(int32)  # for each thread, the point at which it is suspended, or 0 if it has ended


class RegionShapes:
    """The shapes in each subroutine of each region. Edges may use narrower gangs than the interior."""

    def __init__(self, function: ir.Function, ranges: Ranges, geometry: Geometry) -> None:
        first = function.regions[0]
        narrower = geometry.edge_lanes if first.interior and len(function.regions) == 1 else 0
        self.edge_lanes = narrower or geometry.lanes
        rules = {
            lanes: ShapeRules(function, ranges, geometry, lanes)
            for lanes in {geometry.lanes, self.edge_lanes}
        }
        self.one_lane = ShapeRules(function, ranges, geometry, 1)  # for serial subroutines
        self.of: dict[ir.Label, Shapes] = {}
        for region in function.regions:
            self.of[region.body] = rules[self.edge_lanes].of_subroutine(region.body)
            for label in filter(None, (region.interior, region.bounds, region.active_range)):
                self.of[label] = rules[geometry.lanes].of_interior(label)


class Plan:
    """The decisions about one kernel, for one geometry and one processor."""

    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        geometry: Geometry,
        target: Target,
        has_fast_paths: bool,
    ) -> None:
        self.function, self.assumptions, self.geometry, self.target = function, assumptions, geometry, target
        self.has_fast_paths = has_fast_paths  # whether to spend code on speed
        ranges, statements = Ranges(function, assumptions), list(walk.statements(function.body))
        self.subroutines = walk.subroutines(function.body)
        self.shapes, self.costs = RegionShapes(function, ranges, geometry), Costs(function, ranges)
        # The reasons for which its threads are suspended: any of "block", "grid", "warp" and "pause".
        self.reasons = {region.after.reason for region in function.regions if region.after}
        # Whether a store may be a signal, to which another thread replies at once in the same element.
        self.signals = "pause" in self.reasons or any(isinstance(each, ir.Fence) for each in statements)
        self.tallies = find_tallies(function, assumptions) if has_fast_paths else {}
        self.arena = Arena(
            function, geometry.lanes, None if function.in_lockstep else STATES, len(self.tallies)
        )
        self.overlap = (
            find_overlap(function, assumptions) if geometry.slides and len(function.regions) == 1 else None
        )
        # While a kernel waits, the host or another kernel may write to an array that it only reads.
        is_steady = assumptions.disjoint and "pause" not in self.reasons
        steady = set(function.parameters if is_steady else ())
        self.read_only = steady - walk.read_by_others(statements, ir.Load)
        # Other cores may see a streamed store late, so no thread may be waiting for it.
        may_stream = has_fast_paths and not self.signals and "grid" not in self.reasons
        streamed = (function.arrays[number] for number in geometry.streamed if may_stream)
        self.streamed = {function.parameters[array.pointer]: array for array in streamed}
        self.interleaved = interleaved_locals(function)
        self.constants = [each for each in function.allocations if each.space == "constant"]
        # The values that the job supplies, in order.
        self.inputs: list[Value] = [*function.parameters, *(each.pointer for each in self.constants)]
        self.callees = {each.label: number for number, each in enumerate(user_subroutines(function))}
        # The statements that a report may name, by number.
        reported = (each for each in statements if isinstance(each, ir.Check | ir.Print | ir.Call))
        self.sites = {each: number for number, each in enumerate(reported)}
        most_values = max(
            (len(walk.operands(each)) for each in self.sites if not isinstance(each, ir.Call)), default=0
        )
        self.report_start = Job.PARAMETERS + len(self.inputs)
        self.callers_start = Report.VALUES + max(most_values, 2)  # in the report
        self.report_words = self.callers_start + len(self.callees)

    def work(self, region: ir.Region) -> int:
        """Estimate what one gang does in a region."""
        return self.costs.work(self.subroutines[region.interior or region.body].body)

    def __str__(self) -> str:
        """Return the decisions, and then the kernel with the shape of each value in its regions."""
        shapes = {value: shape for body in self.shapes.of.values() for value, shape in body.shapes.items()}
        return "".join(f"{line}\n" for line in self._lines()) + show(self.function, shapes)

    def _lines(self) -> Iterator[str]:
        arena = self.arena
        yield str(self.geometry)
        yield (
            "the threads of a team are in lockstep"
            if self.function.in_lockstep
            else "each thread has a state"
        )
        yield f"arena: {arena.shared_end} bytes, and frames of {arena.frame_bytes}"
        for point, region in enumerate(self.function.regions):
            yield f"region {point}: work {self.work(region)}, {self.shapes.edge_lanes} lanes at the edges"
