"""How each value differs between the lanes of a gang, and so whether one scalar can stand for them all."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

from lanewise._analysis.ranges import Ranges
from lanewise._analysis.uniformity import Uniformity
from lanewise._backends.cpu.abi.geometry import POSITIONS, Geometry, Order
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.evaluate import convert
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import integer_type

_LARGEST_MULTIPLE = 1 << 12  # that is worth knowing


class Shape(NamedTuple):
    """Lane `l` holds `first + l * stride`, for some scalar `first`. Lanes that are off may hold anything.

    A value is *uniform* if its stride is 0, *affine* if it is another number, and *varying* if it is None. A
    clamped, wrapped or divided index is a *guess*: it has its stride in most gangs, and a scalar test at run
    time says whether it does in this one. A shape that is neither varying nor a guess is *exact*.
    """

    stride: int | None
    multiple: int = 1  # a power of two that divides `first`
    guesses: int = 0  # the length of the chain of guesses that it rests on

    @property
    def is_exact(self) -> bool:
        return self.stride is not None and not self.guesses

    @property
    def is_uniform(self) -> bool:
        return self.stride == 0 and not self.guesses

    @property
    def known_stride(self) -> int:
        """The stride of a value that is not varying."""
        assert self.stride is not None
        return self.stride

    def __str__(self) -> str:
        if self.stride is None:
            return "varying"
        return ("probably " if self.guesses else "") + (f"stride {self.stride}" if self.stride else "uniform")


UNIFORM, VARYING = Shape(0), Shape(None)


class ShapeRules:
    """Finds the shapes in the bodies of one kernel, for gangs of one width.

    `resumes_apart` says that the lanes of a gang may be suspended and resumed separately. They may then come
    to one load at different times, so even a load from a uniform address is varying.
    """

    def __init__(
        self,
        function: ir.Function,
        ranges: Ranges,
        geometry: Geometry,
        lanes: int,
        resumes_apart: bool = False,
    ) -> None:
        self.ranges, self.geometry, self.lanes, self.resumes_apart = ranges, geometry, lanes, resumes_apart
        self.callees = walk.subroutines(function.body)
        self._globals = dict.fromkeys(
            (*function.parameters, *(each.pointer for each in function.allocations)), UNIFORM
        )
        self._locals = {each.pointer for each in function.allocations if each.space == "local"}
        self.by_minus_one = _by_minus_one(function)
        self._found: dict[tuple[ir.Label, tuple[Shape, ...]], Shapes] = {}

    def with_lanes(self, lanes: int) -> ShapeRules:
        rules = copy.copy(self)
        rules.lanes, rules._found = lanes, {}
        return rules

    def of_body(self, body: ir.Block, given: dict[Value, Shape] | None = None) -> Shapes:
        return Shapes(self, body, self._globals | (given or {}))

    def of_subroutine(self, label: ir.Label, arguments: tuple[Shape, ...] = ()) -> Shapes:
        if (label, arguments) not in self._found:
            callee = self.callees[label]
            self._found[label, arguments] = self.of_body(
                callee.body, dict(zip(callee.parameters, arguments, strict=True))
            )
        return self._found[label, arguments]

    def of_interior(self, label: ir.Label) -> Shapes:
        """Return the shapes in a copy of a region, whose parameters are the same for a whole row."""
        return self.of_subroutine(label, (UNIFORM,) * len(self.callees[label].parameters))

    def results(self, statement: ir.Statement, shapes: Shapes) -> Sequence[Shape]:
        operands = [shapes[value] for value in walk.operands(statement)]
        if self.lanes == 1:
            return [UNIFORM] * len(walk.results(statement))
        is_steady = not self.resumes_apart and all(each.is_uniform for each in operands)
        match statement:
            case ir.Operation(result=result) if result in self.by_minus_one and operands[0].stride is None:
                quotient, is_tested = operands[2], shapes[self.by_minus_one[result]].is_uniform
                is_guessed = is_tested and quotient.stride is not None
                return [Shape(quotient.stride, 1, quotient.guesses + 1) if is_guessed else VARYING]
            case ir.Operation():
                return [self._operation(statement, operands)]
            case ir.Query():
                return [self._query(statement)]
            case ir.Reload(slot):
                return [VARYING if slot.owner == "thread" else Shape(slot.stride)]
            case ir.Call(callee):
                yielded = self.of_subroutine(callee, tuple(map(across_call, operands))).yielded
                return list(map(across_call, yielded)) or [VARYING] * len(statement.results)
            case ir.Load(address) if is_steady and address.base not in self._locals:
                return [UNIFORM] * len(statement.results)
            case ir.Warp(name="absent") | ir.Instruction("lane" | "fold"):
                return [UNIFORM]
            case ir.Warp(name="active") | ir.Instruction("peers") if is_steady:
                return [UNIFORM]
            case ir.Warp(name="ballot") if operands[0].is_uniform and not self.resumes_apart:
                return [UNIFORM]
        return [VARYING] * len(walk.results(statement))

    def _query(self, query: ir.Query) -> Shape:
        geometry, lanes = self.geometry, self.lanes
        if query.quantity == "gang_lane":
            return Shape(1, _LARGEST_MULTIPLE)
        if query.axis != geometry.axis:
            return UNIFORM
        if query.quantity in POSITIONS:
            is_aligned = (query.quantity == geometry.position and not geometry.slides) or geometry.full_rows
            return Shape(1, lanes if is_aligned else 1)
        is_row = query.quantity == "block_size" and geometry.full_rows and geometry.order is not Order.FLAT
        return Shape(0, lanes) if is_row else UNIFORM

    def _operation(self, operation: ir.Operation, operands: list[Shape]) -> Shape:
        strides = [each.stride for each in operands if each.stride is not None]
        if len(strides) < len(operands):
            return VARYING
        guesses = max(each.guesses for each in operands)
        stride = self.sure_stride(operation, operands)
        is_sure = stride is not None
        if not is_sure:
            stride = _likely_stride(operation, strides, self.lanes)
        if is_sure and not guesses:
            return Shape(stride, _multiple(operation, operands))
        if stride is None or guesses >= LIMITS.guess_depth or operation.result.type.is_float:
            return VARYING
        return Shape(stride, 1, guesses + 1)

    def sure_stride(self, operation: ir.Operation, operands: Sequence[Shape]) -> int | None:
        """Return the stride of a result, if the operands' strides fix it whatever their values."""
        strides = [each.known_stride for each in operands]
        if not any(strides):
            return 0
        stride = _linear_stride(operation, strides)
        if stride is None:
            stride = self._aligned_stride(operation, operands)
        if stride is None and _widens(operation):
            # No lane may overflow the narrower type. Lanes that are off count too, since lane 0 may be one.
            (interval,) = self.ranges.seen[operation]
            fits = interval.fits(operation.operands[0].type, margin=abs(strides[0]) * self.lanes)
            stride = strides[0] if fits else None
        # With a stride this small a gang overflows its type at most once, which its first and last lane show.
        width = max(operation.result.type.bitwidth, 2)
        return stride if stride is not None and abs(stride) * self.lanes < 1 << width - 2 else None

    def _aligned_stride(self, operation: ir.Operation, operands: Sequence[Shape]) -> int | None:
        """Return the stride of a result whose operand's lanes differ only in low bits, as in `t // 32`."""
        name, moving = operation.name, [each for each in operands if each.stride]
        index, stride = moving[0], moving[0].known_stride
        low_bits = 1 << (stride * (self.lanes - 1)).bit_length()
        if len(moving) > 1 or stride < 0 or index.multiple < low_bits or name == "select":
            return None
        leads = bool(operands[0].stride)
        other, known = operands[-1 if leads else 0], _known(operation.operands[-1])
        if _widens(operation):
            return stride
        if name == "and" and known is not None and ~known % low_bits == 0:
            return stride
        if name == "shr" and leads and known is not None:
            return 0 if known < 0 or 1 << min(known, 64) >= low_bits else None
        if other.multiple < low_bits:
            return None
        divides = known is not None and known > 0  # by a negative number, the quotient changes after lane 0
        if name in ("or", "xor") or (name == "mod" and divides):
            return stride
        is_below = name == "lt" if leads else name == "le"
        return 0 if name == "and" or (name == "floordiv" and divides) or is_below else None


