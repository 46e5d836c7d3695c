"""Writes LLVM IR as text, which is many times faster than building llvmlite's objects.

Every name is made up here, so no text of the user's reaches LLVM.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lanewise._ir.evaluate import to_bits
from lanewise._ir.nodes import Number
from lanewise._types.scalars import ScalarType

_FLOAT_NAMES = {"float16": "half", "bfloat16": "bfloat", "float32": "float", "float64": "double"}
_MANGLED = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64", "ptr": "p0"}


class Form(NamedTuple):
    """An LLVM type: a scalar if `lanes` is 0, else a vector of that many."""

    element: str
    lanes: int = 0

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def mangled(self) -> str:
        """The suffix that names this type in an intrinsic."""
        return (f"v{self.lanes}" if self.lanes else "") + _MANGLED.get(self.element, self.element)

    def of(self, element: str) -> Form:
        return Form(element, self.lanes)

    def all(self, scalar: object) -> str:
        """Return the constant with `scalar` in every lane."""
        return f"splat ({self.element} {scalar})" if self.lanes else str(scalar)

    def each(self, scalars: Sequence[object]) -> str:
        return f"<{', '.join(f'{self.element} {scalar}' for scalar in scalars)}>"


class Writer:
    """The body of one function, and the declarations that it needs.

    `renamed` gives some scalar types another LLVM type, as the CPU keeps halves in `i16`.
    """

    def __init__(self, renamed: Mapping[ScalarType, str] | None = None) -> None:
        self._elements = dict(renamed or {})
        self.declarations: dict[str, str] = {}
        self.entry: list[str] = []  # runs first, and holds the allocas
        self.lines: list[str] = ["start:"]
        self.suffix = ""  # appended to each instruction, for a debug location
        self._numbers = itertools.count()

    def form(self, type: ScalarType, lanes: int = 0) -> Form:
        if (element := self._elements.get(type)) is None:
            named = _FLOAT_NAMES.get(type.name) or {"bool": "i1", "pointer": "ptr"}.get(type.kind)
            element = self._elements[type] = named or f"i{type.bitwidth}"
        return Form(element, lanes)

    def constant(self, type: ScalarType, value: Number, lanes: int = 0) -> str:
        form = self.form(type, lanes)
        if form.element == "i1":
            return form.all("true" if value else "false")
        if form.element == "ptr":
            return form.all("null")
        if form.element in ("half", "bfloat"):
            return form.all(f"0x{'H' if form.element == 'half' else 'R'}{to_bits(value, type):04X}")
        if form.element in ("float", "double"):
            return form.all("0x" + struct.pack(">d", value).hex())
        bits = to_bits(value, type)
        return form.all(bits - (bits >> type.bitwidth - 1 << type.bitwidth))

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self.suffix}")

    def value(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"  {name} = {instruction}{self.suffix}")
        return name

    def at_entry(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self.entry.append(f"  {name} = {instruction}")
        return name

    def call(
        self, result: Form | str, name: str, *arguments: tuple[Form | str, object], marks: str = ""
    ) -> str:
        """Call an intrinsic or an external function, declaring it with the attributes in `marks`."""
        if name not in self.declarations:
            parameters = ", ".join(str(form) for form, _ in arguments)
            self.declarations[name] = f"declare {result} @{name}({parameters}) {marks}"
        instruction = f"call {result} @{name}({', '.join(f'{form} {value}' for form, value in arguments)})"
        if result == "void":
            self.do(instruction)
            return ""
        return self.value(instruction)

    def intrinsic(self, name: str, form: Form, *operands: str) -> str:
        """Call an intrinsic whose operands and result all have one type."""
        return self.call(form, f"llvm.{name}.{form.mangled}", *((form, operand) for operand in operands))

    def select(self, form: Form, condition: str, if_true: str, if_false: str) -> str:
        return self.value(f"select {form.of('i1')} {condition}, {form} {if_true}, {form} {if_false}")

    def splat(self, form: Form, scalar: str) -> str:
        first = self.value(f"insertelement {form} poison, {form.element} {scalar}, i32 0")
        return self.value(f"shufflevector {form} {first}, {form} poison, {form.of('i32')} zeroinitializer")

    def shuffle(self, form: Form, left: str, right: str, indices: Sequence[int | str]) -> str:
        picks = Form("i32", len(indices))
        return self.value(f"shufflevector {form} {left}, {form} {right}, {picks} {picks.each(indices)}")

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, condition: str, if_true: str, if_false: str, odds: int = 0) -> None:
        """`odds` says how many times likelier `if_true` is, or if negative `if_false`."""
        weights = f"i32 {max(odds, 1)}, i32 {max(-odds, 1)}"
        profile = f', !prof !{{!"branch_weights", {weights}}}' if odds else ""
        self.do(f"br i1 {condition}, label %{if_true}, label %{if_false}{profile}")

    def go_on_if(self, condition: str, otherwise: str, odds: int = 0) -> None:
        following = self.label()
        self.branch(condition, following, otherwise, odds)
        self.start(following)

    @contextmanager
    def only_if(self, condition: str, odds: int = 0) -> Iterator[None]:
        after = self.label()
        self.go_on_if(condition, after, odds)
        yield
        self.jump(after)
        self.start(after)

    def variable(self, form: Form, initial: str | None = None) -> StackVariable:
        variable = StackVariable(self, form, self.at_entry(f"alloca {form}"))
        if initial is not None:
            variable.set(initial)
        return variable

    def function(self, header: str) -> str:
        """Return the function, whose first line is `header`."""
        return "\n".join((f"{header} {{", "entry:", *self.entry, "  br label %start", *self.lines, "}", ""))

    def module(self, header: str) -> str:
        """Return the function, whose first line is `header`, and its declarations."""
        return self.function(header) + "\n".join((*self.declarations.values(), ""))


class StackVariable(NamedTuple):
    """A stack slot, which LLVM turns into registers and phis."""

    writer: Writer
    form: Form
    pointer: str

    def get(self) -> str:
        return self.writer.value(f"load {self.form}, ptr {self.pointer}")

    def set(self, value: str) -> None:
        self.writer.do(f"store {self.form} {value}, ptr {self.pointer}")
