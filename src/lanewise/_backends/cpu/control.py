"""Control flow for a gang: jumps where the lanes agree, and masks where they may not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lanewise._backends.cpu.divergence import Divergence
from lanewise._backends.cpu.gang import NONE_ON, Gang, Wide
from lanewise._backends.llvm.writer import Variable
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Value, Values


@dataclass
class _Junction:
    """A place where lanes arrive with values: the end of a construct, or the head of a loop."""

    label: str
    values: Values
    variables: list[Variable]
    mask: Variable | None  # the lanes that have arrived, if they may be other than those that set out
    gathers: bool  # lanes arrive at different times, so each writes only its own values


class Control:
    """Emits blocks. `idle` is always the label to go to when no lane is left on."""

    def __init__(
        self,
        gang: Gang,
        body: ir.Block,
        strides: dict[Value, int | None],
        emit: Callable[[ir.Statement], None],
        end_trip: Callable[[ir.Loop], None],
    ) -> None:
        self.gang, self.writer, self.strides = gang, gang.writer, strides
        self.emit, self.end_trip = emit, end_trip
        self.divergence = Divergence(body, lambda value: strides.get(value, 0) != 0)
        self.junctions: dict[ir.Label, _Junction] = {}

    def block(self, block: ir.Block, mask: str, idle: str, on_yield: Callable[[Values], None] | None) -> None:
        """Emit a block and its last jump."""
        gang = self.gang
        gang.mask = mask
        with gang.scope():
            for statement in block.statements:
                gang.span = statement.span
                if isinstance(statement, ir.If | ir.Loop | ir.Scope):
                    self._construct(statement, idle)
                else:
                    self.emit(statement)
            if isinstance(block.end, ir.Yield) and on_yield:
                on_yield(block.end.values)
            elif isinstance(block.end, ir.Break):
                self._go(self.junctions[block.end.label], block.end.values, idle)
            else:
                self.writer.jump(idle)

    def _junction(self, values: Values, tracks_mask: bool, gathers: bool) -> _Junction:
        writer, gang = self.writer, self.gang
        variables = [
            writer.variable(
                writer.form(value.type, gang.lanes if self.strides[value] is None else 0),
                "zeroinitializer" if gathers else None,
            )
            for value in values
        ]
        mask = writer.variable(gang.mask_form, NONE_ON) if tracks_mask else None
        return _Junction(writer.label(), values, variables, mask, gathers)

    def _arrive(self, junction: _Junction, values: Sequence[Value], masked: bool = True) -> None:
        gang, writer = self.gang, self.writer
        for variable, value in zip(junction.variables, values, strict=True):
            if not variable.form.lanes:
                variable.set(gang[value].scalar)
            elif junction.gathers and masked:
                variable.set(
                    writer.select(variable.form, gang.mask, gang.vector(gang[value]), variable.get())
                )
            else:
                variable.set(gang.vector(gang[value]))
        if junction.mask and junction.gathers:
            junction.mask.set(writer.value(f"or {gang.mask_form} {junction.mask.get()}, {gang.mask}"))
        elif junction.mask:
            junction.mask.set(gang.mask)

    def _go(self, junction: _Junction, values: Values, idle: str) -> None:
        self._arrive(junction, values)
        self.writer.jump(idle if junction.gathers else junction.label)

    def _open(self, junction: _Junction, mask: str) -> None:
        """Start the code at a junction. `mask` serves if the junction tracks none."""
        self.writer.start(junction.label)
        self.gang.mask = junction.mask.get() if junction.mask else mask
        for value, variable in zip(junction.values, junction.variables, strict=True):
            stride, held = self.strides[value], variable.get()
            self.gang.values[value] = (
                Wide(value.type, vector=held) if stride is None else Wide(value.type, held, stride)
            )

    def _construct(self, statement: ir.If | ir.Loop | ir.Scope, idle: str) -> None:
        gang, mask = self.gang, self.gang.mask
        divergent, leaky = statement in self.divergence.divergent, statement in self.divergence.leaky
        end = self._junction(statement.results, leaky, divergent)
        if divergent and isinstance(statement, ir.Loop) and not any(map(self.strides.get, statement.carried)):
            gang.remark("divergent loop")  # lanes that count side by side part only on the last trip
        inner_idle = end.label if divergent else idle

        def finish(values: Values) -> None:
            self._go(end, values, inner_idle)

        if isinstance(statement, ir.If) and divergent:
            self._both_arms(statement, end)
        elif isinstance(statement, ir.If):
            labels = self.writer.label(), self.writer.label()
            self.writer.branch(gang[statement.condition].scalar, *labels)
            for label, arm in zip(labels, (statement.then_block, statement.else_block), strict=True):
                self.writer.start(label)
                self.block(arm, mask, idle, finish)
        else:
            self.junctions[statement.label] = end
            if isinstance(statement, ir.Scope):
                self.block(statement.body, mask, inner_idle, finish)
            else:
                self._loop(statement, divergent or leaky, inner_idle)
        self._open(end, mask)
        if divergent and leaky:
            self.writer.go_on_if(gang.any(gang.mask), idle, odds=4)

    def _both_arms(self, statement: ir.If, end: _Junction) -> None:
        gang, writer = self.gang, self.writer
        condition = gang.vector(gang[statement.condition])
        taking = gang.both(gang.mask, condition)
        skipping = gang.both(gang.mask, gang.negated(condition))
        arms = [(statement.then_block, taking), (statement.else_block, skipping)]
        arms.sort(key=lambda arm: bool(arm[0].statements))  # an empty arm first: it can write to every lane
        for position, (arm, mask) in enumerate(arms):
            following = writer.label()

            def finish(values: Values, position: int = position, following: str = following) -> None:
                self._arrive(end, values, masked=position > 0 and isinstance(arms[0][0].end, ir.Yield))
                writer.jump(following)

            if arm.statements:
                writer.go_on_if(gang.any(mask), following)
            self.block(arm, mask, following, finish)
            writer.start(following)
        writer.jump(end.label)

    def _loop(self, loop: ir.Loop, thins_out: bool, idle: str) -> None:
        """Lanes that have left keep computing carried values, which nothing reads."""
        mask, head = self.gang.mask, self._junction(loop.carried, thins_out, gathers=False)

        def go_round(values: Values) -> None:
            self._arrive(head, values)
            self.end_trip(loop)
            self.writer.jump(head.label)

        self._go(head, loop.initial, idle)
        self._open(head, mask)
        self.block(loop.body, self.gang.mask, idle, go_round)
