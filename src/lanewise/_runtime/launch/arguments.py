"""Binds the arguments of a launch: finds the numbers that the kernel takes, and what chooses its variant."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from numpy import ndarray

from lanewise._analysis.alignment import WIDEST
from lanewise._frontend.function import SourceFunction
from lanewise._ir.nodes import Number
from lanewise._runtime.addresses import address_of
from lanewise._runtime.devices.protocol import Arguments
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.launch.directions import ArgHint
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord, array_over, find_array, view_of
from lanewise._runtime.memory.traits import ArrayTraits, describe
from lanewise._runtime.memory.views import mapped_view
from lanewise._types.base import ElementType
from lanewise._types.classes import built_in_value, tuple_class
from lanewise._types.compounds import RecordType, StaticType
from lanewise._types.instances import Wrapped, needs_wrapping, wrapped
from lanewise._types.scalars import ComplexType, ScalarType, TimeType
from lanewise._types.structs import StandIn, StructType
from lanewise._types.typeof import typeof
from lanewise._values.base import HostValue
from lanewise._values.views import as_scalars
from lanewise.errors import TypingError

# The classes whose instances are one number of one type, and what makes each a Python number.
_NUMBERS: dict[type, Callable[[Any], Number]] = {
    float: float,
    bool: bool,
    np.bool_: bool,
    **{np.dtype(code).type: float for code in "efd"},
    **{np.dtype(code).type: int for code in "bBhHiIlLqQ"},
}
_COMPLEX = frozenset({complex, np.complex64, np.complex128})
# `adopted` returns the instances of these as they are.
_USUAL = frozenset({DeviceNDArray, DeviceRecord, ndarray, np.void, int, str, type(None), FunctionType}).union(
    _NUMBERS, _COMPLEX
)
_VALUES = (type(None), np.generic, int, float, complex, str, enum.Enum, np.dtype)
_FUNCTIONS = (FunctionType, SourceFunction)
_READY = (HostValue, *_FUNCTIONS)
_INT64_END = 2**63


@dataclass(eq=False, repr=False)
class Bound(Arguments):
    """A launch's arguments, taken apart.

    Arguments with equal keys have the same types, and their arrays have the same traits.
    """

    traits: list[ArrayTraits]  # one for each array, as in `ranges`
    key: tuple[object, ...]

    def extend(self, more: Bound) -> None:
        """Append the arrays that a kernel has captured, which follow its arguments."""
        self.parameters += more.parameters
        self.ranges += more.ranges
        self.traits += more.traits
        self.values = (*self.values, *more.values)
        self.has_mapped_arrays |= more.has_mapped_arrays


def bind(arguments: Sequence[Any], kernel: FunctionType) -> Bound:
    """Adopt the arguments and take them apart. An error names the parameter of `kernel` that it is about."""
    if not _USUAL.issuperset(map(type, arguments)):
        given, arguments = arguments, []
        try:
            for argument in given:
                arguments.append(adopted(argument))
        except TypingError as error:
            raise _about_argument(error, kernel, len(arguments)) from None
    bound = Bound([], [], arguments, False, False, [], ())
    key: list[object] = []
    try:
        _append(arguments, bound, key)
    except TypingError as error:
        raise _about_argument(error, kernel, len(key)) from None
    bound.key = tuple(key)
    return bound


def adopted(argument: Any) -> Any:
    """Return an argument as one of our own kinds. Another library's array becomes a view of its memory."""
    if type(argument) in _USUAL or isinstance(argument, _READY):
        return argument
    if isinstance(argument, StandIn):
        return argument.frozen
    if isinstance(argument, ArgHint):
        return adopted(argument.value)
    if (view := mapped_view(argument)) and view.device is current_device():
        return array_over(view)
    if needs_wrapping(argument):
        return wrapped(argument, adopted(built_in_value(argument)))
    if isinstance(argument, tuple):
        is_ready = _USUAL.issuperset(map(type, argument))
        return argument if is_ready else with_items(argument, map(adopted, argument))
    if isinstance(argument, DeviceNDArray):  # of a user's subclass
        return array_over(view_of(argument))
    if isinstance(argument, ctypes.c_void_p):
        return np.uint64(argument.value or 0)
    if isinstance(argument, _VALUES) or callable(argument):
        return argument
    array = find_array(argument)
    return argument if array is None else array


