"""Removes from a flat function all that some statements do not depend on: whole loops and stores too."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value, Values
from lanewise._ir.slopes import is_rule
from lanewise._passes.gradients.flatten import test_of
from lanewise._passes.gradients.marks import partners


class Pruner:
    """A store counts only if something that stays loads from its memory, or from one that overlaps it."""

    def __init__(self, body: ir.Block, overlapping: Iterable[Sequence[Value]] = ()) -> None:
        self.body = body
        self.kept: set[object] = set()  # statements, values and memories
        self._needs = defaultdict[object, list[object]](list)
        self._needs.update((value, [*given]) for value, given in walk.sources(body).items())
        for group in overlapping:
            for root in group:
                self._needs["written", root] += (("written", other) for other in group)
        for warps in partners(body):
            for first, second in itertools.pairwise(warps + warps[:1]):
                self._needs[first].append(second)
        for each in walk.statements(body):
            self._add(each)

    def _add(self, statement: ir.Statement) -> None:
        needs = self._needs
        for value in (*walk.results(statement), *getattr(statement, "carried", ())):
            needs[value].append(statement)
        for block in walk.blocks(statement):
            for inner in block.statements:
                needs[inner].append(statement)
        if isinstance(statement, ir.Loop):
            needs[statement].append(test_of(statement))
        elif is_rule(statement):
            for result, computed in zip(statement.results, statement.operands, strict=False):
                needs[result].append(computed)
        else:
            needs[statement] += walk.operands(statement)
        if isinstance(statement, ir.Store | ir.Atomic):
            needs["written", statement.address.base].append(statement)
        if isinstance(statement, ir.Load | ir.Atomic):
            needs[walk.results(statement)[0]].append(("written", statement.address.base))

    def keep(self, wanted: Iterable[object]) -> None:
        pending = list(wanted)
        while pending:
            if (each := pending.pop()) not in self.kept:
                self.kept.add(each)
                pending += self._needs.get(each, ())

    def keep_writes(self, memories: Iterable[Value]) -> None:
        self.keep(("written", each) for each in memories)

    def written(self, statements: Iterable[ir.Statement]) -> set[Value]:
        """Return the memories that those of these statements which stay write to."""
        return {
            each.address.base
            for each in statements
            if isinstance(each, ir.Store | ir.Atomic) and each in self.kept
        }

    def pruned(self) -> ir.Block:
        return self._swept(self.body, ())

    def _among(self, values: Values, receivers: Values) -> Values:
        return tuple(
            value for value, receiver in zip(values, receivers, strict=True) if receiver in self.kept
        )

    def _swept(self, old: ir.Block, receivers: Values, loop: ir.Loop | None = None) -> ir.Block:
        statements = [self._statement(each, loop) for each in old.statements if each in self.kept]
        if isinstance(old.end, ir.Break) and loop:
            receivers = loop.carried
        end = (
            old.end
            if isinstance(old.end, ir.Exit)
            else replace(old.end, values=self._among(old.end.values, receivers))
        )
        return ir.Block(statements, end)

    def _statement(self, old: ir.Statement, loop: ir.Loop | None) -> ir.Statement:
        if isinstance(old, ir.If):
            then_block, else_block = (self._swept(each, old.results, loop) for each in walk.blocks(old))
            results = self._among(old.results, old.results)
            return replace(old, then_block=then_block, else_block=else_block, results=results)
        if isinstance(old, ir.Loop):
            initial, carried, results = (
                self._among(each, old.carried) for each in (old.initial, old.carried, old.results)
            )
            return ir.Loop(
                old.label, initial, carried, self._swept(old.body, old.carried, old), results, old.span
            )
        return old


def waits_in(statements: Iterable[ir.Statement]) -> list[ir.Statement]:
    """Return those that order one thread's accesses before another's."""
    return [
        each
        for each in statements
        if isinstance(each, ir.Barrier | ir.BlockCount | ir.Fence)
        or (isinstance(each, ir.Warp) and each.name == "sync")
    ]
