"""Which variables may still be read at each place where paths meet. Only those are joined."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

_Bits: TypeAlias = int  # a set of variables, with a bit for each, so that even a large one is cheap to copy


@dataclass(eq=False, repr=False)
class LiveNames:
    """The variables that are live at one place."""

    _bits: _Bits
    _places: dict[str, int]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._places and bool(self._bits >> self._places[name] & 1)


class _Jumps(NamedTuple):
    """What is live where a `break` and a `continue` go."""

    leave: _Bits = 0
    repeat: _Bits = 0


class _Effect(NamedTuple):
    read: _Bits
    assigned: _Bits  # on every path
    assigns_part: bool  # as `v.x = 1` does, and `p.move()` may


def if_chain(node: ast.If) -> list[ast.If]:
    """Return an `if` and its `elif`s."""
    chain = [node]
    while len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
        chain.append(node := node.orelse[0])
    return chain


class Liveness:
    """The `captured` variables are always live, since an inner function may read them at any time.

    `updates_read` says whether `v.x = 1` counts as reading `v`.
    """

    def __init__(self, body: Sequence[ast.stmt], captured: Iterable[str], updates_read: bool) -> None:
        self.after: dict[ast.stmt, LiveNames] = {}  # for branches, loops and changes to parts
        self.at_head: dict[ast.stmt, LiveNames] = {}  # for loops
        self._places: dict[str, int] = {}
        self._captured, self._updates_read = self._bits(captured), updates_read
        self._effects: dict[ast.AST, _Effect] = {}
        self._suite(body, 0, _Jumps(), final=True)

    def _bits(self, names: Iterable[str]) -> _Bits:
        return sum(1 << self._places.setdefault(name, len(self._places)) for name in set(names))

    def _suite(self, body: Sequence[ast.stmt], live: _Bits, jumps: _Jumps, final: bool) -> _Bits:
        """Return what is live before some statements, given what is `live` after them."""
        for node in reversed(body):
            if isinstance(node, ast.If):
                live = self._if(node, live | self._captured, jumps, final)
            elif isinstance(node, ast.For | ast.While):
                live = self._loop(node, live | self._captured, jumps, final)
            elif isinstance(node, ast.Break | ast.Continue):
                live = jumps.leave if isinstance(node, ast.Break) else jumps.repeat
            else:
                effect = self._effect(node)
                if isinstance(node, ast.Return | ast.Raise):
                    live = 0
                if effect.assigns_part and not self._updates_read:
                    self.after[node] = LiveNames(live | self._captured, self._places)
                live = live & ~effect.assigned | effect.read
        return live

    def _if(self, node: ast.If, after: _Bits, jumps: _Jumps, final: bool) -> _Bits:
        chain = if_chain(node)
        live = self._suite(chain[-1].orelse, after, jumps, final)
        for arm in chain:
            self.after[arm] = LiveNames(after, self._places)
            live |= self._suite(arm.body, after, jumps, final) | self._effect(arm.test).read
        return live

    def _loop(self, node: ast.For | ast.While, after: _Bits, jumps: _Jumps, final: bool) -> _Bits:
        """One visit to the body finds what is live at the head. Only a `final` one records anything."""
        header = self._effect(node.target if isinstance(node, ast.For) else node.test)
        head = self._suite(node.body, 0, _Jumps(after), final=False) & ~header.assigned
        head |= header.read | self._suite(node.orelse, after, jumps, final) | self._captured
        if final:
            self.after[node], self.at_head[node] = (
                LiveNames(after, self._places),
                LiveNames(head, self._places),
            )
            self._suite(node.body, head, _Jumps(after, head), final)
        return head | self._effect(node.iter).read if isinstance(node, ast.For) else head

    def _effect(self, node: ast.AST) -> _Effect:
        """Return what one statement or expression does to the variables."""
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
                updates |= isinstance(part, ast.Call) and isinstance(part.func, ast.Attribute)
                if isinstance(part, ast.AugAssign) and isinstance(part.target, ast.Name):
                    read.add(part.target.id)
                pending += ast.iter_child_nodes(part)
        self._effects[node] = _Effect(self._bits(read), self._bits(written), updates)
        return self._effects[node]
