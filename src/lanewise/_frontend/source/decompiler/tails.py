"""Undoes the copying by which Python replaces a jump to the last few instructions of a function."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from lanewise._frontend.source.decompiler.steps import EXITS, TESTS, Step, reachable
from lanewise._frontend.source.literals import exact

_LONGEST = 8  # Python copies four instructions, and some make two steps


def merge_by_position(first: Step) -> None:
    """Merge the copies that stem from one stretch of the source. A barrier in them must stay one barrier."""
    positions = {step.position for step in reachable(first)}
    if len(positions) > 2 and any(position.end_col_offset for position in positions):
        _merge(first, lambda step: tuple(part.position for part in _tail(step)))


def merge_within_expressions(first: Step) -> None:
    """Merge the copies of what follows `x if c else y` in its statement. This needs no positions."""
    origins: dict[Step, tuple[Step, int]] = {}  # the start of the statement, and the depth at its last test
    for step in reachable(first):
        start, depth = origins.get(step, (step, 0)) if step.depth else (step, 0)
        for successor in step.successors:
            origins.setdefault(successor, (start, step.depth - 1 if step.name in TESTS else depth))

    def origin(step: Step) -> Hashable:
        start, depth = origins.get(step, (step, 0))
        return (start, depth) if 0 < depth == step.depth - 1 else step

    _merge(first, origin)


def _merge(first: Step, origin: Callable[[Step], Hashable]) -> None:
    steps = reachable(first)
    keys = {
        step: (origin(step), tuple((part.name, exact(part.argument)) for part in tail))
        for step in steps
        if (tail := _tail(step))
    }
    latest = {key: step for step, key in keys.items()}
    originals: dict[Step | None, Step] = {step: latest[key] for step, key in keys.items()}
    for step in steps:
        step.next, step.other = originals.get(step.next, step.next), originals.get(step.other, step.other)


def _tail(step: Step) -> list[Step]:
    """Return the steps from here on, if a few of them lead straight out of the function."""
    tail = [step]
    while len(tail) < _LONGEST and step.next and not step.other:
        tail.append(step := step.next)
    return tail if step.name in EXITS else []
