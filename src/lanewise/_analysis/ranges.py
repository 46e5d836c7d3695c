"""The range analysis: which values each integer can take, in the threads that reach a statement."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from lanewise._analysis.growth import growth_limits
from lanewise._analysis.intervals import Interval, result_interval, whole
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import NARROW_COUNT, Assumptions
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.scoped import Scoped
from lanewise._limits import LIMITS
from lanewise._types.scalars import int64

# A carried value that grows jumps to the next of these, so that loops settle in a few rounds.
_STEPS = (0, 2**30, 2**31 - 1, 2**32 - 1, 2**62, 2**64)
_UNKNOWN, _NO, _YES = Interval(0, 1), Interval(0, 0), Interval(1, 1)


def query_interval(quantity: ir.Quantity, axis: int, assumptions: Assumptions) -> Interval:
    """Return what CUDA's limits and the variant's facts say of a query."""
    threads, blocks = (64 if axis == 2 else 1024), (65535 if axis else 2**31 - 1)
    if assumptions.block:
        threads = assumptions.block[axis]
    total = min(threads * blocks, NARROW_COUNT) if assumptions.narrow else threads * blocks
    blocks = min(blocks, total // threads if assumptions.block else total)
    return {
        "thread": Interval(0, threads - 1),
        "block_size": Interval(1, threads),
        "block": Interval(0, blocks - 1),
        "grid_size": Interval(1, blocks),
        "global": Interval(0, total - 1),
        "first": Interval(0, max(total, 1024)),
        "last": Interval(0, max(total, 1024)),
        "rank": Interval(0, (math.prod(assumptions.block) if assumptions.block else 1024) - 1),
        "lane": Interval(0, 31),
        "gang_lane": Interval(0, 31),
        "shared_bytes": Interval(0, 2**24),
        "stack_bytes": Interval(0, 2**24),
    }[quantity]


def parameter_intervals(function: ir.Function, assumptions: Assumptions) -> dict[Value, Interval]:
    """Return the interval of each parameter that is an array's extent or a count."""
    extent = Interval(0, NARROW_COUNT if assumptions.narrow else int64.maxval)
    known = {position: extent for array in function.arrays for position in array.shape}
    known |= dict.fromkeys(assumptions.counts, Interval(0, NARROW_COUNT))
    return {function.parameters[position]: interval for position, interval in known.items()}


