"""Whether a trip round a loop may leave everything as it was."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value

Place: TypeAlias = tuple[Value, Value, int]
_MOST_STEPS = 400  # of the search for a path, after which there is taken to be one


def place_of(access: ir.Load | ir.Store | ir.Atomic) -> Place:
    return access.address.base, access.address.offset, access.address.displacement


def always_written(loop: ir.Loop) -> frozenset[Place]:
    """Return the places that every path round a loop writes to."""
    breaks: dict[ir.Label, list[frozenset[Place]]] = {}

    def follow(block: ir.Block, written: frozenset[Place]) -> list[frozenset[Place]]:
        """Return what has been written when the block yields, if it can."""
        for each in block.statements:
            if isinstance(each, ir.Store | ir.Atomic):
                written |= {place_of(each)}
            elif isinstance(each, ir.If | ir.Scope | ir.Loop):
                ways = [way for inner in walk.blocks(each) for way in follow(inner, written)]
                if not isinstance(each, ir.If):
                    ways = ways * isinstance(each, ir.Scope) + breaks.get(each.label, [])
                if not ways:
                    return []
                written = frozenset.intersection(*ways)
        if isinstance(block.end, ir.Break):
            breaks.setdefault(block.end.label, []).append(written)
        return [written] * isinstance(block.end, ir.Yield)

    return frozenset().union(*follow(loop.body, frozenset()))


def may_stall(
    loop: ir.Loop, carried: Iterable[Value], may_be_zero: Callable[[Value], bool] | None = None
) -> bool:
    """Say whether one path round a loop hands on all these values unchanged.

    Given `may_be_zero`, it also looks through selects, and through sums with such a term.
    """
    flows = walk.sources(ir.Block([loop]))
    # What each value may be a copy of. Values with one chooser all take the same position in their lists.
    choices: dict[Value, tuple[object, Sequence[Value]]] = {}
    for each in walk.statements(loop.body):
        match each:
            case ir.If() | ir.Scope() | ir.Loop():
                choices |= {value: (each, flows[value]) for value in each.results}
                if isinstance(each, ir.Loop):  # which may make no trip
                    choices |= {value: (value, flows[value][:1]) for value in each.carried}
            case ir.Operation("select", (condition, *arms), result) if may_be_zero:
                choices[result] = condition, arms
            case ir.Operation("add" | "sub", (left, right), result) if may_be_zero and result.type.is_integer:
                choices[result] = result, [a for a, b in ((left, right), (right, left)) if may_be_zero(b)]
    pending = [([(each, flows[each][1]) for each in carried], dict[object, int]())]
    for _ in range(_MOST_STEPS):
        if not pending:
            return False
        pairs, chosen = pending.pop()
        if not (pairs := [(old, new) for old, new in pairs if old is not new]):
            return True
        (old, new), *rest = pairs
        chooser, options = choices.get(new, (None, ()))
        pending += (
            ([(old, option), *rest], chosen | {chooser: position})
            for position, option in enumerate(options)
            if chosen.get(chooser, position) == position
        )
    return True
