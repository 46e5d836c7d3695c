"""Turns `match` into `if`, and gives the variables of comprehensions names that no others have."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, TypeVar

from lanewise._builtins.containers.tuples import is_sequence_of

_Node = TypeVar("_Node", bound=ast.AST)
_MARK = "@"  # in the names that are made here, which no Python name can hold
IS_SEQUENCE_OF = "__is_sequence_of__"  # what the decompiler calls in place of a pattern such as `(x, y)`
_IS_SEQUENCE_OF: Any = is_sequence_of  # the front end takes any object for a constant


def rewrite(body: list[ast.stmt], nodes: Sequence[ast.AST]) -> bool:
    """Change a function's body in place, given all its nodes. Return whether there was anything to do."""
    comprehensions = [node for node in nodes if isinstance(node, ast.ListComp | ast.GeneratorExp)]
    for node in comprehensions:
        _rename(node)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    tests = [call for call in calls if isinstance(call.func, ast.Name) and call.func.id == IS_SEQUENCE_OF]
    for call in tests:
        call.func = _placed(ast.Constant(_IS_SEQUENCE_OF), call.func)
    if not any(isinstance(node, ast.Match) for node in nodes):
        return bool(comprehensions or tests)
    suites = [getattr(node, name, None) for node in nodes for name in ("body", "orelse")]
    for suite in (body, *suites):
        if isinstance(suite, list):
            suite[:] = [
                new for old in suite for new in (_as_if(old) if isinstance(old, ast.Match) else [old])
            ]
    return True


def marked(name: str, number: int) -> str:
    """Return a name for a variable that must differ from all those of the function that it is in."""
    return f"{name}{_MARK}{number}"


def as_written(name: str) -> str:
    return name.partition(_MARK)[0]


def _rename(comprehension: ast.ListComp | ast.GeneratorExp) -> None:
    suffix, first = f"{_MARK}{comprehension.lineno}:{comprehension.col_offset}", comprehension.generators[0]
    targets = (node for clause in comprehension.generators for node in ast.walk(clause.target))
    names = {node.id for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    pending: list[tuple[ast.AST, set[str]]] = [
        (comprehension, {name for name in names if suffix not in name})
    ]
    while pending:
        node, own = pending.pop()
        if isinstance(node, ast.Name) and node.id in own:
            node.id += suffix
        elif isinstance(node, ast.Lambda):
            parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
            pending += (node.args, own), (node.body, own - parameters)
        else:  # the first iterable belongs to the scope around
            pending += [(child, own) for child in ast.iter_child_nodes(node) if child is not first.iter]


def _as_if(match: ast.Match) -> list[ast.stmt]:
    """Return an assignment and a chain of `if`s, or the statement itself if it has no such form."""
    if any(
        isinstance(node, ast.MatchClass | ast.MatchMapping | ast.MatchStar)
        for case in match.cases
        for node in ast.walk(case.pattern)
    ):
        return [match]
    name, chain = f"match{_MARK}{match.lineno}", list[ast.stmt]()
    for case in reversed(match.cases):
        test = _test(case.pattern, ast.Name(name, ast.Load()))
        test = _placed(ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test, case.pattern)
        chain = [ast.copy_location(ast.If(test, case.body, chain), case.pattern)]
    return [_placed(ast.Assign([ast.Name(name, ast.Store())], match.subject), match.subject), *chain]


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    """Return the test of a pattern, which binds its names only once all of it has matched."""
    bindings: list[ast.expr] = []
    test = _structure(pattern, subject, bindings)
    if not bindings:
        return test
    return ast.BoolOp(ast.And(), [test, _item(ast.Tuple([*bindings, ast.Constant(True)], ast.Load()), -1)])


def _structure(pattern: ast.pattern, subject: ast.expr, bindings: list[ast.expr]) -> ast.expr:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(subject, [ast.Eq()], [value])
        case ast.MatchSingleton(value):
            return ast.Compare(subject, [ast.Is()], [ast.Constant(value)])
        case ast.MatchOr(patterns):
            return ast.BoolOp(ast.Or(), [_test(each, subject) for each in patterns])
        case ast.MatchSequence(patterns):
            fits = ast.Call(ast.Constant(_IS_SEQUENCE_OF), [subject, ast.Constant(len(patterns))], [])
            parts = (_structure(each, _item(subject, at), bindings) for at, each in enumerate(patterns))
            return ast.BoolOp(ast.And(), [fits, *parts])
    assert isinstance(pattern, ast.MatchAs)
    if pattern.name:
        bindings.append(ast.NamedExpr(ast.Name(pattern.name, ast.Store()), subject))
    return _structure(pattern.pattern, subject, bindings) if pattern.pattern else ast.Constant(True)


def _item(whole: ast.expr, place: int) -> ast.expr:
    return ast.Subscript(whole, ast.Constant(place), ast.Load())


def _placed(new: _Node, old: ast.AST) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(new, old))
