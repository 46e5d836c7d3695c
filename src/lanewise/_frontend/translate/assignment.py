"""Assignment to variables, to memory, and to the components of vectors and matrices wherever they are."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn, TypeAlias

from lanewise._builtins.arrays.memory import address_of, index_parts, locate, read, require_writable
from lanewise._builtins.arrays.records import field
from lanewise._builtins.containers.iteration import unpacked
from lanewise._frontend.source.operators import IN_PLACE
from lanewise._frontend.translate.expressions import attribute, bind, evaluate, subscript
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.iterators import use_up
from lanewise._frontend.translate.objects.conversions import as_indices, iterated
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._frontend.translate.operators import apply, try_apply
from lanewise._ir import nodes as ir
from lanewise._language.constants import integers
from lanewise._language.items import NONE, Array, Complex, Item, Matrix, Record, Scalar, Static, Tuple, Vector
from lanewise._language.objects import class_of
from lanewise._language.optionals import plain, present
from lanewise._types.base import ArrayType
from lanewise._types.compounds import MatrixType, VectorType

Part: TypeAlias = ast.Attribute | ast.Subscript


@dataclass(eq=False, repr=False)
class _Owner:
    """What stands left of the last `.` or `[` of an assignment's target, such as `a[i]` in `a[i].x = 1`."""

    item: Item
    update: Callable[[Item], None]  # puts a changed copy of a vector or matrix where the item came from
    view: Array | None = None  # the element that holds the item
    in_memory: bool = False  # also true of a swizzle of an element, which has no view


def assign(frame: Frame, statement: ast.stmt, target: ast.expr, value: Item) -> None:
    if isinstance(target, ast.Name):
        bind(frame, target, target.id, value)
    elif isinstance(target, ast.Attribute | ast.Subscript):
        owner = _owner(frame, statement, target.value)
        _set(frame, target, owner, _key(frame, target, owner.item), value)
    elif isinstance(target, ast.Tuple | ast.List):
        for part, item in _paired(frame, target, value):
            assign(frame, statement, part, item)
    else:
        raise frame.unsupported(target)


def augment(frame: Frame, node: ast.AugAssign) -> None:
    """Translate `target += value` and its kin, evaluating the target's parts once."""
    target, key = node.target, IN_PLACE[type(node.op)]
    if isinstance(target, ast.Name):
        old = evaluate(frame, target)
        bind(frame, target, target.id, apply(frame, node, key, old, evaluate(frame, node.value)))
        return
    owner = _owner(frame, node, target.value)
    index = _key(frame, target, owner.item)
    old = _get(frame, target, owner.item, index)
    new = apply(frame, node, key, old, evaluate(frame, node.value))
    is_stored = new is old and isinstance(old, Array)  # a view was changed in place
    if not is_stored or _has_setter(target, owner.item):
        _set(frame, target, owner, index, new)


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


def _key(frame: Frame, node: Part, owner: Item) -> Item:
    """Return the name or the index that stands after the owner."""
    if isinstance(node, ast.Attribute):
        return Static(node.attr)
    index = evaluate(frame, node.slice)
    if overrides(owner, "__getitem__", "__setitem__"):
        return index
    index = as_indices(CallSite(frame, node), owner, present(frame.at(node), index))
    return plain(frame.at(node), index)


def _get(frame: Frame, node: Part, owner: Item, key: Item) -> Item:
    if isinstance(node, ast.Attribute):
        return attribute(frame, node, owner)
    return subscript(frame, node, owner, key)


def _set(frame: Frame, node: Part, owner: _Owner, key: Item, value: Item) -> None:
    if isinstance(node, ast.Attribute):
        changed = try_apply(frame, node, setattr, owner.item, key, value)
        if changed is None:
            raise frame.error(
                node,
                f"cannot assign to `.{node.attr}` of `{owner.item.type}`",
                hint=_instead(node, owner.item),
            )
    elif owner.in_memory and not all(isinstance(leaf, ir.Constant) for leaf in key.leaves()):
        # A changed copy would differ in every component, and other threads may be writing the rest.
        with frame.build.into(ir.Block()):
            apply(frame, node, operator.setitem, owner.item, key, value)  # for its errors
        if owner.view is None:
            raise frame.error(node, "cannot assign to a run-time index of a swizzle", hint="index the vector")
        changed = apply(frame, node, operator.setitem, _components(frame, node, owner.view, key), key, value)
    else:
        changed = apply(frame, node, operator.setitem, owner.item, key, value)
    if changed is not NONE:
        owner.update(changed)


