"""What can be told from a function's syntax tree alone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from lanewise._frontend.source.liveness import Liveness
from lanewise._frontend.source.rewriting import rewrite
from lanewise._frontend.source.text import Lines
from lanewise._lazy import cached_property
from lanewise._span import Span

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Located: TypeAlias = ast.expr | ast.stmt
Names: TypeAlias = frozenset[str]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Source:
    """One function's tree, and the lines of its file."""

    is_rebuilt = False  # from bytecode

    def __init__(self, node: Definition, file: str, lines: Lines) -> None:
        self.node, self.file, self.lines = node, file, lines
        self.name = "<lambda>" if isinstance(node, ast.Lambda) else node.name
        self.body: list[ast.stmt]
        if isinstance(node.body, list):
            self.body = node.body
        else:
            self.body = [ast.copy_location(ast.Return(node.body), node.body)]
        self._nodes = list(_own_nodes(self.body))
        if rewrite(self.body, self._nodes):
            self._nodes = list(_own_nodes(self.body))
        self.receiver: str | None = None  # the `self` of a struct's method, whose changes its caller sees
        self._inner: dict[Definition, Source] = {}
        self._changes: dict[ast.stmt, tuple[Names, Names]] = {}

    def inner(self, node: Definition) -> Source:
        """Return the source of a function that is defined inside this one."""
        if node not in self._inner:
            self._inner[node] = self._within(node)
        return self._inner[node]

    def _within(self, node: Definition) -> Source:
        return Source(node, self.file, self.lines)

    @cached_property
    def as_method(self) -> Source:
        method, spec = self._within(self.node), self.node.args
        method.receiver = next((parameter.arg for parameter in (*spec.posonlyargs, *spec.args)), None)
        return method

    @cached_property
    def locals(self) -> Names:
        spec = self.node.args
        parameters = (*spec.posonlyargs, *spec.args, spec.vararg, *spec.kwonlyargs, spec.kwarg)
        names = {parameter.arg for parameter in parameters if parameter} | _assigned(self._nodes)
        outer = (node.names for node in self._nodes if isinstance(node, ast.Global | ast.Nonlocal))
        return frozenset(names.difference(*outer))

    @cached_property
    def declared_global(self) -> Names:
        return frozenset(name for node in self._nodes if isinstance(node, ast.Global) for name in node.names)

    @cached_property
    def declared_nonlocal(self) -> Names:
        return frozenset(
            name for node in self._nodes if isinstance(node, ast.Nonlocal) for name in node.names
        )

    @cached_property
    def cells(self) -> list[str]:
        """The variables of this function that one inside it may assign."""
        inner = (part for node in self._nodes if isinstance(node, _DEFINITIONS) for part in ast.walk(node))
        declarations = (part.names for part in inner if isinstance(part, ast.Nonlocal))
        return sorted(self.locals & set().union(*declarations))

    @cached_property
    def outer_names(self) -> list[str]:
        """The names that this function or one inside it may read from the functions around it."""
        names = {node.id for node in ast.walk(self.node) if isinstance(node, ast.Name)}
        return sorted(names - self.locals)

    @cached_property
    def assigns_in_expressions(self) -> bool:
        return any(isinstance(node, ast.NamedExpr) for node in self._nodes)

    @cached_property
    def suspension(self) -> Located | None:
        """What makes this function a generator or a coroutine, if it is one."""
        if isinstance(self.node, ast.AsyncFunctionDef):
            return self.node
        return next((node for node in self._nodes if isinstance(node, ast.Yield | ast.YieldFrom)), None)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.body, self._captured, updates_read=True)

    @cached_property
    def usefulness(self) -> Liveness:
        """As `liveness`, but `v.x = 1` does not count as reading `v`."""
        return Liveness(self.body, self._captured, updates_read=False)

    @cached_property
    def _captured(self) -> Names:
        inner = (part for node in self._nodes if isinstance(node, _DEFINITIONS) for part in ast.walk(node))
        names = {part.id for part in inner if isinstance(part, ast.Name)}
        names.update(self.cells)
        return frozenset(names | {self.receiver} if self.receiver else names)

    def changes(self, loop: ast.For | ast.While) -> tuple[Names, Names]:
        """Return the variables that a loop assigns, and those that it assigns a part of."""
        if loop not in self._changes:
            nodes = list(_own_nodes([loop.target if isinstance(loop, ast.For) else loop.test, *loop.body]))
            updated = set()
            for node in nodes:
                if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
                    root: ast.expr = node
                    while isinstance(root, ast.Attribute | ast.Subscript):
                        root = root.value
                    updated |= {root.id} if isinstance(root, ast.Name) else set()
            self._changes[loop] = frozenset(_assigned(nodes)), frozenset(updated)
        return self._changes[loop]

    def span(self, node: Located, owner: str, caller: Span | None) -> Span:
        text = self.lines[node.lineno - 1].rstrip("\r\n")
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():  # the tree counts bytes
            start = len(text.encode()[:start].decode(errors="ignore"))
            end = len(text.encode()[:end].decode(errors="ignore"))
        return Span(self.file, node.lineno, start, len(text) if end is None else end, text, owner, caller)

    def quote(self, node: ast.expr) -> str:
        """Return the text of an expression, as far as its first line goes."""
        span = self.span(node, "", None)
        return span.text[span.column : span.end_column]


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes under `roots`, but not those inside inner functions."""
    pending = list(roots)
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, (*_DEFINITIONS, ast.Name, ast.Constant)):
            pending += ast.iter_child_nodes(node)


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return names
