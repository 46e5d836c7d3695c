"""Scanning and sorting arrays on the device. The CPU device leaves to NumPy what that can do."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from lanewise._builtins.cuda.threads import grid
from lanewise._runtime.addresses import HostArray
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import StreamLike
from lanewise._runtime.launch.jit import jit
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.allocation import device_array
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over, as_array, to_device, view_of
from lanewise._runtime.memory.recorders import recorders
from lanewise._runtime.memory.views import new_view
from lanewise._types.compounds import MatrixType, QuaternionType, VectorType
from lanewise._types.dtypes import from_dtype
from lanewise._types.scalars import ComplexType, ScalarType, TimeType

_RUN = 16  # the elements that one thread of a scan takes


def scan(
    a: Any,
    function: Callable[[Any, Any], Any] = operator.add,
    exclusive: bool = False,
    stream: StreamLike = 0,
) -> DeviceNDArray:
    """Return a device array of the running totals of a 1-D array. `function` must be associative.

    An `exclusive` total leaves its own element out. The first is then the function's identity, or zero.
    """
    values, exclusive = _on_device("scan", a, stream), bool(exclusive)
    if isinstance(from_dtype(values.dtype), ScalarType | ComplexType):
        function = (
            np.add if function is operator.add else np.multiply if function is operator.mul else function
        )
    is_total = function in (np.add, np.multiply) and values.dtype.kind in "biu"  # NumPy widens those
    dtype = np.zeros(0, values.dtype).cumsum().dtype if is_total else values.dtype
    source = values[:-1] if exclusive else values
    loop = f"{dtype.char * 2}->{dtype.char}"
    if isinstance(function, np.ufunc) and loop in function.types and _has_numpy():

        def accumulate(out: HostArray) -> None:
            out[:exclusive] = _start(function, dtype)
            with np.errstate(all="ignore"):
                function.accumulate(_on_host(source), dtype=dtype, out=out[exclusive:])

        return _by_numpy(values, dtype, accumulate, stream)
    out = device_array(len(values), dtype, stream=stream)
    if exclusive and len(out):
        out[:1].copy_to_device(_start(function, dtype), stream)
    _scanner(function).into(out[int(exclusive) :], source, stream)
    return out


def sort(a: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """Return a device array of the numbers of a 1-D array, from the least up and with any NaN last."""
    values = _sortable("sort", a, stream)
    if not _suits_numpy(values):
        return _merged(values, stream)[0]

    def ordered(out: HostArray) -> None:
        out[:] = _on_host(values)
        out.sort()

    return _by_numpy(values, values.dtype, ordered, stream)


def argsort(a: Any, stream: StreamLike = 0) -> DeviceNDArray:
    """Return a device array of the int64 indices that sort a 1-D array. Equal numbers keep their order."""
    values = _sortable("argsort", a, stream)
    if not _suits_numpy(values):
        return _merged(values, stream)[1]
    return _by_numpy(
        values,
        np.dtype(np.int64),
        lambda out: np.copyto(out, _on_host(values).argsort(kind="stable")),
        stream,
    )


def _on_device(name: str, a: Any, stream: StreamLike) -> DeviceNDArray:
    if (values := as_array(a)).ndim != 1:
        raise TypeError(
            f"`cuda.{name}` takes an array with one axis, not {values.ndim}; call `.ravel()` first"
        )
    return to_device(values, stream)


def _sortable(name: str, a: Any, stream: StreamLike) -> DeviceNDArray:
    values = _on_device(name, a, stream)
    if not isinstance(element := from_dtype(values.dtype), ScalarType | TimeType):
        raise TypeError(f"`cuda.{name}` takes real numbers, not `{element}`; sort by one field or component")
    return values


def _suits_numpy(values: DeviceNDArray) -> bool:
    return _has_numpy() and values.dtype.kind in "biufMm"  # which bfloat16 is not


def _has_numpy() -> bool:
    return current_device().is_host and not recorders()  # gradients pass only through kernels


def _on_host(values: DeviceNDArray) -> HostArray:
    return view_of(values).on_host()


def _by_numpy(
    values: DeviceNDArray, dtype: np.dtype[Any], fill: Callable[[HostArray], None], stream: StreamLike
) -> DeviceNDArray:
    """Return a new array as long as `values`, which NumPy fills in the stream's order."""
    out = new_view(ArrayLayout.dense([len(values)], dtype), stream, overwritten=True)
    out.device.call_in_order(lambda: fill(out.on_host()), view_of(values).handle(stream))
    out.note_written()
    return array_over(out)


