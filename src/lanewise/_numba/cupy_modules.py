"""The modules `cupy` and `cupyx`, served from NumPy and SciPy."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar, NoReturn, cast

import numpy as np

from lanewise._forks import IMPORTING
from lanewise._numba.cupy_arrays import (
    AlwaysCurrent,
    Device,
    ndarray,
    served,
    served_class,
    unwrapped,
    wrapped,
)
from lanewise._runtime.devices.selection import CPU
from lanewise._runtime.devices.streams import event, synchronize
from lanewise._runtime.memory.allocation import as_cuda_array
from lanewise.errors import CudaAPIError, UnsupportedError

_IN_CUDA_C = ("RawKernel", "RawModule", "ElementwiseKernel", "ReductionKernel")
_SCIPY = (
    *("fft", "fftpack", "interpolate", "linalg", "ndimage", "signal", "signal.windows", "sparse"),
    *("sparse.csgraph", "sparse.linalg", "spatial", "spatial.distance", "special", "stats"),
)
# These give Python's or NumPy's own answer in CuPy too.
_ON_HOST = (
    *("dtype", "finfo", "iinfo", "can_cast", "result_type", "promote_types", "issubdtype", "isscalar"),
    *("ndim", "size", "shape", "broadcast_shapes", "errstate", "set_printoptions", "get_printoptions"),
    *("may_share_memory", "shares_memory", "iscomplexobj", "isrealobj"),
)


class _Served(ModuleType):
    """A module whose other names are those of NumPy's or SciPy's, on CuPy's arrays."""

    def __init__(self, name: str, origin: str | None, /, **members: Any) -> None:
        super().__init__(name)
        vars(self).update(
            members, __spec__=ModuleSpec(name, None, is_package=True), __path__=[], _origin=origin
        )

    def __getattr__(self, name: str) -> Any:
        if module := modules().get(f"{self.__name__}.{name}"):
            return module
        if name.startswith("_") or not self._origin:
            raise AttributeError(f"under `--cupy`, lanewise serves no `{self.__name__}.{name}`")
        with IMPORTING:
            found = getattr(importlib.import_module(self._origin), name)
        if isinstance(found, type) and self._origin.startswith("scipy") and not issubclass(found, Exception):
            return served_class(cast(Hashable, found))
        is_plain = name in _ON_HOST or isinstance(found, type) or not callable(found)
        return vars(self).setdefault(name, found if is_plain else _Methods(found))


class _Methods:
    """An object of NumPy's whose calls and methods take and give CuPy's arrays."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = served(self._original)(*arguments, **keywords)
        return _Methods(result) if isinstance(result, np.random.Generator | np.random.RandomState) else result

    def __getitem__(self, key: Any) -> Any:
        return served(self._original.__getitem__)(key)

    def __getattr__(self, name: str) -> Any:
        found = getattr(vars(self)["_original"], name)
        return served(found) if callable(found) else found


def _array(obj: Any, dtype: Any = None, copy: bool | None = True, order: Any = "K", **keywords: Any) -> Any:
    """What comes from the host is always copied."""
    keywords.pop("blocking", None)
    is_on_device = not isinstance(obj, np.ndarray) and hasattr(obj, "__cuda_array_interface__")
    source = (
        obj._array
        if isinstance(obj, ndarray)
        else np.asarray(as_cuda_array(obj), copy=False)
        if is_on_device
        else unwrapped(obj)
    )
    return wrapped(
        np.array(
            source, dtype, copy=copy or (None if is_on_device else True), order=order or "K", **keywords
        ),
        [obj],
    )


def _asnumpy(a: Any, stream: Any = None, order: Any = "C", out: Any = None, **_: Any) -> Any:
    return (
        _array(a, copy=False).get(stream, order, out)
        if hasattr(a, "__cuda_array_interface__")
        else np.asarray(a, order=order)
    )


def _with_dtype(name: str) -> Callable[..., Any]:
    """CuPy's random functions take a dtype, which NumPy's old ones do not."""

    def draw(*arguments: Any, dtype: Any = None, **keywords: Any) -> Any:
        return wrapped(
            np.asarray(getattr(np.random, name)(*unwrapped(arguments), **unwrapped(keywords)), dtype)
        )

    return draw


def _refusal(name: str) -> type:
    """Programs make these as they load, and may never call them."""

    def refuse(self: object, *arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(f"`cupy.{name}` runs CUDA C, which `--cupy` cannot; write it with `cuda.jit`")

    members = {"__init__": lambda *arguments, **keywords: None, "__call__": refuse}
    return type(name, (), members | {"get_function": lambda self, _: self, "compile": refuse})


class Stream(AlwaysCurrent):
    """All work goes on the CPU's default stream, which is one of the orders that several streams allow."""

    ptr, done, device_id = 0, True, 0
    null: ClassVar[Stream]
    ptds: ClassVar[Stream]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def wait_event(self, event: Event) -> None:
        pass

    def record(self, event: Event | None = None) -> Event:
        (event := event or Event()).record()
        return event


Stream.null = Stream.ptds = Stream()


class Event:
    done = True

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._event = event()

    def record(self, stream: Stream | None = None) -> None:
        self._event.record()

    def synchronize(self) -> None:
        self._event.synchronize()


class MemoryPool:
    """NumPy allocates every array, so a pool holds nothing."""

    def __init__(self, *arguments: Any) -> None:
        self._limit = 0

    def _nothing(self, *arguments: Any, **keywords: Any) -> int:
        return 0

    free_all_blocks = used_bytes = free_bytes = total_bytes = n_free_blocks = _nothing

    def malloc(self, size: int) -> Any:
        return ndarray(size, np.uint8).data

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        self._limit = size or int((fraction or 0) * CPU.memory_info()[1])

    def get_limit(self) -> int:
        return self._limit


