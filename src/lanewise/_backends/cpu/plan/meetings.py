"""Whether the threads of a warp may have to wait for each other at a warp operation."""

from __future__ import annotations

from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk


def may_be_apart(body: ir.Block, shapes: Shapes) -> bool:
    """Say whether a lane may be off at a warp operation or a barrier, and yet reach one later.

    Lanes that only run on to their end do not count, unless a `syncwarp` must wait for their accesses.
    """
    statements = list(walk.statements(body))
    syncs = any(isinstance(each, ir.Warp) and each.name == "sync" for each in statements)
    search = _Search(shapes, (ir.Load, ir.Store, ir.Atomic, ir.Print, ir.Call) if syncs else ())
    search.block(body, later=False, others=False)
    return search.found


class _Search:
    """Walks backwards. A statement *matters* if other threads may wait for it.

    `later` says that these lanes still have such a statement ahead, and `others` that some lanes which are
    off do.
    """

    def __init__(self, shapes: Shapes, awaited: tuple[type, ...]) -> None:
        self.shapes, self.kinds = shapes, (ir.Barrier, *awaited)
        self.found = False
        self._after: dict[ir.Label, bool] = {}

    def block(self, block: ir.Block, later: bool, others: bool) -> bool:
        """Return whether anything matters from the start of the block on."""
        later = self._at_end(block, later)
        for statement in reversed(block.statements):
            diverges = statement in self.shapes.divergent
            if isinstance(statement, ir.If):
                arms = walk.blocks(statement)
                ahead = [self._may_matter(arm, later) for arm in arms] if diverges else [False, False]
                later = self.block(arms[0], later, others or ahead[1]) | self.block(
                    arms[1], later, others or ahead[0]
                )
            elif isinstance(statement, ir.Loop | ir.Scope):
                self._after[statement.label] = later
                at_end = self._may_matter(statement.body, False) if isinstance(statement, ir.Loop) else later
                later = self.block(statement.body, at_end, others or (diverges and later))
            elif self._matters(statement):
                self.found |= others and isinstance(statement, ir.Warp | ir.Barrier)
                later = True
        return later

    def _matters(self, statement: ir.Statement) -> bool:
        return isinstance(statement, self.kinds) or (
            isinstance(statement, ir.Warp) and statement.name != "active"
        )

    def _at_end(self, block: ir.Block, later: bool) -> bool:
        if isinstance(block.end, ir.Break):
            return self._after.get(block.end.label, False)
        return later and isinstance(block.end, ir.Yield)

    def _may_matter(self, block: ir.Block, later: bool) -> bool:
        leaves = any(self._at_end(each, False) for each in walk.all_blocks(block))
        return leaves or self._at_end(block, later) or any(map(self._matters, walk.statements(block)))
