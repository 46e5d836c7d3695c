"""The builder with which a core's program is written: variables, jumps, functions and instructions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar, cast

from lanewise._backends.cpu.lower.halves import expand_half_operation
from lanewise._backends.cpu.lower.placement import Placement
from lanewise._backends.cpu.target import Target
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import FALSE, TRUE, Builder
from lanewise._ir.evaluate import constant, evaluate
from lanewise._ir.nodes import Constant, Number, SimdValue, Value, Values
from lanewise._ir.primitives import LIBRARY
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, boolean, int64, pointer, uint8

_T = TypeVar("_T")
RARELY, USUALLY = -10000, 50  # odds for branches
_KNOWN = Constant, ir.SimdConstant
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1}


def new_value(type: ScalarType, lanes: int = 0) -> Value:
    return SimdValue(type, lanes) if lanes else Value(type)


class Variable(NamedTuple):
    """A value that can be set again. `name` has its type and lanes, and no statement defines it."""

    code: Code
    name: Value

    def get(self) -> Value:
        return self.code.value("get", self.name.type, self.name.lanes, details=(self.name,))

    def term(self) -> Term:
        return Term(self.code, self.get())

    def set(self, value: Value | Term | Number) -> None:
        self.code.do("set", self.code.typed(value, self.name.type), details=(self.name,))


class Routine(NamedTuple):
    """A function of the core's program. Each call also passes the `captured` values, which it uses."""

    label: ir.Label
    captured: Values
    results: Values


