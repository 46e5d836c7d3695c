"""The state of lowering one body for one gang: how its values are held, and which lanes are on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Literal, NamedTuple, TypeAlias

from lanewise._backends.cpu.lower import conversions, division
from lanewise._backends.cpu.lower.code import Code, stored
from lanewise._backends.cpu.lower.launch import LaunchView
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Number, Value
from lanewise._ir.terms import Term
from lanewise._types.scalars import ScalarType, boolean, int64, uint32

# The slow things that `explain` points out.
Remark: TypeAlias = Literal[
    "gather", "scatter", "divergent loop", "library call", "atomic", "scalar code", "sweep"
]
SCRATCH = "scratch"  # the name of the stack space through which vectors are taken apart and put together


class SingleLane(NamedTuple):
    """Says that one lane of a wider gang is running by itself, as scalar code."""

    lane: Term
    among: int  # the width of that gang


class GangContext(NamedTuple):
    """Where a gang is in the launch, and what the code around its region has set up for it."""

    position: Sequence[Term]  # of its lane 0
    frame: Value  # its part of the arena
    is_usual: bool  # whether most gangs run this code, so that its speed matters more than its size
    team_slots: Mapping[ir.Slot, Value] = MappingProxyType({})  # what they held when the region began
    alive: Value | None = None  # the lanes that may not have ended, if threads have states
    alone: SingleLane | None = None
    on_failed_guard: ir.Label | None = None  # the scope to leave if a guard fails
    in_sweep: bool = False  # whether its lanes are trips of one thread; any failed check then acts as a guard
    stale: Term | None = None  # how many of its first lanes have run already, and must store nothing


class LoadSource(NamedTuple):
    """Where a vector was loaded from, if that memory never changes.

    Reading one lane from there again is quicker than taking the vector apart.
    """

    start: Value
    displacement: int
    stride: int
    memory: str | None

    def place(self, code: Code, lane: Term) -> Value:
        return code.advance(self.start, lane * self.stride + self.displacement)


class Lanes:
    """Operations on vectors and masks of one width.

    A mask is `TRUE` if all lanes are known to be on. With one lane, a vector is a scalar and `width` is 0.
    """

    def __init__(self, launch: LaunchView, lanes: int) -> None:
        self.launch, self.code, self.lanes = launch, launch.code, lanes
        self.width = lanes if lanes > 1 else 0
        self.load_sources: dict[Value, LoadSource] = {}

    def spread(self, value: Value) -> Value:
        """Return a vector, given that or a scalar for all its lanes."""
        if value.lanes or not self.width:
            return value
        return self.code.pure("splat", value.type, self.lanes, value)

    def numbers(self, type: ScalarType, numbers: Sequence[Number]) -> Value:
        held = tuple(constant(type, each).value for each in numbers)
        return self.code.numbers(type, held) if len(held) > 1 else Constant(type, held[0])

    def steps(self, type: ScalarType, stride: int = 1) -> Value:
        """Return the vector `0, stride, 2 * stride, ...`."""
        return self.numbers(type, [lane * stride for lane in range(self.lanes)])

    def bits(self, mask: Value) -> Term:
        """Return a mask as a uint32, with a bit for each lane."""
        code = self.code
        if not mask.lanes:
            return code.term(code.op("select", mask, Constant(uint32, 2**self.lanes - 1), 0))
        if isinstance(mask, ir.SimdConstant):
            return code.term(Constant(uint32, sum(1 << lane for lane, on in enumerate(mask.numbers) if on)))
        return code.term(code.pure("bits", uint32, 0, mask))

    def from_bits(self, bits: Term) -> Value:
        return (
            self.code.pure("mask", boolean, self.lanes, bits.value) if self.width else bits.differs(0).value
        )

    def any(self, mask: Value) -> Value:
        if isinstance(mask, ir.SimdConstant):
            return constant(boolean, any(mask.numbers))
        return self.code.pure("any", boolean, 0, mask) if mask.lanes else mask

    def all(self, mask: Value) -> Value:
        if isinstance(mask, ir.SimdConstant):
            return constant(boolean, all(mask.numbers))
        return self.code.pure("all", boolean, 0, mask) if mask.lanes else mask

    def lowest_lane(self, bits: Term) -> Term:
        return bits.apply("trailing_zeros").cast(int64)

    def extract(self, vector: Value, lane: Term) -> Value:
        if isinstance(vector, ir.SimdConstant) and isinstance(lane.value, Constant):
            # Code for a mask that is known to be empty never runs, but may ask for a lane past the end.
            return Constant(vector.type, vector.numbers[int(lane.value.value) % vector.lanes])
        return self.code.pure("extract", vector.type, 0, vector, lane.value) if vector.lanes else vector

    def scratch(self, index: int) -> Value:
        """Return stack space for one vector, which any statement may overwrite."""
        return self.code.stack(8 * 32, f"{SCRATCH} {index}")

    @contextmanager
    def each_lane(self, mask: Value, *values: Value) -> Iterator[tuple[Term, list[Value]]]:
        """Loop over the lanes of a mask, giving the lane and its scalar of each value.

        It takes a scratch space for each of the values, from the first on.
        """
        code = self.code
        if not self.width:
            yield code.term(0), list(values)
            return
        self._lay_out(values)
        remaining = code.variable(uint32, initial=self.bits(mask))
        with code.forever() as done:
            bits = remaining.term()
            lane = self.lowest_lane(bits)
            yield lane, self._picked(values, lane)
            remaining.set(rest := bits & (bits - 1))
            code.leave_if(rest.equals(0), done)

    def every_lane(self, *values: Value) -> Iterator[tuple[Term, list[Value]]]:
        """As `each_lane` with all lanes on, but unrolled."""
        self._lay_out(values)
        for lane in map(self.code.term, range(self.lanes)):
            # The reads are volatile, or LLVM would take the vector apart, which is slower.
            yield (lane, self._picked(values, lane, volatile=True))

    def taken_apart(self, indices: Value) -> Iterator[Value]:
        """Yield each lane of a vector of indices to store at, without going through the stack.

        A read from the stack would have to wait until all the earlier stores knew their addresses.
        """
        for lane in map(self.code.term, range(self.lanes)):
            yield (
                self._picked([indices], lane, True)[0]
                if indices in self.load_sources
                else self.extract(indices, lane)
            )

    def each_lane_quickly(
        self, mask: Value, values: Sequence[Value], turn: Callable[[Term, list[Value]], None]
    ) -> None:
        """As `each_lane`, but unrolled if all the lanes are on. It suits a `turn` that is very short.

        The first of the values is an index to store at.
        """

        def unrolled() -> None:
            for index, (lane, scalars) in zip(
                self.taken_apart(values[0]), self.every_lane(*values[1:]), strict=True
            ):
                turn(lane, [index, *scalars])

        def looped() -> None:
            with self.each_lane(mask, *values) as (lane, scalars):
                turn(lane, scalars)

        self.code.either(self.all(mask), unrolled, looped, odds=4)

    def _lay_out(self, values: Sequence[Value]) -> None:
        """Write vectors to the stack, so that `_picked` can read single lanes of them."""
        for index, value in enumerate(values):
            if value.lanes and value not in self.load_sources:
                self.code.write(self.scratch(index), value, SCRATCH)

    def _picked(self, values: Sequence[Value], lane: Term, volatile: bool = False) -> list[Value]:
        def picked(index: int, vector: Value) -> Value:
            source = self.load_sources.get(vector) or LoadSource(
                self.scratch(index), 0, vector.type.itemsize, SCRATCH
            )
            return self.code.read(source.place(self.code, lane), vector.type, source.memory, 0, volatile)

        return [picked(index, each) if each.lanes else each for index, each in enumerate(values)]


class VectorBuilder:
    """Builds a vector in scratch space, a lane at a time. The other lanes are zero."""

    def __init__(self, lanes: Lanes, type: ScalarType, index: int) -> None:
        self.code, self.type, self.width, self.space = lanes.code, type, lanes.width, lanes.scratch(index)
        self.code.write(self.space, lanes.spread(constant(stored(type), 0)), SCRATCH)

    def put(self, lane: Term, scalar: Value) -> None:
        self.code.write(self.code.advance(self.space, lane * self.type.itemsize), scalar, SCRATCH)

    def vector(self) -> Value:
        return self.code.read(self.space, self.type, SCRATCH, self.width)


class Gang(Lanes):
    """Maps the values of a thread to those of the core, and keeps the current mask.

    Code is only ever reached with at least one lane on.
    """

    def __init__(self, launch: LaunchView, shapes: Shapes, context: GangContext, mask: Value) -> None:
        super().__init__(launch, shapes.rules.lanes)
        self.shapes, self.context, self.mask = shapes, context, mask
        self.operations: dict[Value, ir.Operation] = {}
        self.guesses: dict[Value, Value] = {}  # for each guess, whether it holds
        self.reloaded: dict[ir.Slot, Value] = {}  # what each thread's slot held when the region began
        self._held: dict[Value, Value] = {}  # the vector of a varying value, and lane 0 of any other

    def scratch(self, index: int) -> Value:
        """A sweep needs its own, since the gang around it keeps the other threads' values there."""
        return self.code.stack(8 * 32, f"{SCRATCH} {index}" + " sweep" * self.context.in_sweep)

    def define(self, value: Value, held: Value) -> None:
        self._held[value] = self.spread(held) if self.shapes[value].stride is None else held

    def held(self, value: Value) -> Value:
        """Return the vector of a varying value, and otherwise the scalar that stands for lane 0."""
        if isinstance(value, Constant):
            return value
        if value in self.launch.inputs:
            return self.launch.setting(self.launch.inputs[value], value.type)
        return self._held[value]

    def holds(self, value: Value) -> Value:
        """Return the run-time test of whether a guess is right in this gang, or `TRUE` for no guess."""
        return self.guesses.get(value, TRUE)

    def operand(self, value: Value) -> Value:
        """Return a value in all the lanes: as a scalar if it is uniform, and otherwise as a vector."""
        code, shape = self.code, self.shapes[value]
        if shape.stride is None or shape.is_uniform:
            return self.held(value)
        if shape.guesses:
            return code.once((self, value), lambda: self.on_vectors(self.operations[value]))
        return code.once(
            (self, value),
            lambda: code.op("add", self.steps(value.type, shape.known_stride), self.held(value)),
        )

    def vector(self, value: Value) -> Value:
        """Return a value as a vector, whatever its shape."""
        return self.spread(self.operand(value))

    def on_vectors(self, operation: ir.Operation) -> Value:
        code, name, operands = self.code, operation.name, tuple(map(self.operand, operation.operands))
        if name in ("floordiv", "mod") and self.context.is_usual and division.is_slow(*operands):
            known = self.shapes.rules.ranges.seen[operation]
            return division.divide(
                code, name, code.term(operands[0]), code.term(operands[1]), known, self.mask
            )
        type = operation.result.type
        if name == "cast" and self.context.is_usual and conversions.is_slow(code, operands[0], type):
            return conversions.convert(code, code.term(operands[0]), type, self.mask)
        return code.apply(name, operands, type)

    def in_lane(self, value: Value, lane: Term) -> Value:
        """Return the scalar that a value has in one lane."""
        shape = self.shapes[value]
        if not shape.is_exact:
            return self.extract(self.operand(value), lane)
        first = self.held(value)
        return (
            self.code.op("add", first, (lane * shape.known_stride).cast(value.type).value)
            if shape.stride
            else first
        )

    def computed_again(self, value: Value, lane: Term) -> Value:
        """As `in_lane`, but repeat the value's operations on scalars. They must start from exact shapes."""
        if self.shapes[value].is_exact:
            return self.in_lane(value, lane)
        operation = self.operations[value]

        def compute() -> Value:
            operands = tuple(self.computed_again(each, lane) for each in operation.operands)
            return self.code.apply(operation.name, operands, value.type)

        return self.code.once((self, value, lane.value), compute)

    def as_shape(self, value: Value, stride: int) -> Value:
        """Return lane 0 of a value that is known to have a stride, though its shape may not say so."""
        shape = self.shapes[value]
        if shape.is_exact and shape.stride == stride:
            return self.held(value)
        first = self.in_lane(value, lane := self.first_lane())
        return self.code.op("sub", first, (lane * stride).cast(value.type).value) if stride else first

    def first_lane(self) -> Term:
        return self.lowest_lane(self.bits(self.mask))

    def last_lane(self) -> Term:
        return 31 - self.bits(self.mask).apply("leading_zeros").cast(int64)

    def both(self, left: Value, right: Value) -> Value:
        return self.code.op("and", left, right)

    def remark(self, remark: Remark, unless_copied: int | None = None) -> None:
        """Note something slow for `explain`, if most gangs run this code.

        `unless_copied` is the number of a tally. The remark is void if the cores keep their own copies of it.
        """
        if self.context.is_usual and self.width:
            self.code.do("remark", details=(remark, unless_copied))
