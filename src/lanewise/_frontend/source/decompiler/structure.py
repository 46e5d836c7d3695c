"""From a flow graph to nested statements.

Python lays code out in the order of its source, so each arm and each loop is a range of consecutive nodes.
Where a graph can be read in several ways, the readings are tried in turn.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from lanewise._frontend.source.decompiler.conditions import FlowNode, negated
from lanewise._frontend.source.decompiler.instructions import Unreadable

# Statements, and where control goes after them. `None` is nowhere but the end of the region.
Piece: TypeAlias = tuple[list[ast.stmt], FlowNode | None]

_DEEPEST_BY_CHOICE = 8  # past this, `continue` and `return` serve where `else` would
_LONGEST_COPY = 4  # statements
_TRIES_PER_NODE = 200


class _UnwritableJump(Exception):
    """No statement of Python makes this jump, if the graph is read in the way that is being tried."""


@dataclass(frozen=True)
class _NodeRange:
    """The nodes from `start` up to `stop`, which are to become one list of statements."""

    start: int
    stop: int
    follow: FlowNode | None  # where its end leads
    repeat: FlowNode | None = None  # where `continue` leads
    leave: FlowNode | None = None  # where `break` leads
    depth: int = 0

    def __contains__(self, node: FlowNode) -> bool:
        return self.start <= node.index < self.stop

    def part(self, start: int, stop: int, follow: FlowNode | None) -> _NodeRange:
        return _NodeRange(start, stop, follow, self.repeat, self.leave, self.depth + 1)


def nested(first: FlowNode, nodes: list[FlowNode]) -> list[ast.stmt]:
    structurer = _Structurer(nodes)
    try:
        return structurer.suite(first, _NodeRange(0, len(nodes) - 1, nodes[-1]))
    except _UnwritableJump:
        raise Unreadable from None


class _Structurer:
    def __init__(self, nodes: list[FlowNode]) -> None:
        self.nodes, self.end = nodes, nodes[-1]
        self.tries = _TRIES_PER_NODE * len(nodes)
        self.back_edges: defaultdict[FlowNode, list[int]] = defaultdict(
            list
        )  # the nodes that jump back to each
        for node in nodes:
            for exit in dict.fromkeys(node.exits):
                if exit.index <= node.index:
                    self.back_edges[exit].append(node.index)
        self.last_inside = {loop: node.index for node in nodes for loop in node.start.loops}

    def suite(
        self, first: FlowNode, region: _NodeRange, opening: Callable[..., Piece] | None = None
    ) -> list[ast.stmt]:
        """Return the statements from `first` to the end of a range. An `opening` reads the first one."""
        body: list[ast.stmt] = []
        node: FlowNode | None = first
        while node and node in region:
            self.tries -= 1
            if self.tries < 0:
                raise Unreadable
            region = replace(region, start=node.index + 1)
            statements, node = (opening or self._statement)(node, region)
            body += statements
            opening = None
        return body + self._jump(node, region) if node and node is not region.follow else body

    def _jump(self, target: FlowNode, region: _NodeRange) -> list[ast.stmt]:
        """Return the statements that go to a node outside the range."""
        if target is region.repeat:
            return [ast.Continue()]
        if target is self.end:
            return [ast.Return()]
        if target is region.leave:
            return [ast.Break()]
        if copy := self._ending(target):
            return copy
        raise _UnwritableJump

    def _ending(self, node: FlowNode) -> list[ast.stmt]:
        """Return the few statements by which `node` leaves the function, if it does."""
        run = [node]
        while len(run) < _LONGEST_COPY and node.kind == "statement" and node.exits:
            run.append(node := node.exits[0])
        return [] if node.exits else [part.tree for part in run]

    def _has_keyword(self, target: FlowNode | None, region: _NodeRange) -> bool:
        """Return whether `continue`, `break` or `return` leads to a node."""
        return target in (region.repeat, region.leave, self.end)

    def _leaving(self, start: int, stop: int) -> set[FlowNode]:
        """Return the nodes outside a range to which its nodes lead."""
        exits = (exit for node in self.nodes[start:stop] for exit in node.exits)
        return {exit for exit in exits if not start <= exit.index < stop}

    def _statement(self, node: FlowNode, region: _NodeRange) -> Piece:
        back_edges = [source for source in self.back_edges[node] if source < region.stop]
        if back_edges:
            return self._while(back_edges, node, region)
        if node.kind == "test":
            # The second reading is a loop that never repeats, and is there for its `break`s.
            return _first_of(partial(self._if, node, region), partial(self._while_true, [], node, region))
        return self._plain(node, region)

    def _plain(self, node: FlowNode, region: _NodeRange) -> Piece:
        """Read a node as a statement that is no `while` loop."""
        if node.kind == "test":
            return self._if(node, region)
        if node.kind == "iterable":
            return self._for(node, region)
        return [node.tree], node.exits[0] if node.exits else None

    def _if(self, node: FlowNode, region: _NodeRange) -> Piece:
        first, second = node.exits
        if first is second:
            return [_if(node, first, [], [])], first
        if first not in region and second not in region:
            first, second = (second, first) if first is region.follow else (first, second)
            return [_if(node, first, self._jump(first, region), [])], second
        may_nest = region.depth < _DEEPEST_BY_CHOICE
        rest = region.part(region.start, region.stop, region.follow)
        if first not in region or second not in region:
            inner, outer = (first, second) if first in region else (second, first)
            if outer is region.follow and (
                (may_nest and inner is first) or not self._has_keyword(outer, region)
            ):
                return [_if(node, inner, self.suite(inner, rest), [])], None
            return [_if(node, outer, self._jump(outer, region), [])], inner
        first, second = sorted(node.exits, key=lambda exit: exit.index)
        targets = self._leaving(first.index, second.index)
        join = second if second in targets else self._likeliest({exit for exit in targets if exit in region})
        if (
            join is None
            and region.follow in targets
            and (may_nest or not self._has_keyword(region.follow, region))
        ):
            body = self.suite(first, replace(rest, stop=second.index))
            return [_if(node, first, body, self.suite(second, rest))], None
        join = join or second
        body = self.suite(first, region.part(first.index, second.index, join))
        return [_if(node, first, body, self.suite(second, region.part(second.index, join.index, join)))], join

    def _likeliest(self, targets: set[FlowNode]) -> FlowNode | None:
        """Choose where code goes on after a branch or a loop.

        A target that soon leaves the function is the last choice, since a copy of its statements can replace
        a jump to it.
        """
        return min(targets, key=lambda target: (bool(self._ending(target)), target.index), default=None)

    def _for(self, node: FlowNode, region: _NodeRange) -> Piece:
        (head,) = node.exits
        if head.kind != "for":
            raise Unreadable(node.start.position.lineno)
        item, exhausted = head.exits
        last = max(item.index, self.last_inside[head.start.loops[-1]])
        body, otherwise, after = self._loop(head, item, exhausted, last, region)
        line = node.start.position.lineno or 0
        return [
            ast.For(item.tree.targets[0], node.tree, body[1:] or [ast.Pass()], otherwise, lineno=line)
        ], after

    def _while(self, back_edges: list[int], node: FlowNode, region: _NodeRange) -> Piece:
        return _first_of(
            partial(self._while_test, back_edges[-1], node, region),
            partial(self._while_true, back_edges, node, region),
        )

    def _while_test(self, last: int, node: FlowNode, region: _NodeRange) -> Piece:
        """Read a node as the test of a `while` loop, whose last jump back is at `last`."""
        inside = [exit for exit in node.exits if node.index <= exit.index <= last]
        if node.kind != "test" or len(inside) != 1:
            raise _UnwritableJump
        (exhausted,) = (exit for exit in node.exits if exit not in inside)
        body, otherwise, after = self._loop(node, inside[0], exhausted, last, region)
        return [
            _placed(ast.While(_leading_to(node, inside[0]), body or [ast.Pass()], otherwise), node)
        ], after

    def _loop(
        self, head: FlowNode, first: FlowNode, exhausted: FlowNode, last: int, region: _NodeRange
    ) -> tuple[list[ast.stmt], list[ast.stmt], FlowNode]:
        """Return the body, the `else` clause and what follows. The loop's test leads to `exhausted`."""
        stop = exhausted.index if exhausted in region else self._past_inner_loops(head, last)
        stop, after = self._extent(head, head.index + 1, stop, region, exhausted)
        after = after or exhausted
        body = self.suite(first, _NodeRange(head.index + 1, stop, head, head, after, region.depth + 1))
        return (
            body,
            self.suite(exhausted, region.part(stop, after.index if after in region else region.stop, after)),
            after,
        )

    def _while_true(self, back_edges: list[int], node: FlowNode, region: _NodeRange) -> Piece:
        """Read a node as the first statement in a `while True` loop."""
        stop = self._past_inner_loops(node, max(back_edges, default=node.index))
        stop, after = self._extent(node, node.index, stop, region, None)
        inside = _NodeRange(node.index, stop, node, node, after, region.depth + 1)

        def readings() -> Iterator[Callable[..., Piece]]:
            yield self._plain
            for count in reversed(range(1, len(back_edges) + 1)):  # the body may open with a loop of its own
                yield partial(self._while_test, back_edges[count - 1])
                if count < len(back_edges):
                    yield partial(self._while_true, back_edges[:count])

        def read(opening: Callable[..., Piece]) -> Piece:
            return [
                _placed(ast.While(ast.Constant(True), self.suite(node, inside, opening), []), node)
            ], after

        return _first_of(*(partial(read, opening) for opening in readings()))

    def _past_inner_loops(self, head: FlowNode, last: int) -> int:
        """Return where a loop ends at the earliest. Its last jump back may leave the top of an inner loop."""
        index = head.index + 1
        while index <= last:
            last = max([last, *self.back_edges[self.nodes[index]]])
            index += 1
        return index

    def _extent(
        self, head: FlowNode, start: int, stop: int, region: _NodeRange, exhausted: FlowNode | None
    ) -> tuple[int, FlowNode | None]:
        """Let a loop's body grow until its `break`s have one target. Return its end, and that target."""
        limit = exhausted.index if exhausted and exhausted in region else region.stop
        targets = self._leaving(start, stop) - {head, self.end}
        while len(targets) > 1 and (near := [exit.index for exit in targets if stop <= exit.index < limit]):
            targets |= self._leaving(stop, min(near) + 1)
            stop = min(near) + 1
            targets = {exit for exit in targets if not start <= exit.index < stop} - {head, self.end}
        return stop, exhausted if exhausted in targets else self._likeliest(targets)


def _first_of(*readings: Callable[[], Piece]) -> Piece:
    """Return the first reading that has no unwritable jump."""
    for reading in readings[:-1]:
        try:
            return reading()
        except _UnwritableJump:
            continue
    return readings[-1]()


def _leading_to(node: FlowNode, exit: FlowNode) -> ast.expr:
    """Return the condition under which a test takes this exit."""
    return node.tree if exit is node.exits[0] else negated(node.tree)


def _placed(statement: ast.stmt, node: FlowNode) -> ast.stmt:
    statement.lineno = node.start.position.lineno or 0
    return statement


def _if(node: FlowNode, exit: FlowNode, body: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.stmt:
    """Return the statement that runs `body` if the test takes `exit`."""
    test = _leading_to(node, exit)
    match body, otherwise:
        case [ast.Assert(ast.Constant(False), message) as failure], []:
            return ast.Assert(negated(test), message, lineno=failure.lineno)
    return _placed(ast.If(test, body or [ast.Pass()], otherwise), node)
