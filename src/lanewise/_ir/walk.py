"""The parts of any node, for code that treats all nodes alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, KeysView, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Values


def _nothing(node: object) -> Values:
    return ()


def _one(name: str) -> Callable[[Any], Values]:
    return lambda node: (getattr(node, name),)


# For each kind of node, how to get the values that it reads and those that it defines.
_PARTS: dict[type, tuple[Callable[[Any], Values], Callable[[Any], Values]]] = {
    ir.Operation: (attrgetter("operands"), lambda node: (node.result,)),
    ir.Query: (_nothing, _one("result")),
    ir.Load: (attrgetter("address.base", "address.offset"), attrgetter("results")),
    ir.Store: (lambda node: (node.address.base, node.address.offset, *node.values), _nothing),
    ir.Atomic: (lambda node: (node.address.base, node.address.offset, *node.operands), _one("result")),
    ir.Fence: (_nothing, _nothing),
    ir.Sleep: (_one("nanoseconds"), _nothing),
    ir.Barrier: (_nothing, _nothing),
    ir.BlockCount: (_one("predicate"), _one("result")),
    ir.Warp: (attrgetter("operands"), attrgetter("results")),
    ir.Check: (lambda node: (node.condition, *node.message.values, *filter(None, [node.thread])), _nothing),
    ir.Print: (attrgetter("text.values"), _nothing),
    ir.If: (_one("condition"), attrgetter("results")),
    ir.Loop: (attrgetter("initial"), attrgetter("results")),
    ir.Scope: (_nothing, attrgetter("results")),
    ir.Subroutine: (_nothing, _nothing),
    ir.Call: (attrgetter("arguments"), attrgetter("results")),
    ir.Suspend: (_nothing, _nothing),
    ir.Spill: (_one("value"), _nothing),
    ir.Reload: (_nothing, _one("result")),
    ir.Instruction: (attrgetter("operands"), attrgetter("results")),
    ir.Yield: (attrgetter("values"), _nothing),
    ir.Break: (attrgetter("values"), _nothing),
    ir.Exit: (_nothing, _nothing),
}
_WITH_BLOCKS = frozenset({ir.If, ir.Loop, ir.Scope, ir.Subroutine})


def operands(node: ir.Statement | ir.Terminator) -> Values:
    """Return the values that a node reads, apart from those in its blocks."""
    return _PARTS[type(node)][0](node)


def results(node: ir.Statement) -> Values:
    """Return the values that a statement defines for those after it."""
    return _PARTS[type(node)][1](node)


def moved(access: ir.Load | ir.Store | ir.Atomic) -> Values:
    """Return the scalars that an access reads or writes."""
    return access.values if isinstance(access, ir.Store) else results(access)


def blocks(node: ir.Statement) -> tuple[ir.Block, ...]:
    if type(node) not in _WITH_BLOCKS:
        return ()
    if isinstance(node, ir.If):
        return node.then_block, node.else_block
    return (node.body,) if isinstance(node, ir.Loop | ir.Scope | ir.Subroutine) else ()


def with_blocks(node: ir.Statement, new: Sequence[ir.Block]) -> ir.Statement:
    """Return a statement with other blocks in the place of its own."""
    if isinstance(node, ir.If):
        return replace(node, then_block=new[0], else_block=new[1])
    return replace(node, body=new[0]) if isinstance(node, ir.Loop | ir.Scope | ir.Subroutine) else node


def statements(block: ir.Block) -> Iterator[ir.Statement]:
    """Yield every statement in program order, each before those nested in it."""
    pending = [iter(block.statements)]
    while pending:
        for statement in pending[-1]:
            yield statement
            if type(statement) in _WITH_BLOCKS:
                pending += [iter(inner.statements) for inner in reversed(blocks(statement))]
                break
        else:
            pending.pop()


def all_blocks(block: ir.Block) -> Iterator[ir.Block]:
    """Yield a block and every block nested in it."""
    yield block
    for statement in statements(block):
        if type(statement) in _WITH_BLOCKS:
            yield from blocks(statement)


def has_raised(block: ir.Block) -> bool:
    """Say whether a block ends by raising an exception."""
    last = block.statements[-1] if block.statements and isinstance(block.end, ir.Exit) else None
    return isinstance(last, ir.Check) and isinstance(last.condition, ir.Constant) and not last.condition.value


def subroutines(body: ir.Block) -> dict[ir.Label, ir.Subroutine]:
    """Return the subroutines that a kernel's body defines."""
    return {each.label: each for each in body.statements if isinstance(each, ir.Subroutine)}


