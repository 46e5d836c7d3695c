"""Gives each region a faster copy, its *interior*, in which tests such as `if i < n` are taken to pass.

Most threads of most kernels pass `if i < n`, index within their arrays, and are not clamped or wrapped. The
copy assumes all that, so it needs no masks and no tests. A small *bounds* subroutine works out, once for each
row of threads, the range of positions for which the assumptions are true. Gangs outside that range run the
region as it was written.
"""

from __future__ import annotations

from dataclasses import replace

from lanewise._analysis.aliases import row_of
from lanewise._analysis.loops import counter_of
from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.overlap import is_idempotent
from lanewise._backends.cpu.plan.predictions import predict_conditions
from lanewise._backends.cpu.prepare.bounds import InteriorBounds
from lanewise._backends.cpu.prepare.linear import ACROSS, ALONG, ARGUMENT, BLOCK, ONE, Linear, LinearForms
from lanewise._backends.cpu.prepare.speculation import (
    checks_first,
    has_guards,
    hint_range,
    speculate,
)
from lanewise._backends.cpu.prepare.words import pack_words
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._passes.forward_loads import forward_loads
from lanewise._passes.merge_accesses import merge_accesses
from lanewise._passes.simplify import Simplifier
from lanewise._passes.use_ranges import use_ranges
from lanewise._types.scalars import int32, int64

_LONG = 64  # the fewest consecutive threads that are worth an interior
_FEW = 16  # if a number has fewer values than this, none of them is rare
_COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
_DIVIDING = frozenset({"floordiv", "mod", "shr", "and"})
_INDEXING = frozenset({"in_range", "wrap_index", "min", "max", *_DIVIDING})


