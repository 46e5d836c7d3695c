"""Repeats a launch without binding its arguments, which takes longer than a small kernel does.

Native code (`shortcuts.ll`) turns the arguments into a key and the words of the kernel's parameters.
Arguments with equal keys get the same variant, so a launch whose key is known has only to run a
job on the CPU, or to call the driver of a GPU. `ordered.py` has those that need more than that call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from enum import Enum, IntEnum
from functools import cache
from pathlib import Path
from string import Template
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import numpy as np

from lanewise._analysis.alignment import WIDEST
from lanewise._backends.cpu.abi import loader
from lanewise._backends.cpu.abi.job import Job
from lanewise._backends.cpu.target import target_named
from lanewise._ir.assumptions import NARROW_COUNT
from lanewise._runtime.devices.cpu import workers
from lanewise._runtime.devices.cpu.machine_code import machine_code
from lanewise._runtime.devices.cpu.program import CpuProgram, may_wait_for_host
from lanewise._runtime.devices.cpu.queues import QUEUES, Queues
from lanewise._runtime.devices.protocol import Device, Launch, Program
from lanewise._runtime.devices.selection import chosen, current_device
from lanewise._runtime.launch.arguments import Bound, owners_of
from lanewise._runtime.launch.kernel import Kernel
from lanewise._runtime.launch.native_words import converter
from lanewise._runtime.launch.ordered import OrderedShortcuts, ShownArray
from lanewise._runtime.launch.variants import Variant
from lanewise._runtime.memory.arrays import DeviceNDArray, DeviceRecord
from lanewise._runtime.memory.recorders import ACTIVE, Recorder
from lanewise._types.instances import needs_wrapping

if TYPE_CHECKING:
    from lanewise._runtime.devices.cuda.program import CudaProgram

# Makes a launch the usual way, as `ConfiguredKernel._run` does.
LongWay: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any] | None], tuple[Variant, Bound] | None]

_MOST_SHORTCUTS = 4096  # for each kernel; further kinds of arguments go the long way
_MOST_KINDS = 1024  # bounds the user's classes that are kept alive
_SYMBOL = "lanewise_shortcut"
_INTEGRAL = 16  # a bit in the kinds of NumPy's integers of 32 and 64 bits
_NUMBERS = {
    "object_header": object.__basicsize__,
    "room": 512,  # for the words of a key, and for those of the parameters
    "job_parameters": Job.PARAMETERS.value,
    "widest": WIDEST,
    "writeable": 0x400,  # NumPy's flag
    "narrow_count": NARROW_COUNT,
    "integral": _INTEGRAL,
}


class _Kind(IntEnum):
    """How the instances of a class are taken apart. The kind of any other number is its size in bytes."""

    CONSTANT = -1  # which goes into the key by its address
    INTEGER = -2
    DEVICE_ARRAY = -3
    HOST_ARRAY = -4
    TUPLE = -5
    COMPLEX = -6


_KINDS: dict[type, int] = {
    type(None): _Kind.CONSTANT,
    **dict.fromkeys((DeviceNDArray, DeviceRecord, ShownArray), _Kind.DEVICE_ARRAY),
    **dict.fromkeys((complex, np.complex128), _Kind.COMPLEX),
    np.ndarray: _Kind.HOST_ARRAY,
    **dict.fromkeys((int, bool), _Kind.INTEGER),
    tuple: _Kind.TUPLE,
    float: 8,
    **{dtype.type: dtype.itemsize for dtype in map(np.dtype, "?efdbBhH")},
    **{dtype.type: dtype.itemsize | _INTEGRAL for dtype in map(np.dtype, "iIlLqQ")},
}


class _Shortcut(NamedTuple):
    """All that is needed to repeat one launch with other arguments of the same kinds."""

    run: Callable[[bytes], None]  # takes the words of the parameters
    # If a job needs nothing from Python unless it fails, this is a copy for the native code to fill in and
    # start. Otherwise it is empty, and the native code calls `run`.
    blank: bytes
    fail: (
        Callable[[int, bytearray], None] | None
    )  # raises the error of a job that the native code has started
    # To take the shortcut, the native code sets `latest[device] = launched`, as `Variant.run` does.
    latest: dict[Device, tuple[Program, Launch]]
    device: Device
    launched: tuple[Program, Launch]
    named: object  # the key holds the addresses of these objects, so they must stay alive


class _State(NamedTuple):
    """All that the native code works with."""

    table: dict[bytes, _Shortcut]
    missed: Callable[..., object]
    captured: tuple[DeviceNDArray, ...]  # the arrays that the kernel has captured, which follow its arguments
    extensions: list[Any]
    kinds: dict[type, int] = _KINDS
    chosen: ContextVar[Device | None] = chosen
    queues: Queues = QUEUES
    recorders: list[Recorder] = ACTIVE
    workers: ModuleType = workers
    none: None = None
    # The names of attributes.
    launch: str = "launch"
    is_active: str = "is_active"
    itemsize: str = "itemsize"
    packed: str = "_packed"


def with_shortcuts(kernel: Kernel, latest: Variant, launch: Launch, long_way: LongWay) -> Callable[..., None]:
    """Return a function of a launch's arguments, which goes the long way only for those of a new kind.

    `latest` is the variant of the launch that has just been made.
    """
    table: dict[bytes, _Shortcut] = {}
    ordered: dict[Device, OrderedShortcuts] = {}
    captured = tuple(latest.kernel.captured.values)
    # The binding's key for the latest arguments that the native code could not take apart.
    refused: tuple[object, ...] = ()

    def missed(key: bytes, words: bytes, arguments: tuple[Any, ...], keywords: Any = None) -> None:
        nonlocal refused
        known = ordered.get(current_device()) if ordered and not keywords else None
        if known and known.run(arguments):
            return
        outcome = long_way(arguments, keywords)
        if not (outcome and outcome[0].is_repeatable and kernel.shortcut_count < _MOST_SHORTCUTS):
            return
        variant, bound = outcome
        if not key and refused != bound.key:
            refused = bound.key
            _learn_classes(arguments)
        device, is_plain = variant.device, isinstance(variant.program, CpuProgram)
        if not (is_plain or bound.has_host_arrays):
            is_plain = device.is_at_home(owners_of(bound.values), launch.stream)
        if is_plain:
            if key and (shortcut := _shortcut(variant, bound, launch, words)):
                table.setdefault(key, shortcut)
                kernel.shortcut_count += 1
        elif not keywords and len(arguments) >= kernel.arity:
            if device not in ordered:
                take_apart = _native_code()(_State({}, lambda *found: found, captured, kernel.extensions))
                ordered[device] = OrderedShortcuts(device, launch, take_apart, owners_of(captured))
            kernel.shortcut_count += ordered[device].learn(arguments, variant, bound)

    return _native_code()(_State(table, missed, captured, kernel.extensions))


def _shortcut(variant: Variant, bound: Bound, launch: Launch, words: bytes) -> _Shortcut | None:
    """Return a way to repeat a launch that has just been made, if the native code's `words` are right."""
    program, device, job = variant.program, variant.device, None
    run: Callable[[bytes], None]
    if isinstance(program, CpuProgram):
        job = program.template(launch)
        if job.executable.image.may_wait and may_wait_for_host(launch, bound):
            return None
        run, pack = job.run, job.executable.words
    else:
        on_gpu = cast("CudaProgram", program)
        run, pack = on_gpu.launcher(launch), on_gpu.words
    if not (convert := converter(variant, bound, pack, words)):
        return None
    if variant.conversions:
        run_converted, run = run, lambda words: run_converted(convert(words))
    named = bound.key, *_dtypes(bound.values)
    blank = bytes(job.before + words + job.after) if job and job.plain and not variant.conversions else b""
    return _Shortcut(
        run, blank, job.fail if job else None, variant.kernel.latest, device, (program, launch), named
    )


