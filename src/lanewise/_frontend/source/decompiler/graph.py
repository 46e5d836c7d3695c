"""From steps to a flow graph of whole statements and whole conditions."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from lanewise._frontend.source.decompiler.conditions import ConditionGraph, FlowNode, KeptValue
from lanewise._frontend.source.decompiler.instructions import Unreadable
from lanewise._frontend.source.decompiler.stack import COMPARISONS, Stack, StackEvaluator, is_none
from lanewise._frontend.source.decompiler.steps import TESTS, Step, reachable

_LONGEST_COPY = 3  # statements


class _Path(NamedTuple):
    stack: Stack
    node: FlowNode | None = None  # the one that is being read, unless a new one starts


def flow_graph(first: Step, evaluator: StackEvaluator) -> tuple[FlowNode, list[FlowNode]]:
    """Return the first node, and all of them in order. The last stands for every `return None`."""
    reader = _PathFollower(evaluator)
    reader.read(first)
    graph = reader.graph
    returns = [node for node in graph.nodes.values() if isinstance(node.tree, ast.Return)]
    end = FlowNode(Step("END", None, 2**62, first.position, 0, ()), "statement", ast.Return())
    moved = {node.start: end.start for node in returns if is_none(node.tree.value)}
    graph.nodes[end.start] = end
    _redirect(graph, moved)
    _redirect(graph, _repeated_tests(graph))
    for node in reversed(list(graph.nodes.values())):
        graph.fold(node)
    nodes = list(graph.nodes.values())
    for index, node in enumerate(nodes):
        if node.kind == "value" or node.below:
            raise Unreadable(node.start.position.lineno)
        node.index, node.exits = index, [graph.nodes[exit] for exit in node.exits]
    return graph.nodes[moved.get(first, first)], nodes


def straighten_chains(first: Step) -> None:
    """Replace the instructions of each link of `a < b < c`, which branch, with one step that does not."""
    for step in reachable(first):
        run = [step]
        while len(run) < 4 and run[-1].next:
            run.append(run[-1].next)
        keeps_operand = [(part.name, part.argument) for part in run[:2]] == [("SWAP", 2), ("COPY", 2)]
        if keeps_operand and run[2].name in COMPARISONS and run[3].name in TESTS:
            step.name, step.argument, step.next = "CHAIN", run[2], run[3].next


class _PathFollower:
    """Makes the nodes, following all paths at once in the order of the source.

    A jump backwards always leads to the start of a statement, where the stack is empty.
    """

    def __init__(self, evaluator: StackEvaluator) -> None:
        self.evaluator, self.graph = evaluator, ConditionGraph()
        self.arrivals: defaultdict[Step, list[_Path]] = defaultdict(list)

    def read(self, first: Step) -> None:
        self.arrivals[first].append(_Path([]))
        for step in reachable(first):
            try:
                for stack, node in self._paths(step):
                    self._advance(stack, node or self.graph.nodes.setdefault(step, FlowNode(step)), step)
            except (AttributeError, IndexError, KeyError, TypeError):
                # The stack is not as statements leave it.
                raise Unreadable(step.position.lineno) from None

    def _paths(self, step: Step) -> list[_Path]:
        """Return the paths that arrive at a step, after merging those that are arms of one expression."""
        paths, graph = self.arrivals.pop(step, []), self.graph
        is_kept = graph.entries[KeptValue(step, True)] or graph.entries[KeptValue(step, False)]
        if not is_kept and not any(path.node for path in paths):
            return paths[:1]
        if not is_kept and (len(paths) == 1 or step.name in TESTS):  # each arm takes a test for itself
            return paths
        for stack, node in paths:
            if node is None:
                raise Unreadable(step.position.lineno)
            node.below = stack[:-1]
            graph.set(node, "value", stack[-1], step)
        for node in reversed(list(graph.nodes.values())):
            graph.fold(node)
            waiting = sum(
                graph.entries[exit] for exit in (step, KeptValue(step, True), KeptValue(step, False))
            )
            if waiting == 1 and node.kind == "value":
                stack = list(node.below)
                self.evaluator.push(stack, step, node.tree)
                graph.set(node, "value", None)
                return [_Path(stack, node)]
        raise Unreadable(step.position.lineno)

    def _advance(self, stack: Stack, node: FlowNode, step: Step) -> None:
        """Take one step on one path."""
        node.below = []
        if step.name in TESTS:
            test, going = stack.pop(), step.successors[: 2 if step.name == "BRANCH" else 1]
            exits: list[Hashable] = list(going)
            if step.name != "BRANCH":
                exits.insert(step.name == "AND", KeptValue(step.successors[1], step.name == "OR"))
            node.below = stack
            self.graph.set(node, "test", test, *exits)
            for successor in going:
                self.arrivals[successor].append(_Path(list(stack)))
        elif step.name == "GET_ITER":
            self._close(node, "iterable", stack.pop(), stack, step)
        elif step.name == "FOR_ITER":
            self._close(node, "for", None, stack, step)
            self.arrivals[step.successors[0]] = [_Path([ast.Name("item")])]
        elif statement := self.evaluator.run(stack, step):
            statement.lineno = min(
                filter(None, (node.start.position.lineno, step.position.lineno)), default=0
            )
            self._close(node, "statement", statement, stack, step)
        else:
            self.arrivals[step.successors[0]].append(_Path(stack, node))

    def _close(self, node: FlowNode, kind: str, tree: ast.AST | None, stack: Stack, step: Step) -> None:
        """End a node, and start new paths at the steps that follow it."""
        if stack:
            raise Unreadable(step.position.lineno)
        self.graph.set(node, kind, tree, *step.successors)
        for successor in step.successors:
            self.arrivals[successor].append(_Path([]))


def _redirect(graph: ConditionGraph, moved: dict[Step, Step]) -> None:
    """Remove the nodes at the keys of `moved`, and send the exits that led there to its values."""
    for step in moved:
        graph.remove(graph.nodes[step])
    for node in graph.nodes.values():
        graph.set(node, node.kind, node.tree, *(moved.get(exit, exit) for exit in node.exits))


def _repeated_tests(graph: ConditionGraph) -> dict[Step, Step]:
    """Map the tests that Python repeats at the foot of a `while` loop to those at its head."""
    texts = {node: ast.dump(node.tree) for node in graph.nodes.values() if node.kind == "test"}
    alike = defaultdict(list)
    for node, text in texts.items():
        alike[text].append(node)
    moved: dict[Step, Step] = {}
    for node in reversed(texts):
        exits = [moved.get(exit, exit) for exit in node.exits]
        back = [exit.place for exit in exits if isinstance(exit, Step) and exit.place <= node.start.place]
        for head in reversed(alike[texts[node]] if back else []):
            theirs = [moved.get(exit, exit) for exit in head.exits]
            if head.start.place < max(back) and _outcomes(graph, theirs) == _outcomes(graph, exits):
                moved[node.start] = head.start
                break
    return moved


def _outcomes(graph: ConditionGraph, exits: list[Step]) -> list[object]:
    """Return a key for each exit. Exits to copies of the function's last statements get equal keys."""
    outcomes: list[object] = []
    for exit in exits:
        run = [graph.nodes[exit]]
        while len(run) < _LONGEST_COPY and run[-1].kind == "statement" and run[-1].exits:
            run.append(graph.nodes[run[-1].exits[0]])
        outcomes.append(exit if run[-1].exits else [ast.dump(node.tree) for node in run])
    return outcomes
