"""Turns each argument for a pointer into the array of all that it can reach, and an index into that.

The rest of a launch then sees which memory the kernel uses, as it does with any array.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lanewise._runtime.devices.cpu.device import CpuDevice
from lanewise._runtime.devices.protocol import Device
from lanewise._runtime.launch.arguments import with_items
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.allocation import as_cuda_array
from lanewise._runtime.memory.arrays import DeviceNDArray, array_over
from lanewise._runtime.memory.recorders import recorders
from lanewise._runtime.memory.views import DeviceView
from lanewise._types.base import Type
from lanewise._types.classes import built_in_value
from lanewise._types.compounds import FARTHEST, PointerType, TupleType
from lanewise._types.instances import Wrapped
from lanewise._types.parameters import has_pointers
from lanewise.errors import DeviceError, TypingError, UnsupportedError


def resolved(device: Device, type: Type, given: Any, adopted: Any) -> Any:
    """Return an argument as it was given, but with an array and an index for each pointer in it."""
    if not has_pointers(type):
        return given
    if isinstance(adopted, Wrapped):
        given, adopted = built_in_value(given), adopted[0]
    if isinstance(type, TupleType):
        return with_items(adopted, map(functools.partial(resolved, device), type.items, given, adopted))
    assert isinstance(type, PointerType)
    if isinstance(adopted, np.ndarray | DeviceNDArray):
        if not (adopted.flags["C_CONTIGUOUS"] or adopted.flags["F_CONTIGUOUS"]):
            raise TypingError(f"an array with gaps cannot be a `{type}`", hint="pass a contiguous copy")
        memory = adopted.ravel("A").view(type.element.dtype)
        is_lent = device.is_host and not isinstance(given, np.ndarray)  # so no launch may copy it
        return as_cuda_array(memory, sync=False) if is_lent else memory, 0
    if recorders():
        raise UnsupportedError("gradients cannot follow an address; pass the array itself for the pointer")
    view, index = _around(int(adopted), type.element.dtype, device)
    return array_over(view), index


def _around(address: int, dtype: np.dtype[Any], device: Device) -> tuple[DeviceView, int]:
    """Return the whole elements on both sides of an address, and how many of them come before it."""
    if not address:  # a null pointer, which a kernel may take if it never follows it
        return DeviceView(device, 0, ArrayLayout.dense([0], dtype), None), 0
    buffer = None
    if isinstance(device, CpuDevice):
        if (buffer := device.buffer_holding(address)) is None:
            raise DeviceError(
                f"the address {address:#x} is in no device array that is still alive; "
                "pass the array itself for the pointer, which may also be a NumPy array or a tensor"
            )
        low, high = buffer.address, buffer.address + buffer.size
    else:  # on a GPU it may be any library's memory, so it counts as overlapping every other array
        try:
            device = device.device_holding(address % 2**64)
        except DeviceError:  # it may point just past the end
            device = device.device_holding((address - 1) % 2**64)
        low, high = address - min(address, FARTHEST), address + FARTHEST
    before, after = (address - low) // dtype.itemsize, (high - address) // dtype.itemsize
    before -= 0 if buffer else before % 16  # which keeps the alignment of the address
    layout = ArrayLayout.dense([before + after], dtype)
    view = DeviceView(device, address - before * dtype.itemsize, layout, buffer)
    if buffer:
        view = view._replace(readonly=buffer.is_readonly, written=buffer.written, is_mapped=buffer.is_mapped)
    return view, before
