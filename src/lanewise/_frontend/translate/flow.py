"""Paths that part and meet again: the `If`s and `Scope`s of the IR, and the variables that cross them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn, Self

from lanewise._frontend.translate.frame import (
    Edge,
    Frame,
    JumpTarget,
    PathEnds,
    Snapshot,
    TooLarge,
    Translation,
)
from lanewise._ir import nodes as ir
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._language.builder import KernelBuilder
from lanewise._language.items import NONE, Item
from lanewise._language.joins import common, conform
from lanewise._types.compounds import StaticType
from lanewise.errors import TypingError

NESTING_LIMIT = 100  # the passes recurse on blocks

Arm = Callable[[], Item | None]


@dataclass(eq=False, repr=False)
class TypeConflict(Item):
    """What a variable holds after paths gave it types that do not join. Only reading it is an error."""

    problem: TypingError

    @property
    def type(self) -> StaticType:
        return StaticType(TypeConflict)

    def leaves(self) -> Values:
        return ()

    def rebuilt(self, leaves: object) -> Self:
        return self


def require_depth(translation: Translation, levels: int) -> None:
    """Note that code goes this many levels deeper than the current block."""
    if translation.depth + levels > NESTING_LIMIT:
        raise TooLarge(f"branches, loops and calls are nested more than {NESTING_LIMIT} deep here")
    translation.deepest = max(translation.deepest, translation.depth + levels)


def attempt(frame: Frame, block: ir.Block, arm: Arm) -> Edge | None:
    """Translate one path into `block`, and return its edge if it reaches its end."""
    translation, build = frame.translation, frame.build
    require_depth(translation, 1)
    outer, build.block = build.block, block
    translation.depth += 1
    try:
        value = arm()
    except PathEnds:
        return None
    except TypingError as error:
        error.span = error.span or build.span
        if translation.put_off is None:
            raise
        translation.put_off.append(error)
        return None
    finally:
        build.block = outer
        translation.depth -= 1
    return Edge(block, frame.variables, value or NONE)


@contextmanager
def errors_put_off(translation: Translation) -> Iterator[list[TypingError]]:
    """Collect type errors in place of raising them. Each ends only the path that it is on.

    While a loop is read with types that are still too narrow, an error may be one that wider types will cure.
    """
    errors: list[TypingError] = []
    outer, translation.put_off = translation.put_off, errors
    try:
        yield errors
    finally:
        translation.put_off = outer


def jump(frame: Frame, target: JumpTarget, value: Item = NONE) -> NoReturn:
    """End the current path with a jump to the end of a loop, of a trip or of a function."""
    target.edges.append(Edge(frame.build.block, frame.variables, value, target.label))
    raise PathEnds


def fork(
    frame: Frame, condition: Value, if_true: Arm, if_false: Arm, live: Container[str] | None = None
) -> Item:
    """Emit an `If`, and return the join of what its arms give.

    `live` has the variables that are read afterwards. The branches within an expression leave it out.
    """
    span, before = frame.build.span, frame.snapshot()
    assigns = live is not None or frame.source.assigns_in_expressions
    blocks, edges = (ir.Block(), ir.Block()), []
    translation = frame.translation
    used = used_before = translation.used_iterators
    for block, arm in zip(blocks, (if_true, if_false), strict=True):
        frame.variables = before.variables.copy() if assigns else before.variables
        translation.used_iterators = used_before
        if edge := attempt(frame, block, arm):
            edges.append(edge)
        used |= translation.used_iterators
    frame.build.span, translation.used_iterators = span, used
    return meet(frame, edges, before, live, lambda results: ir.If(condition, *blocks, results, span))


def scope(
    frame: Frame,
    run: Callable[[JumpTarget], Item | None],
    live: Container[str],
    reshape: Callable[[ir.Scope], Sequence[ir.Statement]] = lambda whole: [whole],
) -> Item:
    """Translate code that may jump to its own end. It gets a `Scope` only if it does.

    `reshape` may give other statements for that, of which the last has its results.
    """
    span, before = frame.build.span, frame.snapshot()
    target, body = JumpTarget(), ir.Block()
    frame.variables = before.variables.copy()
    last = attempt(frame, body, lambda: run(target))
    edges = [*target.edges, last] if last else target.edges
    if len(edges) == 1 and edges[0].block is body:
        frame.build.block.statements += body.statements
        frame.variables = edges[0].variables
        return edges[0].value

    def statement(results: Values) -> ir.Statement:
        *earlier, last = reshape(ir.Scope(target.label, body, results, span))
        frame.build.block.statements += earlier
        return last

    frame.build.span = span
    return meet(frame, edges, before, live, statement)


def joined(items: Sequence[Item | None]) -> Item:
    """Return an item of the type that a variable has where paths meet. `None` is a path without it."""
    for item in items:
        if isinstance(item, TypeConflict):
            return item
    try:
        return common(items)
    except TypingError as problem:
        return TypeConflict(problem)


def meet(
    frame: Frame,
    edges: Sequence[Edge],
    before: Snapshot,
    live: Container[str] | None,
    statement: Callable[[Values], ir.Statement],
) -> Item:
    """Join the paths that parted at `before`, and return the join of their values.

    `statement` makes the `If`, `Loop` or `Scope` that holds the paths, given its results.
    """
    join = _Join(frame.build, edges)
    value: Item = NONE
    if any(edge.value is not NONE for edge in edges):
        values = [edge.value for edge in edges]
        value = join.gather(common(values), values, ())
    changed = dict.fromkeys(frame.assigned[before.assignments :])
    frame.variables = before.variables.copy() if changed else before.variables
    for name in changed:
        old = frame.variables.pop(name, None)
        if live is not None and not frame.is_live(name, live):
            continue
        items = [edge.variables.get(name) for edge in edges]
        if old is not None and all(item is old for item in items):
            frame.variables[name] = old
        elif any(item is not None for item in items):
            frame.variables[name] = join.gather(joined(items), items, old.leaves() if old else ())
    frame.build.emit(statement(join.close()))
    if not edges:
        raise PathEnds
    return value


class _Join:
    """Collects the values that differ between some edges. They become the results of the statement."""

    def __init__(self, build: KernelBuilder, edges: Sequence[Edge]) -> None:
        self.build, self.edges = build, edges
        self.results: dict[Values, Value] = {}  # by the value that each edge gives

    def gather(self, model: Item, items: Sequence[Item | None], outside: Values) -> Item:
        """Return the item that stands for `items` after the join. Values in `outside` are visible there."""
        if not model.leaves():
            return model
        rows = []
        for edge, item in zip(self.edges, items, strict=True):
            with self.build.into(edge.block):
                rows.append(conform(self.build, item, model).leaves())
        return model.rebuilt(self._result(column, outside) for column in zip(*rows, strict=True))

    def _result(self, column: Values, outside: Values) -> Value:
        first = column[0]
        visible = isinstance(first, Constant) or first in outside or self.build.is_root(first)
        if visible and all(value == first for value in column):
            return first
        if column not in self.results:
            self.results[column] = self.build.choice_like(first)
        return self.results[column]

    def close(self) -> Values:
        """End each edge's block with its values, and return the results that receive them."""
        for index, edge in enumerate(self.edges):
            values = tuple(column[index] for column in self.results)
            edge.block.end = ir.Break(edge.label, values) if edge.label else ir.Yield(values)
        return tuple(self.results.values())
