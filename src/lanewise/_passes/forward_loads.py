"""Replace each load by the value that was last loaded from that place or stored there, if it is known.

Afterwards every ordinary access moves one scalar, ready for `merge_accesses` to join them.
"""

from __future__ import annotations

from lanewise._analysis.aliases import Aliases, Row, row_of
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._limits import LIMITS


def forward_loads(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    return _Forwarder(function, Aliases(function, assumptions)).run()


class _Forwarder(Rewriter):
    def __init__(self, function: ir.Function, aliases: Aliases) -> None:
        super().__init__(function)
        self.aliases = aliases
        self.contents: dict[tuple[Row, int], Value] = {}  # by row and displacement, oldest first

    def nested(self, old: ir.Block) -> ir.Block:
        before = dict(self.contents)
        block = super().nested(old)
        self.contents = before
        return block

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.Load | ir.Store) and not old.caching:
            self._access(old)
            return None
        if isinstance(old, ir.Operation | ir.Query | ir.Check):
            return super().statement(old)
        if not isinstance(old, ir.If):  # only a branch starts from what is known here
            self.contents = {}
        end = super().statement(old)
        if not isinstance(old, ir.If) or old.then_block.statements or old.else_block.statements:
            self.contents = {}
        return end

    def _access(self, old: ir.Load | ir.Store) -> None:
        row = row_of(old)
        for index, scalar in enumerate(walk.moved(old)):
            at = old.address.displacement + index * row.type.itemsize
            address = ir.Address(self.value(row.base), self.value(row.offset), at)
            if isinstance(old, ir.Store):
                clobbers = self.aliases.may_communicate
                self.contents = {
                    key: held for key, held in self.contents.items() if not clobbers(*key, row, at)
                }
                self.store(address, self.value(scalar))
            else:
                self.values[scalar] = self.contents.get((row, at)) or self.load(address, row.type)
            self.contents[row, at] = self.value(scalar)
            if len(self.contents) > LIMITS.tracked_accesses:
                del self.contents[next(iter(self.contents))]
