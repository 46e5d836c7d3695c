"""Where a vector, a matrix or a struct was read from, so that a change to a part of it can go back there."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import NoReturn, TypeAlias

from lanewise._builtins.arrays.memory import index_parts, locate, read, require_writable, store_element
from lanewise._builtins.arrays.pointers import element_at
from lanewise._builtins.arrays.records import field, field_of_each
from lanewise._frontend.source.syntax import Located
from lanewise._frontend.translate.expressions import attribute, evaluate, subscript
from lanewise._frontend.translate.frame import Frame
from lanewise._frontend.translate.objects.conversions import as_indices
from lanewise._frontend.translate.objects.site import CallSite, overrides
from lanewise._frontend.translate.operators import apply, try_apply
from lanewise._ir import nodes as ir
from lanewise._language.bundles import Changed, Element, Pointer, Struct
from lanewise._language.constants import integers
from lanewise._language.items import NONE, Array, Complex, Item, Matrix, Record, Scalar, Static, Tuple, Vector
from lanewise._language.objects import class_of, field_names, python_value
from lanewise._language.optionals import plain, present, unwrapped
from lanewise._types.base import ArrayType
from lanewise._types.classes import find, is_method
from lanewise._types.compounds import MatrixType, VectorType
from lanewise._types.structs import StructType

Part: TypeAlias = ast.Attribute | ast.Subscript

_ACCESSES = operator.getitem, operator.setitem
_VALUES = VectorType | MatrixType | StructType  # the elements whose parts can be assigned


@dataclass(eq=False, repr=False)
class Place:
    """What stands left of a `.` or a `[`, such as `a[i]` in `a[i].x = 1`."""

    item: Item
    update: Callable[[Item], None]  # puts a changed copy where the item came from
    view: Array | None = None  # the element that holds the item
    in_memory: bool = False  # also true of a swizzle of an element, which has no view
    reread: Callable[[], Item] | None = None  # for an item in a variable

    @property
    def current(self) -> Item:
        """The item as it is now. A method that was called since it was read may have changed it."""
        return self.reread() if self.reread else self.item


def place_of(frame: Frame, node: ast.expr, warns: bool = True) -> Place:
    """Evaluate an expression. With `warns`, an update of a variable that nothing reads gives a warning."""
    if isinstance(node, ast.Name) and isinstance(held := frame.variables.get(node.id), Element):
        return _in_memory(frame, node, held.view)
    if not isinstance(node, ast.Attribute | ast.Subscript):
        value = evaluate(frame, node)
        item = present(frame.at(node), value)
        if isinstance(node, ast.Name) and (name := frame.assignable(node.id)):
            may_change = isinstance(item, Struct) or (
                isinstance(item, Vector | Matrix) and name in frame.cells.values()
            )
            reread = partial(_held_in, frame, node) if may_change else None
            return Place(item, partial(_rebind, frame, name, warns and name == node.id), reread=reread)
        kind = "a global or closure variable" if isinstance(node, ast.Name) else "a temporary value"
        return Place(item, partial(_refuse, frame, node, kind))
    return part_of(frame, node, place_of(frame, node.value, warns))


def part_of(frame: Frame, node: Part, owner: Place) -> Place:
    key = key_of(frame, node, owner.item)
    view = _view(frame, node, owner, key)
    if view is not None and isinstance(view.type.dtype, _VALUES) and not view.shape:
        return _in_memory(frame, node, view)
    item = get_part(frame, node, owner.item, key)
    if isinstance(owner.item, Vector | Matrix) or _is_field(node, owner.item):
        again = owner.reread and (lambda: get_part(frame, node, owner.current, key))
        return Place(item, partial(set_part, frame, node, owner, key), None, owner.in_memory, again)
    kind = {Tuple: "an item of a tuple", Static: "a global"}.get(type(owner.item), "a temporary value")
    return Place(present(frame.build, item), partial(_refuse, frame, node, kind))


def key_of(frame: Frame, node: Part, owner: Item) -> Item:
    """Return the name or the index that stands after the owner."""
    if isinstance(node, ast.Attribute):
        return Static(node.attr)
    index = evaluate(frame, node.slice)
    if overrides(owner, "__getitem__", "__setitem__") or isinstance(owner, Static):
        return index
    if (
        isinstance(index, Tuple)
        and field_names(index)
        and frame.translation.overloads.keys() & map(id, _ACCESSES)
    ):
        return index  # a chooser may ask for its class
    index = as_indices(CallSite(frame, node), owner, present(frame.at(node), index))
    return plain(frame.at(node), index)


def get_part(frame: Frame, node: Part, owner: Item, key: Item) -> Item:
    if isinstance(node, ast.Attribute):
        return attribute(frame, node, owner)
    return subscript(frame, node, owner, key)


def set_part(frame: Frame, node: Part, owner: Place, key: Item, value: Item) -> None:
    item = owner.current
    if setter := _setter(node, item):
        call_on(frame, node, owner, setter, [key, value] if isinstance(node, ast.Subscript) else [value], {})
        return
    if isinstance(node, ast.Attribute):
        changed = try_apply(frame, node, setattr, item, key, value)
        if changed is None:
            raise frame.error(
                node, f"cannot assign to `.{node.attr}` of `{item.type}`", hint=_instead(node, item)
            )
    elif owner.in_memory and not all(isinstance(leaf, ir.Constant) for leaf in key.leaves()):
        # A changed copy would differ in every component, and other threads may be writing the rest.
        with frame.build.into(ir.Block()):
            apply(frame, node, operator.setitem, item, key, value)  # for its errors
        if owner.view is None:
            raise frame.error(node, "cannot assign to a run-time index of a swizzle", hint="index the vector")
        changed = apply(frame, node, operator.setitem, _components(frame, node, owner.view, key), key, value)
    else:
        changed = apply(frame, node, operator.setitem, item, key, value)
    if changed is not NONE:
        owner.update(changed)


def call_on(
    frame: Frame,
    node: Located,
    owner: Place,
    method: object,
    arguments: Sequence[Item],
    keywords: Mapping[str, Item],
) -> Item:
    """Call a method of a struct. It works on an element in place, and on a copy that goes back otherwise."""
    receiver = owner.current
    if owner.view and isinstance(method, FunctionType) and is_method(class_of(receiver) or object, method):
        receiver = Element((owner.view,))
    result = frame.translation.call(frame, node, Static(method), [receiver, *arguments], keywords)
    if not isinstance(result, Changed):
        return result
    owner.update(result.parts[1])
    return result.parts[0]


def warn_if_unread(frame: Frame, name: str) -> None:
    statement = frame.statement
    if statement is None or isinstance(statement, ast.If | ast.For | ast.While):
        return
    if (live := frame.source.usefulness.after.get(statement)) is not None and name not in live:
        warn_of_lost_change(frame, statement, name)


def warn_of_lost_change(frame: Frame, node: Located, name: str) -> None:
    if span := frame.span(node):
        frame.translation.warnings.setdefault(
            (span.file, span.line, span.column),
            f"this changes only the variable `{name}`, which is never read afterwards\n{span.render()}\n"
            "  hint: a vector or a struct is a copy of what it was read from; assign to the element, as in "
            f"`a[i].x = 1`, or store or return `{name}`",
        )


def _is_field(node: Part, owner: Item) -> bool:
    return isinstance(owner, Struct) and isinstance(node, ast.Attribute) and node.attr in field_names(owner)


def _setter(node: Part, owner: Item) -> object:
    """Return the method of a struct that an assignment calls, if there is one."""
    if not isinstance(owner, Struct):
        return None
    member, is_own = find(
        owner.struct_type.cls, node.attr if isinstance(node, ast.Attribute) else "__setitem__"
    )
    return is_own and (getattr(member, "fset", None) if isinstance(node, ast.Attribute) else member)


def _instead(node: ast.Attribute, owner: Item) -> str:
    """Return the hint for an attribute that cannot be assigned."""
    if isinstance(owner, Tuple) and hasattr(owner.named, "_fields"):
        return f"a named tuple is immutable; make a changed copy with `._replace({node.attr}=...)`"
    return "make a new number with `complex(real, imag)`" if isinstance(owner, Complex) else ""


def _held_in(frame: Frame, node: ast.Name) -> Item:
    return unwrapped(evaluate(frame, node))


def _in_memory(frame: Frame, node: ast.expr, view: Array) -> Place:
    def update(new: Item) -> None:
        build = frame.at(node)
        require_writable(view)
        store_element(build, view, new, item)

    item = read(frame.at(node), view)
    return Place(item, update, view, in_memory=True)


def _view(frame: Frame, node: Part, owner: Place, key: Item) -> Array | None:
    """Return the memory that `node` names, if that may be a vector, a matrix or a struct."""
    build, item = frame.at(node), owner.item
    if isinstance(item, Record):
        is_field = isinstance(node, ast.Subscript) or node.attr in (item.type.dtype.fields or ())
        return field(build, item, key) if is_field else None
    if owner.view is not None and _is_field(node, item):
        assert isinstance(owner.view.type.dtype, StructType)
        wanted = next(
            type for each, type, _ in owner.view.type.dtype.placed() if each.name == python_value(key)
        )
        view = field_of_each(build, owner.view, key) if isinstance(wanted, _VALUES) else None
        return view and replace(view, array_type=replace(view.type, dtype=wanted))
    if isinstance(node, ast.Attribute) or isinstance(key, Static):
        return None
    if isinstance(item, Array) and isinstance(item.type.dtype, _VALUES):
        return locate(build, item, key)
    if isinstance(item, Pointer) and isinstance(item.type.dtype, _VALUES):
        return element_at(build, item, key)
    if isinstance(item, Matrix) and owner.view is not None and isinstance(key, Scalar):
        with build.into(ir.Block()):
            get_part(frame, node, item, key)  # for its errors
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


def _rebind(frame: Frame, name: str, warns: bool, new: Item) -> None:
    if isinstance(new, Struct):  # the arms of an expression share their variables, and a method may be in one
        frame.variables = frame.variables.copy()
    frame.assign(name, new)
    if warns:
        warn_if_unread(frame, name)


def _refuse(frame: Frame, node: ast.expr, kind: str, new: Item) -> NoReturn:
    text = frame.source.quote(node)
    if isinstance(new, Struct):
        hint = f"copy it to a variable first, as in `{'q' if text == 'p' else 'p'} = {text}`, and change that"
        raise frame.error(node, f"cannot change a `{new.type}` that is {kind}", hint=hint)
    hint = f"make a changed copy, as in `v = {text}.replace(x=1)`"
    raise frame.error(node, f"cannot assign to a component of {kind}", hint=hint)
