"""Structs whose methods must change them in plain Python too, as those of a random generator do."""

from __future__ import annotations

from types import MethodType
from typing import Any, Self, cast

import numpy as np

from lanewise._types.dtypes import from_dtype
from lanewise._types.structs import StandIn, StructType, StructValue
from lanewise._values.structs import HostStruct


class ChangingStruct(HostStruct):
    """In plain Python, calling the class gives an object that stands for the struct."""

    __slots__ = ()

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        made = super().__new__(cls, *arguments, **keywords)
        return _Changing(made) if isinstance(made, cls) else made


class _Changing(StandIn, np.ndarray[Any, Any]):
    """An array with no axes that holds the struct, which is what NumPy can store besides a tuple."""

    def __new__(cls, frozen: StructValue) -> Self:
        return np.array(frozen).view(cls)

    @property
    def frozen(self) -> HostStruct:
        cls: Any = cast(StructType, from_dtype(self.dtype)).cls
        return cast(HostStruct, HostStruct.__new__(cls, np.asarray(self)[()]))

    def replace(self, /, **changes: object) -> _Changing:
        """Return a copy with the named fields changed."""
        return _Changing(self.frozen.replace(**changes))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self.frozen, name)
        return MethodType(member.__func__, self) if isinstance(member, MethodType) else member

    def __setattr__(self, name: str, value: object) -> None:
        self[()] = self.frozen.replace(**{name: value})

    def __eq__(self, other: object) -> bool:
        return self.frozen == (other.frozen if isinstance(other, StandIn) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(self.frozen)

    __str__ = __repr__

    def __dir__(self) -> list[str]:
        return [name for name in dir(self.frozen) if not hasattr(tuple, name)]

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.frozen.__reduce__()