def used_values(block: ir.Block) -> KeysView[ir.Value]:
    """Return every value that a block or those nested in it read, in a fixed order."""
    nodes = (node for inner in all_blocks(block) for node in (*inner.statements, inner.end))
    return dict.fromkeys(value for node in nodes for value in operands(node)).keys()


def read_by_others(nodes: Iterable[ir.Statement], kind: type) -> set[ir.Value]:
    """Return the operands of those statements that are not of a kind."""
    return {value for each in nodes if not isinstance(each, kind) for value in operands(each)}


def asks_for(nodes: Iterable[ir.Statement], quantity: ir.Quantity) -> bool:
    return any(isinstance(each, ir.Query) and each.quantity == quantity for each in nodes)


def free_values(block: ir.Block) -> list[ir.Value]:
    """Return the values that a block uses and does not define, apart from constants."""
    defined = {value for each in statements(block) for value in results(each)}
    defined.update(value for each in statements(block) if isinstance(each, ir.Loop) for value in each.carried)
    return [
        value
        for value in used_values(block)
        if value not in defined and not isinstance(value, ir.Constant | ir.SimdConstant)
    ]


def sources(block: ir.Block) -> dict[ir.Value, list[ir.Value]]:
    """Map each value at which paths meet to the values that it may take.

    Those are the carried values and the results of control flow and, given a kernel's whole body, the
    parameters of subroutines and the results of calls.
    """
    callees = subroutines(block)
    found: dict[ir.Value, list[ir.Value]] = {
        value: [] for each in callees.values() for value in each.parameters
    }
    targets: dict[ir.Label, Values] = {}

    def flow(into: Values, values: Values) -> None:
        for target, value in zip(into, values, strict=True):
            found[target].append(value)

    for statement in statements(block):
        if isinstance(statement, ir.Call) and (callee := callees.get(statement.callee)):
            flow(callee.parameters, statement.arguments)
            found.update({value: [] for value in statement.results})
            if isinstance(callee.body.end, ir.Yield):
                flow(statement.results, callee.body.end.values)
        if not isinstance(statement, ir.If | ir.Loop | ir.Scope):
            continue
        yielded = statement.carried if isinstance(statement, ir.Loop) else statement.results
        found.update({value: [] for value in (*yielded, *statement.results)})
        if not isinstance(statement, ir.If):
            targets[statement.label] = statement.results
        if isinstance(statement, ir.Loop):
            flow(yielded, statement.initial)
        for inner in blocks(statement):
            if isinstance(inner.end, ir.Yield):
                flow(yielded, inner.end.values)
            elif isinstance(inner.end, ir.Break) and inner.end.label in targets:
                flow(targets[inner.end.label], inner.end.values)
    return found


def inputs(block: ir.Block) -> dict[ir.Value, list[ir.Value]]:
    """As `sources`, but also map the result of each operation to its operands."""
    operations = (each for each in statements(block) if isinstance(each, ir.Operation))
    return sources(block) | {each.result: list(each.operands) for each in operations}


def closure(start: Iterable[ir.Value], edges: Mapping[ir.Value, Sequence[ir.Value]]) -> set[ir.Value]:
    """Return the values in `start`, and all that `edges` lead to from them."""
    found, pending = set[ir.Value](), list(start)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += edges.get(value, ())
    return found


def inverted(edges: Mapping[ir.Value, Sequence[ir.Value]]) -> defaultdict[ir.Value, list[ir.Value]]:
    """Return the same edges, pointing the other way."""
    found = defaultdict[ir.Value, list[ir.Value]](list)
    for start, ends in edges.items():
        for end in ends:
            found[end].append(start)
    return found
