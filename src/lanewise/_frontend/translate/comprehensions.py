"""List comprehensions and generators, which are written out trip by trip."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from lanewise._frontend.translate.assignment import assign
from lanewise._frontend.translate.expressions import READERS, condition, evaluate, evaluate_collection
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.objects.site import CallSite
from lanewise._frontend.translate.operators import try_apply
from lanewise._ir.builder import FALSE, TRUE
from lanewise._ir.nodes import Constant, Value
from lanewise._language.constants import item_of
from lanewise._language.items import NONE, Item, Scalar, Static, Tuple

Comprehension: TypeAlias = ast.ListComp | ast.GeneratorExp


@dataclass(eq=False, repr=False)
class _Fold:
    """Combines the items of a comprehension into a state, one after another."""

    frame: Frame
    node: Comprehension
    step: Callable[[Item, Item], Item]
    goes_on: Callable[[Item], Value] = lambda state: TRUE
    may_skip: bool = True  # whether items may be left out at run time

    def over(self, clauses: Sequence[ast.comprehension], state: Item) -> Item:
        frame = self.frame
        if not clauses:
            return self.step(state, evaluate(frame, self.node.elt))
        whole = evaluate_collection(frame, clauses[0].iter)
        parts = try_apply(frame, clauses[0].iter, tuple, whole)
        if not isinstance(parts, Tuple):
            raise frame.error(
                clauses[0].iter,
                f"a comprehension cannot run over this `{whole.type}`",
                label="its length must be known while compiling",
                hint="write a `for` loop",
            )
        for index, item in enumerate(parts.items):
            frame.translation.spend()
            with frame.build.within((clauses[0], index)):
                state = self._when(self.goes_on(state), partial(self._trip, clauses, item, state), state)
        return state

    def _trip(self, clauses: Sequence[ast.comprehension], item: Item, state: Item) -> Item:
        frame, target = self.frame, clauses[0].target
        assign(frame, target, item)
        state = self._filtered(clauses[0].ifs, partial(self.over, clauses[1:], state), state)
        for node in ast.walk(target):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                frame.assign(node.id, None)
        return state

    def _filtered(self, tests: Sequence[ast.expr], rest: Callable[[], Item], state: Item) -> Item:
        if not tests:
            return rest()
        truth = condition(self.frame, tests[0])
        if not (self.may_skip or isinstance(truth, Constant)):
            raise self.frame.error(
                tests[0],
                "this test would decide the length of a sequence, which must be known while compiling",
                hint="keep every item, as in `x if test else 0`, or write a `for` loop",
            )
        return self._when(truth, partial(self._filtered, tests[1:], rest, state), state)

    def _when(self, truth: Value, changed: Callable[[], Item], state: Item) -> Item:
        return CallSite(self.frame, self.node).branch(truth, changed, lambda: state)


def _list(frame: Frame, node: Comprehension) -> Tuple:
    items: list[Item] = []

    def append(state: Item, item: Item) -> Item:
        items.append(item)
        return state

    _Fold(frame, node, append, may_skip=False).over(node.generators, NONE)
    return Tuple(tuple(items), list)


def consumed(frame: Frame, call: ast.Call, callee: Item) -> Item | None:
    """Translate a call of a builtin that uses up a generator at once. Return None for any other call."""
    if not (call.args and isinstance(node := call.args[0], ast.GeneratorExp) and isinstance(callee, Static)):
        return None
    site, key = CallSite(frame, call), callee.value
    starts = [*call.args[1:], *(keyword.value for keyword in call.keywords if keyword.arg == "start")]
    if len(starts) < len(call.args[1:]) + len(call.keywords):
        return None
    if key in (sum, math.prod) and len(starts) < 2:
        step = partial(site.apply, operator.add if key is sum else operator.mul)
        start = evaluate(frame, starts[0]) if starts else item_of(site.build, int(key is math.prod))
        return _Fold(frame, node, step).over(node.generators, start)
    if starts:
        return None
    if key in (any, all):  # these stop at the first item that decides
        undecided = TRUE if key is all else FALSE
        fold = _Fold(frame, node, lambda _, item: Scalar(site.truth(item)))
        fold.goes_on = lambda state: site.build.op("eq", state.leaves()[0], undecided)
        return fold.over(node.generators, Scalar(undecided))
    return site.call(callee, _list(frame, node)) if key in (tuple, list, min, max) else None


READERS[ast.ListComp] = _list
