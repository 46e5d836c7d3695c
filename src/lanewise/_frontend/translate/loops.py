"""`while` and `for`. A body is read again until the types at the loop's head are stable."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from lanewise._builtins.containers.iteration import Walk, is_made_of_tuples, unrolled, walk
from lanewise._frontend.translate.assignment import assign
from lanewise._frontend.translate.expressions import condition, evaluate_collection
from lanewise._frontend.translate.flow import Conflict, attempt, errors_put_off, joined, jump, meet, scope
from lanewise._frontend.translate.frame import Frame, Target, Variables
from lanewise._frontend.translate.iterators import use_up, used_twice
from lanewise._frontend.translate.objects.conversions import iterated
from lanewise._frontend.translate.objects.site import Site
from lanewise._ir import nodes as ir
from lanewise._ir.builder import TRUE, fresh
from lanewise._ir.nodes import Value, Values
from lanewise._language.items import Item, Matrix, Vector
from lanewise._language.joins import conform, type_key
from lanewise._language.optionals import present, unwrapped

Suite: TypeAlias = Callable[[Frame, Sequence[ast.stmt]], None]
LoopNode: TypeAlias = ast.For | ast.While


def while_loop(frame: Frame, node: ast.While, suite: Suite) -> None:
    _Loop(frame, node, suite, Walk((), lambda state: condition(frame, node.test))).translate()


def for_loop(frame: Frame, node: ast.For, suite: Suite) -> None:
    iterable = evaluate_collection(frame, node.iter)
    use_up(frame, node.iter, iterable)
    iterable = iterated(Site(frame, node.iter), present(frame.at(node.iter), iterable))
    build = frame.at(node.iter)
    items, live = unrolled(build, iterable), frame.source.liveness.after[node]
    if items is not None:
        scope(frame, partial(_unroll, frame, node, suite, items), live)
    elif is_made_of_tuples(iterable):
        scope(frame, partial(_roll_when_steady, frame, node, suite, walk(build, iterable)), live)
    else:
        _Loop(frame, node, suite, walk(build, iterable)).translate()


def _unroll(frame: Frame, node: ast.For, suite: Suite, items: Sequence[Item], leave: Target) -> None:
    for index, item in enumerate(items):
        assign(frame, node, node.target, item)
        with frame.build.within((node, index)):
            _body(frame, node, suite, leave)
    suite(frame, node.orelse)


def _roll_when_steady(frame: Frame, node: ast.For, suite: Suite, walk: Walk, leave: Target) -> None:
    """Write out the trips over a long tuple until one changes no type, so it acts as a short one does."""
    for index in itertools.count():
        with frame.build.within((node, index)):
            frame.at(node.iter)
            if walk.test(walk.initial) != TRUE:
                break
            if index.bit_count() <= 1 and _Loop(frame, node, suite, walk).translate(only_if_steady=True):
                return
            frame.at(node.iter)
            assign(frame, node, node.target, walk.item(walk.initial))
            _body(frame, node, suite, leave)
            walk = replace(walk, initial=walk.advance(walk.initial))
    suite(frame, node.orelse)


def _body(frame: Frame, node: LoopNode, suite: Suite, leave: Target) -> None:
    def run(repeat: Target) -> None:
        frame.loops.append((leave, repeat))
        try:
            suite(frame, node.body)
        finally:
            frame.loops.pop()

    scope(frame, run, frame.source.liveness.at_head[node])


class _Loop:
    def __init__(self, frame: Frame, node: LoopNode, suite: Suite, walk: Walk) -> None:
        self.frame, self.node, self.suite, self.walk = frame, node, suite, walk
        self.before, self.entry = frame.snapshot(), frame.variables
        assigned, updated = frame.source.changes(node)
        changed = assigned | {name for name in updated if _has_components(self.entry.get(name))}
        self.names = sorted(name for name in changed if name in frame.source.liveness.at_head[node])
        self.invariant = self.entry.copy()
        for name in changed:
            self.invariant.pop(name, None)
        frame.assigned += sorted(changed)

    def translate(self, only_if_steady: bool = False) -> bool:
        """Emit the loop, and return whether that was done."""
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
            state, leave, body = fresh(self.walk.initial), Target(), ir.Block()
            frame.variables = self.invariant | head
            following: list[Value] = []
            with errors_put_off(frame.translation) as errors:
                back = attempt(frame, body, partial(self._trip, state, leave, following))
            ending = (
                {name: back.variables[name] for name in self.names if name in back.variables} if back else {}
            )
            starting = {name: self.entry[name] for name in self.names if name in self.entry}
            gives_up = only_if_steady and bool(errors or (back and _keys(ending) != _keys(starting)))
            widened = known[key] = self._models(models, ending)
            if not gives_up and _keys(widened) == _keys(models):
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
        initial = (*self.walk.initial, *self._leaves(self.entry, models))
        carried = (*state, *(leaf for item in head.values() for leaf in item.leaves()))
        loop = partial(ir.Loop, leave.label, initial, carried, body, span=span)
        meet(frame, leave.edges, self.before, frame.source.liveness.after[self.node], loop)
        return True

    def _trip(self, state: Values, leave: Target, following: list[Value]) -> None:
        frame, node, walk = self.frame, self.node, self.walk
        header = node.iter if isinstance(node, ast.For) else node.test
        frame.at(header)
        self._leave_unless(walk.test(state), leave)
        if isinstance(node, ast.For):
            assign(frame, node, node.target, walk.item(state))
        _body(frame, node, self.suite, leave)
        frame.at(header)
        self._leave_unless(walk.can_advance(state), leave)
        following += walk.advance(state)

    def _leave_unless(self, going: Value, leave: Target) -> None:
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
        carried = [
            (variables.get(name), model) for name, model in models.items() if not isinstance(model, Conflict)
        ]
        return tuple(
            leaf for item, model in carried for leaf in conform(self.frame.build, item, model).leaves()
        )


def _has_components(item: Item | None) -> bool:
    return item is not None and isinstance(unwrapped(item), Vector | Matrix)


def _keys(models: Variables) -> dict[str, object]:
    return {name: type_key(model) for name, model in models.items()}
