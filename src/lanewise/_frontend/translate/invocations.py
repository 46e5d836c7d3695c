"""The syntax of a call: its callee and arguments, and where the struct is that a method is called on."""

from __future__ import annotations

import ast

from lanewise._frontend.translate.comprehensions import consumed
from lanewise._frontend.translate.expressions import READERS, attribute, evaluate, spread
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.objects.attributes import Super
from lanewise._frontend.translate.objects.site import CallSite, is_property
from lanewise._frontend.translate.places import call_on, place_of, warn_if_unread
from lanewise._language.bundles import Struct
from lanewise._language.items import Item, Static
from lanewise._language.objects import python_value
from lanewise._language.optionals import is_none
from lanewise._language.registry import Method
from lanewise._types.classes import find, is_method
from lanewise._types.structs import StructValue


def _call(frame: Frame, node: ast.Call) -> Item:
    function, operands, owner = node.func, node.args, None
    if isinstance(function, ast.Attribute):
        receiver = function.value
        owner = place_of(frame, receiver, warns=False)
        callee = attribute(frame, function, owner.item)
        if isinstance(owner.item, Super) and frame.source.receiver and not frame.enclosing:
            receiver = ast.copy_location(ast.Name(frame.source.receiver, ast.Load()), receiver)
            owner = place_of(frame, receiver, warns=False)
        elif operands and not isinstance(operands[0], ast.Starred) and _is_unbound(owner.item, callee):
            receiver, *operands = operands  # as in `Body.drift(self, dt)`
            owner = place_of(frame, receiver, warns=False)
            callee = Method(python_value(callee), owner.item)
    else:
        callee = evaluate(frame, function)
    if result := consumed(frame, node, callee):
        return result
    arguments, keywords = spread(frame, operands), {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise frame.error(keyword.value, "kernels cannot use `**` in a call", hint="name each argument")
        keywords[keyword.arg] = evaluate(frame, keyword.value)
    if not (
        owner
        and isinstance(callee, Method)
        and isinstance(callee.owner, Struct)
        and _is_on(callee, owner.item, function)
    ):
        return CallSite(frame, node).call(callee, *arguments, **keywords)
    assignments = len(frame.assigned)
    result = call_on(frame, node, owner, callee.key, arguments, keywords)
    if len(frame.assigned) > assignments and _may_be_lost(frame, frame.assigned[-1], result):
        warn_if_unread(frame, frame.assigned[-1])
    return result


def _is_unbound(owner: Item, callee: Item) -> bool:
    cls = python_value(owner) if isinstance(owner, Static) else None
    return isinstance(cls, type) and issubclass(cls, StructValue) and is_method(cls, python_value(callee))


def _is_on(method: Method, owner: Item, function: ast.expr) -> bool:
    """Tell a method of this struct from one that a property hands out, and that belongs to another."""
    if not (isinstance(owner, Struct) and isinstance(function, ast.Attribute)):
        return False
    return not is_property(find(owner.struct_type.cls, function.attr)[0])


def _may_be_lost(frame: Frame, name: str, result: Item) -> bool:
    """Say whether a method's change to a variable is suspect if nothing reads the variable later.

    It is, if the change is all that the method does, or if the caller of this function may expect to see it.
    """
    spec = frame.source.node.args
    is_parameter = any(name == part.arg for part in ast.walk(spec) if isinstance(part, ast.arg))
    nodes = list(ast.walk(frame.statement)) if frame.statement else []
    owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    is_used_whole = any(
        isinstance(node, ast.Name) and node.id == name and node not in owners for node in nodes
    )
    return not is_used_whole and (is_none(result) or (is_parameter and frame.returns is not None))


READERS[ast.Call] = _call