def _properties(device: int) -> dict[str, Any]:
    names = {
        "major": "COMPUTE_CAPABILITY_MAJOR",
        "minor": "COMPUTE_CAPABILITY_MINOR",
        "multiProcessorCount": "MULTIPROCESSOR_COUNT",
        "maxThreadsPerBlock": "MAX_THREADS_PER_BLOCK",
        "maxThreadsPerMultiProcessor": "MAX_THREADS_PER_MULTIPROCESSOR",
        "sharedMemPerBlock": "MAX_SHARED_MEMORY_PER_BLOCK",
        "warpSize": "WARP_SIZE",
    }
    found = {name: CPU.attribute(attribute) for name, attribute in names.items()}
    return found | {"name": CPU.name.encode(), "totalGlobalMem": CPU.memory_info()[1]}


def _ignored(*arguments: Any, **keywords: Any) -> None:
    pass


@contextmanager
def _unprofiled(*arguments: Any, **keywords: Any) -> Iterator[None]:
    yield


@served
def _solve(a: Any, b: Any) -> Any:
    """CuPy takes a stack of vectors on the right, where NumPy would see one matrix."""
    return np.linalg.solve(a, b[..., None])[..., 0] if b.shape == a.shape[:-1] else np.linalg.solve(a, b)


def _fuse(function: Any = None, **options: Any) -> Any:
    return function if callable(function) else lambda function: function


@cache
def modules() -> dict[str, ModuleType]:
    pools, errors = (MemoryPool(), MemoryPool()), {"CUDARuntimeError": CudaAPIError}
    shared = {
        "Stream": Stream,
        "ExternalStream": Stream,
        "get_current_stream": lambda device_id=-1: Stream.null,
    }
    memory = {"MemoryPool": MemoryPool, "OutOfMemoryError": MemoryError, "set_allocator": _ignored}
    draws = "rand randn random random_sample normal uniform standard_normal exponential poisson".split()  # noqa: SIM905
    parts = [
        _Served(
            "cupy",
            "numpy",
            __version__="13.6.0",
            ndarray=ndarray,
            array=_array,
            asarray=partial(_array, copy=False),
            asanyarray=partial(_array, copy=False),
            ascontiguousarray=partial(_array, copy=False, order="C", ndmin=1),
            asnumpy=_asnumpy,
            get_array_module=lambda *arrays: (
                modules()["cupy"] if any(isinstance(each, ndarray) for each in arrays) else np
            ),
            is_available=lambda: True,
            get_default_memory_pool=lambda: pools[0],
            get_default_pinned_memory_pool=lambda: pools[1],
            fuse=_fuse,
            memoize=lambda for_each_device=False: cache,
            **{name: _Methods(getattr(np, name)) for name in ("c_", "r_", "mgrid", "ogrid")},
            **{name: _refusal(name) for name in _IN_CUDA_C},
        ),
        _Served(
            "cupy.cuda",
            None,
            Device=Device,
            Event=Event,
            PinnedMemoryPool=MemoryPool,
            is_available=lambda: True,
            get_device_id=lambda: 0,
            get_elapsed_time=lambda start, end: start._event.elapsed_time(end._event),
            alloc_pinned_memory=bytearray,
            malloc_managed=pools[0].malloc,
            set_pinned_memory_allocator=_ignored,
            **shared,
            **memory,
        ),
        _Served("cupy.cuda.device", None, Device=Device, get_device_id=lambda: 0),
        _Served("cupy.cuda.stream", None, Event=Event, **shared),
        _Served("cupy.cuda.memory", None, **memory),
        _Served("cupy.cuda.nvtx", None, RangePush=_ignored, RangePop=_ignored, Mark=_ignored),
        _Served(
            "cupy.cuda.runtime",
            None,
            getDeviceCount=lambda: 1,
            getDevice=lambda: 0,
            setDevice=Device,
            deviceSynchronize=synchronize,
            memGetInfo=CPU.memory_info,
            getDeviceProperties=_properties,
            runtimeGetVersion=lambda: 12000,
            driverGetVersion=lambda: 12000,
            is_hip=False,
            **errors,
        ),
        _Served(
            "cupy.random",
            "numpy.random",
            RandomState=_Methods(np.random.RandomState),
            **{name: _with_dtype(name) for name in draws},
        ),
        *(
            _Served(f"cupy.{name}", f"numpy.{name}")
            for name in ("fft", "testing", "lib", "lib.stride_tricks")
        ),
        _Served(
            "cupyx",
            None,
            **{
                f"scatter_{name}": served(getattr(np, ufunc).at)
                for name, ufunc in (("add", "add"), ("min", "minimum"), ("max", "maximum"))
            },
            **{
                f"{name}_pinned": getattr(np, name) for name in ("empty", "zeros", "empty_like", "zeros_like")
            },
            rsqrt=lambda x: x**-0.5,
        ),
        _Served("cupy.linalg", "numpy.linalg", solve=_solve),
        _Served("cupyx.lapack", None, posv=_solve),
        _Served("cupyx.profiler", None, time_range=_unprofiled, profile=_unprofiled),
        _Served("cupyx.scipy", None),
        *(_Served(f"cupyx.scipy.{name}", f"scipy.{name}") for name in _SCIPY),
    ]
    return {each.__name__: each for each in parts}
