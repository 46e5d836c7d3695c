"""Choose which multiplies fuse with the sums that take them.

The choice is made once, before anything is known about a launch, so every variant of a kernel rounds alike.
Afterwards no operation says `fuse`, and LLVM is never allowed to fuse anything itself.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import ScalarType, bfloat16, float16, float32, float64


def fuse_multiplies(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Fuse in float32 and float64. A processor with no instruction for that skips this pass."""
    return _fused(function, (float32, float64))


def fuse_half_multiplies(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """Fuse in the half types, for which only a GPU has an instruction."""
    return _fused(function, (float16, bfloat16))


def _fused(function: ir.Function, types: Collection[ScalarType]) -> ir.Function:
    operations = {
        each.result: each
        for each in walk.statements(function.body)
        if isinstance(each, ir.Operation) and each.result.type in types
    }
    if not any(each.fuse for each in operations.values()):
        return function
    return _Fuser(function, operations).run()


class _Fuser(Rewriter):
    def __init__(self, function: ir.Function, operations: dict[Value, ir.Operation]) -> None:
        super().__init__(function)
        self.operations = operations
        self.numbers = _value_numbers(function.body)
        # A product that is needed rounded is used rounded everywhere, or `p = a * b` would have two values.
        self.rounded = {
            self._number(value)
            for block in walk.all_blocks(function.body)
            for node in (*block.statements, block.end)
            if not _is_open_sum(node) and not (isinstance(node, ir.Operation) and node.name == "neg")
            for value in walk.operands(node)
        }
        for each in filter(_is_open_sum, operations.values()):
            left, right = map(self._number, each.operands)
            if left is right:  # so that `x * y - y * x` is exactly zero
                self.rounded.add(left)

    def _number(self, value: Value) -> Value:
        return self.numbers.get(value, value)

    def _product(self, value: Value) -> tuple[Value, Value, bool] | None:
        """Return the factors of a product that may fuse, and whether it is negated."""
        operation, negated = self.operations.get(value), False
        while operation and operation.name == "neg":
            operation, negated = self.operations.get(operation.operands[0]), not negated
        if operation is None or not operation.fuse or operation.name != "mul":
            return None
        if any(isinstance(each, ir.Constant) and abs(each.value) == 1 for each in operation.operands):
            return None  # it is exact and costs nothing, so the sum's other product should fuse
        return (
            None
            if self._number(value) in self.rounded
            else (operation.operands[0], operation.operands[1], negated)
        )

    def operation(self, old: ir.Operation) -> Value:
        if old.result not in self.operations:
            return super().operation(old)
        self.fuse = False
        for position in (1, 0) if _is_open_sum(old) else ():  # a chain of sums grows on the right
            if product := self._product(old.operands[position]):
                left, right, negated = product
                subtracts = old.name == "sub"
                factor = self._signed(left, negated != (subtracts and position == 1))
                addend = self._signed(old.operands[1 - position], subtracts and position == 0)
                return self.op("fma", factor, self.value(right), addend)
        return super().operation(old)

    def _signed(self, old: Value, negated: bool) -> Value:
        return self.op("neg", self.value(old)) if negated else self.value(old)


def _is_open_sum(node: ir.Statement | ir.Terminator) -> bool:
    return isinstance(node, ir.Operation) and node.fuse and node.name in ("add", "sub")


def _value_numbers(body: ir.Block) -> dict[Value, Value]:
    """Map each value to the first that is probably the same but for its sign. A mistake only fuses less."""
    numbers: dict[Value, Value] = {}
    firsts: dict[Hashable, Value] = {}
    for each in walk.statements(body):
        operands = tuple(numbers.get(value, value) for value in walk.operands(each))
        match each:
            case ir.Operation(name="neg"):
                numbers[each.result] = operands[0]
            case ir.Operation(name, result=result):
                key = name, result.type, frozenset(operands) if name == "mul" else operands
                numbers[result] = firsts.setdefault(key, result)
            case ir.Load(address, (result,)):
                numbers[result] = firsts.setdefault((operands, address.displacement, result.type), result)
            case ir.Query(quantity, axis, result):
                numbers[result] = firsts.setdefault((quantity, axis), result)
    return numbers
