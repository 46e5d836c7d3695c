"""The values of a lowered kernel as LLVM's typed operands."""

from __future__ import annotations

from collections.abc import Callable

from lanewise._backends.cpu.emit.masks import BoolMasks, IntegerMasks
from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm.writer import Form, StackVariable, Writer
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import boolean


class ValueNames:
    def __init__(
        self, writer: Writer, target: Target, name: Callable[[Value], str], memories: dict[str, int]
    ) -> None:
        self.writer, self.name, self._memories = writer, name, memories
        self.masks = (
            BoolMasks(writer)
            if target.has_mask_registers
            else IntegerMasks(writer, target.register_bytes // 4)
        )
        self._variables: dict[Value, StackVariable] = {}

    def form(self, value: Value) -> Form:
        if value.lanes and value.type is boolean:
            return Form(self.masks.element, value.lanes)
        return self.writer.form(value.type, value.lanes)

    def typed(self, value: Value) -> str:
        return f"{self.form(value)} {self.name(value)}"

    def spread(self, value: Value, lanes: int) -> str:
        """Return a value with this many lanes, as `form` has it. A scalar goes into them all."""
        if value.lanes == lanes:
            return self.name(value)
        if value.type is not boolean or self.masks.element == "i1":
            return self.writer.splat(self.writer.form(value.type, lanes), self.name(value))
        form = Form(self.masks.element, lanes)
        if isinstance(value, Constant):
            return form.all(-value.value)
        return self.writer.splat(form, self.writer.value(f"sext i1 {self.name(value)} to {form.element}"))

    def plain(self, value: Value, lanes: int) -> str:
        """As `spread`, but a mask is a vector of bools."""
        held = self.spread(value, lanes)
        return self.masks.to_bools(held, lanes) if lanes and value.type is boolean else held

    def variable(self, name: Value) -> StackVariable:
        if name not in self._variables:
            self._variables[name] = self.writer.variable(self.form(name))
        return self._variables[name]

    def tag(self, memory: object) -> str:
        """Return what ends an instruction that touches only this memory."""
        if not isinstance(memory, str):
            return ""
        return f", !tbaa !{self._memories.setdefault(memory, len(self._memories))}"
