"""What a name stands for: a variable, a closure variable, a global or a builtin."""

from __future__ import annotations

import ast
from functools import partial
from types import FunctionType

from lanewise._builtins.arrays.memory import read
from lanewise._forks import IMPORTING
from lanewise._frontend.source.rewriting import as_written
from lanewise._frontend.source.syntax import Located
from lanewise._frontend.translate.flow import TypeConflict
from lanewise._frontend.translate.frame import Frame
from lanewise._ir.builder import Builder
from lanewise._language.builder import reading
from lanewise._language.bundles import Element
from lanewise._language.constants import item_of
from lanewise._language.items import Item
from lanewise.errors import TypingError


def look_up(frame: Frame, node: ast.Name) -> Item:
    if holder := frame.holder_of(node.id):
        return _variable(frame, holder, node)
    is_free = node.id in frame.function.__code__.co_freevars and not _is_declared_global(frame, node.id)
    return item_of(frame.at(node), (_free if is_free else _global)(frame, node), node.id)


def target_name(frame: Frame, node: Located, name: str) -> str:
    """Return the entry of `frame.variables` that an assignment to a name sets."""
    if found := frame.assignable(name):
        return found
    if name not in frame.source.declared_nonlocal:
        raise frame.error(node, f"kernels cannot assign to the global `{name}`", hint="store it in an array")
    if holder := frame.holder_of(name):
        raise _out_of_reach(frame, holder, node, name)
    raise frame.error(
        node,
        f"kernels cannot assign to `{name}`, which belongs to a function that runs on the host",
        hint="store it in an array",
    )


def _is_declared_global(frame: Frame | None, name: str) -> bool:
    return frame is not None and (
        name in frame.source.declared_global or _is_declared_global(frame.enclosing, name)
    )


def _out_of_reach(frame: Frame, holder: Frame, node: Located, name: str) -> TypingError:
    state = "this one cannot reach" if holder in frame.translation.frames else "has returned"
    return frame.error(
        node,
        f"`{name}` belongs to a call of `{holder.source.name}` that {state}",
        hint="pass it as an argument, or make the inner function outside the kernel",
    )


def _variable(frame: Frame, holder: Frame, node: ast.Name) -> Item:
    if holder is frame:
        item = frame.variables.get(node.id)
    elif (holder, node.id) in frame.borrowed:
        item = frame.variables.get(frame.borrowed[holder, node.id])
    elif holder in frame.translation.frames and node.id not in holder.source.cells:
        item = holder.variables.get(node.id)
    else:
        raise _out_of_reach(frame, holder, node, node.id)
    if item is None:
        raise frame.error(node, f"`{as_written(node.id)}` is read before anything is assigned to it")
    if isinstance(item, TypeConflict):
        message = f"`{node.id}` has no single type here: {item.problem.message}"
        raise frame.error(node, message, hint=item.problem.hint)
    return dereferenced(frame.at(node), item) if isinstance(item, Element) else item


def dereferenced(build: Builder, item: Item) -> Item:
    """Return the value of a variable, which is read from memory if it is the `self` of an element."""
    return read(build, item.view) if isinstance(item, Element) else item


def _free(frame: Frame, node: ast.Name) -> object:
    try:
        return reading(frame.build, partial(_cell_contents, node.id), frame.function)
    except ValueError:
        raise frame.error(node, f"the closure variable `{node.id}` has no value yet") from None


def _cell_contents(name: str, function: FunctionType) -> object:
    assert function.__closure__
    return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents


def _global(frame: Frame, node: ast.Name) -> object:
    function, name = frame.function, node.id
    for namespace in (function.__globals__, function.__builtins__):  # type: ignore[attr-defined,unused-ignore]
        if name in namespace:
            return namespace[name]
    with IMPORTING:
        import difflib  # slow to import, and needed only here

    close = difflib.get_close_matches(name, [*frame.source.locals, *map(str, function.__globals__)], n=1)
    raise frame.error(node, f"`{name}` is not defined", hint=f"did you mean `{close[0]}`?" if close else "")
