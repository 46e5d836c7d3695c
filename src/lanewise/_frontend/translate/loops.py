"""`while` and `for`. A body is read again until the types at the loop's head are stable."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from lanewise._builtins.containers.iteration import Iteration, is_made_of_tuples, iteration_over, unrolled
from lanewise._frontend.translate.assignment import assign
from lanewise._frontend.translate.expressions import condition, evaluate
from lanewise._frontend.translate.flow import TypeConflict, attempt, errors_put_off, joined, jump, meet, scope
from lanewise._frontend.translate.frame import Frame, JumpTarget, Variables
from lanewise._frontend.translate.iterators import use_up, used_twice
from lanewise._frontend.translate.objects.conversions import iterated
from lanewise._frontend.translate.objects.site import CallSite
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE, fresh
from lanewise._ir.nodes import Value, Values
from lanewise._language.items import Item, Matrix, Vector
from lanewise._language.joins import conform, type_key
from lanewise._language.optionals import present, unwrapped

Suite: TypeAlias = Callable[[Frame, Sequence[ast.stmt]], None]
LoopNode: TypeAlias = ast.For | ast.While


def while_loop(frame: Frame, node: ast.While, suite: Suite) -> None:
    _LoopTranslator(frame, node, suite, Iteration((), lambda state: condition(frame, node.test))).translate()


def for_loop(frame: Frame, node: ast.For, suite: Suite) -> None:
    iterable = evaluate(frame, node.iter)
    use_up(frame, node.iter, iterable)
    iterable = iterated(CallSite(frame, node.iter), present(frame.at(node.iter), iterable))
    build = frame.at(node.iter)
    items, live = unrolled(build, iterable), frame.source.liveness.after[node]
    if items is not None:
        scope(frame, partial(_unroll, frame, node, suite, items), live)
    elif is_made_of_tuples(iterable):
        scope(frame, partial(_roll_when_steady, frame, node, suite, iteration_over(build, iterable)), live)
    else:
        _LoopTranslator(frame, node, suite, iteration_over(build, iterable)).translate()


def _unroll(frame: Frame, node: ast.For, suite: Suite, items: Sequence[Item], leave: JumpTarget) -> None:
    for index, item in enumerate(items):
        assign(frame, node.target, item)
        with frame.build.within((node, index)):
            _body(frame, node, suite, leave)
    suite(frame, node.orelse)


def _roll_when_steady(
    frame: Frame, node: ast.For, suite: Suite, iteration: Iteration, leave: JumpTarget
) -> None:
    """Unroll the trips over a long tuple until one changes no type, and emit a loop for the rest.

    The variables then get the types that they would get from a short tuple, whose trips are all unrolled.
    """
    for index in itertools.count():
        with frame.build.within((node, index)):
            frame.at(node.iter)
            if iteration.test(iteration.initial) != TRUE:
                break
            if index.bit_count() <= 1 and _LoopTranslator(frame, node, suite, iteration).translate(
                only_if_steady=True
            ):
                return
            frame.at(node.iter)
            assign(frame, node.target, iteration.item(iteration.initial))
            _body(frame, node, suite, leave)
            iteration = replace(iteration, initial=iteration.advance(iteration.initial))
    suite(frame, node.orelse)


def _body(frame: Frame, node: LoopNode, suite: Suite, leave: JumpTarget) -> None:
    def run(repeat: JumpTarget) -> None:
        frame.loops.append((leave, repeat))
        try:
            suite(frame, node.body)
        finally:
            frame.loops.pop()

    scope(frame, run, frame.source.liveness.at_head[node])


class _LoopTranslator:
    """Reads a loop's body with wider and wider types, until a trip ends with the types that it began with."""

    def __init__(self, frame: Frame, node: LoopNode, suite: Suite, iteration: Iteration) -> None:
        self.frame, self.node, self.suite, self.iteration = frame, node, suite, iteration
        self.before, self.entry = frame.snapshot(), frame.variables
        assigned, updated = frame.source.changes(node)
        self.names, self.invariant = list[str](), self.entry.copy()
        self.found_changes = frame.translation.loop_changes.setdefault((frame.build.path, node), set())
        self._carry(
            assigned
            | self.found_changes
            | {name for name in updated if _has_components(self.entry.get(name))}
        )

    def _carry(self, changed: Set[str]) -> None:
        """Let these variables differ from trip to trip."""
        live = self.frame.source.liveness.at_head[self.node]
        self.names = sorted({*self.names, *(name for name in changed if self.frame.is_live(name, live))})
        for name in changed:
            self.invariant.pop(name, None)
        self.frame.assigned += sorted(changed)

    def translate(self, only_if_steady: bool = False) -> bool:
        """Emit the loop and return True. With `only_if_steady`, return False if one trip changes a type."""
        frame, build = self.frame, self.frame.build
        # An enclosing loop may read this one again. Starting from the last answer keeps nesting cheap.
        key, known = (build.path, self.node), frame.translation.loop_types
        models = self._models({} if only_if_steady else known.get(key, {}))
        outer = [target for target in (frame.returns, *(frame.loops[-1] if frame.loops else ())) if target]
        marks = [len(target.edges) for target in outer]
        iterators, used = len(frame.translation.iterators), frame.translation.used_iterators
        size = build.size
        while True:
            head = {
                name: model.rebuilt(map(build.choice_like, model.leaves())) for name, model in models.items()
            }
            state, leave, body = fresh(self.iteration.initial), JumpTarget(), ir.Block()
            frame.variables = self.invariant | head
            following: list[Value] = []
            assignments = len(frame.assigned)
            with errors_put_off(frame.translation) as errors:
                back = attempt(frame, body, partial(self._trip, state, leave, following))
            steady = self.invariant.keys() | set(frame.cells.values()).difference(self.names)
            if unforeseen := steady.intersection(frame.assigned[assignments:]):
                self.found_changes |= unforeseen
                self._carry(unforeseen)
                back, errors = None, []  # the trip took them for constants, so it tells nothing
            ending = (
                {name: back.variables[name] for name in self.names if name in back.variables} if back else {}
            )
            starting = {name: self.entry[name] for name in self.names if name in self.entry}
            gives_up = only_if_steady and bool(errors or (back and _keys(ending) != _keys(starting)))
            widened = known[key] = self._models(models, ending)
            if not (gives_up or unforeseen) and _keys(widened) == _keys(models):
                break
            for target, mark in zip(outer, marks, strict=True):
                del target.edges[mark:]
            frame.translation.used_iterators, build.size = used, size
            if gives_up:
                frame.variables = self.entry
                return False
            models = widened
        if errors:
            raise errors[0]
        newly_used = frame.translation.used_iterators - used
        if back and newly_used and newly_used.intersection(list(frame.translation.iterators)[:iterators]):
            raise used_twice(frame, self.node.iter if isinstance(self.node, ast.For) else self.node.test)
        span = frame.at(self.node).span
        if back:
            with build.into(body):
                body.end = ir.Yield((*following, *self._leaves(back.variables, models)))
        initial = (*self.iteration.initial, *self._leaves(self.entry, models))
        carried = (*state, *(leaf for item in head.values() for leaf in item.leaves()))
        loop = partial(ir.Loop, leave.label, initial, carried, body, span=span)
        meet(frame, leave.edges, self.before, frame.source.liveness.after[self.node], loop)
        return True

    def _trip(self, state: Values, leave: JumpTarget, following: list[Value]) -> None:
        """Translate one trip, and append the state of the iteration after it to `following`."""
        frame, node, iteration = self.frame, self.node, self.iteration
        header = node.iter if isinstance(node, ast.For) else node.test
        frame.at(header)
        self._leave_unless(iteration.test(state), leave)
        if isinstance(node, ast.For):
            assign(frame, node.target, iteration.item(state))
        _body(frame, node, self.suite, leave)
        frame.at(header)
        self._leave_unless(iteration.can_advance(state), leave)
        following += iteration.advance(state)

    def _leave_unless(self, going: Value, leave: JumpTarget) -> None:
        """Run the `else` clause and leave the loop, unless `going` holds."""
        frame = self.frame

        def finish() -> None:
            self.suite(frame, self.node.orelse)
            jump(frame, leave)

        if isinstance(going, ir.Constant):
            if going != TRUE:
                finish()
            return
        span, variables, way_out = frame.build.span, frame.variables, ir.Block()
        frame.variables = dict(variables)
        attempt(frame, way_out, finish)
        frame.variables, frame.build.span = variables, span
        frame.build.emit(ir.If(going, ir.Block([], ir.Yield()), way_out, (), span))

    def _models(self, *others: Variables) -> Variables:
        """Join what each carried variable holds on entry with what it holds in `others`."""
        models = {}
        for name in self.names:
            items = [self.entry.get(name), *(other[name] for other in others if name in other)]
            if any(item is not None for item in items):
                models[name] = joined(items)
        return models

    def _leaves(self, variables: Variables, models: Variables) -> Values:
        """Return the values that the carried variables have, converted to the types of `models`."""
        carried = [
            (variables.get(name), model)
            for name, model in models.items()
            if not isinstance(model, TypeConflict)
        ]
        return tuple(
            leaf for item, model in carried for leaf in conform(self.frame.build, item, model).leaves()
        )


def _has_components(item: Item | None) -> bool:
    return item is not None and isinstance(unwrapped(item), Vector | Matrix)


def _keys(models: Variables) -> dict[str, object]:
    return {name: type_key(model) for name, model in models.items()}
