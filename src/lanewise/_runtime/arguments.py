"""From the arguments of a launch to the numbers that the kernel takes. This runs at every launch."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from lanewise._ir.nodes import Number
from lanewise._runtime.addresses import address_of
from lanewise._runtime.devices.written_bytes import Coverage
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord
from lanewise._runtime.memory.foreign import find_array
from lanewise._runtime.memory.traits import WIDEST_ACCESS, describe
from lanewise._types.base import ElementType, declared_type
from lanewise._types.classes import built_in_value, tuple_class
from lanewise._types.compounds import RecordType
from lanewise._types.instances import Wrapped, needs_wrapping, wrapped
from lanewise._types.scalars import ComplexType, ScalarType
from lanewise._types.typeof import typeof
from lanewise._values.views import as_scalars
from lanewise.errors import TypingError

Span: TypeAlias = tuple[int, int, Coverage | None]  # a range of addresses, and what is written of it

_LOW_BITS = WIDEST_ACCESS - 1
_INT64_END = 2**63
_ndarray = np.ndarray
_PLAIN = (type(None), np.generic, int, float, complex, str, enum.Enum, np.dtype)

# The classes whose instances are one number, and what makes each a Python number.
_NUMBERS: dict[type, Callable[[Any], Number]] = {
    float: float,
    bool: bool,
    np.bool_: bool,
    **{np.dtype(code).type: float for code in "efd"},
    **{np.dtype(code).type: int for code in "bBhHiIlLqQ"},
}


def marshal(arguments: Iterable[Any], key: list[object], parameters: list[Number], spans: list[Span]) -> bool:
    """Append the arguments' parameters, each array's range of bytes, and a key that decides the variant.

    The parameters are in the layout of `_types/parameters.py`, which is spelled out here for speed.
    The key holds each array's `Form`. Return False if an argument has to be `adopted` first.
    """
    for argument in arguments:
        cls = type(argument)
        if cls is DeviceNDArray or cls is DeviceRecord:
            form, numbers, span = argument._facts
            key.append(form)
            parameters += numbers
            spans.append(span)
        elif cls is _ndarray:
            address = address_of(argument)
            form, numbers, low, high = describe(
                argument.shape,
                argument.strides,
                argument.dtype,
                argument.flags.writeable,
                address & _LOW_BITS,
            )
            key.append(form)
            parameters.append(address)
            parameters += numbers
            spans.append((address + low, address + high, None))
        elif cls is int and -_INT64_END <= argument < _INT64_END:
            key.append(int)
            parameters.append(argument)
        elif cls in _NUMBERS:
            key.append(cls)
            parameters.append(_NUMBERS[cls](argument))
        elif not _marshal_rare(argument, key, parameters, spans):
            return False
    return True


def _marshal_rare(argument: Any, key: list[object], parameters: list[Number], spans: list[Span]) -> bool:
    cls = type(argument)
    if needs_wrapping(argument):
        return False
    if isinstance(argument, tuple):
        if hasattr(cls, "_lanewise_type"):
            key.append(cls)
            parameters += _components(argument)
            return True
        key.append((cls, len(argument)))
        return marshal(argument, key, parameters, spans)
    if isinstance(argument, DeviceNDArray):  # of a user's subclass
        return marshal([DeviceNDArray._over(argument._region)], key, parameters, spans)
    if not (isinstance(argument, _PLAIN) or callable(argument)):
        return False
    try:
        value_type = typeof(argument)
    except TypingError:
        return False
    if isinstance(value_type, RecordType):
        record = np.asarray(argument)  # shares the record's memory
        address = address_of(record)
        facts = describe((), (), record.dtype, record.flags.writeable, address & _LOW_BITS, None, True)
        key.append(facts[0])
        parameters.append(address)
        spans.append((address, address + record.itemsize, None))
        return True
    key.append((cls, value_type))  # with `weak_literals`, Python's complex is not NumPy's
    if isinstance(value_type, ComplexType):
        parameters += float(argument.real), float(argument.imag)
    elif isinstance(value_type, ScalarType):
        parameters.append(float(argument) if value_type.is_float else int(argument))
    elif isinstance(value_type, ElementType):  # an element taken from a NumPy array of vectors
        parameters += _components(as_scalars(np.asarray(argument)).flat)
    return True


def _components(value: Iterable[Any]) -> Iterator[Number]:
    for part in value:
        if isinstance(part, tuple):
            yield from _components(part)
        else:
            yield _NUMBERS.get(type(part), int if type(part) is int else float)(part)


def adopted(argument: Any) -> Any:
    """Return an argument as `marshal` takes it: another library's array becomes a view of the same memory."""
    if needs_wrapping(argument):
        return wrapped(argument, adopted(built_in_value(argument)))
    if isinstance(argument, tuple) and not declared_type(type(argument)):
        return with_items(argument, map(adopted, argument))
    array = find_array(argument)
    if array is None:
        typeof(argument)  # refuses what is no value of the kernel language
        return argument
    return array


def with_items(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """Return a tuple of the same class as `original`."""
    cls = type(original) if isinstance(original, Wrapped) else tuple_class(original)
    return tuple.__new__(cls or tuple, items)