class Ranges:
    """Besides intervals it tracks `a <= b + c`, which shows that `a[i]` is safe after `if i < len(a)`.

    Floats and pointers get an interval too, which means nothing.
    """

    def __init__(self, function: ir.Function, assumptions: Assumptions) -> None:
        self.defined = parameter_intervals(function, assumptions)  # where the value is defined
        # The intervals of a statement's operands, or of its condition, at the statement.
        self.seen: dict[ir.Statement, tuple[Interval, ...]] = {}
        self._assumptions = assumptions
        self._refined: Scoped[Value, Interval] = Scoped()
        self._bounds: Scoped[Value, dict[Value, int]] = Scoped()  # a: {b: c}
        self._sums: dict[Value, tuple[Value, int]] = {}  # exactly another value plus a constant
        self._definitions: dict[Value, ir.Operation] = {}
        self._queries: dict[Value, tuple[ir.Quantity, int]] = {}
        self._breaks: dict[ir.Label, list[list[Interval]]] = {}
        self._carried: dict[Value, Interval] = {}
        self._limits: dict[Value, Interval] = {}  # of carried values, from the count of trips
        self._rounds, self._settled = 0, True
        self._block(function.body)

    def of(self, value: Value) -> Interval:
        """Return the interval that holds wherever the value is visible."""
        if isinstance(value, Constant) and not value.type.is_float:
            return Interval(int(value.value), int(value.value))
        return self.defined.get(value) or whole(value.type)

    def _here(self, value: Value) -> Interval:
        root, step = self._sum(value)
        known = self._refined.get(root)
        return self.of(value) if known is None else _meet(self.of(value), known.shifted(step))

    def _sum(self, value: Value) -> tuple[Value, int]:
        return self._sums.get(value) or (value, 0)

    @contextmanager
    def _scope(self) -> Iterator[None]:
        with self._refined.scope(), self._bounds.scope():
            yield

    def _block(self, block: ir.Block) -> list[list[Interval]]:
        """Go through a block, and return the intervals that it yields as a list of no or one edge."""
        for statement in block.statements:
            match statement:
                case ir.Operation():
                    self._operation(statement)
                case ir.Query():
                    self.defined[statement.result] = query_interval(
                        statement.quantity, statement.axis, self._assumptions
                    )
                    self._queries[statement.result] = statement.quantity, statement.axis
                case ir.Reload(slot, result) if slot.bounds:
                    self.defined[result] = Interval(*slot.bounds)
                case ir.Subroutine():
                    with self._scope():
                        self._block(statement.body)
                case ir.Check():
                    self.seen[statement] = (self._here(statement.condition),)
                    self._assume(statement.condition, True)
                case ir.If():
                    self._conditional(statement)
                case ir.Loop():
                    self._loop(statement)
                case ir.Scope():
                    edges = self._breaks[statement.label] = []
                    with self._scope():
                        edges += self._block(statement.body)
                    self._merge(statement.results, edges)
        if isinstance(block.end, ir.Exit):
            return []
        edge = [self._here(value) for value in block.end.values]
        if isinstance(block.end, ir.Yield):
            return [edge]
        self._breaks[block.end.label].append(edge)
        return []

    def _merge(self, results: Values, edges: list[list[Interval]]) -> None:
        for result, among in zip(results, zip(*edges, strict=True), strict=False):
            self.defined[result] = Interval(min(each.low for each in among), max(each.high for each in among))

    def _conditional(self, statement: ir.If) -> None:
        self.seen[statement] = (self._here(statement.condition),)
        edges, going = [], []
        for outcome, arm in ((True, statement.then_block), (False, statement.else_block)):
            with self._scope():
                self._assume(statement.condition, outcome)
                if yielded := self._block(arm):
                    edges += yielded
                    going.append(outcome)
        self._merge(statement.results, edges)
        if len(going) == 1:
            self._assume(statement.condition, going[0])

    def _loop(self, loop: ir.Loop) -> None:
        """Settle a whole nest of loops from its outermost one, so that the work is not exponential."""
        if self._rounds:
            self._trip(loop)
            return
        self._settle(loop)
        nest = (each for each in walk.statements(ir.Block([loop])) if isinstance(each, ir.Loop))
        if limits := {value: limit for each in nest for value, limit in growth_limits(each, self.of).items()}:
            self._limits |= limits
            for each in walk.statements(ir.Block([loop])):
                for value in each.carried if isinstance(each, ir.Loop) else ():
                    self._carried.pop(value, None)
            self._settle(loop)

    def _settle(self, loop: ir.Loop) -> None:
        self._settled = False
        while not self._settled:
            self._rounds, self._settled = self._rounds + 1, True
            self._trip(loop)
        self._rounds = 0

    def _trip(self, loop: ir.Loop) -> None:
        for value, first in zip(loop.carried, loop.initial, strict=True):
            start = self._here(first) if self._rounds < LIMITS.range_rounds else whole(value.type)
            self.defined[value] = self._carried[value] = self._limits.get(value) or start.hull(
                self._carried.get(value, start)
            )
        edges = self._breaks[loop.label] = []
        with self._scope():
            yielded = self._block(loop.body)
        for value, following in zip(loop.carried, yielded[0] if yielded else (), strict=False):
            before = self._carried[value]
            if not value.type.is_float and before.hull(following) != before and value not in self._limits:
                self._carried[value] = _meet(_widened(before, following), whole(value.type))
                self._settled = False
        self._merge(loop.results, edges)

    def _operation(self, operation: ir.Operation) -> None:
        name, operands, result = operation.name, operation.operands, operation.result
        if result.type.is_float or operands[-1].type.is_float or result.type.kind == "pointer":
            if operands[0].type.is_integer:
                self.seen[operation] = (self._here(operands[0]),)
            return
        intervals = self.seen[operation] = tuple([self._here(operand) for operand in operands])
        self._definitions[result] = operation
        self._sums.pop(result, None)
        if name in ("lt", "le", "eq", "ne", "in_range"):
            self.defined[result] = self._compare(name, *operands)
            return
        interval = result_interval(name, intervals, result.type)
        if name == "mul" and self._assumptions.narrow and self._spans_grid(*operands):
            interval = Interval(1, NARROW_COUNT)
        if interval is None or not interval.fits(result.type):
            self.defined[result] = whole(result.type)
            return
        self.defined[result] = interval
        root, step = self._sum(operands[0])
        if name == "cast" or (name == "wrap_index" and intervals[0].low >= 0):
            self._sums[result] = root, step
        elif name == "add" and isinstance(operands[1], Constant):
            self._sums[result] = root, step + intervals[1].low
        elif name == "min":
            self._at_most(result, operands[0], 0)
            self._at_most(result, operands[1], 0)
        elif name == "mod" and intervals[1].low > 0:
            self._at_most(result, operands[1], -1)

    def _spans_grid(self, left: Value, right: Value) -> bool:
        """Say whether two factors are `blockDim` and `gridDim` of one axis."""
        factors = {
            self._queries.get(root) if not step else None for root, step in map(self._sum, (left, right))
        }
        return any(factors == {("block_size", axis), ("grid_size", axis)} for axis in range(3))

    def _compare(self, name: str, left: Value, right: Value) -> Interval:
        if name == "in_range":
            low, high = self._here(left)
            if high < 0 or self._proves(right, left, 0):
                return _NO
            return _YES if low >= 0 and self._proves(left, right, -1) else _UNKNOWN
        if name in ("eq", "ne"):
            if self._proves(left, right, -1) or self._proves(right, left, -1):
                return _NO if name == "eq" else _YES
            return _UNKNOWN
        slack = -1 if name == "lt" else 0
        if self._proves(left, right, slack):
            return _YES
        return _NO if self._proves(right, left, -1 - slack) else _UNKNOWN

    def _proves(self, left: Value, right: Value, slack: int) -> bool:
        """Say whether `left <= right + slack` is known here."""
        if self._here(left).high <= self._here(right).low + slack:
            return True
        (a, a_step), (b, b_step) = self._sum(left), self._sum(right)
        gap = 0 if a is b else (self._bounds.get(a) or {}).get(b)
        return gap is not None and gap + a_step <= b_step + slack

    def _assume(self, condition: Value, outcome: bool) -> None:
        pending = [(condition, outcome)]
        while pending:
            condition, outcome = pending.pop()
            if isinstance(condition, Constant) or self._refined.get(condition) is not None:
                continue
            self._refined[condition] = _YES if outcome else _NO
            operation = self._definitions.get(condition)
            if operation is None:
                continue
            left, right = operation.operands[0], operation.operands[-1]
            match operation.name, outcome:
                case "not", _:
                    pending.append((left, not outcome))
                case ("and", True) | ("or", False):
                    pending += [(right, outcome), (left, outcome)]
                case "lt" | "le", True:
                    self._at_most(left, right, -(operation.name == "lt"))
                case "lt" | "le", False:
                    self._at_most(right, left, -(operation.name == "le"))
                case ("eq", True) | ("ne", False) if left.type.is_integer:
                    self._at_most(left, right, 0)
                    self._at_most(right, left, 0)
                case "in_range", True:
                    self._at_most(Constant(left.type, 0), left, 0)
                    self._at_most(left, right, -1)
                    made = self._definitions.get(left)
                    if made and made.name == "wrap_index" and made.operands[1] == right:
                        index, size = made.operands[0], self._here(right).high
                        self._refine(index, _meet(self._here(index), Interval(-size, size)))
                case ("eq", False) | ("ne", True) if isinstance(right, Constant) and left.type.is_integer:
                    low, high = self._here(left)
                    others = Interval(low + (low == right.value), high - (high == right.value))
                    self._refine(left, _meet(Interval(low, high), others))

    def _at_most(self, left: Value, right: Value, slack: int) -> None:
        """Learn that `left <= right + slack`."""
        below, above = self._here(left), self._here(right)
        self._refine(left, _meet(below, Interval(below.low, above.high + slack)))
        self._refine(right, _meet(above, Interval(below.low - slack, above.high)))
        if isinstance(left, Constant) or isinstance(right, Constant):
            return
        (a, a_step), (b, b_step) = self._sum(left), self._sum(right)
        bounds = dict(self._bounds.get(a) or {})
        for other, gap in ({b: 0} | (self._bounds.get(b) or {})).items():
            gap += b_step + slack - a_step
            if other in bounds or len(bounds) < LIMITS.symbolic_bounds:
                bounds[other] = min(gap, bounds.get(other, gap))
        self._bounds[a] = bounds

    def _refine(self, value: Value, interval: Interval) -> None:
        root, step = self._sum(value)
        if not isinstance(root, Constant):
            self._refined[root] = interval.shifted(-step)


def _meet(a: Interval, b: Interval) -> Interval:
    """Intersect. Nothing is left only where no thread can be, and there `a` will do."""
    low, high = max(a.low, b.low), min(a.high, b.high)
    return Interval(low, high) if low <= high else a


def _widened(before: Interval, after: Interval) -> Interval:
    low, high = before
    if after.low < low:
        low = 0 if after.low >= 0 else next(~step for step in _STEPS if ~step <= after.low)
    if after.high > high:
        high = next(step for step in _STEPS if step >= after.high)
    return Interval(low, high)
