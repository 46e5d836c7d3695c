"""Finds the syntax tree of a function, and proves that it is the tree of the code that is loaded."""

from __future__ import annotations

import ast
import dis
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType

from lanewise._forks import IMPORTING
from lanewise._frontend.source.literals import exact
from lanewise._frontend.source.mangling import has_private_names, mangle
from lanewise._frontend.source.syntax import Definition, Source
from lanewise._frontend.source.text import Lines, file_lines
from lanewise._span import Span
from lanewise.errors import TypingError

# These vary with what surrounds a function: whether a name was imported, and how far a jump goes.
_PADDING = {"NOP", "RESUME", "PUSH_NULL", "EXTENDED_ARG", "NOT_TAKEN"}
_PROLOGUE = {"RESUME", "COPY_FREE_VARS", "MAKE_CELL", "RETURN_VALUE"}


def source_of(function: FunctionType, known: Lines = ()) -> Source:
    """Return the source of a function. `known` is a text that its file had earlier."""
    code = function.__code__
    modules = tuple(name for name in code.co_names if isinstance(function.__globals__.get(name), ModuleType))
    if known and (source := _find(code, code.co_filename, known, modules)):
        return source
    lines = file_lines(function)
    return _find(code, code.co_filename, lines, modules) or _from_bytecode(code, is_edited=bool(lines))


def _from_bytecode(code: CodeType, is_edited: bool) -> Source:
    with IMPORTING:
        from lanewise._frontend.source.decompiler.function import rebuilt
        from lanewise._frontend.source.decompiler.instructions import Unreadable

    try:
        return rebuilt(code, code.co_filename)
    except Unreadable as problem:
        line, syntax = problem.line or code.co_firstlineno, problem.syntax
    span = Span(code.co_filename, line, 0, 0, "", f"function `{code.co_name}`")
    if syntax:
        raise TypingError(f"kernels cannot use {syntax}", span=span)
    if is_edited:
        missing = f"the text of `{code.co_name}` in its file is not the code that is loaded"
        hint = "if the file was edited, reload its module or restart Python"
    else:
        missing, hint = f"`{code.co_name}` has no source", "define it in a file or a notebook cell"
    raise TypingError(f"{missing}, and it cannot be rebuilt from its bytecode", span=span, hint=hint)


@lru_cache(maxsize=1024)
def _find(code: CodeType, file: str, lines: Lines, modules: tuple[str, ...]) -> Source | None:
    """Return the function in `lines` that compiles to `code`. `modules` are the globals that are modules."""
    texts = ["".join(lines)]
    if code.co_name != "<lambda>":
        texts.insert(0, _excerpt(code, lines, modules))  # much quicker than a long file
    for text in texts:
        parsed = _parse(text, file)
        if parsed is None:
            continue
        tree, module = parsed
        if text is not texts[-1] and "__" in text and has_private_names(tree):
            continue  # the excerpt lacks the class that they belong to
        for twin in _codes(module):
            if (twin.co_name, twin.co_firstlineno) != (code.co_name, code.co_firstlineno):
                continue
            node = _definition(tree, twin)
            if node is not None and _same(code, twin, _assert_lines(code, node)):
                return Source(node, file, lines)
    return None


def _excerpt(code: CodeType, lines: Lines, modules: tuple[str, ...]) -> str:
    """Return a module that holds only this function, at its own lines and columns."""
    first = code.co_firstlineno
    last = max(end or first for _, end, _, _ in code.co_positions())
    body = "".join(lines[first - 1 : last])
    header = f"def _({', '.join(code.co_freevars)}):\n" if body[:1].isspace() else "\n" * (first > 1)
    return "\n" * (first - 2) + header + body + "".join(f"\nimport {name}" for name in modules)


@lru_cache(maxsize=8)
def _parse(text: str, file: str) -> tuple[ast.Module, CodeType] | None:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # notebook cells may
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python gave these when it first read the file
        try:
            tree, module = ast.parse(text, file), compile(text, file, "exec", flags, dont_inherit=True)
        except (SyntaxError, ValueError):
            return None
    if "class" in text:  # spares most texts a walk over their whole tree
        mangle(tree)
    return tree, module


def _codes(module: CodeType) -> Iterator[CodeType]:
    pending = [module]
    while pending:
        yield (code := pending.pop())
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _definition(tree: ast.Module, code: CodeType) -> Definition | None:
    """Return the node that `code` was compiled from."""
    line, lambdas = code.co_firstlineno, []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.endswith(code.co_name):
            # Only the end of a private name is in the code's name.
            if min(part.lineno for part in (node, *node.decorator_list)) == line:
                return node
        elif isinstance(node, ast.Lambda) and node.lineno == line and code.co_name == "<lambda>":
            lambdas.append(node)
    if len(lambdas) > 1:
        places = [
            (step.positions.lineno, step.positions.col_offset)
            for step in dis.get_instructions(code)
            if step.opname not in _PROLOGUE and step.positions and step.positions.end_col_offset
        ]
        lambdas = [node for node in lambdas if places and all(_holds(node.body, place) for place in places)]
    return lambdas[-1] if lambdas else None  # of nested ones, the walk meets the innermost last


def _holds(node: ast.expr, place: tuple[int | None, int | None]) -> bool:
    return (node.lineno, node.col_offset) <= place < (node.end_lineno, node.end_col_offset)


def _assert_lines(code: CodeType, node: Definition) -> frozenset[int]:
    """Return the lines that pytest has rewritten."""
    if not any(
        name.startswith("@py") for inner in _codes(code) for name in inner.co_varnames + inner.co_names
    ):
        return frozenset()
    asserts = [part for part in ast.walk(node) if isinstance(part, ast.Assert)]
    return frozenset(line for part in asserts for line in range(part.lineno, (part.end_lineno or 0) + 1))


def _same(code: CodeType, twin: CodeType, rewritten: frozenset[int]) -> bool:
    """Return whether two code objects do the same, apart from the lines that pytest has `rewritten`."""
    if _parameters(code) != _parameters(twin):
        return False
    if _bytes(code) == _bytes(twin):
        return True
    ours, theirs = _steps(code, rewritten), _steps(twin, rewritten)
    return set(ours) == set(theirs) if rewritten else ours == theirs


def _parameters(code: CodeType) -> tuple[object, ...]:
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names, code.co_argcount, code.co_posonlyargcount, code.co_freevars


def _bytes(code: CodeType) -> tuple[object, ...]:
    """Return what is equal for two code objects that were compiled alike."""
    constants = [_bytes(part) if isinstance(part, CodeType) else exact(part) for part in code.co_consts]
    return code.co_code, constants, code.co_names, code.co_varnames, code.co_cellvars, code.co_linetable


def _steps(code: CodeType, rewritten: frozenset[int]) -> list[tuple[object, ...]]:
    """Return what the code does and where, leaving out the lines in `rewritten`."""
    steps: list[tuple[object, ...]] = []
    for step in dis.get_instructions(code):
        name, jumps = step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), step.opcode in dis.hasjrel
        line = step.positions.lineno if step.positions else None
        if name in _PADDING or line in rewritten:
            continue
        if rewritten and (jumps or line is None or name.startswith("RETURN") or step.argval is None):
            continue  # the rewriting moves these about
        if isinstance(step.argval, CodeType):
            steps += _steps(step.argval, rewritten)
        else:
            steps.append((name, None if jumps else exact(step.argval), step.positions))
    return steps
