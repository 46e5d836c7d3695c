"""A rewriter that applies exact identities to each operation, and computes nothing twice."""

from __future__ import annotations

from collections.abc import Hashable

from lanewise._ir import nodes as ir
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.scoped import Scoped
from lanewise._limits import LIMITS
from lanewise._passes.singles import Singles
from lanewise._types.scalars import ScalarType, boolean, float32, float64, int64

_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor", "eq", "ne"})


def holds_all(wide: ScalarType, narrow: ScalarType) -> bool:
    """Say whether every value of `narrow` is exactly a value of `wide`."""
    if wide.is_float or narrow.is_float:
        return narrow.is_float and wide in (float32, float64) and wide.bitwidth >= narrow.bitwidth
    return wide.minval <= narrow.minval and narrow.maxval <= wide.maxval


class Algebra(Rewriter):
    """Integer constants move outwards, to `x + c`, where addresses and the range analysis find them."""

    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.known: Scoped[Hashable, Value] = Scoped()
        self.definitions: dict[Value, ir.Operation] = {}
        self.queries: dict[Value, tuple[ir.Quantity, int]] = {}

    def nested(self, old: ir.Block) -> ir.Block:
        with self.known.scope():
            return super().nested(old)

    def query(self, quantity: ir.Quantity, axis: int = 0) -> Value:
        result = self.known.get((quantity, axis))
        if result is None:
            result = self.known[quantity, axis] = super().query(quantity, axis)
            self.queries[result] = quantity, axis
        return result

    def address(self, old: ir.Address) -> ir.Address:
        offset, step = self.split(self.value(old.offset))
        if abs(old.displacement + step) > 8 * LIMITS.displacement_words:
            return super().address(old)
        return ir.Address(self.value(old.base), offset, old.displacement + step)

    def define(self, name: str, operands: Values, type: ScalarType) -> Value:
        if name in _COMMUTATIVE and isinstance(operands[0], Constant):
            operands = operands[::-1]
        key = name, operands, type
        result = self.known.get(key) or self._simpler(name, operands, type)
        if result is None:
            result = self.known[key] = super().define(name, operands, type)
            operation = self.block.statements[-1]
            assert isinstance(operation, ir.Operation)
            self.definitions[result] = operation
        return result

    def made_by(self, name: str, value: Value) -> Values:
        """Return the operands of `value` if the primitive `name` defines it, else nothing."""
        definition = self.definitions.get(value)
        return definition.operands if definition and definition.name == name else ()

    def split(self, value: Value) -> tuple[Value, int]:
        """Return `x` and `c` such that an integer is `x + c`."""
        if isinstance(value, Constant):
            return Constant(value.type, 0), int(value.value)
        match self.made_by("add", value):
            case (rest, Constant(value=step)):
                return rest, int(step)
        return value, 0

    def _simpler(self, name: str, operands: Values, type: ScalarType) -> Value | None:
        if name == "cast":
            return self._simpler_cast(operands[0], type)
        if name == "select":
            return self._simpler_select(*operands)
        if name == "bitcast" and (inner := self.made_by("bitcast", operands[0])):
            return self.bitcast(inner[0], type)
        if operands[0].type is float64 and type is boolean and name in ("lt", "le", "eq", "ne"):
            return Singles(self, self.definitions.get).compared(name, operands)
        if operands[0].type is boolean:
            return self._simpler_logic(name, *operands)
        if operands[0].type.is_integer and len(operands) == 2:
            if isinstance(right := operands[1], Constant):
                return self._with_constant(name, operands[0], int(right.value))
            if name in ("add", "sub"):
                return self._simpler_sum(name, *operands)
        return None

    def _simpler_cast(self, value: Value, type: ScalarType) -> Value | None:
        for source in self.made_by("cast", value):
            wraps = source.type.is_integer and value.type.is_integer and type.is_integer
            if holds_all(value.type, source.type) or (wraps and type.bitwidth <= value.type.bitwidth):
                return self.cast(source, type)
        return (
            Singles(self, self.definitions.get).rounded(value)
            if value.type is float64 and type is float32
            else None
        )

    def _simpler_select(self, condition: Value, if_true: Value, if_false: Value) -> Value | None:
        if if_true == if_false:
            return if_true
        if if_true.type is boolean:
            if if_false in (FALSE, condition):
                return self.op("and", condition, if_true)
            if if_true in (TRUE, condition):
                return self.op("or", condition, if_false)
            if if_true == FALSE:
                return self.op("and", self.op("not", condition), if_false)
        return None

    def _simpler_logic(self, name: str, left: Value, right: Value | None = None) -> Value | None:
        if name == "not":
            return next(iter(self.made_by("not", left)), None)
        if name in ("and", "or") and isinstance(right, Constant):
            return left if right.value == (name == "and") else right
        return None

    def _simpler_sum(self, name: str, left: Value, right: Value) -> Value | None:
        if name == "sub" and left is right:
            return Constant(left.type, 0)
        match self.made_by("and", right) if name == "sub" else ():
            case (number, Constant() as bits) if number is left:  # whose range is then known
                return self.op("and", left, self.op("not", bits))
        (a, a_step), (b, b_step) = self.split(left), self.split(right)
        if (a_step or b_step) and not isinstance(left, Constant):
            return self.op("add", self.op(name, a, b), a_step + b_step if name == "add" else a_step - b_step)
        if name == "add" and left.type is int64:
            joined = self._rejoined(left, right) or self._rejoined(right, left)
            return joined or self._global_index(left, right) or self._global_index(right, left)
        return None

    def _rejoined(self, rows: Value, columns: Value) -> Value | None:
        """Recognise the offset of `tile[k // c, k % c]` in a tile of `c` columns, which is that of `k`."""
        (row, row_step), (column, step) = self._scaled(rows), self._scaled(columns)
        match self.made_by("floordiv", row):
            case (number, Constant(value=count)) as operands if operands == self.made_by("mod", column):
                if count * step == row_step != 0:
                    return self.op("mul", self.cast(number, int64), step)
        return None

    def _scaled(self, value: Value) -> tuple[Value, int]:
        """Return `x` and `c` such that a 64-bit integer has the bits of `x * c`."""
        factor = 1
        match self.made_by("mul", value):
            case (rest, Constant(value=number)):
                value, factor = rest, int(number)
        sources = (
            each for each in self.made_by("cast", value) if each.type.is_integer and each.type.bitwidth == 64
        )
        return next(sources, value), factor

    def _global_index(self, thread: Value, start: Value) -> Value | None:
        """Recognise `threadIdx.x + blockIdx.x * blockDim.x`, with which gangs can span blocks."""
        quantity, axis = self.queries.get(thread, ("", 0))
        factors = {self.queries.get(factor) for factor in self.made_by("mul", start)}
        if quantity == "thread" and factors == {("block", axis), ("block_size", axis)}:
            return self.query("global", axis)
        return None

    def _with_constant(self, name: str, left: Value, right: int) -> Value | None:
        power_of_two = right > 0 and not right & (right - 1)
        match name, right:
            case ("add" | "or" | "xor" | "shl" | "shr", 0) | ("mul" | "floordiv", 1) | ("and", -1):
                return left
            case "mul" | "and", 0:
                return Constant(left.type, 0)
            case "and", _ if right > 0 and not right & (right + 1) and (parts := self.split(left))[1]:
                return None if parts[1] & right else self.op("and", parts[0], right)
            case "sub", _:
                return self.op("add", left, -right)
            case "floordiv", _ if power_of_two:
                return self.op("shr", left, right.bit_length() - 1)
            case "mod", _ if power_of_two:
                return self.op("and", left, right - 1)
            case "add" | "mul", _:
                rest, step = self.split(left)
                if step and name == "add":
                    return self.op("add", rest, step + right)
                if step:
                    return self.op("add", self.op("mul", rest, right), step * right)
        return None

    def apply(self, name: str, operands: Values, type: ScalarType) -> Value:
        if name == "wrap_index" and isinstance(index := operands[0], Constant):
            return index if index.value >= 0 else self.op("add", operands[1], index)
        return super().apply(name, operands, type)
