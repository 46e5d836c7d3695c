"""Where an array lies in a device's memory. Device arrays, mapped arrays and copies are built on this."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

import numpy as np

from lanewise._runtime.addresses import HostArray, address_of, host_array
from lanewise._runtime.devices.cpu.device import HostBuffer
from lanewise._runtime.devices.protocol import Buffer, Device, MemoryKind
from lanewise._runtime.devices.selection import current_device
from lanewise._runtime.devices.streams import StreamLike, stream_handle
from lanewise._runtime.devices.written_bytes import WrittenBytes
from lanewise._runtime.layout import ArrayLayout
from lanewise._runtime.memory.recorders import recorders


class DeviceView(NamedTuple):
    device: Device
    address: int  # of the element whose indices are all zero
    layout: ArrayLayout
    owner: object  # keeps the memory alive
    readonly: bool = False
    stream: StreamLike = 0  # the array's own, on which it is copied if no other is given
    written: WrittenBytes | None = None  # for checking mode, if the memory was made without contents
    is_mapped: bool = False  # whether the host may use the memory while a kernel runs

    @classmethod
    def allocate(
        cls, device: Device, layout: ArrayLayout, stream: int, overwritten: bool = False
    ) -> DeviceView:
        """Return new memory, mostly for use on a stream.

        With `overwritten`, the caller sets every element before any is read.
        """
        low, high = layout.bounds
        if low == high:
            return cls(device, 0, layout, None)
        # Setting a record skips the padding between its fields.
        buffer = device.allocate(high - low, "device", overwritten and not layout.dtype.names, stream)
        view = cls(device, buffer.address - low, layout, buffer)
        for recorder in recorders():
            recorder.allocated(view)
        return view

    @classmethod
    def register(cls, device: Device, array: HostArray, is_mapped: bool = False) -> DeviceView:
        """Return the view through which a device reaches a host array's own memory."""
        layout, readonly = ArrayLayout.of(array), not array.flags.writeable
        low, high = layout.bounds
        if low == high:
            return cls(device, 0, layout, None, readonly, is_mapped=is_mapped)
        buffer = device.register(address_of(array) + low, high - low)
        if isinstance(buffer, HostBuffer):  # for a pointer into it
            buffer.owner, buffer.is_readonly, buffer.is_mapped = array, readonly, is_mapped
        return cls(device, buffer.address - low, layout, (buffer, array), readonly, is_mapped=is_mapped)

    def unregister(self) -> None:
        """Undo `register` now, though arrays over this view may live on."""
        if isinstance(self.owner, tuple):  # an empty array was never registered
            self.device.unregister(self.owner[0])

    @property
    def bounds(self) -> tuple[int, int]:
        """The address of the lowest byte, and that of the byte after the highest."""
        low, high = self.layout.bounds
        return self.address + low, self.address + high

    def indexed(self, key: object) -> DeviceView:
        offset, layout = self.layout.indexed(key)
        return self._replace(address=self.address + offset, layout=layout)

    def handle(self, stream: StreamLike = 0) -> int:
        """Return the device's handle for `stream`, or for the array's own stream if none is given."""
        return stream_handle(stream or self.stream, self.device)

    def note_written(self) -> None:
        if self.written:
            self.written.add(self.address, self.layout)

    def note_copied(self, source: DeviceView, stream: int) -> None:
        """Bytes that a checked kernel has left unwritten do not become written by being copied."""
        ours, theirs = self.written, source.written
        if not (ours and theirs and theirs.has_record and not ours.is_whole and self.layout.nbytes):
            return self.note_written()

        def carry_over() -> None:
            if theirs.is_whole or ours.is_whole:
                return self.note_written()
            ours.part(self.address, self.layout)[...] |= theirs.part(source.address, source.layout)

        self.device.call_in_order(carry_over, stream)

    def exported(self) -> DeviceView:
        """Return the view for another library, whose writes checking mode would not see."""
        for recorder in recorders():
            recorder.leaving(self, is_shared=True)
        if self.written:
            self.written.fill()
        self.device.share(self.owner)
        return self

    def on_host(self) -> HostArray:
        """Return a NumPy view, which only a device that uses the host's memory allows."""
        assert self.device.is_host
        return host_array(self.address, self.layout, self.owner, self.readonly)


def new_view(layout: ArrayLayout, stream: StreamLike, overwritten: bool = False) -> DeviceView:
    """Return memory for a user's new array on the current device."""
    device = current_device()
    view = DeviceView.allocate(device, layout, stream_handle(stream, device), overwritten)
    address, owner = view.address, view.owner
    written = WrittenBytes(address, layout) if device.is_host else None
    if isinstance(owner, HostBuffer):  # for a pointer into it
        owner.written = written
    return DeviceView(device, address, layout, owner, False, stream, written)


class BufferArray(np.ndarray[Any, Any]):
    """A NumPy array in host memory that a device has allocated. Its slices remember that memory too."""

    _buffer: tuple[Device, Buffer, int] | None  # the last is the size in bytes
    stream: StreamLike

    def __array_finalize__(self, source: object) -> None:
        self._buffer = getattr(source, "_buffer", None)
        self.stream = getattr(source, "stream", 0)


_Array = TypeVar("_Array", bound=BufferArray)


def new_buffer_array(cls: type[_Array], layout: ArrayLayout, kind: MemoryKind, stream: StreamLike) -> _Array:
    device = current_device()
    low, high = layout.bounds
    buffer = device.allocate(max(high - low, 1), kind)
    array = host_array(buffer.host_address - low, layout, buffer).view(cls)
    array._buffer, array.stream = (device, buffer, high - low), stream
    return array


def mapped_view(array: object) -> DeviceView | None:
    """Return the device's view of a mapped or managed array, and None for anything else.

    NumPy gives a copy of such an array the same class, so only the address tells the two apart.
    """
    if not isinstance(array, BufferArray) or array._buffer is None:
        return None
    device, buffer, size = array._buffer
    offset = address_of(array) - buffer.host_address
    if not 0 <= offset < size:
        return None
    layout, readonly = ArrayLayout.of(array), not array.flags.writeable
    return DeviceView(device, buffer.address + offset, layout, buffer, readonly, array.stream, is_mapped=True)