def _learn_classes(arguments: Iterable[Any]) -> None:
    """Tell the native code of enums, and of classes of tuples that hold only their items, as vectors do."""
    for argument in arguments:
        cls = type(argument)
        is_tuple = isinstance(argument, tuple) and not cls.__dictoffset__ and not needs_wrapping(argument)
        if len(_KINDS) < _MOST_KINDS and (is_tuple or isinstance(argument, Enum)):
            _KINDS[cls] = _Kind.TUPLE if is_tuple else _Kind.CONSTANT
        if is_tuple:
            _learn_classes(argument)


def _dtypes(arguments: Iterable[Any]) -> Iterator[np.dtype[Any]]:
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from _dtypes(argument)
        elif isinstance(argument, np.ndarray):
            yield argument.dtype


def native_text() -> str:
    text = Path(__file__).with_suffix(".ll").read_text(encoding="utf-8")
    numbers = _NUMBERS | {f"kind_{kind.name}".lower(): kind.value for kind in _Kind}
    for prefix, fields in (("self", _State._fields), ("shortcut", _Shortcut._fields)):
        numbers |= {f"{prefix}_{name}": place for place, name in enumerate(fields)}
    return Template(text).substitute(numbers)


@cache
def _native_code() -> Callable[[_State], Callable[..., Any]]:
    library = workers.immortal(loader.load(machine_code(native_text(), target_named(None)), (_SYMBOL,)))
    return workers.builtin(library[_SYMBOL], workers.ANY_ARGUMENTS)
