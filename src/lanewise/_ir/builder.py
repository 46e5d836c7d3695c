"""Appends statements to blocks, and folds operations on constants as it goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir.evaluate import constant, evaluate
from lanewise._ir.nodes import Constant, Number, Value, Values
from lanewise._ir.primitives import PRIMITIVES
from lanewise._span import Span
from lanewise._types.scalars import ScalarType, boolean, int64, pointer

TRUE: Value = Constant(boolean, True)
FALSE: Value = Constant(boolean, False)


def fresh(values: Sequence[Value]) -> Values:
    """Return new values of the same types."""
    return tuple(Value(value.type) for value in values)


def zeros(values: Sequence[Value]) -> Values:
    """Return zeros of the same types."""
    return tuple(constant(value.type, 0) for value in values)


class Builder:
    """Writes at the end of `block`. New statements take `span`, and float arithmetic takes `fuse`."""

    # How many times the code may be differentiated. It then needs the marks of `slopes.py`.
    differentiates = 0

    def __init__(self) -> None:
        self.block = ir.Block()
        self.span: Span | None = None
        self.fuse = False
        self.allocations: list[ir.Allocation] = []

    def emit(self, statement: ir.Statement) -> None:
        self.block.statements.append(statement)

    @contextmanager
    def into(self, block: ir.Block) -> Iterator[ir.Block]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def op(self, name: str, *operands: Value | Number) -> Value:
        """Apply a primitive. A Python number takes the type of the other operands."""
        typed = operands[1:] if name == "select" else operands
        type = next(operand.type for operand in typed if isinstance(operand, Value))
        values = tuple(item if isinstance(item, Value) else constant(type, item) for item in operands)
        return self.apply(name, values, boolean if PRIMITIVES[name].result == "bool" else type)

    def apply(self, name: str, operands: Values, type: ScalarType) -> Value:
        """Apply a primitive whose result has the given type."""
        known = [operand for operand in operands if isinstance(operand, Constant)]
        if len(known) == len(operands):
            return self.fold(name, known, type)
        if name == "select" and isinstance(operands[0], Constant):
            return operands[1] if operands[0].value else operands[2]
        return self.define(name, operands, type)

    def fold(self, name: str, operands: Sequence[Constant], type: ScalarType) -> Constant:
        return Constant(type, evaluate(name, [each.value for each in operands], operands[-1].type, type))

    def define(self, name: str, operands: Values, type: ScalarType) -> Value:
        """Emit an operation that did not fold."""
        result = Value(type)
        fuse = self.fuse and type.is_float and name in ("add", "sub", "mul")
        self.emit(ir.Operation(name, operands, result, self.span, fuse))
        return result

    def cast(self, value: Value, type: ScalarType) -> Value:
        return value if value.type is type else self.apply("cast", (value,), type)

    def bitcast(self, value: Value, type: ScalarType) -> Value:
        return value if value.type is type else self.apply("bitcast", (value,), type)

    def query(self, quantity: ir.Quantity, axis: int = 0) -> Value:
        result = Value(int64)
        self.emit(ir.Query(quantity, axis, result, self.span))
        return result

    def allocate(self, space: ir.Space, size: int | None, alignment: int, name: str, **details: Any) -> Value:
        allocation = ir.Allocation(space, size, alignment, Value(pointer), name, self.span, **details)
        self.allocations.append(allocation)
        return allocation.pointer

    def load(self, address: ir.Address, type: ScalarType) -> Value:
        result = Value(type)
        self.emit(ir.Load(address, (result,), self.span))
        return result

    def store(self, address: ir.Address, value: Value) -> None:
        self.emit(ir.Store(address, (value,), self.span))

    def atomic(self, name: ir.AtomicName, address: ir.Address, *operands: Value) -> Value:
        result = Value(operands[0].type)
        self.emit(ir.Atomic(name, address, operands, result, self.span))
        return result

    def check(
        self,
        condition: Value,
        error: type[BaseException],
        *message: str | Value | Shown,
        bounds: bool = False,
    ) -> None:
        """Make the launch raise `error` unless `condition` holds."""
        if condition != TRUE:
            self.emit(ir.Check(condition, error, text(*message), self.span, bounds))

    def branch(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value]],
        if_false: Callable[[], Sequence[Value]],
        odds: int = 0,
    ) -> Values:
        """Build an `If` from two functions that each build one arm and return what it yields."""
        if isinstance(condition, Constant):
            return tuple(if_true() if condition.value else if_false())
        blocks = ir.Block(), ir.Block()
        for block, arm in zip(blocks, (if_true, if_false), strict=True):
            with self.into(block):
                values = tuple(arm())
                block.end = ir.Yield(values)
        results = fresh(values)
        self.emit(ir.If(condition, *blocks, results, self.span, odds))
        return results

    def repeat(
        self, initial: Sequence[Value], test: Callable[..., Value], step: Callable[..., Sequence[Value]]
    ) -> Values:
        """Build `while test(*state): state = step(*state)` and return the last state.

        While the whole state is constant the loop runs here and now, which is how host values use it.
        """
        state = tuple(initial)
        while all(isinstance(value, Constant) for value in state):
            with self.into(ir.Block()) as trial:
                going = test(*state)
                following = tuple(step(*state)) if going == TRUE else state
            if going == FALSE and not trial.statements:
                return state
            if going != TRUE or trial.statements or not all(isinstance(v, Constant) for v in following):
                break
            state = following
        return self.loop_while(state, test, step)

    def loop_while(
        self, state: Values, test: Callable[..., Value], step: Callable[..., Sequence[Value]]
    ) -> Values:
        """As `repeat`, but always as a `Loop`."""
        label, carried, results = ir.Label(), fresh(state), fresh(state)
        with self.into(ir.Block()) as body:
            leave = ir.Block([], ir.Break(label, carried))
            self.emit(ir.If(test(*carried), ir.Block([], ir.Yield()), leave, (), self.span))
            body.end = ir.Yield(tuple(step(*carried)))
        self.emit(ir.Loop(label, state, carried, body, results, self.span))
        return results


class Shown(NamedTuple):
    """A scalar in a text, with its format specification."""

    value: Value
    format: str


def text(*parts: str | Value | Shown) -> ir.Text:
    """Return the text made of these strings and scalars, in order."""
    pieces, fields = [""], []
    for part in parts:
        if isinstance(part, str):
            pieces[-1] += part
        else:
            fields.append(part if isinstance(part, Shown) else Shown(part, ""))
            pieces.append("")
    formats = tuple(each.format for each in fields)
    return ir.Text(tuple(pieces), tuple(each.value for each in fields), formats if any(formats) else ())
