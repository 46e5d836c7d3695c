"""From statements to blocks."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from lanewise._builtins.printing import words
from lanewise._frontend.source.liveness import if_chain
from lanewise._frontend.translate import invocations  # noqa: F401 (reads calls and comprehensions)
from lanewise._frontend.translate.assignment import assign, augment
from lanewise._frontend.translate.chains import chain_of_arms
from lanewise._frontend.translate.expressions import (
    bind,
    closure,
    condition,
    evaluate,
    evaluate_collection,
    is_decided,
    spread,
)
from lanewise._frontend.translate.flow import fork, jump
from lanewise._frontend.translate.frame import Frame, PathEnds
from lanewise._frontend.translate.loops import for_loop, while_loop
from lanewise._frontend.translate.names import target_name
from lanewise._frontend.translate.objects.conversions import shown
from lanewise._frontend.translate.objects.site import CallSite
from lanewise._ir.builder import FALSE, TRUE
from lanewise._language.items import NONE, Item, Static


def suite(frame: Frame, body: Sequence[ast.stmt]) -> None:
    """Translate statements. `PathEnds` is raised if no thread gets past them."""
    outer, observer = frame.statement, None if frame.is_builtin else frame.translation.observer
    if observer:
        observer.entering(frame, body)
    for node in body:
        frame.translation.spend()
        reader = _READERS.get(type(node))
        if reader is None:
            raise frame.unsupported(node)
        frame.statement = node
        try:
            if observer:
                observer.reading(frame, node)
            reader(frame, node)
            if observer:
                observer.passed(frame, node)
        finally:
            frame.statement = outer


def _assign(frame: Frame, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    unpacks = all(isinstance(target, ast.Tuple | ast.List) for target in targets)
    value = (evaluate_collection if unpacks else evaluate)(frame, node.value)
    for target in targets:
        assign(frame, target, value)


def _if(frame: Frame, node: ast.If) -> None:
    if len(chain := if_chain(node)) > 1:
        chain_of_arms(frame, chain, suite)
        return
    truth = condition(frame, node.test)
    if is_decided(frame, node.test, truth):
        suite(frame, node.body if truth == TRUE else node.orelse)
        return
    frame.at(node.test)
    arms = partial(suite, frame, node.body), partial(suite, frame, node.orelse)
    fork(frame, truth, *arms, frame.source.liveness.after[node])


def _return(frame: Frame, node: ast.Return) -> NoReturn:
    value = evaluate(frame, node.value) if node.value else NONE
    if frame.returns is not None:
        frame.at(node)
        jump(frame, frame.returns, value)
    if value.type != NONE.type:
        raise frame.error(
            node,
            f"a kernel cannot return a value, but this returns `{value.type}`",
            hint="store it in an array; a function for other kernels to call takes `cuda.jit(device=True)`",
        )
    if observer := frame.translation.observer:
        observer.ending(frame)
    raise PathEnds


def _raise(frame: Frame, node: ast.Raise) -> NoReturn:
    if node.exc is None:
        raise frame.error(node, "a bare `raise` has nothing to raise again in a kernel")
    call = node.exc if isinstance(node.exc, ast.Call) else None
    raised = evaluate(frame, call.func if call else node.exc)
    error = raised.value if isinstance(raised, Static) else None
    arguments: Sequence[Item] = spread(frame, call.args) if call else ()
    if isinstance(error, BaseException) and call is None:
        error, arguments = type(error), [Static(str(error))]
    if not (isinstance(error, type) and issubclass(error, BaseException)):
        raise frame.error(node.exc, f"`{raised.type}` is not an exception")
    if call and call.keywords:
        raise frame.error(call, "an exception in a kernel takes no keywords")
    _fail(frame, node, error, arguments)


def _fail(frame: Frame, node: ast.stmt, error: type[BaseException], arguments: Sequence[Item]) -> NoReturn:
    arguments = [shown(CallSite(frame, node), item, "__str__", "__repr__") for item in arguments]
    build = frame.at(node)
    build.check(FALSE, error, *words(build, arguments, ", "))
    raise PathEnds


def _assert(frame: Frame, node: ast.Assert) -> None:
    if not __debug__:
        return
    truth = condition(frame, node.test)
    if node.msg is None or isinstance(node.msg, ast.Constant):
        frame.at(node).check(truth, AssertionError, str(node.msg.value) if node.msg else "")
    elif truth != TRUE:
        message = node.msg
        frame.at(node)
        fork(
            frame, truth, lambda: None, lambda: _fail(frame, node, AssertionError, [evaluate(frame, message)])
        )


def _define(frame: Frame, node: ast.FunctionDef) -> None:
    if node.decorator_list:
        raise frame.error(node.decorator_list[0], "a function inside a kernel takes no decorators")
    bind(frame, node, node.name, closure(frame, node))


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Name):
            raise frame.error(target, "kernels can `del` only variables")
        frame.assign(target_name(frame, target, target.id), None)


_READERS: dict[type[ast.AST], Callable[[Frame, Any], object]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: augment,
    ast.Expr: lambda frame, node: evaluate(frame, node.value),
    ast.If: _if,
    ast.For: partial(for_loop, suite=suite),
    ast.While: partial(while_loop, suite=suite),
    ast.Break: lambda frame, node: jump(frame, frame.loops[-1][0]),
    ast.Continue: lambda frame, node: jump(frame, frame.loops[-1][1]),
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.FunctionDef: _define,
    ast.Delete: _delete,
    ast.Pass: lambda frame, node: None,
    ast.Global: lambda frame, node: None,
    ast.Nonlocal: lambda frame, node: None,
}