class Shapes(Uniformity[Shape]):
    """The shape of every value in one body, and the branches and loops at which its lanes diverge."""

    varying = VARYING

    def __init__(self, rules: ShapeRules, body: ir.Block, given: dict[Value, Shape]) -> None:
        self.rules = rules
        super().__init__(body, given)

    def of_constant(self, value: Constant) -> Shape:
        return Shape(0, math.gcd(int(value.value), _LARGEST_MULTIPLE)) if value.type.is_integer else UNIFORM

    def of_results(self, statement: ir.Statement) -> Sequence[Shape]:
        return self.rules.results(statement, self)

    def merged(self, first: Shape, second: Shape) -> Shape:
        if first.is_exact and second.is_exact and first.stride == second.stride:
            return Shape(first.stride, min(first.multiple, second.multiple))
        return VARYING

    def is_uniform(self, value: Value) -> bool:
        return self[value].is_uniform


def across_call(shape: Shape) -> Shape:
    """Return what is known of a value on the other side of a call."""
    return Shape(shape.stride) if shape.is_exact else VARYING


def _by_minus_one(function: ir.Function) -> dict[Value, Value]:
    """Find the selects that correct a quotient if its divisor is -1, each with the test of that.

    No index is divided by -1, so the guess is that such a select leaves the quotient as it is.
    """
    made = {each.result: each for each in walk.statements(function.body) if isinstance(each, ir.Operation)}
    return {
        value: test.result
        for value, each in made.items()
        if each.name == "select" and value.type.is_integer
        if (both := made.get(each.operands[0])) and both.name == "and"
        for test in filter(None, map(made.get, both.operands))
        if test.name == "eq" and _known(test.operands[1]) == -1
        if (division := made.get(each.operands[2])) and division.name in ("floordiv", "cast")
    }