def owners_of(arguments: Iterable[Any]) -> list[object]:
    """Return what keeps the memory of each device array alive."""
    owners: list[object] = []
    for argument in arguments:
        if isinstance(argument, DeviceNDArray):
            owners.append(view_of(argument).owner)
        elif isinstance(argument, tuple):
            owners += owners_of(argument)
    return owners


def is_plain_tuple(value: object) -> bool:
    return isinstance(value, tuple) and not isinstance(value, HostValue)


def with_items(original: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    """Return a tuple of the same class as `original`."""
    cls = type(original) if isinstance(original, Wrapped) else tuple_class(original)
    return tuple.__new__(cls or tuple, items)


def _append(arguments: Iterable[Any], bound: Bound, key: list[object]) -> None:
    """Add each argument's parameters, in the layout of `_types/parameters.py`, and one item to `key`."""
    parameters = bound.parameters
    for argument in arguments:
        cls = type(argument)
        if cls is DeviceNDArray or cls is DeviceRecord:
            traits, numbers, byte_range, _ = argument._binding
            parameters += numbers
            if traits.is_mapped:
                bound.has_mapped_arrays = True
        elif cls is ndarray:
            address = address_of(argument)
            traits, numbers, low, high = describe(
                argument.shape, argument.strides, argument.dtype, argument.flags.writeable, address % WIDEST
            )
            parameters.append(address)
            parameters += numbers
            byte_range, bound.has_host_arrays = (address + low, address + high, None), True
        elif cls in _NUMBERS:
            parameters.append(_NUMBERS[cls](argument))
            key.append(cls)
            continue
        elif cls is int and -_INT64_END <= argument < _INT64_END:
            parameters.append(argument)
            key.append(cls)
            continue
        else:
            key.append(_append_other(argument, bound))
            continue
        key.append(traits)
        bound.traits.append(traits)
        bound.ranges.append(byte_range)


def _append_other(argument: Any, bound: Bound) -> object:
    """Add the parameters of an argument that is neither an array nor a usual number. Return its key."""
    cls = type(argument)
    if isinstance(argument, HostValue):
        bound.parameters += _components(argument)
        return cls
    if isinstance(argument, tuple):
        key: list[object] = [cls]
        _append(argument, bound, key)
        return tuple(key)
    if cls is str or argument is None or isinstance(argument, _FUNCTIONS):
        return StaticType, argument  # these compare as their types do, and are quicker to hash
    if cls in _COMPLEX:
        bound.parameters += float(argument.real), float(argument.imag)
        return cls
    value_type = typeof(argument)  # refuses what is no value of the kernel language
    if isinstance(value_type, RecordType):
        record = np.asarray(argument)  # shares the record's memory
        address = address_of(record)
        traits = describe((), (), record.dtype, record.flags.writeable, address % WIDEST, None, True)[0]
        bound.parameters.append(address)
        bound.traits.append(traits)
        bound.ranges.append((address, address + record.itemsize, None))
        bound.has_host_arrays = True
        return traits
    if isinstance(value_type, ComplexType):
        bound.parameters += float(argument.real), float(argument.imag)
    elif isinstance(value_type, ScalarType):
        bound.parameters.append(float(argument) if value_type.is_float else int(argument))
    elif isinstance(value_type, TimeType):
        bound.parameters.append(int(argument.view(np.int64)))
    elif isinstance(value_type, StructType):
        _append([adopted(value_type.cls(argument))], bound, [])
    elif isinstance(value_type, ElementType):  # an element taken from a NumPy array of vectors
        bound.parameters += _components(as_scalars(np.asarray(argument)).flat)
    return cls, value_type


def _components(value: Iterable[Any]) -> Iterator[Number]:
    for part in value:
        if isinstance(part, tuple):
            yield from _components(part)
        else:
            yield _NUMBERS.get(type(part), float)(part)


def _about_argument(error: TypingError, kernel: FunctionType, position: int) -> TypingError:
    code = kernel.__code__
    name = f"`{code.co_varnames[position]}`" if position < code.co_argcount else position + 1
    return TypingError(f"argument {name} of kernel `{kernel.__name__}`: {error.message}", hint=error.hint)
