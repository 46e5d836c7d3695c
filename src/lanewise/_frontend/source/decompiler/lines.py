"""Places in a rebuilt function: the text is ours, and the line numbers are those of the original."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import replace

from lanewise._frontend.source.syntax import Definition, Located, Source
from lanewise._frontend.source.text import Lines
from lanewise._span import Span

_WIDEST_LINE = 2000


class RebuiltSource(Source):
    is_rebuilt = True

    def __init__(
        self, node: Definition, file: str, lines: Lines, numbers: dict[ast.AST, int], shifts: dict[int, int]
    ) -> None:
        super().__init__(node, file, lines)
        self._numbers, self._shifts = numbers, shifts

    @classmethod
    def of(cls, node: Definition, draft: Definition, name: str, file: str, lines: Lines) -> RebuiltSource:
        """`node` was parsed from `lines`, which were written from `draft`."""
        numbers = _original_lines(node, draft)
        shifts = _shifts(numbers, lines)
        if max(shifts.values()) > _WIDEST_LINE:  # a tree that a program made, all on one line
            numbers, shifts = {}, {}
        source = cls(node, file, lines, numbers, shifts)
        source.name = name
        return source

    def _within(self, node: Definition) -> Source:
        return RebuiltSource(node, self.file, self.lines, self._numbers, self._shifts)

    def span(self, node: Located, owner: str, caller: Span | None) -> Span:
        span = super().span(node, f"{owner} (rebuilt from bytecode)", caller)
        shift = self._shifts.get(node.lineno, 0)
        original = node.value if isinstance(self.node, ast.Lambda) and isinstance(node, ast.Return) else node
        return replace(
            span,
            line=self._numbers.get(original or node, span.line),
            column=span.column + shift,
            end_column=span.end_column + shift,
            text=" " * shift + span.text if shift >= 0 else span.text[-shift:],
        )


def _original_lines(node: ast.AST, draft: ast.AST) -> dict[ast.AST, int]:
    """Return the original line of each node, which only its twin in the `draft` has."""
    numbers: dict[ast.AST, int] = {}
    pending: list[tuple[ast.AST, ast.AST | None, int]] = [(node, draft, 1)]
    while pending:
        part, twin, line = pending.pop()
        numbers[part] = line = getattr(twin, "lineno", 0) or line
        twins = iter(_children(twin) if twin and type(twin) is type(part) else ())
        pending += ((child, next(twins, None), line) for child in _children(part))
    return numbers


def _children(node: ast.AST) -> list[ast.AST]:
    return [child for child in ast.iter_child_nodes(node) if child._fields or isinstance(child, ast.stmt)]


def _shifts(numbers: dict[ast.AST, int], lines: Lines) -> dict[int, int]:
    """Return how far to shift each rebuilt line to the right.

    Calls and allocations are told apart by line and column, so statements from one original line must not
    overlap.
    """
    originals = defaultdict(set)
    for node, number in numbers.items():
        if isinstance(node, ast.expr | ast.stmt):
            originals[node.lineno].add(number)
    shifts, ends = {}, dict[int, int]()
    for line in sorted(originals):
        text = lines[line - 1]
        indent = len(text) - len(text.lstrip())
        start = max(ends.get(number, 0) for number in originals[line])
        shifts[line] = max(start - indent, -4)  # the function is written inside another
        ends |= dict.fromkeys(originals[line], shifts[line] + len(text))
    return shifts
