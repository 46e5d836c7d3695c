"""The values of a lowered kernel as LLVM's typed operands."""

from __future__ import annotations

from collections.abc import Callable

from lanewise._backends.cpu.emit.masks import BoolMasks, IntegerMasks
from lanewise._backends.cpu.emit.neon import NeonMasks
from lanewise._backends.cpu.target import Target
from lanewise._backends.llvm.writer import Form, StackVariable, Writer
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import boolean


def _masks_for(target: Target, writer: Writer) -> BoolMasks:
    if target.has_mask_registers:
        return BoolMasks(writer)
    return NeonMasks(writer) if target.is_arm else IntegerMasks(writer, target.register_bytes // 4)


class ValueNames:
    """The LLVM name and type of each value in one function."""

    def __init__(
        self, writer: Writer, target: Target, name: Callable[[Value], str], memories: dict[str, int]
    ) -> None:
        self.writer, self.name, self._memories = writer, name, memories
        self.target, self.masks = target, _masks_for(target, writer)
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
        is_mask = value.type is boolean
        form = Form(self.masks.element, lanes) if is_mask else self.writer.form(value.type, lanes)
        if isinstance(value, Constant):
            return form.all(-value.value if is_mask else self.name(value))
        name = self.name(value)
        return self.writer.splat(form, self.masks.from_bool(name) if is_mask else name)

    def plain(self, value: Value, lanes: int) -> str:
        """As `spread`, but a mask is a vector of bools."""
        held = self.spread(value, lanes)
        return self.masks.to_bools(held, lanes) if lanes and value.type is boolean else held

    def variable(self, name: Value) -> StackVariable:
        if name not in self._variables:
            self._variables[name] = self.writer.variable(self.form(name))
        return self._variables[name]

    def tag(self, memory: object) -> str:
        """Return the metadata that says that an access touches only the memory with this name."""
        if not isinstance(memory, str):
            return ""
        return f", !tbaa !{self._memories.setdefault(memory, len(self._memories))}"
