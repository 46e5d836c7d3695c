"""Shortcuts for the launches on a GPU that need events or copies as well as the driver's call.

Another library's array may change at any time, so each launch reads its interface again, and only its class
is remembered. NumPy arrays are copied to one buffer, if they have no gaps and share no memory.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from weakref import ref

from numpy import ndarray

from lanewise._analysis.alignment import WIDEST
from lanewise._runtime.addresses import HostArray, address_of
from lanewise._runtime.devices.protocol import ALIGNMENT, Device, Launch, Loan
from lanewise._runtime.devices.selection import peers
from lanewise._runtime.launch.arguments import Bound, owners_of
from lanewise._runtime.launch.native_words import converter
from lanewise._runtime.launch.staging import arrays_among
from lanewise._runtime.launch.variants import Variant
from lanewise._runtime.memory.arrays import DeviceNDArray, view_of
from lanewise._runtime.memory.dlpack import gpu_number
from lanewise._runtime.memory.foreign import interface_layout, refuse_unusable_tensor
from lanewise._runtime.memory.lenders import heeds_streams, loan_of
from lanewise._runtime.memory.traits import Description, describe
from lanewise._runtime.memory.transfers import refuse_capture
from lanewise.errors import TypingError

if TYPE_CHECKING:
    from lanewise._runtime.devices.cuda.program import CudaProgram

_HOLDERS = (DeviceNDArray, tuple)  # of our own arrays
_LENT, _COPIED = 0, 1  # these take the place of a home in the key


class ShownArray:
    """Shows an array to the native code, in much less time than a device array takes to make."""

    __slots__ = ("_packed",)

    def __init__(self, description: Description, address: int, kind: int) -> None:
        traits, numbers, low, high = description
        self._packed = struct.pack(  # as `ArrayBinding.packed` does
            f"{5 + len(numbers)}q", id(traits), kind, address + low, address + high, address, *numbers
        )


class _Known(NamedTuple):
    variant: Variant
    launcher: Callable[[bytes], None]
    convert: Callable[[bytes], bytes]
    written: frozenset[int]  # the places of the NumPy arguments that must be copied back
    named: object  # the key holds the addresses of these objects, so they must stay alive


class OrderedShortcuts:
    """Those of one launch configuration on one GPU.

    `take_apart` is the native code, which returns the key and the words. `captured` are owners of memory.
    """

    def __init__(
        self, device: Device, launch: Launch, take_apart: Callable[..., Any], captured: list[object]
    ) -> None:
        self._device, self._launch, self._take_apart, self._captured = device, launch, take_apart, captured
        self._is_only_gpu = len(peers(device)) == 1
        self._lenders: set[ref[type]] = set()  # the classes whose instances binding takes by their interface
        self._table: dict[tuple[object, ...], _Known] = {}

    def learn(self, arguments: Sequence[Any], variant: Variant, bound: Bound) -> bool:
        """Make a shortcut for a launch that has just gone the long way. Return whether it is a new one."""
        (shown, nesting), (values, found) = _flat(arguments), _flat(bound.values[: len(arguments)])
        if nesting != found:
            return False
        lenders, written = set(), set()
        for place, (given, value) in enumerate(zip(shown, values, strict=True)):
            if type(value) is not DeviceNDArray:
                continue
            if type(loan := view_of(value).owner) is Loan and loan.owner is given:
                lenders.add(ref(type(given)))
            elif type(given) is not ndarray or not _is_dense(given):
                continue
            elif len([*arrays_among(values[:place])]) in variant.kernel.written:
                written.add(place)
            traits, (address, *numbers), (low, high, _), _ = value._binding
            description = traits, tuple(numbers), low - address, high - address
            shown[place] = ShownArray(description, address, _COPIED if type(given) is ndarray else _LENT)
        key, words, _ = self._take_apart(*shown)
        program = cast("CudaProgram", variant.program)
        if not (key and (convert := converter(variant, bound, program.words, words))):
            return False
        known = _Known(variant, program.launcher(self._launch), convert, frozenset(written), bound.key)
        is_new = (key, nesting) not in self._table or not lenders <= self._lenders
        self._table.setdefault((key, nesting), known)
        self._lenders |= lenders
        return is_new

    def run(self, arguments: Sequence[Any]) -> bool:
        """Launch if there is a shortcut, and return whether there is."""
        if not self._table:
            return False
        (shown, nesting), owners, hosts, is_heeded = _flat(arguments), self._captured.copy(), {}, False
        for place, argument in enumerate(shown):
            if (cls := type(argument)) is ndarray:
                hosts[place] = argument
            elif ref(cls) in self._lenders:
                is_heeded = is_heeded or heeds_streams()
                try:
                    shown[place], named = self._lent(argument)
                except Exception:  # the long way knows what to do, or what to say
                    return False
                owners.append(loan_of(argument, named) if is_heeded else Loan(argument, None))
            elif isinstance(argument, _HOLDERS):
                owners += owners_of((argument,))
        try:
            copies = self._room_for(hosts, shown, owners) if hosts else ()
        except TypingError:  # the long way names the argument
            return False
        key, words, _ = self._take_apart(*shown)
        if not (known := self._table.get((key, nesting))):
            return False
        (variant, launcher, convert, written, _), device, launch = known, self._device, self._launch
        with device.using(owners, launch.stream, variant.program) as order:
            for _, there, here, size in copies:
                refuse_capture(order, "a launch with arrays in the host's memory")
                device.upload(there, here, size, order.stream)
            if order.is_captured:
                launcher = cast("CudaProgram", variant.program).launcher(launch._replace(stream=order.stream))
            variant.kernel.latest[device] = variant.program, launch
            launcher(convert(words))
            for place, there, here, size in copies:
                if place in written:
                    device.download(here, there, size, order.stream)
        if copies:
            device.synchronize(launch.stream)
        return True

    def _lent(self, array: Any) -> tuple[ShownArray, int | None]:
        """Read another library's array as `interface_view` does. Also return the stream that it names."""
        refuse_unusable_tensor(array)
        desc, device = array.__cuda_array_interface__, self._device
        shape, strides, dtype = interface_layout(desc, array)
        address, readonly = desc["data"]
        if not (address and self._is_only_gpu) and 0 not in shape:
            device = device.device_holding(address, gpu_number(array))
        description = describe(shape, strides, dtype, not readonly, address % WIDEST, device, False, False)
        return ShownArray(description, address, _LENT), desc.get("stream")

    def _room_for(
        self, hosts: dict[int, HostArray], shown: list[Any], owners: list[object]
    ) -> list[tuple[int, int, int, int]]:
        """Allocate the copies of NumPy arguments and show those instead, unless they must go the long way.

        For each, return its place, its address on the GPU and on the host, and its size.
        """
        spans, total, end = [], 0, 0
        for here, place in sorted(zip(map(address_of, hosts.values()), hosts, strict=True)):
            if here < end or not _is_dense(host := hosts[place]):
                return []
            spans.append((place, total, here, size := host.nbytes))
            total, end = total + size + -size % ALIGNMENT, here + size
        owners.append(buffer := self._device.allocate(total, stream=self._launch.stream))
        copies = [(place, buffer.address + offset, here, size) for place, offset, here, size in spans]
        for place, there, _, _ in copies:
            host = hosts[place]
            description = describe(
                host.shape, host.strides, host.dtype, host.flags.writeable, 0, self._device, False, False
            )
            shown[place] = ShownArray(description, there, _COPIED)
        return copies


def _flat(arguments: Sequence[Any]) -> tuple[list[Any], tuple[int, ...]]:
    """Return the arguments with each tuple spread out, and the place and the length of each tuple."""
    items = list(arguments)
    nesting: tuple[int, ...] = ()
    while tuple in map(type, items):
        place = list(map(type, items)).index(tuple)
        nesting += place, len(items[place])
        items[place : place + 1] = items[place]
    return items, nesting


def _is_dense(host: HostArray) -> bool:
    """Return whether an array has some bytes, which lie just as those of its copy do in `staging.py`."""
    flags = host.flags
    is_packed = flags.c_contiguous or (flags.f_contiguous and 0 not in host.strides)
    return is_packed and host.nbytes > 0
