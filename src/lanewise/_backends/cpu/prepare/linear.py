"""Writes integers as `stride * position + rest`, so that a test on them becomes a range of positions.

Such a description is a *form*. Its `rest` may differ from thread to thread and from trip to trip, but lies
between two bounds that can be computed once, before a row of threads runs. The stride may have a `factor`
that is known only then, as in `i * width + k`.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce
from typing import NamedTuple

from lanewise._analysis.intervals import Interval, result_interval, whole
from lanewise._analysis.ranges import parameter_intervals, query_interval
from lanewise._backends.cpu.abi.geometry import POSITIONS, Geometry
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.evaluate import convert
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._passes.algebra import Algebra
from lanewise._types.scalars import int64, integer_type, uint64

NOWHERE = 2**62  # a position past every row
# These limits keep all arithmetic on the bounds from overflowing.
_LARGEST = 2**59
_LARGEST_INPUT = 2**44
_LARGEST_FACTOR = 2**29
_LARGEST_STRIDE = 2**12
_LARGEST_PITCH = 2**24  # of a stride's factor
_SMALL = 2**12  # an unknown integer within this limit, such as an index into a tile, still gets a form
_MOST_CONDITIONS = 16
ONE = Constant(int64, 1)

# The *sources* of a value are the loop counters that it depends on, and any of these: the position along the
# lane axis, the position on another axis, the block's index, and the kernel's arguments.
ALONG, ACROSS, BLOCK, ARGUMENT = "along", "across", "block", "argument"


class AtLeastZero(NamedTuple):
    """The condition `stride * factor * position + rest >= 0`."""

    stride: int
    rest: Value
    factor: Value = ONE


class Linear(NamedTuple):
    """The integer `stride * factor * position + rest`, where the position is that along the lane axis.

    `rest` lies between `low` and `high`, which are computed once for each row. `size` is what is known of it
    while compiling. `factor` is at least 1. All of that is true only if the `conditions` hold.
    """

    stride: int
    low: Value
    high: Value
    size: Interval
    sources: frozenset[str | Value] = frozenset()
    conditions: tuple[AtLeastZero, ...] = ()
    factor: Value = ONE

    @property
    def steepest(self) -> int:
        """The most that it may move from one position to the next."""
        return self.stride * (1 if self.factor == ONE else _LARGEST_PITCH)

    @property
    def is_fixed(self) -> bool:
        """Whether it is one number for the whole row."""
        return not self.stride and self.low == self.high

    @property
    def counters(self) -> set[Value]:
        return {each for each in self.sources if isinstance(each, Value)}


class LinearForms:
    """Finds the forms of a region's values on demand.

    `row` builds the code that runs once for each row, and computes the forms' bounds.
    """

    def __init__(
        self,
        function: ir.Function,
        assumptions: Assumptions,
        geometry: Geometry,
        definitions: Mapping[Value, ir.Operation],
    ) -> None:
        self.row = Algebra(function)
        self.assumptions, self.geometry, self.definitions = assumptions, geometry, definitions
        self.positions = query_interval(geometry.position, geometry.axis, assumptions)
        self.forms: dict[Value, Linear | None] = {}
        # For each value that is the same all along a row, its copy in `row`. For the others, None.
        self.fixed: dict[Value, Value | None] = {each: each for each in function.parameters}
        self.sources: dict[Value, frozenset[str | Value]] = dict.fromkeys(
            function.parameters, frozenset({ARGUMENT})
        )
        self.sizes = parameter_intervals(function, assumptions)

    def note(self, statement: ir.Statement, value: Value) -> None:
        """Record the form of a query's or a reload's result, of which `value` is the copy."""
        if isinstance(statement, ir.Query):
            self._note_query(statement.quantity, statement.axis, value)
        elif isinstance(statement, ir.Reload):
            self._note_reload(statement.slot, value)

    def _note_query(self, quantity: ir.Quantity, axis: int, value: Value) -> None:
        geometry, row = self.geometry, self.row
        size = query_interval(quantity, axis, self.assumptions)
        is_along = axis == geometry.axis
        spans_rows = geometry.by_block or (geometry.band > 1 and axis == geometry.axes[1])
        if quantity == "gang_lane":
            return
        if quantity not in POSITIONS or not (is_along or spans_rows):
            self.fixed[value], self.sizes[value] = row.query(quantity, axis), size
            self.sources[value] = frozenset({BLOCK} if quantity in ("block", "global") else ())
            return
        self.sources[value] = frozenset({ALONG if is_along else ACROSS})
        form = self.constant(0)._replace(stride=1, sources=self.sources[value])
        if not is_along:
            form = Linear(0, row.query("first", axis), row.query("last", axis), size, form.sources)
        if quantity != geometry.position:
            start = row.op("mul", row.query("block", axis), row.query("block_size", axis))
            size = query_interval("global", axis, self.assumptions)
            origin = Linear(0, start, start, size, frozenset({BLOCK}))
            form = self.sum(form, origin if quantity == "global" else self.scaled(origin, -1))
        self.forms[value] = form

    def _note_reload(self, slot: ir.Slot, value: Value) -> None:
        if slot.owner == "team":
            self.row.emit(ir.Reload(slot, held := Value(slot.type), None))
            self.fixed[value] = held
            if slot.bounds:
                self.sizes[value] = Interval(*slot.bounds)

    def constant(self, number: int) -> Linear:
        return Linear(0, value := Constant(int64, number), value, Interval(number, number))

    def sum(self, a: Linear, b: Linear) -> Linear:
        low, high = self.row.op("add", a.low, b.low), self.row.op("add", a.high, b.high)
        size = Interval(a.size.low + b.size.low, a.size.high + b.size.high)
        total = Linear(a.stride + b.stride, low, high, size, a.sources | b.sources, _both(a, b))
        if a.factor == b.factor or not (a.stride and b.stride):
            return total._replace(factor=(a if a.stride else b).factor if total.stride else ONE)
        sign = 1 if max(a.steepest, b.steepest, key=abs) > 0 else -1
        slopes = (self.row.op("mul", each.factor, each.stride * sign) for each in (a, b))
        return self._with_factor(total._replace(stride=sign), self.row.op("add", *slopes))

    def _with_factor(self, a: Linear, factor: Value) -> Linear:
        limits = self.row.op("add", factor, -1), self.row.op("sub", _LARGEST_PITCH, factor)
        return a._replace(
            factor=factor, conditions=(*a.conditions, *(AtLeastZero(0, each) for each in limits))
        )

    def slope(self, a: Linear | AtLeastZero) -> Value:
        return self.row.op("mul", a.factor, a.stride)

    def scaled(self, a: Linear, factor: int) -> Linear:
        ends = [self.row.op("mul", each, factor) for each in (a.low, a.high)][:: 1 if factor >= 0 else -1]
        size = Interval(*sorted(each * factor for each in a.size))
        scaled = a._replace(stride=a.stride * factor, low=ends[0], high=ends[1], size=size)
        return scaled if factor else scaled._replace(factor=ONE)

    def difference(self, a: Linear, b: Linear) -> Linear:
        return self.sum(a, self.scaled(b, -1))

    def extent(self, a: Linear) -> Interval:
        """Return the interval that holds a form's values at all positions."""
        ends = sorted(a.steepest * each for each in self.positions)
        return Interval(a.size.low + ends[0], a.size.high + ends[1])

    def exact(self, value: Value, depth: int = 0) -> Linear | None:
        """Return a form that equals a value, with the conditions under which the value does not overflow."""
        if isinstance(value, Constant):
            return (
                self.constant(int(value.value))
                if value.type.is_integer and abs(value.value) < _LARGEST
                else None
            )
        form = self._modular(value, depth)
        return form and self.within(form, whole(value.type))

    def within(self, a: Linear, limits: Interval) -> Linear:
        """Add the conditions under which a form stays within some limits."""
        low, high, op = *self.extent(a), self.row.op
        conditions = list(a.conditions)
        if low < limits.low:
            conditions.append(AtLeastZero(a.stride, op("sub", a.low, limits.low), a.factor))
        if high > limits.high:
            conditions.append(AtLeastZero(-a.stride, op("sub", limits.high, a.high), a.factor))
        size = a.size if a.stride else Interval(max(low, limits.low), min(high, limits.high))
        return a._replace(conditions=tuple(conditions), size=size if size.low <= size.high else a.size)

    def _modular(self, value: Value, depth: int) -> Linear | None:
        """Return a form that equals a value once it is wrapped to the value's type."""
        if not value.type.is_integer:
            return None
        if isinstance(value, Constant):
            number = int(convert(value.value, integer_type(value.type.bitwidth, signed=True)))
            return self.constant(number) if abs(number) <= _LARGEST_INPUT else None
        if value not in self.forms:
            operation = self.definitions.get(value) if depth < LIMITS.linear_depth else None
            form = self._of_operation(operation, depth + 1) if operation else None
            self.forms[value] = form if form and self._is_modest(form) else self._input(value, depth)
        return self.forms[value]

    def _is_modest(self, form: Linear) -> bool:
        is_small = max(map(abs, (*form.size, form.steepest * self.positions.high))) <= _LARGEST
        return is_small and abs(form.stride) <= _LARGEST_STRIDE and len(form.conditions) <= _MOST_CONDITIONS

    def _of_operation(self, operation: ir.Operation, depth: int) -> Linear | None:
        name, operands = operation.name, operation.operands
        if name == "cast":
            widens = operation.result.type.bitwidth > operands[0].type.bitwidth
            return (self.exact if widens else self._modular)(operands[0], depth)
        if name not in ("add", "sub", "neg", "mul", "shl", "min", "max"):
            return None
        read = self.exact if name in ("min", "max") else self._modular
        a, b = read(operands[0], depth), read(operands[-1], depth)
        if a is None or b is None:
            return None
        known = int(b.low.value) if isinstance(b.low, Constant) and b.is_fixed and not b.conditions else None
        match name:
            case "add":
                return self.sum(a, b)
            case "sub":
                return self.difference(a, b)
            case "neg":
                return self.scaled(a, -1)
            case "mul" if known is not None:
                return self.scaled(a, known)
            case "mul" if (a.stride and b.is_fixed) or (b.stride and a.is_fixed):
                return self._stretched(*((a, b) if a.stride else (b, a)))
            case "shl":
                fits = known is not None and 0 <= known < min(operation.result.type.bitwidth, 32)
                return self.scaled(a, 1 << (known or 0)) if fits else None
        return None if a.stride or b.stride else self._across(name, a, b)

    def _stretched(self, a: Linear, by: Linear) -> Linear:
        """Multiply a form that moves along the row by one that is fixed, and is taken to be positive."""
        rest = self._across("mul", a._replace(stride=0, factor=ONE), by)
        return self._with_factor(rest._replace(stride=a.stride), self.row.op("mul", a.factor, by.low))

    def _across(self, name: str, a: Linear, b: Linear) -> Linear:
        """Apply `mul`, `min` or `max` to two forms that do not move along the row."""
        op = self.row.op
        if name == "mul":
            a, b = (self.within(each, Interval(-_LARGEST_FACTOR, _LARGEST_FACTOR)) for each in (a, b))
            corners = list(dict.fromkeys(op("mul", x, y) for x in (a.low, a.high) for y in (b.low, b.high)))
            low, high = (reduce(partial(op, pick), corners) for pick in ("min", "max"))
        else:
            low, high = op(name, a.low, b.low), op(name, a.high, b.high)
        size = result_interval(name, (a.size, b.size), int64)
        assert size
        return Linear(0, low, high, size, a.sources | b.sources, _both(a, b))

    def _input(self, value: Value, depth: int) -> Linear | None:
        """Return the form of a value that cannot be taken apart, if it is fixed for a row or is small."""
        held, sources = self.copied(value, depth), self.sources_of(value)
        size = self.sizes.get(value) or whole(value.type)
        if held is None:
            is_small = (
                value in self.sizes
                and max(map(abs, size)) <= _SMALL
                and not sources.isdisjoint((ALONG, ACROSS))
            )
            low, high = (Constant(int64, each) for each in size)
            return Linear(0, low, high, size, sources) if is_small and self.geometry.by_block else None
        held = self.row.cast(held, int64)
        if value.type is uint64:  # as an int64 it may be negative
            size = size if size.fits(int64) else whole(int64)
            return self.within(Linear(0, held, held, size, sources), Interval(0, _LARGEST_INPUT))
        return self.within(Linear(0, held, held, size, sources), Interval(-_LARGEST_INPUT, _LARGEST_INPUT))

    def copied(self, value: Value, depth: int = 0) -> Value | None:
        """Compute a value again in `row`, if it is the same all along a row and involves no float."""
        if isinstance(value, Constant):
            return value
        if value not in self.fixed:
            operation = self.definitions.get(value) if depth < 2 * LIMITS.linear_depth else None
            self.fixed[value] = None
            if operation and not any(each.type.is_float for each in (value, *operation.operands)):
                operands = [self.copied(each, depth + 1) for each in operation.operands]
                if all(operands):
                    self.fixed[value] = self.row.apply(
                        operation.name, tuple(filter(None, operands)), value.type
                    )
        return self.fixed[value]

    def sources_of(self, value: Value, depth: int = 0) -> frozenset[str | Value]:
        """Return what a value is computed from, as far as that can be seen."""
        if value not in self.sources:
            operation = self.definitions.get(value) if depth < 2 * LIMITS.linear_depth else None
            found = [self.sources_of(each, depth + 1) for each in operation.operands] if operation else []
            self.sources[value] = frozenset[str | Value]().union(*found)
        return self.sources[value]


def _both(a: Linear, b: Linear) -> tuple[AtLeastZero, ...]:
    """Return the conditions of two forms, without repeats."""
    return tuple(dict.fromkeys((*a.conditions, *b.conditions)))
