"""Kernels, vector types and device memory, under the names that `numba.cuda` gives them."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from lanewise._lazy import lazy_names as _lazy_names
from lanewise._runtime import pickling as _pickling  # noqa: F401 (lets kernels be pickled)
from lanewise._runtime.contexts import (
    close,
    cuda_error,
    current_context,
    defer_cleanup,
    detect,
    get_current_device,
    gpus,
    is_available,
    is_float16_supported,
    is_fp8_supported,
    list_devices,
    profile_start,
    profile_stop,
    profiling,
    require_context,
    select_device,
)
from lanewise._runtime.devices.streams import (
    default_stream,
    event,
    event_elapsed_time,
    external_stream,
    legacy_default_stream,
    per_thread_default_stream,
    stream,
    synchronize,
)
from lanewise._runtime.host_memory import (
    managed_array,
    mapped,
    mapped_array,
    mapped_array_like,
    pinned,
    pinned_array,
    pinned_array_like,
)
from lanewise._runtime.launch.directions import In, InOut, Out
from lanewise._runtime.launch.jit import jit
from lanewise._runtime.memory.allocation import (
    as_cuda_array,
    device_array,
    device_array_like,
    from_cuda_array_interface,
    is_cuda_array,
)
from lanewise._runtime.memory.arrays import to_device
from lanewise._runtime.memory.vector_views import as_matrices, as_scalars, as_vectors
from lanewise._types import names as _names
from lanewise._values.advice import missing_name_hint as _missing_name_hint
from lanewise.cuda import _kernel_api, _left_out, _vector_types
from lanewise.cuda._kernel_api import *  # noqa: F403

if _TYPE_CHECKING:
    from lanewise._runtime.launch.ptx import compile, compile_ptx
    from lanewise._runtime.reduction import Reduce
    from lanewise._runtime.reduction import Reduce as reduce
    from lanewise._runtime.sequences import argsort, scan, sort
    from lanewise._runtime.ufuncs import guvectorize, vectorize
    from lanewise._values.structs import struct
    from lanewise.cuda import bf16, cudadrv, libdevice, random
    from lanewise.cuda._vector_types import *  # noqa: F403

is_bfloat16_supported = is_float16_supported

_LAZY = {
    **{name: f"lanewise.cuda._vector_types:{name}" for name in _vector_types.__all__},
    **{name: f"lanewise._runtime.sequences:{name}" for name in ("argsort", "scan", "sort")},
    "bf16": "lanewise.cuda.bf16",
    "struct": "lanewise._values.structs:struct",
    "Reduce": "lanewise._runtime.reduction:Reduce",
    "reduce": "lanewise._runtime.reduction:Reduce",
    "vectorize": "lanewise._runtime.ufuncs:vectorize",
    "guvectorize": "lanewise._runtime.ufuncs:guvectorize",
    **{name: f"lanewise._runtime.launch.ptx:{name}" for name in ("compile", "compile_ptx")},
    "compile_all": "lanewise._runtime.launch.ptx:compile_all",
    "compile_for_current_device": "lanewise._runtime.launch.ptx:compile",
    "compile_ptx_for_current_device": "lanewise._runtime.launch.ptx:compile_ptx",
    **{name: f"lanewise.cuda.{name}" for name in ("args", "compiler", "cudadrv", "libdevice", "random")},
    # Further names that `numba.cuda` answers to.
    **{name: f"lanewise.cuda.cudadrv.{name}" for name in ("devicearray", "devices", "driver")},
    **{name: f"lanewise.cuda.cudadrv.driver:{name}" for name in ("MemoryInfo", "MemoryPointer")},
    "config": "lanewise.cuda._config",
    "runtime": "lanewise.cuda.cudadrv.runtime:runtime",
    "CudaSupportError": "lanewise.errors:CudaSupportError",
    "is_supported_version": "lanewise._runtime.contexts:is_available",
    **{name: f"lanewise.{name}" for name in ("errors", "types")},
    "typeof": "lanewise._types.typeof:typeof",
    **{name: f"lanewise.types:{name}" for name in _names.__all__},
    **{name: f"lanewise.cuda._left_out:{name}" for name in _left_out.REASONS},
}
if not _TYPE_CHECKING:
    __getattr__, __dir__ = _lazy_names(globals(), _LAZY, _missing_name_hint)

__all__ = [
    "In",
    "InOut",
    "Out",
    "Reduce",
    "argsort",
    "as_cuda_array",
    "as_matrices",
    "as_scalars",
    "as_vectors",
    "bf16",
    "close",
    "compile",
    "compile_ptx",
    "cuda_error",
    "cudadrv",
    "current_context",
    "default_stream",
    "defer_cleanup",
    "detect",
    "device_array",
    "device_array_like",
    "event",
    "event_elapsed_time",
    "external_stream",
    "from_cuda_array_interface",
    "get_current_device",
    "gpus",
    "guvectorize",
    "is_available",
    "is_bfloat16_supported",
    "is_cuda_array",
    "is_float16_supported",
    "is_fp8_supported",
    "jit",
    "legacy_default_stream",
    "libdevice",
    "list_devices",
    "managed_array",
    "mapped",
    "mapped_array",
    "mapped_array_like",
    "per_thread_default_stream",
    "pinned",
    "pinned_array",
    "pinned_array_like",
    "profile_start",
    "profile_stop",
    "profiling",
    "random",
    "reduce",
    "require_context",
    "scan",
    "select_device",
    "sort",
    "stream",
    "struct",
    "synchronize",
    "to_device",
    "vectorize",
]
__all__ += _kernel_api.__all__
__all__ += _vector_types.__all__