def _instead(node: ast.Attribute, owner: Item) -> str:
    """Return the hint for an attribute that cannot be assigned."""
    if isinstance(owner, Tuple) and hasattr(owner.named, "_fields"):
        return f"a named tuple is immutable; make a changed copy with `._replace({node.attr}=...)`"
    return "make a new number with `complex(real, imag)`" if isinstance(owner, Complex) else ""


def _owner(frame: Frame, statement: ast.stmt, node: ast.expr) -> _Owner:
    if not isinstance(node, ast.Attribute | ast.Subscript):
        item = evaluate(frame, node)
        item = present(frame.at(node), item)
        if isinstance(node, ast.Name) and node.id in frame.source.locals:
            return _Owner(item, partial(_rebind, frame, statement, node))
        kind = "a global or closure variable" if isinstance(node, ast.Name) else "a temporary value"
        return _Owner(item, partial(_refuse, frame, node, kind))
    owner = _owner(frame, statement, node.value)
    key = _key(frame, node, owner.item)
    view = _view(frame, node, owner, key)
    if view is not None and isinstance(view.type.dtype, VectorType | MatrixType) and not view.shape:
        item = read(frame.build, view)
        return _Owner(item, partial(_store_changes, frame, node, view, item), view, in_memory=True)
    item = _get(frame, node, owner.item, key)
    if isinstance(owner.item, Vector | Matrix):
        return _Owner(item, partial(_set, frame, node, owner, key), in_memory=owner.in_memory)
    kind = {Tuple: "an item of a tuple", Static: "a global"}.get(type(owner.item), "a temporary value")
    return _Owner(present(frame.build, item), partial(_refuse, frame, node, kind))


def _view(frame: Frame, node: Part, owner: _Owner, key: Item) -> Array | None:
    """Return the memory that `node` names, if that may be a vector or a matrix."""
    build, item = frame.at(node), owner.item
    if isinstance(item, Record):
        return field(build, item, key)
    if isinstance(node, ast.Attribute) or isinstance(key, Static):
        return None
    if isinstance(item, Array) and isinstance(item.type.dtype, VectorType | MatrixType):
        return locate(build, item, key)
    if isinstance(item, Matrix) and owner.view is not None and isinstance(key, Scalar):
        with build.into(ir.Block()):
            _get(frame, node, item, key)  # for its errors
        return locate(build, _components(frame, node, owner.view, key), key)
    return None


def _components(frame: Frame, node: Part, view: Array, key: Item) -> Array:
    """Return a vector or matrix in memory as an array, with as many axes as `key` has indices."""
    whole = view.type.dtype
    assert isinstance(whole, VectorType | MatrixType)
    size = whole.base.itemsize
    if isinstance(whole, MatrixType) and len(index_parts(key)) == 1:
        type, shape, strides = ArrayType(whole.row, 1, "C"), whole.shape[:1], integers((whole.row.itemsize,))
    else:
        type, shape = ArrayType(whole.base, len(whole.shape), "C"), whole.shape
        strides = integers((size * shape[-1], size)[-len(shape) :])
    type = replace(type, readonly=view.type.readonly)
    return Array(type, view.base, view.offset, integers(shape), strides, frame.source.quote(node.value))


def _store_changes(frame: Frame, node: ast.expr, view: Array, old: Item, new: Item) -> None:
    """Store only the components that differ, since other threads may be writing the rest."""
    build = frame.at(node)
    require_writable(view)
    for index, (before, after) in enumerate(zip(old.leaves(), new.leaves(), strict=True)):
        if after is not before:
            build.store(address_of(view, index * after.type.itemsize), after)


def _rebind(frame: Frame, statement: ast.stmt, node: ast.Name, new: Item) -> None:
    """Put a changed vector into its variable, and warn if nothing reads it afterwards."""
    frame.assign(node.id, new)
    live, span = frame.source.usefulness.after.get(statement), frame.span(statement)
    if live is not None and node.id not in live and span is not None:
        frame.translation.warnings.setdefault(
            (span.file, span.line, span.column),
            f"this changes only the variable `{node.id}`, which is never read afterwards\n{span.render()}\n"
            "  hint: a vector is a copy of what it was read from; assign to the element, as in "
            f"`a[i].x = 1`, or store or return `{node.id}`",
        )


def _refuse(frame: Frame, node: ast.expr, kind: str, new: Item) -> NoReturn:
    raise frame.error(
        node,
        f"cannot assign to a component of {kind}",
        hint=f"make a changed copy, as in `v = {frame.source.quote(node)}.replace(x=1)`",
    )
