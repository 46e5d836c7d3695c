"""What a class of the user's adds to the built-in classes that it derives from."""

from __future__ import annotations

from collections import namedtuple
from types import DynamicClassAttribute, FunctionType
from typing import Any

import numpy as np

MISSING: Any = object()

ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor".split()  # noqa: SIM905
_PROTOCOLS = """eq ne lt le gt ge neg pos abs invert bool len contains getitem setitem iter reversed int float
    complex index round floor ceil trunc getattribute setattr"""
_SPECIAL = frozenset(
    f"__{name}__"
    for name in (*_PROTOCOLS.split(), *(form + name for name in ARITHMETIC for form in ("", "r", "i")))
)
_LIBRARIES = {"abc", "enum", "lanewise", "ml_dtypes", "numba", "numpy", "typing"}
_WRITTEN_IN_C = 1 << 8  # `Py_TPFLAGS_IMMUTABLETYPE`
_FIELD = type(vars(namedtuple("Sample", "field"))["field"])


def is_users(cls: type) -> bool:
    """Return whether a class may behave in ways that the kernel language has no rules for."""
    if cls.__flags__ & _WRITTEN_IN_C:
        return False
    return (
        bool({"_fields", "_lanewise_fields"} & vars(cls).keys())
        or str(cls.__module__).partition(".")[0] not in _LIBRARIES
    )


def find(cls: type, name: str, after: type | None = None) -> tuple[Any, bool]:
    """Look a name up in a class, as `super` does if `after` is given. Say too whether the user defined it."""
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    for base in bases:
        if name in vars(base):
            member = vars(base)[name]
            return member, is_users(base) and not _is_generated(base, name, member)
    return MISSING, False


def defines(cls: type, *names: str) -> bool:
    """Return whether the user defined any of these names for a class."""
    return any(find(cls, name)[1] for name in names)


def is_customised(cls: type) -> bool:
    """Return whether taking an instance for its built-in base could change an answer."""
    built_in = [base for base in cls.__mro__ if not is_users(base)]
    return any(
        defines(cls, name)
        for base in filter(is_users, cls.__mro__)
        for name in vars(base)
        if name in _SPECIAL or (name[0] != "_" and any(name in vars(other) for other in built_in))
    )


def is_method(cls: type, function: object) -> bool:
    """Return whether a function takes an instance of `cls` first, as a method or as part of a property."""
    members = (member for base in cls.__mro__ if is_users(base) for member in vars(base).values())
    return any(
        function is part
        for member in members
        for part in (
            (member.fget, member.fset)
            if isinstance(member, property)
            else (getattr(member, "py_func", member),)
        )
    )


def fields_of(cls: object) -> tuple[str, ...]:
    """Return the fields of a named tuple's class. Any other object has none."""
    return tuple(getattr(cls, "_fields", ())) if isinstance(cls, type) and issubclass(cls, tuple) else ()


def tuple_class(value: tuple[Any, ...]) -> type | None:
    """Return the class of a tuple, if a kernel can tell it from `tuple`."""
    cls = type(value)
    return cls if is_users(cls) or hasattr(cls, "_fields") else None


def own_attributes(value: object) -> tuple[str, ...]:
    """Return the names that are stored on an instance, and not on its class."""
    return tuple(object.__getattribute__(value, "__dict__")) if type(value).__dictoffset__ else ()


def built_in_value(value: Any) -> Any:
    """Return a number or a tuple without its subclass, and without running the user's methods."""
    if isinstance(value, np.number):
        return np.generic.__array__(value)[()]
    if isinstance(value, tuple):
        return tuple(tuple.__iter__(value))
    if isinstance(value, int):
        return int.__int__(value)
    return float.__float__(value) if isinstance(value, float) else complex.__complex__(value)


def _is_generated(base: type, name: str, member: object) -> bool:
    """`namedtuple`, `enum` and `cuda.struct` put members of their own into the user's classes."""
    if any(name == field.name for field in vars(base).get("_lanewise_fields", ())):
        return True
    function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
    if isinstance(member, DynamicClassAttribute) and (function := member.fget) is None:
        return True
    if isinstance(function, FunctionType):
        module = str(function.__module__)
        return module in ("collections", "enum") or module.startswith("namedtuple_")
    return isinstance(member, _FIELD) and "_fields" in vars(base) and name in fields_of(base)
