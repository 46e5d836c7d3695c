"""Collects what an interior assumes, and works out the range of positions in a row for which that is true."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce

from lanewise._analysis.intervals import Interval, whole
from lanewise._backends.cpu.prepare.linear import (
    ACROSS,
    ALONG,
    ARGUMENT,
    BLOCK,
    NOWHERE,
    ONE,
    AtLeastZero,
    Linear,
    LinearForms,
)
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import int64


class InteriorBounds:
    """The assumptions so far, each of the form `stride * position + rest >= 0`.

    One assumption that never holds would leave the interior empty, so those in doubt are refused. A *stretch*
    is the part of a row for which the bounds are asked.
    """

    def __init__(self, forms: LinearForms) -> None:
        self.forms, self.row = forms, forms.row
        # The interior's parameters, each with the value that the bounds subroutine computes for it.
        self.handed_over: dict[Value, Value] = {}
        # An entry `(guard, condition): c` says that the condition holds with `c` added, if `guard` is true.
        self._conditions: dict[tuple[Value, AtLeastZero], int] = {}
        self._guard: Value = TRUE  # a condition of the row, without which the code here does not run
        # What the branches around this code have tested. An assumption about those would cover values that
        # never come here, and so might never hold.
        self._restricted: frozenset[str | Value] = frozenset()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forget, at the end of a nested block, the conditions that were noted inside it."""
        saved = self._guard, self._restricted
        yield
        self._guard, self._restricted = saved

    def restrict(self, condition: Value, outcome: bool) -> None:
        """Note that the rest of the scope runs only if a condition has this outcome."""
        pending = [condition]
        while pending:
            condition = pending.pop()
            operation = self.forms.definitions.get(condition)
            if (fixed := self.forms.copied(condition)) is not None:
                self._guard = self.row.op("and", self._guard, fixed if outcome else self.row.op("not", fixed))
            elif operation and operation.name == ("and" if outcome else "or"):
                pending += operation.operands
            else:  # a row of the grid is long, so it can afford to lose its ends
                moving = {ALONG, ACROSS} if self.forms.geometry.by_block else {ACROSS}
                sources = self.forms.sources_of(condition)
                self._restricted |= {each for each in sources if isinstance(each, Value) or each in moving}

    def assume(self, *orders: tuple[Linear, Linear, int]) -> bool:
        """Assume `a + gap <= b` for each `(a, b, gap)`. If any is in doubt, assume none and return False."""
        forms = self.forms
        margins = [forms.difference(b, forms.sum(a, forms.constant(gap))) for a, b, gap in orders]
        # A test that involves the block's index fails only in the blocks at an edge of the grid. So it can be
        # assumed for all the threads of a block, even those that a branch keeps away from this code.
        excused = (
            {ALONG, ACROSS}
            if forms.geometry.by_block and any(BLOCK in each.sources for each in margins)
            else set()
        )
        if any(each.sources & self._restricted - excused or not self._may_hold(each) for each in margins):
            return False
        for margin in margins:
            self._require(self._guard, forms.within(margin, Interval(0, NOWHERE)))
        return True

    def assume_unequal(self, a: Linear, b: Linear) -> bool:
        """Assume that two forms stay in the order that they have at the start of the stretch."""
        gap, row = self.forms.difference(a, b), self.row
        if gap.counters or gap.sources & self._restricted:
            return False
        is_above = row.op("lt", 0, self._at_start(gap))
        self._require(row.op("and", self._guard, is_above), self.forms.within(gap, Interval(1, NOWHERE)))
        below = row.op("and", self._guard, row.op("not", is_above))
        self._require(below, self.forms.within(gap, Interval(-NOWHERE, -1)))
        return True

    def assume_one_quotient(self, index: Linear, divisor: Linear) -> Value | None:
        """Assume that `index // divisor` is the same all along the stretch, and return a parameter for it."""
        forms, row = self.forms, self.row
        if (
            not index.stride
            or index.factor != ONE
            or index.low != index.high
            or index.sources & self._restricted
        ):
            return None
        quotient = row.op("floordiv", self._at_start(index), divisor.low)
        if found := next((each for each, held in self.handed_over.items() if held is quotient), None):
            parameter = found
        else:
            self.handed_over[parameter := Value(int64)] = forms.fixed[parameter] = quotient
            forms.sources[parameter] = frozenset({ARGUMENT})
        least, greatest = forms.extent(index)
        most = max(map(abs, (least, greatest, *divisor.size)))
        forms.sizes[parameter] = Interval(min(least, 0), max(greatest, 0))  # as the divisor must be positive
        start = row.op("mul", quotient, divisor.low)
        remainder = forms.difference(index, Linear(0, start, start, Interval(-2 * most, 2 * most)))
        for margin in (remainder, forms.difference(forms.sum(divisor, forms.constant(-1)), remainder)):
            self._require(self._guard, forms.within(margin, Interval(0, NOWHERE)))
        return parameter

    def counter(self, value: Value, start: Linear, stop: Linear, step: Linear, rises: bool) -> Linear | None:
        """Return the form of a loop's counter inside the loop, which covers its values on all the trips."""
        forms, op, sign = self.forms, self.row.op, 1 if rises else -1
        if (
            (start.stride, start.factor) != (stop.stride, stop.factor)
            or not step.is_fixed
            or start.low != start.high
            or stop.low != stop.high
        ):
            return None
        size = forms.within(forms.scaled(step, sign), Interval(1, NOWHERE))
        beyond = forms.within(forms.sum(stop, step), whole(value.type))  # so that the counter never wraps
        room = op("sub", op("mul", op("sub", stop.low, start.low), sign), 1)
        last = op("add", start.low, op("mul", op("floordiv", room, size.low), step.low))
        low, high = (start.low, last) if rises else (last, start.low)
        conditions = tuple(dict.fromkeys((*start.conditions, *size.conditions, *beyond.conditions)))
        sources = start.sources | stop.sources | {value}
        self._require(self._guard, Linear(0, low, high, size.size, conditions=conditions))
        # The bounds mean nothing if the loop makes no trip.
        self._guard = op("and", self._guard, op("le", 0, room))
        return Linear(start.stride, low, high, start.size.hull(stop.size), sources, factor=start.factor)

    def finish(self) -> ir.Block | None:
        """Return the body of the subroutine that finds the range, or None if nothing was assumed."""
        if not self._conditions and not self.handed_over:
            return None
        op, everywhere = self.row.op, (Constant(int64, 0), Constant(int64, NOWHERE))
        lows, highs = (defaultdict[Value, list[Value]](list) for _ in range(2))  # by guard
        rests = defaultdict[tuple[Value, int, Value], list[Value]](list)
        for (guard, (stride, rest, factor)), constant in self._conditions.items():
            rests[guard, stride, factor].append(op("add", rest, constant))
        for (guard, stride, factor), values in rests.items():
            if not stride:  # one sign bit shows whether any is negative
                highs[guard].append(op("select", op("lt", reduce(partial(op, "or"), values), 0), *everywhere))
                continue
            room = op("floordiv", reduce(partial(op, "min"), values), op("mul", factor, abs(stride)))
            (lows if stride > 0 else highs)[guard].append(
                op("neg", room) if stride > 0 else op("add", room, 1)
            )

        def tightest(pick: str, bounds: dict[Value, list[Value]], loosest: Value) -> Value:
            each = [
                op("select", guard, reduce(partial(op, pick), values), loosest)
                for guard, values in bounds.items()
            ]
            return reduce(partial(op, pick), each) if each else loosest

        low, high = tightest("max", lows, everywhere[0]), tightest("min", highs, everywhere[1])
        return ir.Block(self.row.block.statements, ir.Yield((low, high, *self.handed_over.values())))

    def _at_start(self, form: Linear) -> Value:
        """Return the value of a form at the first position of the stretch."""
        first = self.row.query("first", self.forms.geometry.axis)
        return self.row.op("add", self.row.op("mul", first, self.forms.slope(form)), form.low)

    def _may_hold(self, margin: Linear) -> bool:
        """Say whether `margin >= 0` could be true at any position."""
        known = Interval(*[int(margin.low.value)] * 2) if isinstance(margin.low, Constant) else margin.size
        return self.forms.extent(margin._replace(size=known)).high >= 0

    def _require(self, guard: Value, form: Linear) -> None:
        for condition in form.conditions:
            rest, constant = self.row.split(condition.rest)
            key = guard, condition._replace(rest=rest)
            self._conditions[key] = min(constant, self._conditions.get(key, constant))
