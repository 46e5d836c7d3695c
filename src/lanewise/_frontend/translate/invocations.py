"""The syntax of a call: its callee and arguments, and where the struct is that a method is called on."""

from __future__ import annotations

import ast

from lanewise._frontend.translate.comprehensions import consumed
from lanewise._frontend.translate.expressions import READERS, attribute, evaluate, spread
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.objects.attributes import Super
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._frontend.translate.places import (
    Place,
    call_on,
    part_of,
    place_of,
    warn_if_unread,
    warn_of_lost_change,
)
from lanewise._language.bundles import Struct
from lanewise._language.items import Item, Static
from lanewise._language.objects import field_names, python_value
from lanewise._language.optionals import is_none
from lanewise._language.registry import Method
from lanewise._types.classes import find, is_method
from lanewise._types.structs import StructValue


def _call(frame: Frame, node: ast.Call) -> Item:
    callee, owner, operands = _callee(frame, node)
    if result := consumed(frame, node, callee):
        return result
    arguments, keywords = spread(frame, operands), {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise frame.error(keyword.value, "kernels cannot use `**` in a call", hint="name each argument")
        keywords[keyword.arg] = evaluate(frame, keyword.value)
    if not (owner and isinstance(callee, Method) and isinstance(callee.owner, Struct)):
        return CallSite(frame, node).call(callee, *arguments, **keywords)
    assignments = len(frame.assigned)
    result = call_on(frame, node, owner, callee.key, arguments, keywords)
    if len(frame.assigned) > assignments:
        _warn_if_lost(frame, node, frame.assigned[-1], result)
    return result


def _callee(frame: Frame, node: ast.Call) -> tuple[Item, Place | None, list[ast.expr]]:
    """Return what is called, the place of the struct if it is a method of one, and the other arguments."""
    function, operands = node.func, node.args
    if not isinstance(function, ast.Attribute):
        return _called(place_of(frame, function, warns=False), operands)
    owner = place_of(frame, function.value, warns=False)
    if function.attr in field_names(owner.item):
        return _called(part_of(frame, function, owner), operands)
    callee = attribute(frame, function, owner.item)
    if isinstance(owner.item, Super) and frame.source.receiver and not frame.enclosing:
        receiver = ast.copy_location(ast.Name(frame.source.receiver, ast.Load()), function.value)
        return callee, place_of(frame, receiver, warns=False), operands
    if operands and not isinstance(operands[0], ast.Starred) and _is_unbound(owner.item, callee):
        owner = place_of(frame, operands[0], warns=False)  # as in `Body.drift(self, dt)`
        return Method(python_value(callee), owner.item), owner, operands[1:]
    is_own = isinstance(callee, Method) and callee.owner is owner.item  # a property may hand out another's
    return callee, owner if is_own else None, operands


def _called(place: Place, operands: list[ast.expr]) -> tuple[Item, Place | None, list[ast.expr]]:
    if isinstance(place.item, Struct) and overrides(place.item, "__call__"):
        return Method(find(place.item.type.cls, "__call__")[0], place.item), place, operands
    return place.item, None, operands


def _is_unbound(owner: Item, callee: Item) -> bool:
    cls = python_value(owner) if isinstance(owner, Static) else None
    return isinstance(cls, type) and issubclass(cls, StructValue) and is_method(cls, python_value(callee))


def _warn_if_lost(frame: Frame, call: ast.Call, name: str, result: Item) -> None:
    """Warn of a change that is all that a call is for, or that this function's caller may expect to see."""
    if is_none(result) or (isinstance(frame.statement, ast.Expr) and frame.statement.value is call):
        warn_if_unread(frame, name)
    parameters = (part.arg for part in ast.walk(frame.source.node.args) if isinstance(part, ast.arg))
    if frame.returns is None or name == frame.source.receiver or name not in parameters:
        return
    frame.changing_reads.update(ast.walk(call.func))
    reads = (node for node in ast.walk(frame.source.node) if isinstance(node, ast.Name) and node.id == name)
    if frame.changing_reads.issuperset(reads):
        warn_of_lost_change(frame, call, name)


READERS[ast.Call] = _call
