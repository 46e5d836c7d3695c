"""Proves that two code objects run the same instructions on every path, wherever their jumps lie."""

from __future__ import annotations

import inspect
from types import CodeType
from typing import Any

from lanewise._frontend.source.decompiler.instructions import Body
from lanewise._frontend.source.decompiler.patterns import lower_matches
from lanewise._frontend.source.decompiler.steps import Step, steps_of
from lanewise._frontend.source.literals import exact


def equivalent(body: Body, twin: Body) -> bool:
    if isinstance(body, CodeType) and _parameters(body) != _parameters(twin):
        return False
    pending = [(steps_of(body), steps_of(twin))]
    lower_matches(pending[0][0])
    seen = set(pending)
    while pending:
        ours, theirs = pending.pop()
        (action, successors), (twin_action, twin_successors) = _action(ours), _action(theirs)
        if action != twin_action:
            return False
        if isinstance(ours.argument, Body) and not equivalent(ours.argument, theirs.argument):
            return False
        for pair in zip(successors, twin_successors, strict=True):
            if pair not in seen:
                seen.add(pair)
                pending.append(pair)
    return True


def _parameters(code: Any) -> tuple[object, ...]:
    stars = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars.bit_count()]
    return names, code.co_argcount, code.co_posonlyargcount, stars


def _action(step: Step) -> tuple[object, list[Step]]:
    """Return what a step does, in a form that Python's rearrangements leave alone, and what follows."""
    if _only_moves(step):
        return _moves(step)
    relation = step.name if step.name in ("IS_OP", "CONTAINS_OP") else None
    test, negated = (step.successors[0], bool(step.argument)) if relation else (step, False)
    while test.name == "UNARY_NOT":
        test, negated = test.successors[0], not negated
    if test.name == "BRANCH":
        return ("BRANCH", relation), test.successors[:: -1 if negated else 1]
    argument = type(step.argument) if isinstance(step.argument, Body) else exact(step.argument)
    return (step.name, argument), step.successors


def _only_moves(step: Step) -> bool:
    return step.name in ("SWAP", "POP_TOP", "STORE")


def _moves(step: Step) -> tuple[object, list[Step]]:
    """Sum up a run of swaps and stores: Python reorders them within a line, and drops a repeated store."""
    popped, swapped, stored = 0, dict[int, int](), dict[object, int]()
    while _only_moves(step):
        top = swapped.pop(popped, popped)
        if step.name == "SWAP":
            below = popped + step.argument - 1
            swapped[popped], swapped[below] = swapped.get(below, below), top
        else:
            stored |= {step.argument: top} if step.name == "STORE" else {}
            popped += 1
        (step,) = step.successors
    return (popped, {slot: held for slot, held in swapped.items() if slot != held}, stored), [step]
