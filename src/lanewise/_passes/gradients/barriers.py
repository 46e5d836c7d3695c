"""Makes every thread of a block come to every barrier, so that the barriers can be met in the opposite order.

A thread that would have ended, or gone another way, is *absent*: it passes the barriers and has no effects.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import TRUE, zeros
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._passes.gradients.flatten import is_pure, is_test, test_of
from lanewise._types.scalars import int32, uint32
from lanewise.errors import TypingError

THREAD_INDICES: tuple[ir.Quantity, ...] = ("thread", "global", "lane")
_WHOLE_WARP = Constant(uint32, uint32.maxval)


def gather_at_barriers(function: ir.Function, ending: Iterable[ir.Statement]) -> ir.Function:
    """The function must be flat, and stays so.

    A warp operation would not have waited for threads that had ended. They now wait at the next barrier, so
    the operation must know that they are absent. That takes more if threads could end just before it, inside
    one of the `ending` statements.
    """
    statements, scopes = list(walk.statements(function.body)), dict[ir.Statement, set[str]]()
    if not any(isinstance(each, ir.Barrier | ir.BlockCount) for each in statements):
        return function
    kinds = ({type(inner) for inner in walk.statements(ir.Block([each]))} for each in ending)
    had_exits = any(ir.Warp in each and each.isdisjoint((ir.Barrier, ir.BlockCount)) for each in kinds)
    for statement in reversed(statements):
        inner = (scopes.get(each, ()) for block in walk.blocks(statement) for each in block.statements)
        if isinstance(statement, ir.Barrier | ir.BlockCount):
            scopes[statement] = {statement.scope if isinstance(statement, ir.Barrier) else "block"}
        elif isinstance(statement, ir.Warp) and had_exits:
            scopes[statement] = {"block"}
        elif found := set[str]().union(*inner):
            scopes[statement] = found
    return _Gatherer(function, scopes).run()


def _differing(body: ir.Block, waits: Container[ir.Statement], in_grid: bool) -> set[Value]:
    """Return the values on which the threads of a block or grid may disagree, absent ones included."""
    edges, start = walk.inverted(walk.inputs(body)), list[Value]()
    for statement in walk.statements(body):
        results = walk.results(statement)
        if isinstance(statement, ir.Query):
            start += results * (
                statement.quantity in THREAD_INDICES or (in_grid and statement.quantity == "block")
            )
        elif isinstance(statement, ir.If) and statement in waits:
            edges[statement.condition] += results
        elif isinstance(statement, ir.Loop) and statement in waits:
            edges[_condition(statement)] += statement.carried
        elif not isinstance(statement, ir.Operation) and (
            in_grid or not isinstance(statement, ir.BlockCount)
        ):
            start += results
    return walk.closure(start, edges)


def _condition(construct: ir.If | ir.Loop) -> Value:
    test = test_of(construct) if isinstance(construct, ir.Loop) else construct
    assert isinstance(test, ir.If)
    return test.condition


class _Gatherer(Rewriter):
    def __init__(self, function: ir.Function, scopes: Mapping[ir.Statement, set[str]]) -> None:
        super().__init__(function)
        self.scopes = scopes  # of the barriers in each statement that has any
        self.differing = [_differing(function.body, scopes, in_grid) for in_grid in (False, True)]
        self.has_warps = any(isinstance(each, ir.Warp) for each in walk.statements(function.body))
        self.present: Value = TRUE
        self.members: Value = _WHOLE_WARP  # those of the warp that are present

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if isinstance(old, ir.If | ir.Loop) and old in self.scopes:
            in_grid = "grid" in self.scopes[old]
            if _condition(old) in self.differing[in_grid]:
                results = self._choice(old) if isinstance(old, ir.If) else self._voting_loop(old, in_grid)
                self.bind(old.results, results)
                return None
        elif isinstance(old, ir.BlockCount):
            predicate = self.op("and", self.value(old.predicate), self.present)
            self.bind((old.result,), (self._count(predicate),))
            return None
        elif self.present != TRUE and not (is_pure(old) or is_test(old) or isinstance(old, ir.Barrier)):
            results = walk.results(old)
            self.bind(
                results, self.branch(self.present, partial(self._plainly, old), partial(zeros, results))
            )
            return None
        elif isinstance(old, ir.Warp) and old.operands and self.members != _WHOLE_WARP:
            mask, *others = self.mapped(old.operands)
            operands = self.op("and", mask, self.members), *others
            self.emit(replace(old, operands=operands, results=self.renewed(old.results)))
            return None
        return super().statement(old)

    def _plainly(self, old: ir.Statement) -> Values:
        saved, self.present = self.present, TRUE
        self.statement(old)
        self.present = saved
        return self.mapped(walk.results(old))

    def _count(self, predicate: Value) -> Value:
        self.emit(ir.BlockCount(predicate, count := Value(int32), self.span))
        return count

    def _under(self, present: Value, block: ir.Block, start: int = 0) -> Values:
        """Copy a block for the threads that are present, and return what it yields."""
        saved = self.present, self.members, self.span
        self.present = present
        if self.has_warps:
            self.members = Value(uint32)
            self.emit(ir.Warp("ballot", (_WHOLE_WARP, present), (self.members,), self.span))
        end = self.inline(block, start)
        self.present, self.members, self.span = saved
        return walk.operands(end)

    def _choice(self, old: ir.If) -> Values:
        """An arm with no barrier comes first, since the others would have waited for its threads to end."""
        condition, found = self.value(old.condition), {}
        arms = {old.then_block: condition, old.else_block: self.op("not", condition)}
        scopes = {
            arm: set[str]().union(*(self.scopes.get(each, ()) for each in arm.statements)) for arm in arms
        }
        for arm in sorted(arms, key=lambda arm: bool(scopes[arm])):
            present = self.op("and", self.present, arms[arm])
            # A loop that no thread was meant to enter may never end.
            has_loop = any(isinstance(each, ir.Loop) and each in self.scopes for each in walk.statements(arm))
            is_entered = (
                self.op("ne", self._count(present), 0) if has_loop and "grid" not in scopes[arm] else TRUE
            )
            found[arm] = self.branch(
                is_entered, partial(self._under, present, arm), partial(zeros, old.results)
            )
        return tuple(map(partial(self.op, "select", condition), found[old.then_block], found[old.else_block]))

    def _voting_loop(self, old: ir.Loop, in_grid: bool) -> Values:
        """Go round for as long as any thread of the block does."""
        if in_grid:
            raise TypingError(
                "this loop has no gradient: it waits for the grid, and threads may disagree on its length",
                span=old.span,
                hint="take the number of trips from an argument, or launch the kernel once for each trip",
            )
        place = next(place for place, each in enumerate(old.body.statements) if is_test(each))

        def header(state: Sequence[Value]) -> Value:
            self.bind(old.carried, state)
            self.inline(ir.Block(old.body.statements[:place]))
            return self.value(_condition(old))

        def with_votes(was_going: Value, state: Values) -> Values:
            going = self.op("and", was_going, header(state))
            return self._count(going), going, *state

        def trip(count: Value, going: Value, *state: Value) -> Values:
            header(state)
            following = self._under(going, old.body, place + 1)
            return with_votes(going, tuple(map(partial(self.op, "select", going), following, state)))

        first = with_votes(self.present, self.mapped(old.initial))
        return self.loop_while(first, lambda count, *state: self.op("ne", count, 0), trip)[2:]
