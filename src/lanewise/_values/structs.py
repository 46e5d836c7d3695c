"""`cuda.struct`, and its instances in plain Python."""

from __future__ import annotations

import enum
import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any, ClassVar, NoReturn, Self, TypeVar, cast, dataclass_transform, get_origin

import numpy as np

from lanewise._annotations import annotations_of
from lanewise._builtins.containers import structs as rules
from lanewise._builtins.numbers.conversions import named_type
from lanewise._language.registry import convert
from lanewise._types.base import ArrayType, declared_type
from lanewise._types.classes import defines
from lanewise._types.compounds import MatrixType, VectorType
from lanewise._types.dtypes import from_dtype
from lanewise._types.instances import needs_wrapping
from lanewise._types.scalars import ComplexType, ScalarType, TimeType, bfloat16, int32, int64
from lanewise._types.structs import Field, StandIn, StructType, StructValue
from lanewise._types.typeof import typeof
from lanewise._values.base import HostValue
from lanewise._values.classes import FieldError, run
from lanewise.errors import TypingError

_T = TypeVar("_T")

_RESERVED = {"dtype", "replace", "__new__", "__init__", "__post_init__", "__setattr__", "__getattribute__"}
# An array's dtype cannot refer to its class, so the classes of each name are kept here.
_DEFINED: dict[str, list[type]] = defaultdict(list)


class _Dtype:
    def __get__(self, _: object, cls: type[StructValue]) -> np.dtype[Any]:
        try:
            return cls._lanewise_type.dtype
        except TypingError as error:
            raise FieldError(error.message, hint=error.hint) from None


class HostStruct(StructValue):
    __slots__ = ()
    dtype = _Dtype()
    __array_ufunc__ = None  # so that NumPy's numbers leave operators to the struct's reflected methods

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        type = cls._lanewise_type
        rules.require_decorated(cls)
        if arguments and all(map(declared_type, arguments)):
            return type(*arguments)  # a signature
        if len(arguments) == 1 and not keywords:
            (whole,) = arguments
            if whole.__class__ is cls:
                return whole
            if isinstance(whole, np.void) and whole.dtype.names == type.names:
                arguments = tuple(whole[name] for name in type.names)
        given = cls._lanewise_defaults | rules.by_field(type, arguments, keywords)
        return tuple.__new__(cls, [_stored(cls.__name__, field, given[field.name]) for field in type.fields])

    def __class_getitem__(cls, axes: Any) -> Any:
        return cls._lanewise_type[axes]

    def replace(self, /, **changes: object) -> Self:
        """Return a copy with the named fields changed."""
        return HostStruct.__new__(type(self), **_fields(self) | changes)  # type: ignore[no-any-return]

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(
            f"a `{type(self).__name__}` cannot be changed outside a kernel; "
            f"make a new one: `p = p.replace({name}=...)`"
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StructValue) or type(other) is not type(self):
            return False if isinstance(other, tuple) else NotImplemented
        pairs = zip(self._lanewise_fields, tuple.__iter__(self), tuple.__iter__(other), strict=True)
        return all(a is b if isinstance(field.type, ArrayType) else a == b for field, a, b in pairs)

    __ne__ = object.__ne__
    __hash__ = tuple.__hash__

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={part!s}' for name, part in _fields(self).items())})"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Users store this: the class, and the fields in order."""
        return type(self), tuple(_fields(self).values())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """Return one element, with no axes."""
        return np.array(_plain(self), self.dtype if dtype is None else dtype)


def _declined(self: HostStruct, other: object) -> Any:
    """A struct has none of the operators of a tuple."""
    return NotImplemented


for _name in ("add", "mul", "rmul", "lt", "le", "gt", "ge"):
    setattr(HostStruct, f"__{_name}__", _declined)


def _fields(value: StructValue) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in value._lanewise_fields}


def _plain(value: Any) -> Any:
    return tuple(map(_plain, tuple.__iter__(value))) if isinstance(value, tuple) else value


def _read(place: int, family: Any, value: StructValue) -> Any:
    stored = tuple.__getitem__(value, place)
    with suppress(ValueError):  # as in a new array of zeros, the number may be no member's
        return family(int(stored)) if family else stored
    return stored


def _stored(owner: str, field: Field, value: Any) -> object:
    """Convert a value as a kernel does that assigns it to the field."""
    name, wanted, family = field
    try:
        if family and not isinstance(value, np.integer):  # which is an element's own data
            value = family(value).value
        elif isinstance(value, StandIn):
            value = value.frozen
        elif wanted is bfloat16 and isinstance(value, np.void):  # as `np.load` leaves it
            value = np.frombuffer(value.tobytes(), bfloat16.dtype)[0]
        if isinstance(wanted, ArrayType):
            return _array(wanted, value)
        if isinstance(wanted, StructType):
            if not (type(value) is wanted.cls or isinstance(value, np.void)):
                raise TypingError(f"cannot convert `{type(value).__name__}` to `{wanted}`")
            return HostStruct.__new__(cast(type[HostStruct], wanted.cls), value)
        is_ready = isinstance(value, np.number | HostValue) and typeof(value) == wanted
        return value if is_ready and not needs_wrapping(value) else run(convert, value, wanted)
    except TypingError as error:
        raise TypingError(f"field `{name}` of `{owner}`: {error.message}", hint=error.hint) from None


