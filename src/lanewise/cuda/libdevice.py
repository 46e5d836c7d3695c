"""CUDA's math library under NVIDIA's names, such as `rsqrtf`, `erfinv` and `mulhi`, for both devices."""

from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from lanewise._builtins.cuda.libdevice import FUNCTIONS as _FUNCTIONS

__all__ = sorted(_FUNCTIONS)
globals().update(_FUNCTIONS)

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...
