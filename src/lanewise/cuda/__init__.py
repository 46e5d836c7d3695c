"""Kernels, vector types and device memory, under the names that `numba.cuda` gives them."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from lanewise._lazy import lazy_names as _lazy_names
from lanewise._runtime.allocation import device_array, device_array_like, to_device
from lanewise._runtime.foreign import as_cuda_array, from_cuda_array_interface, is_cuda_array
from lanewise._runtime.jit import jit
from lanewise._runtime.streams import (
    default_stream,
    event,
    event_elapsed_time,
    external_stream,
    legacy_default_stream,
    per_thread_default_stream,
    stream,
    synchronize,
)
from lanewise._runtime.vector_views import as_scalars, as_vectors
from lanewise._values.advice import missing_name_hint as _missing_name_hint
from lanewise.cuda import _kernel_api, _vector_types
from lanewise.cuda._kernel_api import *  # noqa: F403
from lanewise.cuda._vector_types import *  # noqa: F403

_LAZY: dict[str, str] = {}
if not _TYPE_CHECKING:
    __getattr__, __dir__ = _lazy_names(globals(), _LAZY, _missing_name_hint)

__all__ = [
    "as_cuda_array",
    "as_scalars",
    "as_vectors",
    "default_stream",
    "device_array",
    "device_array_like",
    "event",
    "event_elapsed_time",
    "external_stream",
    "from_cuda_array_interface",
    "is_cuda_array",
    "jit",
    "legacy_default_stream",
    "per_thread_default_stream",
    "stream",
    "synchronize",
    "to_device",
]
__all__ += _kernel_api.__all__
__all__ += _vector_types.__all__
