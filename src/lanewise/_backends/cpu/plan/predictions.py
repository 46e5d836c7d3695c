"""Predicts which way each comparison goes for most threads. A wrong prediction costs only speed."""

from __future__ import annotations

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value

_TRIPS = 4  # that a loop is taken to make
_RIM = 6  # the most elements at the start of an axis that are taken to be a special case


def predict_conditions(body: ir.Block) -> dict[Value, bool]:
    """Return the likely outcome of each condition for which there is a clue.

    Checks pass, a branch goes the way that has more work, and an index that the kernel clamps or wraps is
    already in range.
    """
    search = _Search()
    search.block(body, 0)
    return search.predictions


class _Search:
    def __init__(self) -> None:
        self.predictions: dict[Value, bool] = {}
        self._operations: dict[Value, ir.Operation] = {}
        self._placed: set[Value] = set()  # values that are computed from the thread's position
        self._sizes: dict[ir.Block, int] = {}

    def block(self, block: ir.Block, afterwards: int) -> None:
        """`afterwards` is the work that follows if the block yields."""
        rest = self._size(block) + afterwards * isinstance(block.end, ir.Yield)
        for statement in block.statements:
            rest -= self._weight(statement)
            match statement:
                case ir.Query(quantity="thread" | "global" | "rank"):
                    self._placed.add(statement.result)
                case ir.Operation():
                    self._operation(statement)
                case ir.Check():
                    self._predict(statement.condition, True)
                case ir.If():
                    then, otherwise = (
                        self._size(arm) + rest * isinstance(arm.end, ir.Yield)
                        for arm in walk.blocks(statement)
                    )
                    if then != otherwise:
                        self._predict(statement.condition, then > otherwise)
            for inner in walk.blocks(statement):
                self.block(inner, 1 if isinstance(statement, ir.Loop) else rest)

    def _operation(self, operation: ir.Operation) -> None:
        self._operations[operation.result] = operation
        if not self._placed.isdisjoint(operation.operands):
            self._placed.add(operation.result)
        if operation.name == "select" and operation.result.type.is_integer:
            condition, first, second = operation.operands
            if (first in self._placed) != (second in self._placed):
                self._predict(condition, first in self._placed)
            elif first in self._placed and (outcome := self._is_inside(condition)) is not None:
                self._predict(condition, outcome)
            elif self._corrects(first, second) or self._corrects(second, first):
                self._predict(condition, self._corrects(second, first))

    def _is_inside(self, condition: Value) -> bool | None:
        """Predict that a position is above a small constant, and below any other limit."""
        test = self._operations.get(condition)
        if not test or test.name not in ("lt", "le") or len(self._placed.intersection(test.operands)) != 1:
            return None
        is_first = test.operands[0] in self._placed
        limit = test.operands[is_first]
        return is_first != (isinstance(limit, ir.Constant) and limit.value <= _RIM)

    def _corrects(self, corrected: Value, index: Value) -> bool:
        operation = self._operations.get(corrected)
        return operation is not None and index in operation.operands

    def _predict(self, condition: Value, outcome: bool) -> None:
        pending = [(condition, outcome)]
        while pending:
            condition, outcome = pending.pop()
            if condition not in self.predictions and (operation := self._operations.get(condition)):
                self.predictions[condition] = outcome
                if operation.name == "not":
                    pending.append((operation.operands[0], not outcome))
                elif operation.name == ("and" if outcome else "or"):
                    pending += [(each, outcome) for each in operation.operands]

    def _size(self, block: ir.Block) -> int:
        if block not in self._sizes:
            self._sizes[block] = sum(map(self._weight, block.statements))
        return self._sizes[block]

    def _weight(self, statement: ir.Statement) -> int:
        inside = sum(map(self._size, walk.blocks(statement)))
        return 1 + inside * (_TRIPS if isinstance(statement, ir.Loop) else 1)
