"""Lowers control flow: to jumps where the lanes agree, and to masks where they may not."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lanewise._analysis.loops import Counter
from lanewise._backends.cpu.lower.code import Variable
from lanewise._backends.cpu.lower.gang import Gang, Remark
from lanewise._backends.cpu.lower.scalar import LaneByLane
from lanewise._backends.cpu.plan.strategies import Strategies
from lanewise._backends.cpu.plan.sweeps import Sweep
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._ir.terms import Term
from lanewise._types.scalars import boolean


class _Junction(NamedTuple):
    """A place where lanes arrive with values: the end of a construct, or the head of a loop."""

    values: Values
    variables: list[Variable]
    mask: Variable | None  # the lanes that have arrived, if some that set out may never do so
    collects: bool  # lanes arrive at different times, so each writes only its own values


class Control:
    """Lowers the blocks of one body.

    `lower` takes each statement that has no blocks. `end_trip` is called at the end of each trip of a loop,
    `for_one_lane` makes the `Control` for code that a lane runs alone, and `sweep` makes such a lane's trips
    several at a time. In the methods, `idle` is always the scope to leave when no lane is left on.
    """

    def __init__(
        self,
        gang: Gang,
        strategies: Strategies,
        lower: Callable[[ir.Statement], None],
        end_trip: Callable[[ir.Loop], None],
        for_one_lane: Callable[[Gang, ir.Block], Control],
        sweep: Callable[[ir.Loop, Sweep, Variable, Term], None],
    ) -> None:
        self.gang, self.code, self.shapes, self.strategies = gang, gang.code, gang.shapes, strategies
        self.lower, self.end_trip, self.for_one_lane, self.sweep = lower, end_trip, for_one_lane, sweep
        # For each loop or scope of the thread: where its breaks arrive, and the core's label for it.
        self.ends: dict[ir.Label, tuple[_Junction, ir.Label]] = {}
        # In code that a lane runs alone, how to note a break to a label outside that code.
        self.ways_out: dict[ir.Label, Callable[[Values], None]] = {}

    def body(self, block: ir.Block, on_yield: Callable[[Values], None]) -> None:
        with self.code.scope() as done:
            self._block(block, self.gang.mask, done, on_yield)

    def _block(
        self, block: ir.Block, mask: Value, idle: ir.Label, on_yield: Callable[[Values], None]
    ) -> None:
        self.gang.mask = mask
        for statement in block.statements:
            self.code.span = statement.span
            if isinstance(statement, ir.If | ir.Loop | ir.Scope):
                self._construct(statement, idle)
            else:
                self.lower(statement)
        if isinstance(block.end, ir.Yield):
            on_yield(block.end.values)
        elif isinstance(block.end, ir.Break) and block.end.label in self.ways_out:
            self.ways_out[block.end.label](block.end.values)
            self.code.goto(idle)
        elif isinstance(block.end, ir.Break):
            junction, label = self.ends[block.end.label]
            self._arrive(junction, block.end.values)
            self.code.goto(idle if junction.collects else label)
        else:
            self.code.goto(idle)

    def _junction(self, values: Values, tracks_mask: bool, collects: bool) -> _Junction:
        code, width = self.code, self.gang.width
        variables = [
            code.variable(
                each.type,
                width * (self.shapes[each].stride is None),
                constant(each.type, 0) if collects else None,
            )
            for each in values
        ]
        return _Junction(
            values, variables, code.variable(boolean, width, FALSE) if tracks_mask else None, collects
        )

    def _arrive(self, junction: _Junction, values: Sequence[Value], keeps_others: bool = True) -> None:
        """Hand the values of the lanes that are on to a junction."""
        gang, code = self.gang, self.code
        for receiver, variable, value in zip(junction.values, junction.variables, values, strict=True):
            if not variable.name.lanes:
                variable.set(gang.as_shape(value, self.shapes[receiver].known_stride))
            elif junction.collects and keeps_others:
                variable.set(code.op("select", gang.mask, gang.operand(value), variable.get()))
            else:
                variable.set(gang.operand(value))
        if junction.mask:
            junction.mask.set(
                code.op("or", junction.mask.get(), gang.mask) if junction.collects else gang.mask
            )

    def _open(self, junction: _Junction, mask: Value) -> None:
        """Start the code at a junction. `mask` serves if the junction tracks none."""
        self.gang.mask = junction.mask.get() if junction.mask else mask
        for value, variable in zip(junction.values, junction.variables, strict=True):
            self.gang.define(value, variable.get())

    def _construct(self, statement: ir.If | ir.Loop | ir.Scope, idle: ir.Label) -> None:
        gang, code, mask = self.gang, self.code, self.gang.mask
        divergent, leaky = statement in self.shapes.divergent, statement in self.shapes.leaky
        end = self._junction(statement.results, leaky, divergent)
        arrive = partial(self._arrive, end)
        if isinstance(statement, ir.If) and divergent:
            code.either(
                self._all_pass(statement),
                partial(self._whole_arm, statement.then_block, end),
                partial(self._both_arms, statement, end),
                odds=2,
            )
        elif isinstance(statement, ir.If):
            then, otherwise = (
                partial(self._block, arm, mask, idle, arrive) for arm in walk.blocks(statement)
            )
            code.either(gang.held(statement.condition), then, otherwise, statement.odds)
        else:
            with code.scope() as label:
                self.ends[statement.label] = end, label
                if isinstance(statement, ir.Scope):
                    self._block(statement.body, mask, label if divergent else idle, arrive)
                else:
                    self._loop(statement, divergent or leaky, label if divergent else idle)
        self._open(end, mask)
        if divergent and leaky:
            code.leave_if(code.op("not", gang.any(gang.mask)), idle, odds=-4)

    def _all_pass(self, statement: ir.If) -> Value:
        """Return a scalar test that every lane is on and passes a test such as `t < active`, or `FALSE`."""
        gang, holds = self.gang, TRUE
        if gang.mask != TRUE or not self.strategies.has_whole_copy(statement.then_block):
            return FALSE
        for factor in self._all_factors(statement.condition):
            order = gang.operations.get(factor)
            if self.shapes[factor].is_uniform:
                holds = gang.both(holds, gang.held(factor))
            elif order and self.strategies.is_monotonic(order):
                for lane in (0, gang.lanes - 1):
                    ends = (gang.in_lane(each, self.code.term(lane)) for each in order.operands)
                    holds = gang.both(holds, self.code.op(order.name, *ends))
            else:
                return FALSE
        return holds

    def _whole_arm(self, arm: ir.Block, end: _Junction) -> None:
        with self.code.scope() as following:
            self._block(arm, TRUE, following, partial(self._arrive, end, keeps_others=False))
        self.gang.mask = TRUE

    def _both_arms(self, statement: ir.If, end: _Junction) -> None:
        """Run the arms of a divergent branch one after the other, each under its own mask."""
        gang, code, condition = self.gang, self.code, self.gang.operand(statement.condition)
        varying, uniform = self._factors(statement.condition)
        masks = gang.both(gang.mask, varying), gang.both(gang.mask, code.op("not", condition))
        # An empty arm goes first, since the first to arrive can write to every lane.
        arms = sorted(
            zip(walk.blocks(statement), masks, strict=True), key=lambda arm: bool(arm[0].statements)
        )
        for position, (arm, mask) in enumerate(arms):
            keeps_others = position > 0 and isinstance(arms[0][0].end, ir.Yield)
            arrive = partial(self._arrive, end, keeps_others=keeps_others)
            code.span = statement.span
            with code.scope() as following:
                if arm is statement.then_block:
                    code.leave_if(code.op("not", uniform), following)
                if arm.statements:
                    odds = -statement.odds if arm is statement.then_block else statement.odds
                    code.leave_if(code.op("not", gang.any(mask)), following, max(odds, 0))
                if arm is statement.then_block and self._is_for_one_lane(statement):
                    self._lane_by_lane(arm, mask, following, arrive, None)
                elif self._as_gang_if_many(self.strategies.fewest_in_arm(arm), arm, mask, following, arrive):
                    self._block(arm, mask, following, arrive)

    def _is_for_one_lane(self, statement: ir.If) -> bool:
        tests = filter(None, map(self.gang.operations.get, self._all_factors(statement.condition)))
        return any(map(self.strategies.picks_one_lane, tests)) and self.strategies.suits_one_lane(
            statement.then_block
        )

    def _factors(self, condition: Value) -> tuple[Value, Value]:
        """Split a condition into a mask and a scalar that must both hold. The scalar is cheaper to test."""
        gang, factors = self.gang, {False: TRUE, True: TRUE}
        for each in self._all_factors(condition):
            is_uniform = self.shapes[each].is_uniform
            factors[is_uniform] = gang.both(factors[is_uniform], gang.operand(each))
        return factors[False], factors[True]

    def _all_factors(self, condition: Value) -> Iterator[Value]:
        pending = [condition]
        for each in pending:
            operation, is_uniform = self.gang.operations.get(each), self.shapes[each].is_uniform
            if operation and operation.name == "and" and not is_uniform and len(pending) < 16:
                pending += operation.operands
            else:
                yield each

    def _loop(self, loop: ir.Loop, thins_out: bool, idle: ir.Label) -> None:
        """Lower a loop. Lanes that have left it keep computing its carried values, which nothing reads."""
        gang, mask = self.gang, self.gang.mask
        head = self._junction(loop.carried, thins_out, collects=False)

        def go_round(values: Values) -> None:
            self._arrive(head, values)
            self.end_trip(loop)

        self._arrive(head, loop.initial)
        rest = ir.Block([replace(loop, initial=loop.carried)], ir.Yield(loop.results))
        if sweep := self.strategies.sweep(loop):
            self._open(head, mask)
            self._start_sweep(loop, sweep, head, rest, idle)
        counter = self.strategies.side_by_side(loop)
        if counter:
            self._while_together(loop, counter, head, go_round)
        fewest = 0 if counter or not self.strategies.is_wanted else self.strategies.fewest_in_loop(loop)
        with self.code.forever():
            self._open(head, mask)
            if self._as_gang_if_many(fewest, rest, gang.mask, idle, partial(self._leave, loop.label)):
                if self.strategies.is_uneven(loop):
                    self.code.span = loop.span
                    gang.remark("divergent loop")
                self._block(loop.body, gang.mask, idle, go_round)

    def _start_sweep(
        self, loop: ir.Loop, sweep: Sweep, head: _Junction, rest: ir.Block, idle: ir.Label
    ) -> None:
        """Let the threads take turns if the first has many trips to make. Each then sweeps in its turn."""
        gang, code, mask = self.gang, self.code, self.gang.mask
        ends = (sweep.counter.value, sweep.counter.stop)
        first, stop = (code.term(gang.in_lane(each, gang.first_lane())) for each in ends)
        if not gang.width:
            self.sweep(loop, sweep, head.variables[0], stop)
            return
        with code.when(stop - first >= sweep.shapes.rules.lanes):
            code.span = loop.span
            self._lane_by_lane(rest, mask, idle, partial(self._leave, loop.label), "sweep")
        gang.mask, code.span = mask, loop.span

    def _leave(self, label: ir.Label, values: Values) -> None:
        """Take lanes that have run alone to the end of a construct."""
        junction, target = self.ends[label]
        self._arrive(junction, values)
        if not junction.collects:  # then every lane has gone this way
            self.code.goto(target)

    def _while_together(
        self, loop: ir.Loop, counter: Counter, head: _Junction, go_round: Callable[[Values], None]
    ) -> None:
        """Make the first trips of a loop with no change to the mask, for as long as all the lanes go on."""
        gang, code, mask = self.gang, self.code, self.gang.mask
        span = self.shapes[counter.value].known_stride * (gang.lanes - 1)
        body = counter.trip(loop)
        with code.forever() as parted:
            self._open(head._replace(mask=None), mask)
            first, stop = (code.term(gang.held(each)) for each in (counter.value, counter.stop))
            lowest, highest = first + min(span, 0), first + max(span, 0)
            passes = highest < stop if counter.rises else stop < lowest
            code.leave_if(~(passes & (lowest <= highest)), parted)
            self._block(body, mask, parted, go_round)
        gang.mask = mask

    def _as_gang_if_many(
        self, fewest: int, block: ir.Block, mask: Value, idle: ir.Label, on_yield: Callable[[Values], None]
    ) -> bool:
        """If fewer than `fewest` lanes are on, run a block as scalar code for each, and leave for `idle`.

        Return whether there can be enough lanes, in which case the caller must write the vector code too.
        """
        gang, code = self.gang, self.code
        if fewest > gang.lanes:
            self._lane_by_lane(block, mask, idle, on_yield)
        elif fewest and mask.lanes:
            with code.when(gang.bits(mask).apply("popcount") < fewest):
                self._lane_by_lane(block, mask, idle, on_yield)
        gang.mask = mask
        return fewest <= gang.lanes

    def _lane_by_lane(
        self,
        block: ir.Block,
        mask: Value,
        idle: ir.Label,
        on_yield: Callable[[Values], None],
        remark: Remark | None = "scalar code",
    ) -> None:
        gang, code = self.gang, self.code
        gang.mask = mask
        if remark:
            gang.remark(remark)
        lanes = LaneByLane(gang, block)
        with lanes.each() as alone, code.scope() as done:
            control = self.for_one_lane(alone, block)
            control.ways_out = {label: partial(lanes.note, alone, label) for label in lanes.ways if label}
            control._block(block, TRUE, done, partial(lanes.note, alone, None))
        for label, values in lanes.outcomes():
            (partial(self._leave, label) if label else on_yield)(values)
        code.goto(idle)