def _array(wanted: ArrayType, value: Any) -> object:
    """The arrays of other libraries are checked by the launch that adopts them."""
    is_ours = isinstance(value, np.ndarray) or hasattr(value, "_array_type")
    if is_ours or not any(hasattr(value, name) for name in ("__dlpack__", "__cuda_array_interface__")):
        given = typeof(value)
        if not (isinstance(given, ArrayType) and (given.dtype, given.ndim) == (wanted.dtype, wanted.ndim)):
            raise TypingError(
                f"cannot convert `{given}` to `{wanted}`",
                hint="convert the array with `astype`, or change the annotation",
            )
    return value


@dataclass_transform()
def struct(cls: type[_T]) -> type[_T]:
    """Make a class with annotated fields a value that kernels can build, change, pass and keep in arrays.

    A field is a number, a time, a vector, a matrix, a quaternion, an enum, another struct or an array.
    In plain Python an instance is frozen, and `replace` makes a changed copy.
    """
    name, members = cls.__name__, dict(vars(cls))
    fields = {field.name: field for field in getattr(cls, "_lanewise_fields", ())}
    defaults = dict(getattr(cls, "_lanewise_defaults", {}))
    for key, annotation in annotations_of(cls, sys._getframe(1).f_locals).items():
        if ClassVar not in (annotation, get_origin(annotation)):
            fields[key] = _field(name, key, annotation)
    for key in fields.keys() & members.keys():
        defaults[key] = members[key]
        _stored(name, fields[key], defaults[key])  # for its errors
    if not fields:
        raise TypeError(f"the struct `{name}` needs at least one annotated field, such as `mass: float32`")
    if taken := sorted(key for key in _RESERVED if key in fields or defines(cls, key)):
        raise TypeError(
            f"the struct `{name}` cannot define `{taken[0]}`\n"
            "  hint: to build it from other values, write a static method that calls the class"
        )
    members = {key: member for key, member in members.items() if key not in ("__dict__", "__weakref__")}
    members |= {
        key: property(partial(_read, at, field.family)) for at, (key, field) in enumerate(fields.items())
    }
    members |= {"__slots__": (), "__qualname__": cls.__qualname__, "__match_args__": tuple(fields)}
    bases = [base for base in cls.__bases__ if base is not object]
    made: Any = type(name, (*bases, *[HostStruct] * (not issubclass(cls, HostStruct))), members)
    _DEFINED[name].append(made)
    made._lanewise_fields, made._lanewise_defaults = tuple(fields.values()), defaults
    made._lanewise_type = StructType(made)
    made._lanewise_title = name if len(_DEFINED[name]) == 1 else f"{name}#{len(_DEFINED[name])}"
    _repoint_super(members.values(), cls, made)
    from_dtype.cache_clear()  # a stored array that matched no class may match this one
    return made  # type: ignore[no-any-return]


def _field(owner: str, name: str, annotation: Any) -> Field:
    if isinstance(annotation, enum.EnumType):
        family: Any = annotation
        values = [member.value for member in family.__members__.values()]
        for base in (int32, int64):
            if all(type(value) is int and base.minval <= value <= base.maxval for value in values):
                return Field(name, base, family)
    elif isinstance(
        found := named_type(annotation),
        ScalarType | ComplexType | TimeType | VectorType | MatrixType | StructType | ArrayType,
    ):
        return Field(name, found)
    shown = getattr(annotation, "__name__", getattr(annotation, "__forward_arg__", annotation))
    raise TypeError(
        f"the field `{name}` of `{owner}` cannot have the type `{shown}`\n"
        "  hint: a field is a number such as `float32`, a vector, a matrix, a quaternion, "
        "an enum of integers, a struct, or an array such as `float32[:]`"
    )


def _repoint_super(members: Iterable[Any], old: type, new: type) -> None:
    """The class has been made anew, but `super()` in its methods would still name the first one."""
    for member in members:
        parts = (member.fget, member.fset) if isinstance(member, property) else (inspect.unwrap(member),)
        for function in parts:
            if isinstance(function, FunctionType) and "__class__" in function.__code__.co_freevars:
                assert function.__closure__
                cell = function.__closure__[function.__code__.co_freevars.index("__class__")]
                cell.cell_contents = new if cell.cell_contents is old else cell.cell_contents
