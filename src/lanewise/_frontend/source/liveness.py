"""Which variables may still be read at each place where paths meet. Only those are joined."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Names: TypeAlias = frozenset[str]

NOTHING: Names = frozenset()


class _Jumps(NamedTuple):
    """What is live where a `break` and a `continue` go."""

    leave: Names = NOTHING
    repeat: Names = NOTHING


def if_chain(node: ast.If) -> list[ast.If]:
    """Return an `if` and its `elif`s."""
    chain = [node]
    while len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
        chain.append(node := node.orelse[0])
    return chain


class Liveness:
    """Inner functions may read their variables, the `captured` ones, at any time."""

    def __init__(self, body: Sequence[ast.stmt], captured: Names, updates_read: bool) -> None:
        self.after: dict[ast.stmt, Names] = {}  # for branches, loops and assignments to parts
        self.at_head: dict[ast.stmt, Names] = {}
        self._captured, self._updates_read = captured, updates_read
        self._effects: dict[ast.AST, tuple[Names, Names, bool]] = {}
        self._suite(body, NOTHING, _Jumps(), final=True)

    def _suite(self, body: Sequence[ast.stmt], after: Names, jumps: _Jumps, final: bool) -> Names:
        live = set(after)
        for node in reversed(body):
            if isinstance(node, ast.If):
                live = set(self._if(node, frozenset(live) | self._captured, jumps, final))
            elif isinstance(node, ast.For | ast.While):
                live = set(self._loop(node, frozenset(live) | self._captured, jumps, final))
            elif isinstance(node, ast.Break | ast.Continue):
                live = set(jumps.leave if isinstance(node, ast.Break) else jumps.repeat)
            else:
                read, written, updates = self._effect(node)
                if isinstance(node, ast.Return | ast.Raise):
                    live = set()
                if updates and not self._updates_read:
                    self.after[node] = frozenset(live) | self._captured
                live -= written
                live |= read
        return frozenset(live)

    def _if(self, node: ast.If, after: Names, jumps: _Jumps, final: bool) -> Names:
        chain = if_chain(node)
        live = set(self._suite(chain[-1].orelse, after, jumps, final))
        for arm in chain:
            self.after[arm] = after
            live |= self._suite(arm.body, after, jumps, final) | self._effect(arm.test)[0]
        return frozenset(live)

    def _loop(self, node: ast.For | ast.While, after: Names, jumps: _Jumps, final: bool) -> Names:
        """One pass finds what is live at the head. Only the `final` visit needs a second, to record it."""
        read, written, _ = self._effect(node.target if isinstance(node, ast.For) else node.test)
        exposed = self._suite(node.body, NOTHING, _Jumps(after), final=False)
        head = (exposed - written) | read | self._suite(node.orelse, after, jumps, final) | self._captured
        if final:
            self.after[node], self.at_head[node] = after, head
            self._suite(node.body, head, _Jumps(after, head), final)
        return head | self._effect(node.iter)[0] if isinstance(node, ast.For) else head

    def _effect(self, node: ast.AST) -> tuple[Names, Names, bool]:
        """Return what a node reads, what it surely assigns, and whether it assigns a part of something."""
        if node in self._effects:
            return self._effects[node]
        read: set[str] = set()
        written: set[str] = set()
        pending, updates = [node], False
        while pending:
            part = pending.pop()
            if isinstance(part, ast.Name):
                (written if isinstance(part.ctx, ast.Store) else read).add(part.id)
            elif isinstance(part, ast.NamedExpr):  # it may be skipped
                pending.append(part.value)
            elif isinstance(part, ast.Attribute | ast.Subscript) and isinstance(part.ctx, ast.Store):
                updates = True
                while isinstance(part, ast.Attribute | ast.Subscript):
                    pending += [part.slice] if isinstance(part, ast.Subscript) else []
                    part = part.value
                if self._updates_read or not isinstance(part, ast.Name):
                    pending.append(part)
            elif isinstance(part, ast.FunctionDef | ast.Lambda):
                continue  # all that it names is captured
            elif not (isinstance(part, ast.AnnAssign) and part.value is None):
                if isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
                    read.add(part.target.id)
                pending += ast.iter_child_nodes(part)
        self._effects[node] = frozenset(read), frozenset(written), updates
        return self._effects[node]
