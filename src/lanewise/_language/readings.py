"""What a translation has read from the objects among its arguments, which may change between launches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import MethodType, ModuleType
from typing import Any, TypeVar

import numpy as np

from lanewise._types.base import declared_type
from lanewise._types.classes import built_in_value, own_attributes
from lanewise._types.compounds import StaticType
from lanewise._types.instances import needs_wrapping
from lanewise._types.structs import StandIn

_T = TypeVar("_T")

_FIXED = {type(None), bool, int, float, complex, str, bytes, ModuleType}  # a module's names are globals


class Readings:
    """A log of the reads from *watched* objects: the arguments, and whatever has been read from those."""

    def __init__(self) -> None:
        self.log: list[tuple[Callable[[], object], object]] = []
        self._watched: dict[int, object] = {}

    def watch(self, value: object) -> None:
        if type(value) not in _FIXED and not isinstance(value, np.dtype) and not declared_type(value):
            self._watched[id(value)] = value
        if isinstance(value, MethodType):
            self.watch((value.__self__, value.__func__))
        elif isinstance(value, tuple) or type(value) is list:
            for part in tuple.__iter__(value) if isinstance(value, tuple) else value:
                self.watch(part)

    def watches(self, value: object) -> bool:
        return id(value) in self._watched

    def read(self, reader: Callable[..., _T], *objects: object) -> _T:
        """Return `reader(*objects)`, and remember it if any of the objects is watched."""
        value = reader(*objects)
        if any(map(self.watches, objects)):
            self.log.append((partial(reader, *objects), _fingerprint(value)))
            self.watch(value)
        return value

    def have_changed(self) -> bool:
        try:
            return any(_fingerprint(reader()) != known for reader, known in self.log)
        except Exception:  # a new translation reports it at the user's line
            return True


def _fingerprint(value: Any) -> object:
    """Return something that is equal for two values if a kernel cannot tell them apart."""
    cls = type(value)
    if cls in (int, float, complex):
        return cls, value if cls is int else repr(value)
    if isinstance(value, np.ndarray) and hasattr(value, "__cuda_array_interface__"):
        return StaticType(value)  # it is captured by address
    if needs_wrapping(value):
        return cls, own_attributes(value), _fingerprint(built_in_value(value))
    if isinstance(value, np.ndarray | np.generic):
        return cls, value.dtype, value.shape, value.strides, value.tobytes("A")
    if isinstance(value, tuple):
        return cls, *map(_fingerprint, tuple.__iter__(value))
    if cls is list:
        return cls, *map(_fingerprint, value)
    if isinstance(value, StandIn):
        return _fingerprint(value.frozen)
    if isinstance(value, slice):
        return slice, _fingerprint((value.start, value.stop, value.step))
    return StaticType(value)