def add_interiors(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    subroutines, regions = walk.subroutines(function.body), []
    divides = any(
        isinstance(each, ir.Operation) and each.name in _DIVIDING for each in walk.statements(function.body)
    )
    ranges = Ranges(function, assumptions) if geometry.by_block or divides else None
    for region in function.regions:
        general = subroutines[region.body]
        if region.after is None or region.after.reason in ("block", "grid"):
            copier = _InteriorCopier(function, assumptions, geometry, general.body, ranges)
            body, bounds = copier.nested(general.body), copier.bounds.finish()
            can_rerun = len(function.regions) == 1 and is_idempotent(function, assumptions, body)
            if function.in_lockstep and (can_rerun or geometry.band == 1):
                body = speculate(replace(function, body=body), can_rerun, assumptions.narrow)
            # An index that was a choice may now be provable, and so may one next to a guarded index.
            if (geometry.by_block or has_guards(body)) and _checks_bounds(body):
                body = use_ranges(replace(function, body=body), assumptions).body
            body = _with_accesses_merged(replace(function, body=body), assumptions)
            name, parameters = f"{general.name} interior", tuple(copier.bounds.handed_over)
            interior = ir.Subroutine(ir.Label(), name, parameters, body, general.span)
            # The copy is worth keeping if it assumes anything, or if the region itself needs a mask.
            if (
                bounds
                or has_guards(body)
                or not (geometry.full_rows and (function.in_lockstep or region.after is None))
            ):
                subroutines[interior.label] = interior
                region = replace(region, interior=interior.label)
            if bounds:
                region = replace(region, bounds=(label := ir.Label()))
                subroutines[label] = replace(general, label=label, name=f"{general.name} bounds", body=bounds)
        regions.append(region)
    return replace(function, body=ir.Block(list(subroutines.values())), regions=tuple(regions))


def _checks_bounds(body: ir.Block) -> bool:
    return any(isinstance(each, ir.Check) and each.bounds for each in walk.statements(body))


def _with_accesses_merged(interior: ir.Function, assumptions: Assumptions) -> ir.Block:
    """Merge neighbouring accesses again, since the bounds checks that kept them apart may have gone."""
    for block in walk.all_blocks(interior.body):
        rows = [
            (type(each), row_of(each)) for each in block.statements if isinstance(each, ir.Load | ir.Store)
        ]
        if len(set(rows)) < len(rows):
            interior = replace(interior, body=checks_first(interior.body))
            for step in (forward_loads, merge_accesses, pack_words):
                interior = step(interior, assumptions)
            break
    return interior.body


class _InteriorCopier(Simplifier):
    """Copies a region, and simplifies each operation to what it comes to in the interior."""

    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        geometry: Geometry,
        body: ir.Block,
        ranges: Ranges | None,
    ) -> None:
        super().__init__(function)
        self.geometry, self.ranges, self.predictions = geometry, ranges, predict_conditions(body)
        self.forms = LinearForms(function, assumptions, geometry, self.definitions)
        self.bounds = InteriorBounds(self.forms)
        # For the exit test of each counted loop, the counter and the form that it has after that test.
        self.counters: dict[ir.Statement, tuple[Value, Linear]] = {}
        # Exit tests whose two sides have the same stride. Written as `a - b < 0`, such a test is uniform.
        self.uniform_tests: set[Value] = set()
        operations = (each for each in walk.statements(body) if isinstance(each, ir.Operation))
        self.divisors = {each.operands[1] for each in operations if each.name == "floordiv"}

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        end = super().statement(old)
        if isinstance(old, ir.Query | ir.Reload):
            self.forms.note(old, self.value(old.result))
        return end

    def operation(self, old: ir.Operation) -> Value:
        operands = self.mapped(old.operands)
        if old.result in self.uniform_tests:
            return self.op("lt", self.op("sub", *operands), 0)
        if old.name == "eq" and old.operands[0] in self.divisors and self._is_not_minus_one(*operands):
            return FALSE
        if old.name in _INDEXING or (old.name in _COMPARISONS and old.result in self.predictions):
            left, right = map(self.forms.exact, operands)
            if (
                left
                and right
                and not self._splits_evenly(old)
                and (simpler := self._assumed(old, operands, left, right))
            ):
                if old.name in _DIVIDING and self.ranges and self.ranges.of(old.result).fits(int32):
                    hint_range(self, simpler, *self.ranges.of(old.result))
                return simpler
        before, result = len(self.block.statements), super().operation(old)
        # The range found for `old` may not hold for a value that was computed before, under other conditions.
        is_new = self.definitions.get(result) in self.block.statements[before:]
        if self.ranges and self.geometry.by_block and result.type.is_integer and is_new:
            self.forms.sizes[result] = self.ranges.of(old.result)
        return result

    def _is_not_minus_one(self, divisor: Value, other: Value) -> bool:
        """Assume that a divisor is not negative. The special case of -1 would hide its quotient's shape."""
        form = self.forms.exact(divisor) if isinstance(other, Constant) and other.value == -1 else None
        return bool(form and form.is_fixed and self.bounds.assume((self.forms.constant(0), form, 0)))

    def _splits_evenly(self, old: ir.Operation) -> bool:
        """Say whether a comparison with a constant sends many threads each way, so that neither is usual."""
        seen = (
            self.ranges.seen.get(old) if self.ranges and old.name in ("min", "max", *_COMPARISONS) else None
        )
        if not seen:
            return False
        (point, end), (low, high) = sorted(seen, key=lambda each: each.high - each.low)
        if high - low < _FEW:  # as in `y % 2 == 0`
            return True
        if self.geometry.by_block or old.name in ("eq", "ne"):
            return False
        return (
            point == end
            and min(point - low, high - point) > max((high - low) // 8, _LONG)
            and high - low < 2**24
        )

    def _assumed(self, old: ir.Operation, operands: Values, left: Linear, right: Linear) -> Value | None:
        """Return the simpler value that an operation has in the interior, if that can be assumed."""
        bounds, name, zero = self.bounds, old.name, self.forms.constant(0)
        if name == "in_range":
            return (
                TRUE
                if self.predictions.get(old.result) and bounds.assume((zero, left, 0), (left, right, 1))
                else None
            )
        if name == "wrap_index":
            return (
                operands[0]
                if (BLOCK in left.sources or not left.is_fixed) and bounds.assume((zero, left, 0))
                else None
            )
        if not self._singles_out_edge(left, right):
            return None
        if name in ("lt", "le"):
            return self._ordered(left, right, int(name == "lt"), self.predictions[old.result])
        if name in ("eq", "ne"):
            return (FALSE if name == "eq" else TRUE) if bounds.assume_unequal(left, right) else None
        if name in ("min", "max"):
            if left.is_fixed == right.is_fixed:
                return None
            index, limit = (right, left) if left.is_fixed else (left, right)
            is_kept = (
                self._ordered(index, limit, 0, True)
                if name == "min"
                else self._ordered(limit, index, 0, True)
            )
            return None if is_kept is None else operands[left.is_fixed == (is_kept == TRUE)]
        return self._within_row(name, operands[0], operands[1], left) if right.is_fixed else None

    def _singles_out_edge(self, left: Linear, right: Linear) -> bool:
        """Say whether comparing two forms tells the few threads at an edge from all the others."""
        sources = left.sources | right.sources
        is_row = BLOCK in sources and not self.geometry.by_block and not (left.counters or right.counters)
        if (sources.isdisjoint((ALONG, ACROSS)) and not is_row) or (
            self.geometry.by_block and sources.isdisjoint((BLOCK, ARGUMENT))
        ):
            return False
        # In `j < i`, a loop's counter runs past the position of most threads.
        return not any(each.counters and each.sources.isdisjoint((ALONG, ACROSS)) for each in (left, right))

    def _ordered(self, left: Linear, right: Linear, gap: int, predicted: bool) -> Value | None:
        """Assume that `left + gap <= right` comes out as predicted, and return that outcome, or else None.

        If the prediction would leave only the first few threads in the interior, the opposite is assumed.
        """
        lower, upper = (left, right) if predicted else (right, left)
        if lower.stride > 0 and ARGUMENT not in lower.sources and upper.size.high < _LONG * lower.stride:
            predicted = not predicted
        holds = self.bounds.assume((left, right, gap) if predicted else (right, left, 1 - gap))
        return (TRUE if predicted else FALSE) if holds else None

    def _within_row(self, name: str, value: Value, divisor: Value, index: Linear) -> Value | None:
        """Assume that consecutive threads share one quotient, as `i // width` does in a row of an image."""
        if name in ("shr", "and"):
            size = int(divisor.value) if isinstance(divisor, Constant) else -1
            size = size + 1 if name == "and" else 1 << size if 0 <= size < 31 else 0
            if size.bit_count() != 1 or not 0 < size < value.type.maxval:
                return None
            divisor = Constant(value.type, size)
        form = self.forms.exact(divisor)
        quotient = self.bounds.assume_one_quotient(index, form) if form and form.size.high >= _LONG else None
        if quotient is None:
            return None
        whole = self.cast(quotient, value.type)
        return whole if name in ("floordiv", "shr") else self.op("sub", value, self.op("mul", whole, divisor))

    def conditional(self, old: ir.If) -> ir.Terminator | None:
        condition, end = self.condition(old), super().conditional(old)
        going = [isinstance(arm.end, ir.Yield) for arm in walk.blocks(old)]
        if old in self.counters:
            counter, form = self.counters[old]
            self.forms.forms[self.value(counter)] = form
            self.forms.sources[self.value(counter)] = form.sources
        elif going[0] != going[1]:
            self.bounds.restrict(condition, going[0])
        return end

    def arm(self, old: ir.Block, condition: Value, outcome: Value) -> ir.Block:
        with self.bounds.scope():
            self.bounds.restrict(condition, outcome == TRUE)
            return super().arm(old, condition, outcome)

    def nested(self, old: ir.Block) -> ir.Block:
        with self.bounds.scope():
            return super().nested(old)

    def copy_loop(self, old: ir.Loop, initial: Values) -> ir.Terminator | None:
        with self.bounds.scope():
            if counter := counter_of(old):
                start, stop, step = map(
                    self.forms.exact, self.mapped((counter.start, counter.stop, counter.step))
                )
                form = (
                    start
                    and stop
                    and step
                    and self.bounds.counter(counter.value, start, stop, step, counter.rises)
                )
                if form:
                    self.counters[counter.test] = counter.value, form
                if form and form.stride and form.factor == ONE and counter.value.type is int64:
                    self.uniform_tests.add(counter.test.condition)
            return super().copy_loop(old, initial)
