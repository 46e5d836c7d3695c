"""Tries sums of 32-bit integers in 32 bits, and repeats them in 64 only for a thread in which one overflows.

In `out[i] = max(a[i] + b[i], c[i])` the sum has 33 bits, so the analysis of ranges cannot narrow it. But it
seldom needs them. A *formula* is a group of 64-bit operations that use each other's results, and its *ends*
are the comparisons and casts through which all those results leave it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial, reduce

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import Geometry
from lanewise._backends.cpu.plan.plan import RegionShapes
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import FALSE
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._passes.algebra import Algebra
from lanewise._types.scalars import int32, int64

_MODULAR = frozenset({"add", "sub", "neg", "mul", "select"})  # whose low half is right despite an overflow
_BY_CONSTANT = {"mul": 2**12, "floordiv": int32.maxval, "mod": int32.maxval, "shr": 31}  # and the largest
_STEPS = frozenset({*_MODULAR, *_BY_CONSTANT, "abs", "min", "max"})
_ENDS = frozenset({"cast", "lt", "le", "eq", "ne"})
_RARELY = -1000


def try_in_32_bits(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    if not any(_is_wide(each, _ENDS) for each in walk.statements(function.body)):
        return function
    ranges, subroutines = Ranges(function, assumptions), walk.subroutines(function.body)
    shapes, trials = RegionShapes(function, ranges, geometry), _Trials(function, ranges)
    for label in (each.interior or each.body for each in function.regions):
        for steps, ends in _formulas(subroutines[label].body, shapes.of[label], ranges):
            trials.steps |= steps
            trials.ends.update(ends)
    return trials.run() if trials.ends else function


def _is_wide(statement: object, names: frozenset[str]) -> bool:
    return (
        isinstance(statement, ir.Operation)
        and statement.name in names
        and statement.operands[-1].type is int64
    )


def _is_step(operation: ir.Operation) -> bool:
    last, most = operation.operands[-1], _BY_CONSTANT.get(operation.name)
    return _is_wide(operation, _STEPS) and (
        not most or (isinstance(last, Constant) and 0 < last.value <= most)
    )


def _formulas(
    body: ir.Block, shapes: Shapes, ranges: Ranges
) -> Iterator[tuple[dict[Value, ir.Operation], list[ir.Operation]]]:
    """Yield the steps and the ends of each formula whose inputs all have 32 bits, or are uniform."""
    nodes = [node for block in walk.all_blocks(body) for node in (*block.statements, block.end)]
    varying = (
        each for each in nodes if isinstance(each, ir.Operation) and shapes[each.result].stride is None
    )
    steps = {each.result: each for each in varying if _is_step(each)}
    users = defaultdict[Value, list[ir.Statement | ir.Terminator]](list)
    for node in nodes:
        for value in filter(steps.__contains__, walk.operands(node)):
            users[value].append(node)
    below = {value: [each for each in step.operands if each in steps] for value, step in steps.items()}
    above = walk.inverted(below)
    neighbours, seen = {value: below[value] + above[value] for value in steps}, set[Value]()
    for first in (value for value in steps if value not in seen):
        seen |= (members := walk.closure([first], neighbours))
        formula = {value: steps[value] for value in members}
        others = {node for value in members for node in users[value]}.difference(formula.values())
        ends = [each for each in others if isinstance(each, ir.Operation) and _is_wide(each, _ENDS)]
        if len(ends) < len(others) or len(members) > LIMITS.tried_operations:
            continue
        inputs = {value for each in (*formula.values(), *ends) for value in each.operands} - members
        repeated = sum(len(walk.closure(each.operands, below) & members) for each in ends)
        if (
            repeated <= 3 * len(members)
            and all(_is_narrow(each, shapes, ranges) for each in inputs)
            and all(each.result.type.itemsize <= 4 or each.result.type.is_float for each in ends)
        ):
            yield formula, ends


def _is_narrow(value: Value, shapes: Shapes, ranges: Ranges) -> bool:
    """Say whether a value fits 32 bits, or can be tested for that once for all the lanes."""
    is_tested = shapes[value].is_uniform and not isinstance(value, Constant)
    return value.type is not int64 or is_tested or ranges.of(value).fits(int32)


class _Trials(Algebra):
    """The 64-bit steps are copied too, but nothing uses them any more."""

    def __init__(self, function: ir.Function, ranges: Ranges) -> None:
        super().__init__(function)
        self.ranges = ranges
        self.steps: dict[Value, ir.Operation] = {}
        self.ends: set[ir.Operation] = set()
        # For each value: its low half, whether that half may be wrong, and whether it may not be the whole.
        self.tried: dict[Value, tuple[Value, Value, Value]] = {}

    def operation(self, old: ir.Operation) -> Value:
        if old.result in self.steps:
            self.tried[old.result] = self._step(old)
        if old not in self.ends:
            return super().operation(old)
        lows, wrongs, overflows = zip(*map(self._tried, old.operands), strict=True)
        needs_all = old.name != "cast" or not old.result.type.is_integer
        quick, fails = (
            self.apply(old.name, lows, old.result.type),
            self._any(overflows if needs_all else wrongs),
        )
        if fails == FALSE:
            return quick
        with self.known.scope(), self.into(ir.Block()) as again:
            again.end = ir.Yield((self._in_64_bits(old, {}),))
        result = Value(quick.type)
        self.emit(ir.If(fails, again, ir.Block([], ir.Yield((quick,))), (result,), old.span, _RARELY))
        return result

    def _tried(self, old: Value) -> tuple[Value, Value, Value]:
        if old in self.steps:
            return self.tried[old]
        value = self.value(old)
        if old.type is not int64:
            return value, FALSE, FALSE
        low = self.cast(value, int32)
        return (
            low,
            FALSE,
            FALSE if self.ranges.of(old).fits(int32) else self.op("ne", self.cast(low, int64), value),
        )

    def _step(self, old: ir.Operation) -> tuple[Value, Value, Value]:
        lows, wrongs, overflows = zip(*map(self._tried, old.operands), strict=True)
        low, inherited = self.apply(old.name, lows, int32), self._any(overflows)
        own = FALSE if self.ranges.of(old.result).fits(int32) else self._overflows(old.name, lows, low)
        return low, self._any(wrongs) if old.name in _MODULAR else inherited, self._any((inherited, own))

    def _overflows(self, name: str, operands: tuple[Value, ...], result: Value) -> Value:
        """Return whether an operation overflowed, given that its operands are right."""
        op, a, b = self.op, operands[0], operands[-1]
        if name in ("neg", "abs"):
            return op("eq", a, int32.minval)
        if name == "mul":
            assert isinstance(b, Constant)
            most = int32.maxval // int(b.value)
            return op("or", op("lt", a, -most), op("lt", most, a))
        if name == "add":
            return op("xor", op("lt", result, a), op("lt", b, 0))
        return op("xor", op("lt", a, result), op("lt", b, 0)) if name == "sub" else FALSE

    def _any(self, conditions: Iterable[Value]) -> Value:
        return reduce(partial(self.op, "or"), conditions)

    def _in_64_bits(self, old: ir.Operation, done: dict[Value, Value]) -> Value:
        """Write an operation again with all that leads to it, since the copies outside are to be removed."""
        for each in old.operands:
            if each in self.steps and each not in done:
                done[each] = self._in_64_bits(self.steps[each], done)
            elif each not in done:
                done[each] = self._widened_again(self.value(each))
        return self._unshared(old.name, tuple(done[each] for each in old.operands), old.result)

    def _widened_again(self, value: Value) -> Value:
        source = self.made_by("cast", value)
        return self._unshared("cast", source, value) if source else value

    def _unshared(self, name: str, operands: tuple[Value, ...], like: Value) -> Value:
        self.emit(ir.Operation(name, operands, result := Value(like.type), self.span))
        return result
