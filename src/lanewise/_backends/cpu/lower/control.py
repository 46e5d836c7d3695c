"""Control flow for a gang: jumps where the lanes agree, and masks where they may not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from lanewise._backends.cpu.lower.code import Variable
from lanewise._backends.cpu.lower.gang import Gang
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import FALSE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value, Values
from lanewise._types.scalars import boolean


@dataclass
class _Junction:
    """A place where lanes arrive with values: the end of a construct, or the head of a loop."""

    values: Values
    variables: list[Variable]
    mask: Variable | None  # the lanes that have arrived, if they may be other than those that set out
    collects: bool  # lanes arrive at different times, so each writes only its own values


class Control:
    """Lowers blocks. `idle` is always the scope to leave when no lane is left on."""

    def __init__(
        self, gang: Gang, lower: Callable[[ir.Statement], None], end_trip: Callable[[ir.Loop], None]
    ) -> None:
        self.gang, self.code, self.shapes = gang, gang.code, gang.shapes
        self.lower, self.end_trip = lower, end_trip
        self.ends: dict[ir.Label, tuple[_Junction, ir.Label]] = {}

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
        gang, code = self.gang, self.code
        for variable, value in zip(junction.variables, values, strict=True):
            if not variable.name.lanes:
                variable.set(gang.held(value))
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
            self._both_arms(statement, end)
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

    def _both_arms(self, statement: ir.If, end: _Junction) -> None:
        gang, code, condition = self.gang, self.code, self.gang.operand(statement.condition)
        masks = gang.both(gang.mask, condition), gang.both(gang.mask, code.op("not", condition))
        # An empty arm goes first, since the first to arrive can write to every lane.
        arms = sorted(
            zip(walk.blocks(statement), masks, strict=True), key=lambda arm: bool(arm[0].statements)
        )
        for position, (arm, mask) in enumerate(arms):
            keeps_others = position > 0 and isinstance(arms[0][0].end, ir.Yield)
            with code.scope() as following:
                if arm.statements:
                    code.leave_if(code.op("not", gang.any(mask)), following)
                self._block(arm, mask, following, partial(self._arrive, end, keeps_others=keeps_others))

    def _loop(self, loop: ir.Loop, thins_out: bool, idle: ir.Label) -> None:
        """Lanes that have left keep computing carried values, which nothing reads."""
        gang, mask = self.gang, self.gang.mask
        if loop in self.shapes.divergent and not any(self.shapes[each].stride for each in loop.carried):
            gang.remark("divergent loop")  # lanes that count side by side part only on the last trip
        head = self._junction(loop.carried, thins_out, collects=False)

        def go_round(values: Values) -> None:
            self._arrive(head, values)
            self.end_trip(loop)

        self._arrive(head, loop.initial)
        with self.code.forever():
            self._open(head, mask)
            self._block(loop.body, gang.mask, idle, go_round)
