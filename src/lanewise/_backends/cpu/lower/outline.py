"""Cut long functions into several, since LLVM's time for a function grows faster than its length."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lanewise._backends.cpu.lower.code import new_value
from lanewise._backends.cpu.lower.handover import Handover
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._limits import LIMITS
from lanewise._types.scalars import boolean, int64


def split_long_functions(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    """The blocks are changed in place, since lowering has only just made them."""
    callees, parts = list(walk.subroutines(function.body).values()), list[ir.Subroutine]()
    own = ir.Block(function.body.statements[len(callees) :], function.body.end)
    for name, body in (*((each.name, each.body) for each in callees), (function.name, own)):
        if sum(len(each.statements) for each in walk.all_blocks(body)) > LIMITS.function_statements:
            _Splitter(name, body, parts).shorten(body)
    return replace(function, body=ir.Block([*callees, *parts, *own.statements], own.end))


def _variables(block: ir.Block) -> list[tuple[str, Value]]:
    """Return each `get` and `set` in a block, with its variable."""
    uses = (
        each
        for each in walk.statements(block)
        if isinstance(each, ir.Instruction) and each.name in ("get", "set")
    )
    return [(each.name, variable) for each in uses if isinstance(variable := each.details[0], Value)]


def _get(variable: Value) -> ir.Instruction:
    return ir.Instruction("get", (), (new_value(variable.type, variable.lanes),), None, (variable,))


def _set(variable: Value, value: Value) -> ir.Instruction:
    return ir.Instruction("set", (value,), (), None, (variable,))


class _Splitter:
    """Shortens one function.

    Each part takes the values and variables that it uses, and hands back the rest.
    """

    def __init__(self, name: str, body: ir.Block, parts: list[ir.Subroutine]) -> None:
        self.name, self.parts = name, parts
        self.mentions = Counter(variable for _, variable in _variables(body))

    def shorten(self, block: ir.Block) -> int:
        """Bring a block within the limit if it can be, and return its size."""
        sized: list[tuple[ir.Statement, int]] = []
        for statement in block.statements:
            size = 1
            for inner in walk.blocks(statement):
                size += self.shorten(inner)
            sized.append((statement, size))
        total = sum(size for _, size in sized)
        if total <= LIMITS.function_statements:
            return total
        last_use: dict[Value, int] = {}
        for position, statement in enumerate(block.statements):
            used = (
                walk.used_values(ir.Block([statement]))
                if walk.blocks(statement)
                else walk.operands(statement)
            )
            last_use.update(dict.fromkeys(used, position))
        last_use.update(dict.fromkeys(walk.operands(block.end), len(sized)))
        share = total / -(-total // LIMITS.function_statements)
        statements: list[ir.Statement] = []
        start, size, handover = 0, 0, Handover()
        for end, (_, more) in enumerate(sized, 1):
            size += more
            if end == len(sized) or size >= share:
                run = [each for each, _ in sized[start:end]]
                needed = [
                    value for each in run for value in walk.results(each) if last_use.get(value, 0) >= end
                ]
                statements += self._outlined(*handover.through_memory(run, needed))
                start, size = end, 0
        block.statements = [*handover.opening(), *statements, *handover.loads(walk.operands(block.end))]
        return len(block.statements)

    def _outlined(self, run: list[ir.Statement], needed: list[Value]) -> list[ir.Statement]:
        """Make a function of a run of statements, and return those that stand for it."""
        stays: list[ir.Statement] = [
            each for each in run if isinstance(each, ir.Instruction) and each.name == "stack"
        ]
        needed = [value for value in needed if not any(value in walk.results(each) for each in stays)]
        body = ir.Block([each for each in run if each not in stays], ir.Yield())
        uses = _variables(body)
        self.mentions.subtract(variable for _, variable in uses)
        shared = [
            variable
            for variable in dict.fromkeys(variable for _, variable in uses)
            if self.mentions[variable]
        ]
        written = {variable for name, variable in uses if name == "set"}
        changed = [variable for variable in shared if variable in written]
        self.mentions.update((*shared, *changed))
        inner = {each.label for each in walk.statements(body) if isinstance(each, ir.Loop | ir.Scope)}
        breaks = (each.end.label for each in walk.all_blocks(body) if isinstance(each.end, ir.Break))
        exits = [label for label in dict.fromkeys(breaks) if label not in inner]

        free, gets = walk.free_values(body), [_get(variable) for variable in shared]
        inputs = (*free, *(each.results[0] for each in gets))
        sets = [_set(variable, each.results[0]) for variable, each in zip(shared, gets, strict=True)]
        part = _with_one_exit(ir.Block([*sets, *body.statements]), exits, needed, changed)
        self.parts.append(ir.Subroutine(label := ir.Label(), f"{self.name} part", inputs, part, run[0].span))

        way_out, updates = Value(int64), [new_value(each.type, each.lanes) for each in changed]
        statements = [*stays, *gets, ir.Call(label, inputs, (way_out, *needed, *updates), run[0].span)]
        statements += map(_set, changed, updates)
        for number, exit in enumerate(exits, 1):
            test = ir.Operation("eq", (way_out, Constant(int64, number)), Value(boolean), None)
            statements += (
                test,
                ir.If(test.result, ir.Block([], ir.Break(exit)), ir.Block([], ir.Yield()), (), None),
            )
        return statements


def _with_one_exit(
    block: ir.Block, exits: Sequence[ir.Label], needed: Sequence[Value], changed: Sequence[Value]
) -> ir.Block:
    """Return a body that yields which of the `exits` it took, or 0, and then the values and the variables."""
    way_out, done, kept = Value(int64), ir.Label(), [new_value(each.type, each.lanes) for each in needed]
    block = ir.Block(
        [*block.statements, *map(_set, kept, needed), _set(way_out, Constant(int64, 0))], ir.Break(done)
    )
    for number, label in enumerate(exits, 1):
        block = ir.Block(
            [ir.Scope(label, block, (), None), _set(way_out, Constant(int64, number))], ir.Break(done)
        )
    gets = [_get(each) for each in (way_out, *kept, *changed)]
    return ir.Block(
        [ir.Scope(done, block, (), None), *gets], ir.Yield(tuple(each.results[0] for each in gets))
    )
