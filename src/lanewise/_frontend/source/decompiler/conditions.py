"""Nodes of the flow graph, and the rules that fold tests into `and`, `or` and `x if c else y`."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from lanewise._frontend.source.decompiler.steps import Step


@dataclass(eq=False, repr=False)
class FlowNode:
    """A statement, or a part of one that has no branches left in it.

    statement  goes on to its one exit, or leaves the function
    test       has an exit for true, then one for false
    value      gives its tree to the step at its exit
    iterable   is followed by its `for`
    for        has an exit to the assignment of the item, then one for when there is none
    """

    start: Step
    kind: Literal["statement", "test", "value", "iterable", "for"] = "value"
    tree: Any = None
    # These are steps and `KeptValue`s, until `graph` has made them nodes.
    exits: list[Any] = field(default_factory=list)
    below: list[Any] = field(default_factory=list)  # the stack under a test or a value
    index: int = -1


class KeptValue(NamedTuple):
    """An exit of `a and b` or `a or b`, by which `a` itself becomes the value that `step` takes."""

    step: Step
    truth: bool


class ConditionGraph:
    """Holds the nodes by the step where each starts, and counts the exits that lead to each place."""

    def __init__(self) -> None:
        self.nodes: dict[Hashable, FlowNode] = {}
        self.entries: Counter[Hashable] = Counter()

    def set(self, node: FlowNode, kind: Any, tree: Any, *exits: Hashable) -> None:
        """Give a node its kind, its tree and its exits."""
        self.entries.subtract(node.exits)
        self.entries.update(exits)
        node.kind, node.tree, node.exits = kind, tree, list(exits)

    def remove(self, node: FlowNode) -> None:
        self.entries.subtract(node.exits)
        del self.nodes[node.start]

    def fold(self, node: FlowNode) -> None:
        """Merge a test with the tests and values after it, for as long as they form one expression."""
        while node.kind == "test" and (self._sequence(node) or self._choice(node) or self._value(node)):
            pass

    def _own(self, node: FlowNode, exit: Hashable, kind: str) -> FlowNode | None:
        """Return the node of this kind that only `node` leads to, by that exit."""
        child = self.nodes.get(exit)
        if child is None or child.kind != kind or child.start.place <= node.start.place:
            return None
        is_own = self.entries[exit] == node.exits.count(exit) and len(child.below) == len(node.below)
        return child if is_own else None

    def _sequence(self, node: FlowNode) -> bool:
        """Merge a test with the next one into `a and b` or `a or b`, and return whether that was possible."""
        for side, (exit, shared) in enumerate((node.exits, node.exits[::-1])):
            child = self._own(node, exit, "test")
            if child is None:
                continue
            first, second, exits = node.tree, child.tree, child.exits
            if exit == shared:  # what is left of `(first or True) and second`
                first, shared = _both(ast.Or, first, ast.Constant(True)), exits[1]
            elif exits[0] == exits[1] != shared:
                second, exits = _both(ast.Or, second, ast.Constant(True)), [exits[0], shared]
            if shared not in exits:
                continue
            is_or = exits[0] == shared and (side == 1 or exits[1] != shared)
            first = first if is_or == (side == 1) else negated(first)
            self.remove(child)
            self.set(node, "test", _both(ast.Or if is_or else ast.And, first, second), *exits)
            return True
        return False

    def _choice(self, node: FlowNode) -> bool:
        """Merge a test whose arms are both tests into the condition `x if c else y`."""
        first, second = (self._own(node, exit, "test") for exit in node.exits)
        if not first or not second or first is second or {*first.exits} != {*second.exits}:
            return False
        arms, exits = [first.tree, second.tree], first.exits
        if second.exits != exits:
            arms[1] = negated(arms[1])
        self._choose(node, "test", (first, second), arms, exits)
        return True

    def _value(self, node: FlowNode) -> bool:
        """Merge a test and the values in its arms into `x if c else y` or `a or b`."""
        first, second = (self._own(node, exit, "value") for exit in node.exits)
        if first and first is second:  # what is left of `x if c or True else y`
            test = _both(ast.Or, node.tree, ast.Constant(True))
            self.remove(first)
            self.set(node, "value", ast.IfExp(test, first.tree, ast.Constant(None)), *first.exits)
            return True
        if first and second and first.exits == second.exits:
            self._choose(node, "value", (first, second), [first.tree, second.tree], first.exits)
            return True
        for child, kept, word in ((first, node.exits[1], ast.And), (second, node.exits[0], ast.Or)):
            if child and isinstance(kept, KeptValue) and child.exits == [kept.step]:
                self.remove(child)
                self.set(node, "value", _both(word, node.tree, child.tree), kept.step)
                return True
        return False

    def _choose(
        self,
        node: FlowNode,
        kind: str,
        children: tuple[FlowNode, FlowNode],
        arms: list[ast.expr],
        exits: list[Any],
    ) -> None:
        in_order = children[0].start.place < children[1].start.place
        tree = ast.IfExp(node.tree, *arms) if in_order else ast.IfExp(negated(node.tree), *arms[::-1])
        for child in children:
            self.remove(child)
        self.set(node, kind, tree, *exits)


def negated(test: ast.expr) -> ast.expr:
    """Return the opposite test, with as few `not`s as will do."""
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return operand
        case ast.Compare(left, [ast.Is() | ast.IsNot() as relation], right):
            return ast.Compare(left, [ast.IsNot() if isinstance(relation, ast.Is) else ast.Is()], right)
        case ast.BoolOp(word, parts) if 2 * sum(map(_is_negation, parts)) >= len(parts):
            return ast.BoolOp(ast.And() if isinstance(word, ast.Or) else ast.Or(), list(map(negated, parts)))
    return ast.UnaryOp(ast.Not(), test)


def _is_negation(test: ast.expr) -> bool:
    return isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)


def _both(word: type[ast.boolop], *operands: ast.expr) -> ast.BoolOp:
    """Join expressions with `and` or `or`."""
    parts: list[ast.expr] = []
    for operand in operands:
        parts += operand.values if isinstance(operand, ast.BoolOp) and type(operand.op) is word else [operand]
    return ast.BoolOp(word(), parts)
