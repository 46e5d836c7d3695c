"""Turns the steps of a `match`, which keep its subject on the stack, into tests of a variable.

    match pair:                  __match8__ = pair
        case (0, y): ...         if __is_sequence_of__(__match8__, 2) and __match8__[0] == 0 and ...

A name is bound by a test that always passes, so that the whole pattern can become one condition.
"""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import TypeAlias

from lanewise._frontend.source.decompiler.instructions import Unreadable
from lanewise._frontend.source.decompiler.steps import TESTS, Action, Step, reachable
from lanewise._frontend.source.rewriting import IS_SEQUENCE_OF

_COMPARISONS = (["COMPARE_OP", "BRANCH"], ["IS_OP", "BRANCH"])

_Part: TypeAlias = tuple[int, ...]  # the indices that lead from the subject to a part of it
_Held: TypeAlias = tuple[_Part, ...]  # the parts that are on the stack


class _NoMatch(Exception):
    """The steps that copy a value belong to another statement, such as `x = y = value`."""


def lower_matches(first: Step) -> None:
    """Replace the steps of each `match` in place."""
    for step in reachable(first):
        if step.depth == 1 and (step.name, step.argument) in (("COPY", 1), ("MATCH_SEQUENCE", None)):
            match = _Match(f"__match{int(step.place)}__")
            try:
                tests = match.lowered(step, ((),))
            except _NoMatch:
                continue
            if match.drops and match.branches and step in reachable(first):
                step.name, step.argument, step.next = "STORE", match.variable, tests


class _Match:
    """Follows every path through the cases, for as long as any part of the subject is on the stack."""

    def __init__(self, name: str) -> None:
        self.variable = name, "local"
        self.drops = self.branches = False  # only a `match` does both with a value that it holds
        self._made: dict[tuple[Step, _Held], Step] = {}

    def lowered(self, step: Step, held: _Held) -> Step:
        """Return a step that does what `step` does, with nothing held on the stack."""
        if not held:
            return step
        if (step, held) not in self._made:
            made = self._pattern(step, held) if step.depth == len(held) else None
            self._made[step, held] = made or self._guard(step, held)
        return self._made[step, held]

    def _pattern(self, step: Step, held: _Held) -> Step | None:
        rest, part = held[:-1], held[-1]
        match step.name:
            case "COPY" if step.argument <= len(held):
                return self.lowered(step.successors[0], (*held, held[-step.argument]))
            case "SWAP" if step.argument <= len(held):
                swapped = list(held)
                swapped[-1], swapped[-step.argument] = swapped[-step.argument], swapped[-1]
                return self.lowered(step.successors[0], tuple(swapped))
            case "POP_TOP":
                self.drops = True
                return self.lowered(step.successors[0], rest)
            case "STORE":
                binding = [("COPY", 1), (step.name, step.argument), ("LOAD_CONST", None), ("IS_OP", 0)]
                return self._test(step, self._load(part) + binding, step.successors * 2, rest)
            case "MATCH_SEQUENCE":
                return self._sequence(step, held)
        run = _run(step)
        names = [later.name for later in run if later.name != "LOAD_ATTR"]
        if names[0] in ("LOAD", "LOAD_CONST") and names[1:] in _COMPARISONS:
            comparison = [(later.name, later.argument) for later in run[:-1]]
            return self._test(step, self._load(part) + comparison, run[-1].successors, rest)
        return None

    def _sequence(self, step: Step, held: _Held) -> Step:
        """Make one test of the subject's kind and its length. Both fail to the same step."""
        run = _run(step.successors[0].successors[0])
        if run[0].name != "GET_LEN" or run[2].argument != "==":
            raise Unreadable(step.position.lineno, "`match` with classes, mappings or `*`")
        length, (fits, fails) = run[1].argument, run[3].successors
        call = [("LOAD", (IS_SEQUENCE_OF, "global")), *self._load(held[-1]), ("LOAD_CONST", length)]
        test = self._test(step, [*call, ("CALL", (2, ()))], [fails, fails], held)
        if fits.name == "UNPACK_SEQUENCE":
            items = ((*held[-1], index) for index in reversed(range(length)))
            fits, held = fits.successors[0], (*held[:-1], *items)
        elif fits.name == "UNPACK_EX":
            raise Unreadable(step.position.lineno, "`match` with classes, mappings or `*`")
        _run(test)[-1].next = self.lowered(fits, held)
        return test

    def _guard(self, step: Step, held: _Held) -> Step:
        """Copy a step of the condition after a pattern, which leaves the held parts alone."""
        own = step.depth - len(held)
        if own == 0:
            is_apart = step.name in ("LOAD", "LOAD_CONST") or (step.name[:5], step.argument) == ("BUILD", 0)
        else:
            is_apart = step.name not in ("COPY", "SWAP") or step.argument <= own
        lowest = len(held) + (step.name not in (*TESTS, "POP_TOP"))
        if not (is_apart and step.successors and all(later.depth >= lowest for later in step.successors)):
            raise _NoMatch
        self.branches |= step.name == "BRANCH"
        exits = [self.lowered(later, held) for later in step.successors]
        return replace(step, depth=own, next=exits[0], other=exits[1] if step.other else None)

    def _load(self, part: _Part) -> list[Action]:
        indexing = ((("LOAD_CONST", index), ("BINARY_SUBSCR", None)) for index in part)
        return [("LOAD", self.variable), *itertools.chain(*indexing)]

    def _test(self, step: Step, actions: list[Action], exits: list[Step], held: _Held) -> Step:
        """Return the first of the steps that compute a condition and branch on it, in the place of `step`."""
        self.branches |= bool(held) and step.name != "STORE"
        actions = [*actions, ("BRANCH", None)]
        gap = 1 / (len(actions) + 1)
        steps = [
            Step(name, argument, step.place + gap * (at + 1), step.position, min(at, 1), step.loops)
            for at, (name, argument) in enumerate(actions)
        ]
        for earlier, later in itertools.pairwise(steps):
            earlier.next = later
        steps[-1].next, steps[-1].other = (self.lowered(exit, held) for exit in exits)
        return steps[0]


def _run(step: Step) -> list[Step]:
    """Return the steps from here up to the next that branches, or that ends the statement."""
    run = [step]
    while step.next and not step.other and step.next.depth:
        run.append(step := step.next)
    return run