def _start(function: object, dtype: np.dtype[Any]) -> HostArray:
    """Return the first element of an exclusive scan: the identity of a known function, or else zero."""
    start, element = np.zeros(1, dtype), from_dtype(dtype)
    if isinstance(element, TimeType) and function in (min, max, np.minimum, np.maximum, np.fmin, np.fmax):
        start[:] = (2**63 - 1) * (1 if function in (min, np.minimum, np.fmin) else -1)  # the least is NaT
    if not isinstance(element, ScalarType | ComplexType | VectorType | MatrixType):
        return start
    base = element.base if isinstance(element, VectorType | MatrixType) else element
    numbers = start.view(base.dtype)
    if function in (operator.mul, np.multiply):
        numbers[-1 if isinstance(element, QuaternionType) else 0 :] = 1
    elif function in (operator.matmul, np.matmul, np.dot) and isinstance(element, MatrixType):
        numbers[:: element.columns + 1] = 1
    elif function in (operator.and_, np.bitwise_and, np.logical_and):
        numbers[:] = np.array(1 if function is np.logical_and else -1).astype(base.dtype)
    elif function in (min, np.minimum, np.fmin) and isinstance(base, ScalarType):
        numbers[:] = np.inf if base.is_float else base.maxval
    elif function in (max, np.maximum, np.fmax, np.logaddexp, np.logaddexp2) and isinstance(base, ScalarType):
        numbers[:] = -np.inf if base.is_float else base.minval
    return start


class _Scanner:
    """Scans runs of elements, then the totals of the runs, and then adds those in."""

    def __init__(self, combine: Callable[[Any, Any], Any]) -> None:
        @jit
        def within_runs(out: Any, values: Any) -> None:
            start = grid(1) * _RUN
            if start < len(values):
                out[start] = values[start]
                for index in range(start + 1, min(start + _RUN, len(values))):
                    out[index] = combine(out[index - 1], values[index])

        @jit
        def across_runs(out: Any, totals: Any) -> None:
            index = grid(1) + _RUN
            if index < len(out):
                out[index] = combine(totals[index // _RUN - 1], out[index])

        self._within_runs, self._across_runs = within_runs, across_runs

    def into(self, out: DeviceNDArray, values: DeviceNDArray, stream: StreamLike) -> None:
        self._within_runs.forall(-(-len(out) // _RUN), stream=stream)(out, values)
        if len(out) > _RUN:
            totals = device_array(len(out) // _RUN, out.dtype, stream=stream)
            self.into(totals, out[_RUN - 1 :: _RUN], stream)
            self._across_runs.forall(len(out) - _RUN, stream=stream)(out, totals)


_scanner = lru_cache(maxsize=64)(_Scanner)


def _precedes(first: Any, second: Any) -> Any:
    return first < second or (first == first and second != second)


@jit
def _merge_runs(keys: Any, order: Any, new_keys: Any, new_order: Any, width: Any) -> None:
    """Move each key to its place among its own run and the neighbouring one, which it finds by bisection."""
    index = grid(1)
    if index < len(keys):
        key, own = keys[index], index - index % width
        is_left = own & width == 0
        low = other = min(own ^ width, len(keys))
        high = min(other + width, len(keys))
        while low < high:
            middle = (low + high) // 2
            if _precedes(keys[middle], key) if is_left else not _precedes(key, keys[middle]):
                low = middle + 1
            else:
                high = middle
        place = (index if is_left else index - width) + low - other
        new_keys[place], new_order[place] = key, index if width == 1 else order[index]


def _merged(values: DeviceNDArray, stream: StreamLike) -> tuple[DeviceNDArray, DeviceNDArray]:
    """Return the sorted numbers and their indices, by merging runs that double in length."""
    count = len(values)
    pairs = [
        tuple(device_array(count, dtype, stream=stream) for dtype in (values.dtype, np.int64)) for _ in "ab"
    ]
    keys, order = values, pairs[1][1]
    for step in range(max((count - 1).bit_length(), 1)):
        _merge_runs.forall(count, stream=stream)(keys, order, *pairs[step % 2], 2**step)
        keys, order = pairs[step % 2]
    return keys, order
