"""Let the lanes that call `syncwarp` in the two arms of a branch meet, as they do on a GPU.

A gang runs one arm after the other, so the branch is cut in two around a single `syncwarp`. Where the calls
lie too deep for that, lanes that would need to meet raise an error.
"""

from __future__ import annotations

from lanewise._analysis import pointers
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.builder import fresh
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Value
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import pointer, uint32
from lanewise.errors import BarrierError


def join_warp_barriers(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    if not any(map(_is_sync, walk.statements(function.body))):
        return function
    while any(map(_places, walk.statements(function.body))):
        function = _Joiner(function).run()  # which may bring a call to the top of an arm further out
    return (
        _Guard(function).run() if any(map(_syncs_in_both_arms, walk.statements(function.body))) else function
    )


def _is_sync(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Warp) and statement.name == "sync"


def _places(statement: ir.Statement) -> list[int]:
    """Return where each arm first calls `syncwarp`, if both do so outside any inner block."""
    arms = walk.blocks(statement)
    places = [next((at for at, each in enumerate(arm.statements) if _syncs(each)), -1) for arm in arms]
    is_plain = all(at >= 0 and _is_sync(arm.statements[at]) for arm, at in zip(arms, places, strict=True))
    return places if len(arms) == 2 and is_plain else []


def _syncs(statement: ir.Statement) -> bool:
    return any(map(_is_sync, walk.statements(ir.Block([statement]))))


def _syncs_in_both_arms(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.If) and all(
        any(map(_syncs, arm.statements)) for arm in walk.blocks(statement)
    )


class _Joiner(Rewriter):
    def conditional(self, old: ir.If) -> ir.Terminator | None:
        if not (places := _places(old)):
            return super().conditional(old)
        arms = list(zip(walk.blocks(old), places, strict=True))
        tails = [ir.Block(arm.statements[at + 1 :], arm.end) for arm, at in arms]
        kept = [
            [value for each in arm.statements[:at] for value in walk.results(each) if value in used]
            for (arm, at), used in zip(arms, map(walk.used_values, tails), strict=True)
        ]
        heads = []
        for (arm, at), own in zip(arms, kept, strict=True):
            values = (value if value in own else self._blank(value) for value in (*kept[0], *kept[1]))
            (mask,) = walk.operands(arm.statements[at])
            heads.append(ir.Block(arm.statements[:at], ir.Yield((mask, *values))))
        results = (*fresh([mask]), *kept[0], *kept[1])
        if end := super().conditional(ir.If(old.condition, heads[0], heads[1], results, old.span)):
            return end
        self.emit(ir.Warp("sync", self.mapped(results[:1]), (), old.then_block.statements[places[0]].span))
        return self.conditional(ir.If(old.condition, tails[0], tails[1], old.results, old.span))

    def _blank(self, value: Value) -> Value:
        if value.type is not pointer:
            return constant(value.type, 0)
        roots = pointers.roots(self.function)
        return next(root for root in roots if root in roots[value])


class _Guard(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.others: dict[ir.Block, Value] = {}  # for each such arm, the lanes that take the other
        self.elsewhere: list[Value] = []

    def conditional(self, old: ir.If) -> ir.Terminator | None:
        if _syncs_in_both_arms(old):
            active, taking = Value(uint32), Value(uint32)
            self.emit(ir.Warp("active", (), (active,), old.span))
            self.emit(ir.Warp("ballot", (active, self.value(old.condition)), (taking,), old.span))
            self.others |= {old.then_block: self.op("xor", active, taking), old.else_block: taking}
        return super().conditional(old)

    def nested(self, old: ir.Block) -> ir.Block:
        outer = self.elsewhere
        self.elsewhere = [*outer, self.others[old]] if old in self.others else outer
        block = super().nested(old)
        self.elsewhere = outer
        return block

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        for lanes in self.elsewhere if _is_sync(old) else ():
            self.check(
                self.op("eq", self.op("and", lanes, self.value(walk.operands(old)[0])), 0),
                BarrierError,
                "on the CPU, this `syncwarp` cannot meet one in the other arm of a branch; move it out of "
                "the branch, or leave that arm's lanes out of its mask",
            )
        return super().statement(old)
