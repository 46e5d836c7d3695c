"""IR values with Python's operators, so that expansions read as formulas."""

from __future__ import annotations

from typing import TypeAlias

from lanewise._ir.builder import Builder
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Number, Value
from lanewise._types.scalars import ScalarType, integer_type

Operand: TypeAlias = "Term | Number"


class Term:
    """A value, and the builder that operations on it go to. A Python number takes the type of the term."""

    __slots__ = ("build", "value")

    def __init__(self, build: Builder, value: Value) -> None:
        self.build = build
        self.value = value

    @property
    def type(self) -> ScalarType:
        return self.value.type

    @property
    def bits(self) -> Term:
        """The same bits, as an unsigned integer."""
        return self.bitcast(integer_type(self.type.bitwidth, signed=False))

    def like(self, operand: Operand) -> Term:
        """Return `operand` as a term; a number becomes a constant of this term's type."""
        return operand if isinstance(operand, Term) else Term(self.build, constant(self.type, operand))

    def apply(self, name: str, *others: Operand) -> Term:
        return Term(self.build, self.build.op(name, self.value, *(self.like(item).value for item in others)))

    def cast(self, type: ScalarType) -> Term:
        return Term(self.build, self.build.cast(self.value, type))

    def bitcast(self, type: ScalarType) -> Term:
        return Term(self.build, self.build.bitcast(self.value, type))

    def choose(self, if_true: Operand, if_false: Operand) -> Term:
        """Select by this condition. At least one of the choices is a term."""
        typed = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(typed, Term)
        return self.apply("select", typed.like(if_true), typed.like(if_false))

    def equals(self, other: Operand) -> Term:
        return self.apply("eq", other)

    def differs(self, other: Operand) -> Term:
        return self.apply("ne", other)

    def __bool__(self) -> bool:
        raise TypeError("a term is known only at run time; use `choose`")

    def __add__(self, other: Operand) -> Term:
        return self.apply("add", other)

    def __radd__(self, other: Number) -> Term:
        return self.like(other).apply("add", self)

    def __sub__(self, other: Operand) -> Term:
        return self.apply("sub", other)

    def __rsub__(self, other: Number) -> Term:
        return self.like(other).apply("sub", self)

    def __mul__(self, other: Operand) -> Term:
        return self.apply("mul", other)

    def __rmul__(self, other: Number) -> Term:
        return self.like(other).apply("mul", self)

    def __truediv__(self, other: Operand) -> Term:
        return self.apply("div", other)

    def __rtruediv__(self, other: Number) -> Term:
        return self.like(other).apply("div", self)

    def __and__(self, other: Operand) -> Term:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Term:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Term:
        return self.apply("xor", other)

    def __lshift__(self, other: Operand) -> Term:
        return self.apply("shl", other)

    def __rshift__(self, other: Operand) -> Term:
        return self.apply("shr", other)

    def __lt__(self, other: Operand) -> Term:
        return self.apply("lt", other)

    def __le__(self, other: Operand) -> Term:
        return self.apply("le", other)

    def __gt__(self, other: Operand) -> Term:
        return self.like(other).apply("lt", self)

    def __ge__(self, other: Operand) -> Term:
        return self.like(other).apply("le", self)

    def __neg__(self) -> Term:
        return self.apply("neg")

    def __abs__(self) -> Term:
        return self.apply("abs")

    def __invert__(self) -> Term:
        return self.apply("not")
