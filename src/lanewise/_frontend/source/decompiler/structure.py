"""From a flow graph to nested statements. Python lays code out in the order of its source, so each arm and
each loop is a run of nodes."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from lanewise._frontend.source.decompiler.conditions import Node, negated
from lanewise._frontend.source.decompiler.steps import Unreadable

# Statements, and where control goes after them. `None` is nowhere but the end of the region.
Piece: TypeAlias = tuple[list[ast.stmt], Node | None]

_DEEPEST_BY_CHOICE = 8  # past this, `continue` and `return` serve where `else` would
_LONGEST_COPY = 4  # statements
_TRIES_PER_NODE = 200


class _Tangled(Exception):
    """A jump cannot be written in this reading of the graph."""


@dataclass(frozen=True)
class _Region:
    start: int
    stop: int
    follow: Node | None  # where its end leads
    repeat: Node | None = None  # where `continue` leads
    leave: Node | None = None  # where `break` leads
    depth: int = 0

    def __contains__(self, node: Node) -> bool:
        return self.start <= node.index < self.stop

    def part(self, start: int, stop: int, follow: Node | None) -> _Region:
        return _Region(start, stop, follow, self.repeat, self.leave, self.depth + 1)


def nested(first: Node, nodes: list[Node]) -> list[ast.stmt]:
    nester = _Nester(nodes)
    try:
        return nester.suite(first, _Region(0, len(nodes) - 1, nodes[-1]))
    except _Tangled:
        raise Unreadable from None


class _Nester:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes, self.end = nodes, nodes[-1]
        self.tries = _TRIES_PER_NODE * len(nodes)
        self.feet: defaultdict[Node, list[int]] = defaultdict(list)  # the nodes that jump back to each
        for node in nodes:
            for exit in dict.fromkeys(node.exits):
                if exit.index <= node.index:
                    self.feet[exit].append(node.index)
        self.last_inside = {loop: node.index for node in nodes for loop in node.start.loops}

    def suite(
        self, first: Node, region: _Region, opening: Callable[..., Piece] | None = None
    ) -> list[ast.stmt]:
        body: list[ast.stmt] = []
        node: Node | None = first
        while node and node in region:
            self.tries -= 1
            if self.tries < 0:
                raise Unreadable
            region = replace(region, start=node.index + 1)
            statements, node = (opening or self._statement)(node, region)
            body += statements
            opening = None
        return body + self._jump(node, region) if node and node is not region.follow else body

    def _jump(self, target: Node, region: _Region) -> list[ast.stmt]:
        if target is region.repeat:
            return [ast.Continue()]
        if target is self.end:
            return [ast.Return()]
        if target is region.leave:
            return [ast.Break()]
        if copy := self._ending(target):
            return copy
        raise _Tangled

    def _ending(self, node: Node) -> list[ast.stmt]:
        """Return the few statements by which `node` leaves the function, if it does."""
        run = [node]
        while len(run) < _LONGEST_COPY and node.kind == "statement" and node.exits:
            run.append(node := node.exits[0])
        return [] if node.exits else [part.tree for part in run]

    def _has_word(self, target: Node | None, region: _Region) -> bool:
        return target in (region.repeat, region.leave, self.end)

    def _leaving(self, start: int, stop: int) -> set[Node]:
        exits = (exit for node in self.nodes[start:stop] for exit in node.exits)
        return {exit for exit in exits if not start <= exit.index < stop}

    def _statement(self, node: Node, region: _Region) -> Piece:
        feet = [foot for foot in self.feet[node] if foot < region.stop]
        if feet:
            return self._while(feet, node, region)
        if node.kind == "test":
            # The second reading is a loop that never repeats, and is there for its `break`s.
            return _first_of(partial(self._if, node, region), partial(self._endless, [], node, region))
        return self._plain(node, region)

    def _plain(self, node: Node, region: _Region) -> Piece:
        if node.kind == "test":
            return self._if(node, region)
        if node.kind == "iterable":
            return self._for(node, region)
        return [node.tree], node.exits[0] if node.exits else None

    def _if(self, node: Node, region: _Region) -> Piece:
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
                (may_nest and inner is first) or not self._has_word(outer, region)
            ):
                return [_if(node, inner, self.suite(inner, rest), [])], None
            return [_if(node, outer, self._jump(outer, region), [])], inner
        first, second = sorted(node.exits, key=lambda exit: exit.index)
        targets = self._leaving(first.index, second.index)
        join = second if second in targets else self._likeliest({exit for exit in targets if exit in region})
        if (
            join is None
            and region.follow in targets
            and (may_nest or not self._has_word(region.follow, region))
        ):
            body = self.suite(first, replace(rest, stop=second.index))
            return [_if(node, first, body, self.suite(second, rest))], None
        join = join or second
        body = self.suite(first, region.part(first.index, second.index, join))
        return [_if(node, first, body, self.suite(second, region.part(second.index, join.index, join)))], join

    def _likeliest(self, targets: set[Node]) -> Node | None:
        """Choose the target to go on from. Jumps to the others will do only if those can be copied."""
        return min(targets, key=lambda target: (bool(self._ending(target)), target.index), default=None)

    def _for(self, node: Node, region: _Region) -> Piece:
        (head,) = node.exits
        if head.kind != "for":
            raise Unreadable(node.start.position.lineno)
        item, spent = head.exits
        last = max(item.index, self.last_inside[head.start.loops[-1]])
        body, otherwise, after = self._loop(head, item, spent, last, region)
        line = node.start.position.lineno or 0
        return [
            ast.For(item.tree.targets[0], node.tree, body[1:] or [ast.Pass()], otherwise, lineno=line)
        ], after

    def _while(self, feet: list[int], node: Node, region: _Region) -> Piece:
        return _first_of(
            partial(self._tested, feet[-1], node, region), partial(self._endless, feet, node, region)
        )

    def _tested(self, last: int, node: Node, region: _Region) -> Piece:
        inside = [exit for exit in node.exits if node.index <= exit.index <= last]
        if node.kind != "test" or len(inside) != 1:
            raise _Tangled
        (spent,) = (exit for exit in node.exits if exit not in inside)
        body, otherwise, after = self._loop(node, inside[0], spent, last, region)
        return [
            _placed(ast.While(_leading_to(node, inside[0]), body or [ast.Pass()], otherwise), node)
        ], after

    def _loop(
        self, head: Node, first: Node, spent: Node, last: int, region: _Region
    ) -> tuple[list[ast.stmt], list[ast.stmt], Node]:
        """Return the body, the `else` clause and what follows, for a loop that ends by going to `spent`."""
        stop = spent.index if spent in region else self._past_inner_loops(head, last)
        stop, after = self._extent(head, head.index + 1, stop, region, spent)
        after = after or spent
        body = self.suite(first, _Region(head.index + 1, stop, head, head, after, region.depth + 1))
        return (
            body,
            self.suite(spent, region.part(stop, after.index if after in region else region.stop, after)),
            after,
        )

    def _endless(self, feet: list[int], node: Node, region: _Region) -> Piece:
        stop = self._past_inner_loops(node, max(feet, default=node.index))
        stop, after = self._extent(node, node.index, stop, region, None)
        inside = _Region(node.index, stop, node, node, after, region.depth + 1)

        def readings() -> Iterator[Callable[..., Piece]]:
            yield self._plain
            for count in reversed(range(1, len(feet) + 1)):  # the body may open with a loop of its own
                yield partial(self._tested, feet[count - 1])
                if count < len(feet):
                    yield partial(self._endless, feet[:count])

        def read(opening: Callable[..., Piece]) -> Piece:
            return [
                _placed(ast.While(ast.Constant(True), self.suite(node, inside, opening), []), node)
            ], after

        return _first_of(*(partial(read, opening) for opening in readings()))

    def _past_inner_loops(self, head: Node, last: int) -> int:
        """Return where a loop ends at the earliest. Its last jump back may leave the top of an inner loop."""
        index = head.index + 1
        while index <= last:
            last = max([last, *self.feet[self.nodes[index]]])
            index += 1
        return index

    def _extent(
        self, head: Node, start: int, stop: int, region: _Region, spent: Node | None
    ) -> tuple[int, Node | None]:
        """Let a loop's body grow until its `break`s have one target. Return its end, and that target."""
        limit = spent.index if spent and spent in region else region.stop
        targets = self._leaving(start, stop) - {head, self.end}
        while len(targets) > 1 and (near := [exit.index for exit in targets if stop <= exit.index < limit]):
            targets |= self._leaving(stop, min(near) + 1)
            stop = min(near) + 1
            targets = {exit for exit in targets if not start <= exit.index < stop} - {head, self.end}
        return stop, spent if spent in targets else self._likeliest(targets)


def _first_of(*readings: Callable[[], Piece]) -> Piece:
    for reading in readings[:-1]:
        try:
            return reading()
        except _Tangled:
            continue
    return readings[-1]()


def _leading_to(node: Node, exit: Node) -> ast.expr:
    return node.tree if exit is node.exits[0] else negated(node.tree)


def _placed(statement: ast.stmt, node: Node) -> ast.stmt:
    statement.lineno = node.start.position.lineno or 0
    return statement


def _if(node: Node, exit: Node, body: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.stmt:
    """Return the statement that runs `body` if the test takes `exit`."""
    test = _leading_to(node, exit)
    match body, otherwise:
        case [ast.Assert(ast.Constant(False), message) as failure], []:
            return ast.Assert(negated(test), message, lineno=failure.lineno)
    return _placed(ast.If(test, body or [ast.Pass()], otherwise), node)
