"""From steps to a flow graph of whole statements and whole conditions."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from lanewise._frontend.source.decompiler.conditions import Folder, Kept, Node
from lanewise._frontend.source.decompiler.stack import COMPARISONS, Machine, Stack, is_none
from lanewise._frontend.source.decompiler.steps import TESTS, Step, Unreadable, reachable

_LONGEST_COPY = 3  # statements


class _Path(NamedTuple):
    stack: Stack
    node: Node | None = None  # the one that is being read, unless a new one starts


def flow_graph(first: Step, machine: Machine) -> tuple[Node, list[Node]]:
    """Return the first node, and all of them in order. The last stands for every `return None`."""
    reader = _Reader(machine)
    reader.read(first)
    folder = reader.folder
    returns = [node for node in folder.nodes.values() if isinstance(node.tree, ast.Return)]
    end = Node(Step("END", None, 2**62, first.position, 0, ()), "statement", ast.Return())
    moved = {node.start: end.start for node in returns if is_none(node.tree.value)}
    folder.nodes[end.start] = end
    _redirect(folder, moved)
    _redirect(folder, _repeated_tests(folder))
    for node in reversed(list(folder.nodes.values())):
        folder.fold(node)
    nodes = list(folder.nodes.values())
    for index, node in enumerate(nodes):
        if node.kind == "value" or node.below:
            raise Unreadable(node.start.position.lineno)
        node.index, node.exits = index, [folder.nodes[exit] for exit in node.exits]
    return folder.nodes[moved.get(first, first)], nodes


def straighten_chains(first: Step) -> None:
    """Make a step with no branch of each link of `a < b < c`."""
    for step in reachable(first):
        run = [step]
        while len(run) < 4 and run[-1].next:
            run.append(run[-1].next)
        keeps_operand = [(part.name, part.argument) for part in run[:2]] == [("SWAP", 2), ("COPY", 2)]
        if keeps_operand and run[2].name in COMPARISONS and run[3].name in TESTS:
            step.name, step.argument, step.next = "CHAIN", run[2], run[3].next


class _Reader:
    """Follows all paths at once, in the order of the source. Only a statement can be jumped back to."""

    def __init__(self, machine: Machine) -> None:
        self.machine, self.folder = machine, Folder()
        self.arrivals: defaultdict[Step, list[_Path]] = defaultdict(list)

    def read(self, first: Step) -> None:
        self.arrivals[first].append(_Path([]))
        for step in reachable(first):
            try:
                for stack, node in self._paths(step):
                    self._advance(stack, node or self.folder.nodes.setdefault(step, Node(step)), step)
            except (
                AttributeError,
                IndexError,
                KeyError,
                TypeError,
            ):  # the stack is not as statements leave it
                raise Unreadable(step.position.lineno) from None

    def _paths(self, step: Step) -> list[_Path]:
        paths, folder = self.arrivals.pop(step, []), self.folder
        is_kept = folder.entries[Kept(step, True)] or folder.entries[Kept(step, False)]
        if not is_kept and not any(path.node for path in paths):
            return paths[:1]
        if not is_kept and (len(paths) == 1 or step.name in TESTS):  # each arm takes a test for itself
            return paths
        for stack, node in paths:
            if node is None:
                raise Unreadable(step.position.lineno)
            node.below = stack[:-1]
            folder.set(node, "value", stack[-1], step)
        for node in reversed(list(folder.nodes.values())):
            folder.fold(node)
            waiting = sum(folder.entries[exit] for exit in (step, Kept(step, True), Kept(step, False)))
            if waiting == 1 and node.kind == "value":
                stack = list(node.below)
                self.machine.push(stack, step, node.tree)
                folder.set(node, "value", None)
                return [_Path(stack, node)]
        raise Unreadable(step.position.lineno)

    def _advance(self, stack: Stack, node: Node, step: Step) -> None:
        node.below = []
        if step.name in TESTS:
            test, going = stack.pop(), step.successors[: 2 if step.name == "BRANCH" else 1]
            exits: list[Hashable] = list(going)
            if step.name != "BRANCH":
                exits.insert(step.name == "AND", Kept(step.successors[1], step.name == "OR"))
            node.below = stack
            self.folder.set(node, "test", test, *exits)
            for successor in going:
                self.arrivals[successor].append(_Path(list(stack)))
        elif step.name == "GET_ITER":
            self._close(node, "iterable", stack.pop(), stack, step)
        elif step.name == "FOR_ITER":
            self._close(node, "for", None, stack, step)
            self.arrivals[step.successors[0]] = [_Path([ast.Name("item")])]
        elif statement := self.machine.run(stack, step):
            statement.lineno = min(
                filter(None, (node.start.position.lineno, step.position.lineno)), default=0
            )
            self._close(node, "statement", statement, stack, step)
        else:
            self.arrivals[step.successors[0]].append(_Path(stack, node))

    def _close(self, node: Node, kind: str, tree: ast.AST | None, stack: Stack, step: Step) -> None:
        if stack:
            raise Unreadable(step.position.lineno)
        self.folder.set(node, kind, tree, *step.successors)
        for successor in step.successors:
            self.arrivals[successor].append(_Path([]))


def _redirect(folder: Folder, moved: dict[Step, Step]) -> None:
    for step in moved:
        folder.remove(folder.nodes[step])
    for node in folder.nodes.values():
        folder.set(node, node.kind, node.tree, *(moved.get(exit, exit) for exit in node.exits))


def _repeated_tests(folder: Folder) -> dict[Step, Step]:
    """Map the tests that Python repeats at the foot of a `while` loop to those at its head."""
    texts = {node: ast.dump(node.tree) for node in folder.nodes.values() if node.kind == "test"}
    alike = defaultdict(list)
    for node, text in texts.items():
        alike[text].append(node)
    moved: dict[Step, Step] = {}
    for node in reversed(texts):
        exits = [moved.get(exit, exit) for exit in node.exits]
        back = [exit.place for exit in exits if isinstance(exit, Step) and exit.place <= node.start.place]
        for head in reversed(alike[texts[node]] if back else []):
            theirs = [moved.get(exit, exit) for exit in head.exits]
            if head.start.place < max(back) and _fates(folder, theirs) == _fates(folder, exits):
                moved[node.start] = head.start
                break
    return moved


def _fates(folder: Folder, exits: list[Step]) -> list[object]:
    """Return what tells exits apart. Copies of a function's last statements are alike."""
    fates: list[object] = []
    for exit in exits:
        run = [folder.nodes[exit]]
        while len(run) < _LONGEST_COPY and run[-1].kind == "statement" and run[-1].exits:
            run.append(folder.nodes[run[-1].exits[0]])
        fates.append(exit if run[-1].exits else [ast.dump(node.tree) for node in run])
    return fates
