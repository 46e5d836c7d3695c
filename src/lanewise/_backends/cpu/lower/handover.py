"""Passes values from one part of a long function to the later parts, through the stack.

As results and arguments, hundreds of them would be in registers at once, and LLVM's time would grow with the
square of their number. Here each is stored as soon as it is made, and loaded just before its first use.
"""

from __future__ import annotations

from collections.abc import Iterable

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import boolean, int64, pointer

_MEMORY = "handover"


class Handover:
    def __init__(self) -> None:
        self.start, self.size, self.offsets = Value(pointer), 0, dict[Value, int]()

    def opening(self) -> list[ir.Statement]:
        """Return the statement that reserves the memory, once all the parts are known."""
        return [ir.Instruction("stack", (), (self.start,), None, (self.size, _MEMORY))] * bool(self.size)

    def through_memory(
        self, part: list[ir.Statement], needed: list[Value]
    ) -> tuple[list[ir.Statement], list[Value]]:
        """Add the loads and stores to a part.

        Also return those of the `needed` values that it must hand back.
        """
        leaving = {value for value in needed if value.type not in (boolean, pointer)}
        statements, at_hand = list[ir.Statement](), set[Value]()
        for each in part:
            used = [value for value in walk.used_values(ir.Block([each])) if value not in at_hand]
            statements += (*self.loads(used), each)
            at_hand.update(used, walk.results(each))
            for value in filter(leaving.__contains__, walk.results(each)):
                size = value.type.itemsize * max(value.lanes, 1)
                self.offsets[value] = self.size + -self.size % min(size, 32)
                self.size = self.offsets[value] + size
                place = self._place(value)
                statements += place, ir.Instruction("store", (*place.results, value), (), None, (_MEMORY,))
        return statements, [value for value in needed if value not in leaving]

    def loads(self, values: Iterable[Value]) -> list[ir.Statement]:
        statements: list[ir.Statement] = []
        for value in filter(self.offsets.__contains__, dict.fromkeys(values)):
            place = self._place(value)
            statements += place, ir.Instruction("load", place.results, (value,), None, (_MEMORY, False))
        return statements

    def _place(self, value: Value) -> ir.Instruction:
        return ir.Instruction(
            "advance", (self.start, Constant(int64, self.offsets[value])), (Value(pointer),), None
        )
