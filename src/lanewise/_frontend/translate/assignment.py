"""Assignment to variables, to memory, and to the parts of vectors, matrices and structs wherever they are."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from lanewise._builtins.containers.iteration import unpacked
from lanewise._frontend.source.operators import IN_PLACE
from lanewise._frontend.translate.expressions import bind, evaluate
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.iterators import use_up
from lanewise._frontend.translate.objects.conversions import iterated
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._frontend.translate.operators import apply
from lanewise._frontend.translate.places import Part, get_part, key_of, place_of, set_part
from lanewise._language.items import Array, Item, Tuple
from lanewise._language.objects import class_of
from lanewise._language.optionals import present


def assign(frame: Frame, target: ast.expr, value: Item) -> None:
    if isinstance(target, ast.Name):
        bind(frame, target, target.id, value)
    elif isinstance(target, ast.Attribute | ast.Subscript):
        owner = place_of(frame, target.value)
        set_part(frame, target, owner, key_of(frame, target, owner.item), value)
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in _paired(frame, target, value):
            assign(frame, part, item)
    else:
        raise frame.unsupported(target)


def augment(frame: Frame, node: ast.AugAssign) -> None:
    """Translate `target += value` and its kin, evaluating the target's parts once."""
    target, key = node.target, IN_PLACE[type(node.op)]
    if isinstance(target, ast.Name):
        old = evaluate(frame, target)
        bind(frame, target, target.id, apply(frame, node, key, old, evaluate(frame, node.value)))
        return
    owner = place_of(frame, target.value)
    index = key_of(frame, target, owner.item)
    old = get_part(frame, target, owner.item, index)
    new = apply(frame, node, key, old, evaluate(frame, node.value))
    is_stored = new is old and isinstance(old, Array)  # a view was changed in place
    if not is_stored or _has_setter(target, owner.item):
        set_part(frame, target, owner, index, new)


def _has_setter(target: Part, owner: Item) -> bool:
    if isinstance(target, ast.Subscript):
        return overrides(owner, "__setitem__")
    member = getattr(class_of(owner), target.attr, None)
    return overrides(owner, "__setattr__") or (isinstance(member, property) and member.fset is not None)


def _paired(frame: Frame, target: ast.Tuple | ast.List, value: Item) -> list[tuple[ast.expr, Item]]:
    """Return each target of an unpacking assignment with the item that it takes."""
    targets = list(target.elts)
    star = next((index for index, part in enumerate(targets) if isinstance(part, ast.Starred)), None)
    use_up(frame, target, value)
    whole = iterated(CallSite(frame, target), present(frame.at(target), value))
    items: Sequence[Item] = unpacked(frame.at(target), whole, len(targets) if star is None else None)
    needed = len(targets) - (star is not None)
    if len(items) < needed or (star is None and len(items) > needed):
        raise frame.error(
            target, f"cannot unpack `{value.type}`", label=f"{needed} targets for {len(items)} values"
        )
    if star is not None:
        end = star + len(items) - needed
        items = (*items[:star], Tuple(tuple(items[star:end])), *items[end:])
    return list(
        zip((part.value if isinstance(part, ast.Starred) else part for part in targets), items, strict=True)
    )
