"""Structs whose methods must change them in plain Python too, as those of a random generator do."""

from __future__ import annotations

from types import MethodType
from typing import Any, cast

import numpy as np

from lanewise._types.structs import StandIn
from lanewise._values.structs import HostStruct


class ChangingStruct(HostStruct):
    """In plain Python, calling the class gives an object that stands for the struct."""

    __slots__ = ()

    def __new__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        made = super().__new__(cls, *arguments, **keywords)
        return _Changing(made) if isinstance(made, cls) else made


class _Changing(StandIn):
    __slots__ = ()

    def __init__(self, frozen: HostStruct) -> None:
        object.__setattr__(self, "frozen", frozen)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "replace":
            return lambda **changes: _Changing(cast(HostStruct, self.frozen).replace(**changes))
        member = getattr(self.frozen, name)
        return MethodType(member.__func__, self) if isinstance(member, MethodType) else member

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, "frozen", cast(HostStruct, self.frozen).replace(**{name: value}))

    def __eq__(self, other: object) -> bool:
        return self.frozen == (other.frozen if isinstance(other, StandIn) else other)

    def __repr__(self) -> str:
        return repr(self.frozen)

    def __dir__(self) -> list[str]:
        return [name for name in dir(self.frozen) if not hasattr(tuple, name)]

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self.frozen.__reduce__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self.frozen, dtype)
