"""Recognises the loops that count."""

from __future__ import annotations

from typing import NamedTuple

from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.nodes import Value


class Counter(NamedTuple):
    """A carried value that goes from `start` by `step`, in a loop that leaves once it has reached `stop`.

    The loop tests that first thing on each trip, and may leave in other ways too. `stop` and `step` are
    the same on every trip.
    """

    value: Value
    start: Value
    stop: Value
    step: Value
    rises: bool  # the test is `value < stop`, and otherwise `stop < value`
    test: ir.If

    def trip(self, loop: ir.Loop) -> ir.Block:
        """Return the loop's body without the test."""
        return ir.Block([each for each in loop.body.statements if each is not self.test], loop.body.end)


def counter_of(loop: ir.Loop) -> Counter | None:
    body = loop.body
    test = next((each for each in body.statements if not isinstance(each, ir.Operation | ir.Query)), None)
    if not (isinstance(test, ir.If) and isinstance(body.end, ir.Yield)):
        return None
    leaves = isinstance(test.else_block.end, ir.Break) and test.else_block.end.label is loop.label
    if not leaves or test.then_block.statements or test.else_block.statements:
        return None
    operations = {each.result: each for each in body.statements if isinstance(each, ir.Operation)}
    inner = {*loop.carried, *(value for each in body.statements for value in walk.results(each))}
    comparison = operations.get(test.condition)
    if comparison is None or comparison.name != "lt" or not comparison.operands[0].type.is_integer:
        return None
    for value, start, following in zip(loop.carried, loop.initial, body.end.values, strict=True):
        move = operations.get(following)
        if value in comparison.operands and move and move.name == "add" and value in move.operands:
            rises = comparison.operands[0] is value
            stop, step = comparison.operands[rises], move.operands[move.operands[0] is value]
            if stop not in inner and step not in inner:
                return Counter(value, start, stop, step, rises, test)
    return None


def has_one_exit(loop: ir.Loop) -> bool:
    """Say whether threads leave a loop at just one place, unless they raise an exception."""
    inner = {each.label for each in walk.statements(loop.body) if isinstance(each, ir.Scope | ir.Loop)}
    ends = (block.end for block in walk.all_blocks(loop.body) if not walk.has_raised(block))
    return (
        sum(
            isinstance(end, ir.Exit) or (isinstance(end, ir.Break) and end.label not in inner) for end in ends
        )
        == 1
    )
