"""Arithmetic in bfloat16 and conversions to and from it, under NVIDIA's names, for both devices."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from lanewise._builtins.cuda.bfloats import FUNCTIONS as _FUNCTIONS
from lanewise._types.scalars import bfloat16

__all__ = ["bfloat16"]
__all__ += sorted(_FUNCTIONS)
globals().update(_FUNCTIONS)

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...
