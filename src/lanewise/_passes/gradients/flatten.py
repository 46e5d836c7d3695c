"""Removes jumps, so that a function can be read backwards.

Afterwards there is no `Scope` and no `Exit`, and every loop is as `Builder.loop_while` makes it: some pure
operations, a test that leaves with the carried values, and the rest. Code that a jump would have skipped is
under an `If`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.builder import zeros
from lanewise._ir.evaluate import constant
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._ir.slopes import is_rule
from lanewise._types.scalars import int32
from lanewise.errors import TypingError

_Target: TypeAlias = ir.Label | None  # None is the end of the thread
_ONWARDS = Constant(int32, 0)
_DEEPEST = 200


def flatten(function: ir.Function) -> tuple[ir.Function, list[ir.Statement]]:
    """Also return the old statements inside which a thread could end."""
    flattener = _Flattener(function)
    flattener.flat(function.body, _Ending((), (), lambda outcome: _Outcome((), _ONWARDS, {})))
    _require_shallow(flattener.block, 0)
    ending = [each for each in walk.statements(function.body) if None in flattener.escapes(each)]
    return replace(function, body=ir.Block(flattener.block.statements, ir.Yield())), ending


def _require_shallow(block: ir.Block, depth: int) -> None:
    for each in block.statements:
        for inner in walk.blocks(each):
            if depth == _DEEPEST:
                message = f"a gradient can pass at most {_DEEPEST} early exits and nested branches"
                raise TypingError(message, span=each.span, hint="write a loop, or split the kernel up")
            _require_shallow(inner, depth + 1)


def test_of(loop: ir.Loop) -> ir.Statement | None:
    """Return the first statement of a loop that is not pure. Once the loop is flat, that is its test."""
    return next((each for each in loop.body.statements if not is_pure(each)), None)


def is_pure(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Operation | ir.Query) or is_rule(statement)


def is_test(statement: ir.Statement) -> bool:
    """Say whether a statement of a flat function is the test of its loop."""
    return isinstance(statement, ir.If) and isinstance(statement.else_block.end, ir.Break)


def steps_of(loop: ir.Loop) -> dict[Value, Value]:
    """Return the step of each carried integer that moves by the same amount on every trip."""
    if not isinstance(loop.body.end, ir.Yield):
        return {}
    made = {value: each for each in loop.body.statements for value in walk.results(each)}
    steps = {}
    for value, following in zip(loop.carried, loop.body.end.values, strict=True):
        move = made.get(following)
        if value.type.is_integer and isinstance(move, ir.Operation) and move.name == "add":
            step = move.operands[move.operands[0] is value]
            if value in move.operands and step not in made and step not in loop.carried:
                steps[value] = step
    return steps


class _Outcome(NamedTuple):
    """How some code has ended. Whatever does not apply is missing, or junk."""

    values: Values | None  # if it went on
    code: Value  # which says where it has jumped to, or is `_ONWARDS`
    given: Mapping[_Target, Values]


class _Ending(NamedTuple):
    """What becomes of the outcome of a block, and the parts that it then has."""

    receivers: Values
    targets: Sequence[_Target]
    settle: Callable[[_Outcome], _Outcome] = lambda outcome: outcome


class _Flattener(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.results: dict[_Target, Values] = {None: ()}
        self.results |= {
            each.label: each.results
            for each in walk.statements(function.body)
            if isinstance(each, ir.Loop | ir.Scope)
        }
        self.codes = {target: Constant(int32, code) for code, target in enumerate(self.results, 1)}
        self._jumps: dict[ir.Block, list[_Target]] = {}

    def jumps(self, block: ir.Block) -> list[_Target]:
        """Return where a thread may go from inside a block, other than onwards."""
        if block not in self._jumps:
            found = [target for each in block.statements for target in self.escapes(each)]
            if isinstance(block.end, ir.Break):
                found.append(block.end.label)
            elif not _goes_on(block) and (not block.statements or self._finishes(block.statements[-1])):
                found.append(None)
            self._jumps[block] = list(dict.fromkeys(found))
        return self._jumps[block]

    def escapes(self, statement: ir.Statement) -> list[_Target]:
        found = dict.fromkeys(target for block in walk.blocks(statement) for target in self.jumps(block))
        return [each for each in found if each is None or each is not getattr(statement, "label", None)]

    def _finishes(self, statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Loop | ir.Scope) and statement.label in self.jumps(statement.body):
            return True
        blocks = walk.blocks(statement)
        return not blocks or (not isinstance(statement, ir.Loop) and any(map(_goes_on, blocks)))

    def flat(self, old: ir.Block, ending: _Ending, start: int = 0) -> _Outcome:
        for place, statement in enumerate(old.statements[start:], start):
            self.span = statement.span
            if not walk.blocks(statement):
                self.statement(statement)
                continue
            rest = partial(self.flat, old, ending, place + 1)
            if isinstance(statement, ir.If) and not all(map(_goes_on, walk.blocks(statement))):
                arms = (partial(self._arm, statement, each, rest, ending) for each in walk.blocks(statement))
                return self._either(self.value(statement.condition), next(arms), next(arms), ending)
            if isinstance(statement, ir.Scope) and _is_short(old.statements[place + 1 :]):
                return self.flat(
                    statement.body, ending._replace(settle=partial(self._leaving, statement, rest, ending))
                )
            outcome = self._construct(statement)
            if not self._finishes(statement):
                return ending.settle(outcome._replace(values=None))
            if outcome.code != _ONWARDS:
                return self._proceed(outcome, walk.results(statement), rest, ending)
            self._take(outcome, walk.results(statement))
        if _goes_on(old):
            values = self.mapped(old.end.values) if isinstance(old.end, ir.Yield) else None
            return ending.settle(_Outcome(values, _ONWARDS, {}))
        target = old.end.label if isinstance(old.end, ir.Break) else None
        return ending.settle(
            _Outcome(None, self.codes[target], {target: self.mapped(walk.operands(old.end))})
        )

    def _take(self, outcome: _Outcome, results: Values) -> None:
        self.bind(results, outcome.values or zeros(results))

    def _arm(self, choice: ir.If, arm: ir.Block, rest: Callable[[], _Outcome], ending: _Ending) -> _Outcome:
        """The code after an `If` with one arm that goes on can move into that arm."""
        outcome = self.flat(arm, _Ending(choice.results, self.jumps(arm)))
        if not _goes_on(arm):
            return ending.settle(outcome._replace(values=None))
        return self._proceed(outcome, choice.results, rest, ending)

    def _proceed(
        self, outcome: _Outcome, results: Values, rest: Callable[[], _Outcome], ending: _Ending
    ) -> _Outcome:
        self._take(outcome, results)
        goes_on = self.op("eq", outcome.code, _ONWARDS)
        return self._either(goes_on, rest, lambda: ending.settle(outcome._replace(values=None)), ending)

    def _either(
        self,
        condition: Value,
        if_true: Callable[[], _Outcome],
        if_false: Callable[[], _Outcome],
        ending: _Ending,
    ) -> _Outcome:
        if isinstance(condition, Constant):
            return if_true() if condition.value else if_false()
        span = self.span

        def packed(arm: Callable[[], _Outcome]) -> Values:
            outcome, self.span = arm(), span
            return self._packed(outcome, ending)

        return self._unpacked(
            self.branch(condition, partial(packed, if_true), partial(packed, if_false)), ending
        )

    def _packed(self, outcome: _Outcome, ending: _Ending) -> Values:
        given = (outcome.given.get(each) or zeros(self.results[each]) for each in ending.targets)
        code = [outcome.code] * bool(ending.targets)
        return *(outcome.values or zeros(ending.receivers)), *code, *itertools.chain(*given)

    def _unpacked(self, values: Values, ending: _Ending) -> _Outcome:
        rest = iter(values)
        own = tuple(itertools.islice(rest, len(ending.receivers)))
        code = next(rest, _ONWARDS)
        given = {each: tuple(itertools.islice(rest, len(self.results[each]))) for each in ending.targets}
        return _Outcome(own, code, given)

    def _construct(self, old: ir.Statement) -> _Outcome:
        ending = _Ending(walk.results(old), self.escapes(old))
        if isinstance(old, ir.If):
            arms = (partial(self.flat, each, ending) for each in walk.blocks(old))
            return self._either(self.value(old.condition), next(arms), next(arms), ending)
        if isinstance(old, ir.Scope):
            return self.flat(old.body, ending._replace(settle=partial(self._arrived, old)))
        assert isinstance(old, ir.Loop)
        return self._plain_loop(old) or self._jumping_loop(old)

    def _leaving(
        self, scope: ir.Scope, rest: Callable[[], _Outcome], ending: _Ending, outcome: _Outcome
    ) -> _Outcome:
        """Follow each way out of a scope with its own copy of the rest, as suits a `continue`."""
        if outcome.values is None and outcome.code != _ONWARDS and scope.label not in outcome.given:
            return ending.settle(outcome)
        return self._proceed(self._arrived(scope, outcome), scope.results, rest, ending)

    def _arrived(self, scope: ir.Scope, outcome: _Outcome) -> _Outcome:
        """Turn a jump to the end of a scope into going on."""
        if scope.label not in outcome.given:
            return outcome
        is_here = self.op("eq", outcome.code, self.codes[scope.label])
        others = {target: values for target, values in outcome.given.items() if target is not scope.label}
        code = self.op("select", is_here, _ONWARDS, outcome.code) if others else _ONWARDS
        return _Outcome(outcome.given[scope.label], code, others)

    def _plain_loop(self, old: ir.Loop) -> _Outcome | None:
        """Keep the form of a loop that leaves only at its start."""
        test, statements = test_of(old), old.body.statements
        if not isinstance(test, ir.If) or test.results or any(each.statements for each in walk.blocks(test)):
            return None
        place, is_negated = statements.index(test), isinstance(test.then_block.end, ir.Break)
        leave, stay = (each.end for each in walk.blocks(test)[:: 1 if is_negated else -1])
        header, rest = ir.Block(statements[:place]), ir.Block(statements[place + 1 :], old.body.end)
        if not (isinstance(leave, ir.Break) and leave.label is old.label and isinstance(stay, ir.Yield)):
            return None
        if self.jumps(rest):
            return None

        def goes_on(*state: Value) -> Value:
            self.bind(old.carried, state)
            self.inline(header)
            return self.op("not", self.value(test.condition)) if is_negated else self.value(test.condition)

        def trip(*state: Value) -> Values:
            outcome, self.span = self.flat(rest, _Ending(old.carried, ())), old.span
            return outcome.values or state

        goes_on(*self.loop_while(self.mapped(old.initial), goes_on, trip))
        return _Outcome(self.mapped(leave.values), _ONWARDS, {})

    def _jumping_loop(self, old: ir.Loop) -> _Outcome:
        """Carry the outcome of the latest trip, and go on until that is a jump."""
        steps, targets = steps_of(old), self.escapes(old)
        # A result takes the place of the carried value that it usually is, which is junk by then.
        homes: dict[int, Value] = {}
        for block in walk.all_blocks(old.body):
            if isinstance(block.end, ir.Break) and block.end.label is old.label:
                for place, value in enumerate(block.end.values):
                    if value in old.carried and value not in steps and value not in homes.values():
                        homes.setdefault(place, value)
        places = [homes.get(place) or Value(each.type) for place, each in enumerate(old.results)]
        spare = tuple(each for each in places if each not in old.carried)
        held = *old.carried, *spare

        def settle(outcome: _Outcome) -> _Outcome:
            if outcome.values is not None:
                return outcome._replace(values=(*outcome.values, *zeros(spare)))
            left = dict(zip(places, outcome.given.get(old.label, ()), strict=False))
            return outcome._replace(values=tuple(left.get(each) or constant(each.type, 0) for each in held))

        def trip(*state: Value) -> Values:
            self.bind(old.carried, state[: len(old.carried)])
            following, self.span = self._packed(self.flat(old.body, ending), ending), old.span
            moves = {place: self.value(steps[each]) for place, each in enumerate(held) if each in steps}
            return tuple(
                self.op("add", state[place], moves[place]) if place in moves else each
                for place, each in enumerate(following)
            )

        ending = _Ending(held, targets or [None], settle)
        first = self._packed(settle(_Outcome(self.mapped(old.initial), _ONWARDS, {})), ending)
        state = self.loop_while(first, lambda *state: self.op("eq", state[len(held)], _ONWARDS), trip)
        _, code, given = self._unpacked(state, ending)
        if old.label in self.jumps(old.body):
            code = self.op("select", self.op("eq", code, self.codes[old.label]), _ONWARDS, code)
        results = tuple(state[held.index(each)] for each in places)
        return _Outcome(results, code, given) if targets else _Outcome(results, _ONWARDS, {})


def _is_short(statements: Sequence[ir.Statement]) -> bool:
    return len(statements) <= 2 and all(isinstance(each, ir.Operation) for each in statements)


def _goes_on(block: ir.Block) -> bool:
    """A block that raises ends the launch, so it may as well be taken to go on."""
    return isinstance(block.end, ir.Yield) or walk.has_raised(block)
