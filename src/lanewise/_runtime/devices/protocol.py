"""What the rest of the runtime asks of a device.

Addresses and stream handles are integers. Stream 0 is the default stream; 1 and 2 are CUDA's legacy and
per-thread default streams. Any method may be called from any thread, so a device makes its own context
current. Sizes are never zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Function, Number
from lanewise._options import Options
from lanewise._runtime.devices.written_bytes import WrittenBytes

Dim3: TypeAlias = tuple[int, int, int]

# The address of an array's lowest byte, that of the byte after its highest, and which have been written.
ByteRange: TypeAlias = tuple[int, int, WrittenBytes | None]

# "pinned" is for the host alone; kernels can also reach "mapped" and "managed" memory.
MemoryKind: TypeAlias = Literal["device", "pinned", "mapped", "managed"]

ALIGNMENT = 128  # the least alignment of what a device allocates


class Launch(NamedTuple):
    """A launch configuration that is within CUDA's limits."""

    grid: Dim3
    block: Dim3
    shared_bytes: int = 0
    stream: int = 0  # the device's handle
    is_narrow: bool = False  # whether the grid is small enough for `Assumptions.narrow`


@dataclass(eq=False, repr=False)
class Arguments:
    """The arguments of a launch, as a program takes them. Their memory stays allocated while this lives."""

    parameters: list[Number]  # one for each parameter of the kernel's `Function`; a pointer is an integer
    ranges: list[ByteRange]  # one for each array, in the same order
    values: Sequence[Any]  # the objects that these were taken from
    has_host_arrays: bool  # ordinary host memory, which the caller may read as soon as the launch returns
    has_mapped_arrays: bool  # memory that the host may use while the kernel runs


@dataclass(eq=False, repr=False, slots=True)
class Loan:
    """Stands as the owner of memory that is another library's.

    `stream` is the one on which that library works with the memory, if that is known. If the library has a
    current stream, and frees memory in its order, then it is a function that gives that from a GPU's number.
    """

    owner: object
    stream: int | Callable[[int], int] | None


class Order(NamedTuple):
    """Where some work goes."""

    stream: int
    is_captured: bool = False  # whether it is recorded in a CUDA graph, to run later


class Program(Protocol):
    """One variant of a kernel, for one device."""

    def run(self, launch: Launch, arguments: Arguments) -> None:
        """Put the kernel on the launch's stream."""

    def assembly(self, launch: Launch) -> str:
        """Return the machine code or PTX that serves `launch`."""

    def llvm_ir(self, launch: Launch) -> str:
        """Return the optimised LLVM IR behind `assembly`."""


class Buffer(Protocol):
    """Memory that is allocated or registered until this object is dropped."""

    @property
    def address(self) -> int:
        """Where kernels find it."""

    @property
    def host_address(self) -> int:
        """Where the host finds it, for every kind but "device"."""


class DeviceStream(Protocol):
    """A stream that exists until this object is dropped."""

    @property
    def handle(self) -> int: ...


class DeviceEvent(Protocol):
    """An event that exists until this object is dropped. One that was never recorded counts as reached."""

    def record(self, stream: int) -> None:
        """Stand for the work that is on `stream` now."""

    def is_reached(self) -> bool: ...

    def synchronize(self) -> None:
        """Wait on the host until that work is done, and pass on the errors and output of its kernels."""

    def delay(self, stream: int) -> None:
        """Make later work on `stream` wait for it."""

    def milliseconds_until(self, later: DeviceEvent) -> float:
        """Return the time between two recorded events of this device, both reached."""


class Device(Protocol):
    """A processor that runs kernels. There is one object for each, and `str` names it: "cpu", "cuda:0"."""

    id: int  # its place among the devices of its kind
    is_host: bool  # whether kernels use the host's memory as it is; if not, host arrays are copied in and out

    def __hash__(self) -> int: ...

    @property
    def name(self) -> str: ...

    @property
    def uuid(self) -> str: ...

    def attribute(self, name: str) -> int:
        """Return the driver's `CU_DEVICE_ATTRIBUTE_<name>`, or raise `AttributeError`."""

    def versions(self) -> tuple[int, int]:
        """Return the major and minor version of CUDA that the device provides."""

    def compile(self, function: Function, assumptions: Assumptions, options: Options) -> Program:
        """Return the variant of `function` for launches that keep `assumptions`."""

    def resident_blocks(self, program: Program, threads: int, shared_bytes: int) -> int:
        """Return how many blocks of this size one multiprocessor holds at once."""

    def registers(self, program: Program) -> int:
        """Return the registers that each thread takes, or 0 where that has no meaning."""

    def memory_info(self) -> tuple[int, int]:
        """Return the free and the total bytes."""

    def allocate(
        self, size: int, kind: MemoryKind = "device", overwritten: bool = False, stream: int = 0
    ) -> Buffer:
        """Return new memory, aligned to `ALIGNMENT` or more, that will mostly be used on `stream`.

        On the CPU it is zero, unless the caller says that every byte will be `overwritten`.
        """

    def register(self, host_address: int, size: int) -> Buffer:
        """Pin host memory and map it for kernels."""

    def unregister(self, buffer: Buffer) -> None:
        """Undo `register` before the buffer is dropped."""

    def share(self, owner: object) -> None:
        """Get ready for another library to use the memory of `owner`, on streams that are unknown here."""

    def holding_frees(self) -> AbstractContextManager[object]:
        """Free nothing for the length of a `with` block, if freeing could hold up queued work."""

    def device_holding(self, address: int, number: int | None = None) -> Device:
        """Return the device of this kind that has an address which another library says is on a GPU.

        `number` is that of the GPU, if the library has named it.
        """

    def upload(self, target: int, source: int, size: int, stream: int) -> None:
        """Queue a copy from the host. Unless the source is pinned, it has been read when this returns."""

    def download(self, target: int, source: int, size: int, stream: int) -> None:
        """Queue a copy to the host."""

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        """Queue a copy between two ranges of this device's memory that do not overlap."""

    def using(
        self, owners: Sequence[object], stream: int, code: object = None
    ) -> AbstractContextManager[Order]:
        """Go round each launch or copy, which must be put on the stream that this gives.

        The work then follows the allocation of the memory that `owners` keep alive, and what any lender has
        queued. That memory outlasts the work, and so does `code`.
        """

    def home_of(self, owner: object) -> int:
        """Return a number that is equal for any two owners that `is_at_home` treats alike."""

    def is_at_home(self, owners: Sequence[object], stream: int) -> bool:
        """Return whether `using` would have nothing to do, now and for as long as `stream` exists."""

    def is_capturing(self, stream: int) -> bool:
        """Return whether work on a stream is being recorded in a CUDA graph."""

    def call_in_order(self, function: Callable[..., object], stream: int) -> None:
        """Call a function after the work that is on `stream` now, and before any later work on it.

        If a GPU has faulted, the function is given the driver's error code.
        """

    def create_stream(self) -> DeviceStream:
        """Return a new stream. Like all of Numba's, it waits for the default stream and the reverse."""

    def create_event(self, timing: bool) -> DeviceEvent: ...

    def synchronize(self, stream: int | None = None) -> None:
        """Wait for one stream or for all, and raise the error of any kernel that has failed."""
