"""Reading and assigning the attributes that the user's classes define, and `super`."""

from __future__ import annotations

import inspect
from functools import partial
from types import MethodDescriptorType, WrapperDescriptorType

from lanewise._builtins.containers.enums import is_stored_on_members
from lanewise._builtins.containers.tuples import replace_fields
from lanewise._frontend.translate.names import dereferenced
from lanewise._frontend.translate.objects.site import CallSite, is_property, overrides
from lanewise._language.builder import reading
from lanewise._language.bundles import Bundle, EnumMember, Instance
from lanewise._language.constants import item_of
from lanewise._language.items import NONE, Item, Static
from lanewise._language.objects import class_of, python_value
from lanewise._language.optionals import underlying
from lanewise._language.registry import Method
from lanewise._types.classes import MISSING, defines, find, is_users


class Super(Bundle):
    """An instance or a class, whose attributes are looked up past the class `tag`."""


def read(site: CallSite, owner: Item, name: str) -> Item | None:
    """Return an attribute, or `None` if there is no such thing."""
    if isinstance(owner, Super):
        return _inherited(site, owner, name)
    if isinstance(owner, Static):
        return _of_constant(site, owner, name)
    if name == "__class__":
        return site.rule(type, owner)
    cls = class_of(owner)
    if cls is None or not is_users(cls):
        return site.rule(getattr, owner, Static(name))
    if defines(cls, "__getattribute__"):
        return site.invoke(owner, "__getattribute__", Static(name))
    member, is_own = find(cls, name)
    if not inspect.isdatadescriptor(member):  # which would come before what the instance stores
        if isinstance(owner, Instance) and Static(name).type in owner.type.parts[1:]:
            raise site.error(
                f"kernels cannot read `{name}`, which is stored on this instance of `{cls.__name__}`",
                hint="pass it as an argument of its own, or make it a field of a named tuple",
            )
        is_own = is_own and not (isinstance(owner, EnumMember) and is_stored_on_members(owner, name))
    if is_own:
        inline = partial(site.bound, member, owner, name)
        return site.ask(inline, partial(_get, name), name, owner) if is_property(member) else inline()
    result = _built_in(site, owner, name)
    if result is None and member is MISSING and defines(cls, "__getattr__"):
        return site.invoke(owner, "__getattr__", Static(name))
    return result


def written(site: CallSite, owner: Item, name: Item, value: Item) -> Item | None:
    """Call the method that an assignment to an attribute calls, if there is one."""
    cls = class_of(owner)
    if cls is None or not isinstance(name, Static):
        return None
    member, is_own = find(cls, str(name.value))
    if defines(cls, "__setattr__"):
        site.invoke(owner, "__setattr__", name, value)
    elif is_own and isinstance(member, property) and member.fset:
        site.call(Static(member.fset), owner, value)
    else:
        return None
    return NONE


def make_super(site: CallSite, *arguments: Item) -> Item:
    if not arguments:
        frame, spec = site.frame, site.frame.source.node.args
        cells = dict(zip(frame.function.__code__.co_freevars, frame.function.__closure__ or (), strict=True))
        first = next((frame.variables.get(one.arg) for one in (*spec.posonlyargs, *spec.args)), None)
        first = first and dereferenced(site.build, first)
        if "__class__" not in cells or first is None or frame.enclosing:
            raise site.error("`super()` works only in a method")
        arguments = Static(cells["__class__"].cell_contents), first
    match arguments:
        case Static(type() as cls), owner if cls in _searched(owner, cls).__mro__:
            return Super((owner,), cls)
    raise site.error("`super` takes a class, and an instance or a subclass of it")


def _searched(owner: Item, cls: type) -> type:
    """Return the class whose bases `super(cls, owner)` searches."""
    is_subclass = isinstance(owner, Static) and isinstance(owner.value, type) and issubclass(owner.value, cls)
    return python_value(owner) if is_subclass else class_of(owner) or object


def _get(name: str, owner: object) -> object:
    return getattr(owner, name)


def _built_in(site: CallSite, owner: Item, name: str) -> Item | None:
    """Return an attribute that comes from the built-in base class."""
    held = underlying(owner) if isinstance(owner, Instance) else owner
    result = site.rule(getattr, held, Static(name))
    if isinstance(result, Method) and result.key is replace_fields and overrides(owner, "_make", "__iter__"):
        raise site.error(
            f"kernels cannot use `_replace` of `{owner.type}`, which defines `_make` or `__iter__`",
            hint="call the class with every field",
        )
    return result


def _of_constant(site: CallSite, owner: Static, name: str) -> Item | None:
    """Return an attribute of an object that is known while compiling, such as a module."""
    if (result := site.rule(getattr, owner, Static(name))) or isinstance(owner.value, set | dict):
        return result
    cls = type(owner.value)
    member, is_own = find(cls, name)
    if not defines(cls, "__getattribute__"):
        if is_own and isinstance(member, property):
            return site.ask(partial(site.bound, member, owner, name), partial(_get, name), name, owner)
        if defines(cls, "__getattr__") and inspect.getattr_static(owner.value, name, MISSING) is MISSING:
            inline = partial(site.invoke, owner, "__getattr__", Static(name))
            return site.ask(inline, partial(_get, name), name, owner)
    try:
        value = reading(site.build, partial(_get, name), owner.value)
    except Exception as error:  # the user's code may raise anything
        raise site.error(str(error) or f"reading `{name}` raised {type(error).__name__}") from None
    return item_of(site.build, value, name)


def _inherited(site: CallSite, view: Super, name: str) -> Item | None:
    (owner,), after = view.parts, view.tag
    assert isinstance(after, type)
    cls = _searched(owner, after)
    member, is_own = find(cls, name, after)
    if member is MISSING:
        return None
    if cls is not class_of(owner):  # in `__new__` or a class method
        return item_of(site.build, getattr(super(after, cls), name), name)
    if is_own or (name.startswith("__") and isinstance(member, WrapperDescriptorType | MethodDescriptorType)):
        return site.bound(member, owner, name)
    if isinstance(owner, Static):
        return item_of(site.build, getattr(super(after, owner.value), name), name)
    return _built_in(site, owner, name)