def _known(value: Value) -> int | None:
    return int(value.value) if isinstance(value, Constant) and value.type.is_integer else None


def _widens(operation: ir.Operation) -> bool:
    source, target = operation.operands[0].type, operation.result.type
    return operation.name == "cast" and target.is_integer and target.bitwidth > source.bitwidth


def _linear_stride(operation: ir.Operation, strides: Sequence[int]) -> int | None:
    """Return the stride of a sum, a product with a constant, or the like."""
    type, known = operation.result.type, _known(operation.operands[-1])
    match operation.name if type.is_integer else None:
        case "add":
            return strides[0] + strides[1]
        case "sub":
            return strides[0] - strides[1]
        case "neg" | "not":
            return -strides[0]
        case "mul" if known is not None:
            return strides[0] * int(convert(known, integer_type(type.bitwidth, signed=True)))
        case "shl" if known is not None and 0 <= known < type.bitwidth:
            return strides[0] << known
        case "select" if strides[1] == strides[2]:
            return strides[1]
        case "cast" | "bitcast" if not _widens(operation):
            return strides[0]
    return None


def _multiple(operation: ir.Operation, operands: Sequence[Shape]) -> int:
    """Return a power of two that divides lane 0 of an operation's result."""
    if not (operation.result.type.is_integer and operation.operands[-1].type.is_integer):
        return 1
    first, last, known = operands[0].multiple, operands[-1].multiple, _known(operation.operands[-1])
    match operation.name:
        case "add" | "sub" | "neg" | "or" | "xor" | "min" | "max" | "mod" | "cast" | "bitcast":
            return min(first, last)
        case "select":
            return min(operands[1].multiple, last)
        case "and":
            return max(first, last)
        case "mul":
            return min(first * last, _LARGEST_MULTIPLE)
        case "shl" if known is not None and 0 <= known < 64:
            return min(first << known, _LARGEST_MULTIPLE)
    return 1


def _likely_stride(operation: ir.Operation, strides: Sequence[int], lanes: int) -> int | None:
    """Return the stride that a result has away from the edges, if just one operand moves."""
    moving = [position for position, stride in enumerate(strides) if stride]
    if len(moving) != 1:
        return None
    name, stride, known = operation.name, strides[moving[0]], _known(operation.operands[-1])
    span = abs(stride) * (lanes - 1)
    if name in ("min", "max") or _widens(operation):
        return stride
    if name == "and" and known is None and stride == 1:
        return stride
    match None if moving[0] else name:
        case "wrap_index":
            return stride
        case "in_range":
            return 0
        case "mod" | "floordiv" if known is None or known > span:
            return stride if name == "mod" else 0
        case "and" if known is not None and known >= span and not known & (known + 1):
            return stride
        case "shr" if known is None or (0 <= known < 64 and 1 << known > span):
            return 0
    return None
