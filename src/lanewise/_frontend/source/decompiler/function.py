"""Puts a whole function together, proves it right, and gives it the lines that errors show."""

from __future__ import annotations

import ast
import dis
import inspect
import keyword
import warnings
from functools import lru_cache, partial
from types import CodeType
from typing import NamedTuple

from lanewise._depth import deep_recursion
from lanewise._frontend.source.decompiler.comprehensions import clauses
from lanewise._frontend.source.decompiler.conditions import FlowNode
from lanewise._frontend.source.decompiler.equivalence import equivalent
from lanewise._frontend.source.decompiler.graph import flow_graph, straighten_chains
from lanewise._frontend.source.decompiler.instructions import COMPREHENSIONS, Body, Inlined, Unreadable
from lanewise._frontend.source.decompiler.lines import RebuiltSource
from lanewise._frontend.source.decompiler.patterns import lower_matches
from lanewise._frontend.source.decompiler.stack import StackEvaluator
from lanewise._frontend.source.decompiler.steps import Step, reachable, steps_of
from lanewise._frontend.source.decompiler.structure import nested
from lanewise._frontend.source.decompiler.tails import merge_by_position, merge_within_expressions


class _Context(NamedTuple):
    """What a function passes on to those inside it."""

    trusts_positions: bool
    closure: frozenset[str]  # the variables that the outermost takes from around it
    around: frozenset[str] = frozenset()  # the variables of the functions around this one


@lru_cache(maxsize=256)
def rebuilt(code: CodeType, file: str) -> RebuiltSource:
    """Return a source that compiles back to `code`, or raise `Unreadable`. Equal codes may differ in file."""
    with deep_recursion():
        try:
            return _proved(code, file, trusts_positions=True)
        except Unreadable:  # the parts of a tree that a program made may share their positions
            return _proved(code, file, trusts_positions=False)


def _proved(code: CodeType, file: str, trusts_positions: bool) -> RebuiltSource:
    """Write the function out as text, and return it only if that compiles to equivalent code."""
    draft = _function(code, _Context(trusts_positions, frozenset(code.co_freevars)))
    outer = ast.parse(f"def _({', '.join(code.co_freevars)}): pass").body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body = [draft]
    if draft.name not in code.co_freevars:
        outer.body.insert(0, ast.Global([draft.name]))  # so that a call of itself stays a global's
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave these when it first compiled the function
            text = ast.unparse(outer) + "\n"
            module, compiled = ast.parse(text), compile(text, file, "exec", dont_inherit=True, optimize=0)
    except (SyntaxError, ValueError, AttributeError, TypeError):
        raise Unreadable from None
    if not equivalent(code, _only_code(_only_code(compiled))):
        raise Unreadable
    assert isinstance(module.body[0], ast.FunctionDef)
    node = module.body[0].body[-1]
    assert isinstance(node, ast.FunctionDef)
    return RebuiltSource.of(
        node, draft, code.co_name, file, tuple(f"{line}\n" for line in text.split("\n")[:-1])
    )


def _only_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _graph(first: Step, context: _Context) -> tuple[FlowNode, list[FlowNode]]:
    lower_matches(first)
    straighten_chains(first)
    if context.trusts_positions:
        merge_by_position(first)
    merge_within_expressions(first)
    return flow_graph(first, StackEvaluator(partial(_inner, context=context)))


def _function(code: CodeType, context: _Context) -> ast.FunctionDef:
    first = steps_of(code)
    around = context.around.union(code.co_varnames, code.co_cellvars)
    entry, nodes = _graph(first, context._replace(around=around))
    body = nested(entry, nodes)
    spec, steps = _parameters(code), reachable(first)
    written = {step.argument for step in steps if step.name in ("STORE", "DELETE")}
    # In a kernel `v.x = 1` needs `nonlocal v`, which leaves no trace in bytecode.
    changed = {name for node in nodes if node.kind == "statement" for name in _changed(node.tree)}
    written |= {(name, "free") for name in changed.intersection(code.co_freevars) - context.closure}
    if code.co_name != "<lambda>":  # a global that is only read is declared too, if a variable would hide it
        read = {step.argument for step in steps if step.name == "LOAD"}
        written |= read & {(name, "global") for name in context.around}
    declarations: list[ast.stmt] = []
    for scope, declaration in (("global", ast.Global), ("free", ast.Nonlocal)):
        if names := sorted(name for name, held in written if held == scope):
            declarations.append(declaration(names))
    # Python drops dead code, but a variable that only such code assigns is still local.
    given = {part.arg for part in ast.walk(spec) if isinstance(part, ast.arg)}
    given |= {part.argval for part in dis.get_instructions(code) if part.opname == "LOAD_FAST_AND_CLEAR"}
    for name in dict.fromkeys((*code.co_varnames, *code.co_cellvars)):
        if name not in given and (name, "local") not in written:
            declarations.append(ast.AnnAssign(ast.Name(name), ast.Name("object"), simple=1))
    is_name = code.co_name.isidentifier() and not keyword.iskeyword(code.co_name)
    name = code.co_name if is_name else "function"
    return ast.FunctionDef(name, spec, [*declarations, *body] or [ast.Pass()], [], lineno=code.co_firstlineno)  # type: ignore[call-overload,no-any-return,unused-ignore]


def _changed(node: ast.AST | None) -> list[str]:
    """Return the variables that a statement or a target assigns, in whole or in part."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(whole) | ast.Subscript(whole) | ast.AugAssign(whole):
            return _changed(whole)
        case ast.Assign(targets) | ast.Tuple(targets):
            return [name for target in targets for name in _changed(target)]
    return []


def _inner(code: Body, context: _Context) -> ast.FunctionDef | ast.expr:
    if isinstance(code, Inlined) or code.co_name in COMPREHENSIONS:
        is_list = isinstance(code, Inlined) or code.co_name == "<listcomp>"
        first, _ = _graph(steps_of(code), context)
        return (ast.ListComp if is_list else ast.GeneratorExp)(*clauses(first))
    function = _function(code, context)
    return ast.Lambda(function.args, _returned(function.body)) if code.co_name == "<lambda>" else function


def _returned(body: list[ast.stmt]) -> ast.expr:
    """Return the expression of a lambda, whose arms may each have been given a `return`."""
    match body:
        case [] | [ast.Pass()]:
            return ast.Constant(None)
        case [ast.Return(value), *_]:
            return value or ast.Constant(None)
        case [ast.If(test, first, second), *rest]:
            return ast.IfExp(test, _returned(first + rest), _returned(second + rest))
    raise Unreadable


def _parameters(code: CodeType) -> ast.arguments:
    names = map(ast.arg, code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    named = [next(names) for _ in range(code.co_kwonlyargcount)]
    return ast.arguments(
        posonlyargs=positional[: code.co_posonlyargcount],
        args=positional[code.co_posonlyargcount :],
        vararg=next(names) if code.co_flags & inspect.CO_VARARGS else None,
        kwonlyargs=named,
        kw_defaults=[None] * len(named),
        kwarg=next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None,
        defaults=[],
    )
