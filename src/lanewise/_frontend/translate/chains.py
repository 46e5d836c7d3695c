"""An `if` with `elif`s.

Each arm jumps to the end, where all are joined at once. So no type or value depends on the chain's length.
A short chain is then put back into nested branches, which the passes can make more of.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from lanewise._frontend.translate.expressions import condition, is_decided
from lanewise._frontend.translate.flow import fork, jump, scope
from lanewise._frontend.translate.frame import Frame, JumpTarget
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE

_LONGEST_NESTED_CHAIN = 8

Suite = Callable[[Frame, Sequence[ast.stmt]], None]


def chain_of_arms(frame: Frame, arms: Sequence[ast.If], suite: Suite) -> None:
    chain, after = _Chain(frame, arms, suite), frame.source.liveness.after[arms[0]]
    frame.at(arms[0].test)
    scope(frame, chain.translate, after, chain.finished)


class _Chain:
    def __init__(self, frame: Frame, arms: Sequence[ast.If], suite: Suite) -> None:
        self.frame, self.arms, self.suite = frame, arms, suite
        self.nests = len(arms) <= _LONGEST_NESTED_CHAIN
        self.tests: list[int] = []  # the place of each arm's `If` among the statements of the scope

    def translate(self, end: JumpTarget) -> None:
        frame, translation, depth = self.frame, self.frame.translation, self.frame.translation.depth

        def take(body: Sequence[ast.stmt]) -> None:
            self.suite(frame, body)
            jump(frame, end)

        translation.depth -= self.nests  # the scope will go, and each test will add a level
        try:
            for arm in self.arms:
                truth = condition(frame, arm.test)
                if not is_decided(frame, arm.test, truth):
                    frame.at(arm.test)
                    fork(frame, truth, partial(take, arm.body), lambda: None, live=frame.variables)
                    self.tests.append(len(frame.build.block.statements) - 1)
                    translation.depth += self.nests
                elif truth == TRUE:
                    take(arm.body)
            take(self.arms[-1].orelse)
        finally:
            translation.depth = depth
            end.edges.reverse()  # as in nested branches, types join from the last arm up; the order matters

    def finished(self, whole: ir.Scope) -> Sequence[ir.Statement]:
        """Return the statements that stand for the chain."""
        if not (self.nests and self.tests):
            return [whole]
        # The scope's own block becomes the last `else`, since a jump out of that may still need it.
        rest, statements = whole.body, whole.body.statements
        starts = [0, *(place + 1 for place in self.tests)]
        rest.statements = statements[starts.pop() :]
        for start, place in reversed(list(zip(starts, self.tests, strict=True))):
            test = statements[place]
            assert isinstance(test, ir.If)
            for block in (test.then_block, rest):
                if isinstance(block.end, ir.Break) and block.end.label is whole.label:
                    block.end = ir.Yield(block.end.values)
            goes_on = any(isinstance(block.end, ir.Yield) for block in (test.then_block, rest))
            results = whole.results
            if start:
                results = tuple(map(self.frame.build.choice_like, results)) if goes_on else ()
            nested = ir.If(test.condition, test.then_block, rest, results, test.span)
            rest = ir.Block([*statements[start:place], nested], ir.Yield(results) if goes_on else ir.Exit())
        return rest.statements