class Code(Builder):
    """Writes the program of one core. It folds constants, and reuses and hoists pure computations.

    The `odds` of a branch say how many times likelier it is to be taken, or if negative, not to be.
    """

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.subroutines: list[ir.Subroutine] = []
        self._placement = Placement()
        self._numbers: dict[tuple[ScalarType, tuple[Number, ...]], Value] = {}

    def emit(self, statement: ir.Statement) -> None:
        self._placement.add(statement)

    def apply(self, name: str, operands: Values, type: ScalarType) -> Value:
        """C's library rounds as it will, so its functions are never folded."""
        return self.define(name, operands, type) if name in LIBRARY else super().apply(name, operands, type)

    def define(self, name: str, operands: Values, type: ScalarType) -> Value:
        left, right = operands[0], operands[-1]
        if isinstance(right, Constant) and type.is_integer and _NEUTRAL.get(name) == right.value:
            return left
        if name in ("and", "or") and type is boolean and (TRUE in operands or FALSE in operands):
            known, other = (left, right) if isinstance(left, Constant) else (right, left)
            return other if (known == TRUE) == (name == "and") else known
        if not (type.is_float or right.type.is_float) and all(isinstance(each, _KNOWN) for each in operands):
            return self._fold_lanes(name, operands, type)
        if name == "eq" and left.type is boolean:  # masks stay in their registers this way
            return self.op("not", self.op("xor", left, right))
        if type.bitwidth == 16 or right.type.bitwidth == 16:
            operation = ir.Operation(name, operands, Value(type), None)
            if expanded := expand_half_operation(self, operation, self.target.converts_halves):
                return expanded

        def make() -> ir.Statement:
            return ir.Operation(
                name, operands, new_value(type, max(each.lanes for each in operands)), self.span
            )

        return self._placement.pure((name, operands, type), operands, make)

    def _fold_lanes(self, name: str, operands: Values, type: ScalarType) -> Value:
        lanes = max(each.lanes for each in operands)
        columns = (
            each.numbers if isinstance(each, ir.SimdConstant) else (cast(Constant, each).value,) * lanes
            for each in operands
        )
        source = operands[-1].type
        return self.numbers(
            type, tuple(evaluate(name, row, source, type) for row in zip(*columns, strict=True))
        )

    def term(self, value: Value | int) -> Term:
        return Term(self, value if isinstance(value, Value) else Constant(int64, int(value)))

    def typed(self, value: Value | Term | Number, type: ScalarType) -> Value:
        if isinstance(value, Term):
            return value.value
        return value if isinstance(value, Value) else constant(type, value)

    def numbers(self, type: ScalarType, numbers: tuple[Number, ...]) -> Value:
        return self._numbers.setdefault((type, numbers), ir.SimdConstant(type, numbers))

    def do(self, name: str, *operands: Value, details: tuple[object, ...] = ()) -> None:
        """Add an instruction that has no result."""
        self.emit(ir.Instruction(name, operands, (), self.span, details))

    def value(
        self, name: str, type: ScalarType, lanes: int, *operands: Value, details: tuple[object, ...] = ()
    ) -> Value:
        """Add an instruction, and return its result. With `lanes` of 0 that is a scalar."""
        result = new_value(type, lanes)
        self.emit(ir.Instruction(name, operands, (result,), self.span, details))
        return result

    def pure(
        self, name: str, type: ScalarType, lanes: int, *operands: Value, details: tuple[object, ...] = ()
    ) -> Value:
        """As `value`, for an instruction that has no effects and reads no memory that changes."""

        def make() -> ir.Statement:
            return ir.Instruction(name, operands, (new_value(type, lanes),), self.span, details)

        return self._placement.pure(
            (name, type, lanes, operands, details), operands, make, name in ("job", "stack")
        )

    def all_in(self, mask: Value, condition: Term) -> Value:
        """Return whether a condition holds in every lane that is on."""
        return self.pure("all", boolean, 0, self.op("or", condition.value, self.op("not", mask)))

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        return self._placement.once(key, make)

    def stack(self, size: int, purpose: object) -> Value:
        """Return space in the function's stack frame, which is the same for each use with one purpose."""
        return self.pure("stack", pointer, 0, details=(size, purpose))

    def variable(
        self, type: ScalarType, lanes: int = 0, initial: Value | Term | Number | None = None
    ) -> Variable:
        variable = Variable(self, new_value(type, lanes))
        if initial is not None:
            variable.set(initial)
        return variable

    def advance(self, start: Value, distance: Value | Term | int) -> Value:
        """Return the pointer that is `distance` bytes on from `start`."""
        distance = self.typed(distance, int64)
        stays = distance == Constant(int64, 0) and not isinstance(start, Constant)
        return start if stays else self.pure("advance", pointer, 0, start, distance)

    def read(
        self, place: Value, type: ScalarType, memory: str | None, lanes: int = 0, volatile: bool = False
    ) -> Value:
        return self.cast(self.value("load", stored(type), lanes, place, details=(memory, volatile)), type)

    def write(self, place: Value, value: Value, memory: str | None) -> None:
        self.do("store", place, self.cast(value, stored(value.type)), details=(memory,))

    def blend(
        self, place: Value, vector: Value, mask: Value, memory: str | None, is_fixed: bool = False
    ) -> None:
        """Store the lanes of a mask by reading, selecting and writing back. No other core may use the place.

        The read is volatile, or LLVM would make a masked store of this, which is slow without mask registers.
        If the place `is_fixed`, the read stays plain, so that LLVM can keep the place in a register.
        If the lanes that are off may lie in another array, `memory` must be None, so that no store to that
        array is moved between the read and the write.
        """
        if mask != TRUE:
            is_slow = not (is_fixed or self.target.has_mask_registers)
            old = self.read(place, vector.type, memory, vector.lanes, volatile=is_slow)
            vector = self.op("select", mask, vector, old)
        self.write(place, vector, memory)

    def goto(self, label: ir.Label) -> None:
        """End the current block by leaving a scope or a loop."""
        self.block.end = ir.Break(label)

    def stop(self) -> None:
        """End the current block, and this core's part in the launch."""
        self.block.end = ir.Exit()

    def leave_if(self, condition: Value | Term, label: ir.Label, odds: int = 0) -> None:
        with self.when(condition, odds):
            self.goto(label)

    @contextmanager
    def _nested(self, is_loop: bool = False, is_rare: bool = False) -> Iterator[ir.Block]:
        with self._placement.nested(is_loop, is_rare) as block, self.into(block):
            yield block

    @contextmanager
    def when(self, condition: Value | Term, odds: int = 0) -> Iterator[None]:
        """Run the code inside only if a condition holds."""
        with self._nested(is_rare=odds <= -USUALLY) as block:
            yield
        if (test := self.typed(condition, boolean)) != FALSE:
            self.emit(ir.If(test, block, ir.Block([], ir.Yield()), (), self.span, odds))

    def either(
        self, condition: Value | Term, first: Callable[[], _T], second: Callable[[], _T], odds: int = 0
    ) -> None:
        """Write both arms of a branch. If the condition is known, only one is written."""
        test, arms = self.typed(condition, boolean), []
        for outcome, arm in ((TRUE, first), (FALSE, second)):
            with self._nested(is_rare=(odds if outcome == FALSE else -odds) >= USUALLY) as block:
                if test == outcome or not isinstance(test, Constant):
                    arm()
            arms.append(block)
        self.emit(ir.If(test, arms[0], arms[1], (), self.span, odds))

    @contextmanager
    def scope(self) -> Iterator[ir.Label]:
        with self._nested() as block:
            yield (label := ir.Label())
        self.emit(ir.Scope(label, block, (), self.span))

    @contextmanager
    def forever(self) -> Iterator[ir.Label]:
        """Repeat the code inside until it leaves by the label that this gives."""
        with self._nested(is_loop=True) as block:
            yield (label := ir.Label())
        self.emit(ir.Loop(label, (), (), block, (), self.span))

    @contextmanager
    def counting(self, first: Term, stop: Term, step: int = 1) -> Iterator[Term]:
        """Loop from `first`, which must be less than `stop`."""
        if isinstance(left := (stop - first).value, Constant) and left.value <= step:
            yield first
            return
        counter = self.variable(int64, initial=first)
        with self.forever() as done:
            index = counter.term()
            yield index
            counter.set(following := index + step)
            self.leave_if(following >= stop, done)

    def body(self, write: Callable[[], Sequence[Value] | None]) -> ir.Block:
        """Return the body of a function, which is what `write` writes and returns."""
        outer, self._placement = self._placement, Placement()
        with self._nested() as block:
            results = tuple(write() or ())
        statements, self._placement = self._placement.prologue.statements + block.statements, outer
        return ir.Block(statements, ir.Yield(results) if isinstance(block.end, ir.Yield) else block.end)

    def function(
        self, name: str, parameters: Sequence[Value], write: Callable[[], Sequence[Value] | None]
    ) -> Routine:
        """Define a function, whose body `write` writes, and whose results it returns."""
        body = self.body(write)
        captured = tuple(each for each in walk.free_values(body) if each not in parameters)
        self.subroutines.append(
            ir.Subroutine(label := ir.Label(), name, (*parameters, *captured), body, self.span)
        )
        return Routine(label, captured, walk.operands(body.end))

    def call(self, routine: Routine, *arguments: Value) -> Values:
        results = tuple(new_value(each.type, each.lanes) for each in routine.results)
        self.emit(ir.Call(routine.label, (*arguments, *routine.captured), results, self.span))
        return results


def stored(type: ScalarType) -> ScalarType:
    """Return the type that a scalar has in memory."""
    return uint8 if type is boolean else type
