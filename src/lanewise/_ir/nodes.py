"""The nodes of the IR: the program of one thread, over scalars only.

Each value is defined once, and is visible from there to the end of its block, nested blocks included.
It leaves a block only through `Yield` or `Break`. Statements run in order, and every operation is defined
for every input. A pass never changes a node; it builds new ones.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeVar, dataclass_transform

from lanewise._span import Span
from lanewise._types.scalars import ScalarType

Number: TypeAlias = bool | int | float
_T = TypeVar("_T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def _node(cls: type[_T]) -> type[_T]:
    """Make a class of nodes. Only the type checker holds them frozen, which makes them quick to create."""
    return dataclass(slots=True, eq=False, repr=False)(cls)


class Value:
    """A scalar that a parameter or a statement defines. Values compare by identity."""

    __slots__ = ("type",)
    lanes = 0

    def __init__(self, type: ScalarType) -> None:
        self.type = type


class SimdValue(Value):
    """A scalar in each of several lanes. Only the CPU back end makes these, when it lowers a kernel.

    An operation works on each lane, and an operand that is a plain value counts for all of them.
    """

    __slots__ = ("lanes",)

    def __init__(self, type: ScalarType, lanes: int) -> None:
        self.type, self.lanes = type, lanes


class Constant(Value):
    """A scalar known while compiling, visible everywhere. Constants with the same bits are equal."""

    __slots__ = ("_key", "value")

    def __init__(self, type: ScalarType, value: Number) -> None:
        self.type = type
        self.value = value  # exactly representable in `type`; `evaluate.constant` rounds or wraps
        self._key = type, struct.pack("d", value) if type.is_float else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class SimdConstant(SimdValue):
    """A number for each lane, visible everywhere."""

    __slots__ = ("numbers",)

    def __init__(self, type: ScalarType, numbers: tuple[Number, ...]) -> None:
        self.type, self.lanes, self.numbers = type, len(numbers), numbers


Values: TypeAlias = tuple[Value, ...]


class Label:
    """Names a `Loop` or a `Scope` for the `Break`s inside it, or a `Subroutine` for its `Call`s."""

    __slots__ = ()


@_node
class Operation:
    """Apply a pure primitive from the table in `primitives.py`."""

    name: str
    operands: Values
    result: Value
    span: Span | None
    fuse: bool = False  # a float `mul` and an `add` or `sub` that both say so may become one `fma`


Quantity: TypeAlias = Literal[
    "thread",
    "block",
    "block_size",
    "grid_size",
    "global",
    "lane",
    "shared_bytes",
    "stack_bytes",
    "rank",
    "gang_lane",
    "first",
    "last",
]


@_node
class Query:
    """Read a fact about the launch, as an int64.

    "global" is `block * block_size + thread`. "lane" is the place in the warp and "shared_bytes" the size
    of dynamic shared memory. "stack_bytes" is that of `Function.stack_bytes`. The axis of those three is 0.

    The rest are the CPU's own. "rank" is the thread's number in its block, and "gang_lane" the SIMD lane that
    runs it. "first" and "last" are the corners of the box of threads whose `Region.bounds` are being found.
    """

    quantity: Quantity
    axis: int
    result: Value
    span: Span | None


Space: TypeAlias = Literal["global", "shared", "local", "constant"]


@_node
class Allocation:
    """Memory that the kernel owns: one copy per block (shared), per thread (local) or in all (constant).

    All dynamic shared allocations start at the same address.
    """

    space: Space
    size: int | None  # in bytes; None for dynamic shared memory
    alignment: int
    pointer: Value  # visible everywhere
    name: str
    span: Span | None
    data: bytes = b""  # the contents of constant memory
    strides: tuple[int, ...] | None = None  # in bytes, if it is an array of the user's
    stack_bytes: int = 0  # if it is the stack for recursive calls, how much of it they may use


@_node
class Address:
    """The byte at `base + offset + displacement`. Only a proof says that it is aligned."""

    base: Value  # a parameter, an allocation's pointer, or a choice among those
    offset: Value  # int64
    displacement: int = 0


# PTX's cache operators, and "volatile" for a read that a wait repeats.
Caching: TypeAlias = Literal["ca", "cg", "cs", "lu", "cv", "wb", "wt", "volatile"]


@_node
class Load:
    """Read adjacent scalars of one type. A bool takes a byte, and any but zero is true.

    An access that names its `caching` is made just as it is written: no pass merges, moves or reuses it.
    """

    address: Address
    results: Values
    span: Span | None
    caching: Caching | None = None


@_node
class Store:
    """Write adjacent scalars of one type."""

    address: Address
    values: Values
    span: Span | None
    caching: Caching | None = None


AtomicName: TypeAlias = Literal[
    "add", "and", "or", "xor", "min", "max", "nanmin", "nanmax", "inc", "dec", "exch", "cas"
]


@_node
class Atomic:
    """Replace a scalar indivisibly and give the old one. `atomics.updated` defines the new one."""

    name: AtomicName
    address: Address
    operands: Values  # (expected, new) for "cas", else one
    result: Value
    span: Span | None


@_node
class Fence:
    """Order this thread's accesses before the fence ahead of those after it, as seen within `scope`."""

    scope: Literal["block", "device", "system"]
    span: Span | None


@_node
class Sleep:
    """Rest for up to twice this long, or not at all. A loop that sleeps is waiting for another thread."""

    nanoseconds: Value  # uint32
    span: Span | None


@_node
class Barrier:
    """Wait for every thread of the block or grid that has not ended."""

    scope: Literal["block", "grid"]
    span: Span | None


@_node
class BlockCount:
    """A block barrier that also counts, as an int32, the threads whose `predicate` is true."""

    predicate: Value
    result: Value
    span: Span | None


WarpName: TypeAlias = Literal[
    "shuffle", "shuffle_up", "shuffle_down", "shuffle_xor", "ballot", "match", "active", "sync", "absent"
]
# The primitive that takes a lane and a distance to the lane that it reads from.
SHUFFLE_STEPS = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "xor"}


@_node
class Warp:
    """An exchange among the 32 consecutive threads of a warp. Masks are uint32.

    shuffle*  (mask, value, uint32 lane or distance) -> the other thread's uint32 or uint64 value. The lane or
              distance counts modulo 32. A thread whose source is outside the warp, or takes no part, keeps
              its own value.
    ballot    (mask, bool) -> the threads of `mask` that take part and gave true
    match     (mask, uint32 or uint64) -> the threads of `mask` that take part and gave the same value
    active    () -> the threads that take part
    sync      (mask) -> nothing
    absent    (mask) -> nonzero if any thread here names one that is elsewhere and may not have ended. It
              waits for nobody. The CPU back end asks this before it lets threads exchange on the spot.
    """

    name: WarpName
    operands: Values
    results: Values
    span: Span | None


@_node
class Text:
    """Text with scalars in it: `pieces[0]`, `values[0]`, `pieces[1]`, and so on to the last piece."""

    pieces: tuple[str, ...]
    values: Values = ()
    formats: tuple[str, ...] = ()  # Python's format specification for each value, if any has one
    probe: Callable[[Sequence[Number]], None] | None = None  # takes the values, in place of printing them


@_node
class Check:
    """Unless `condition` holds, end the launch and raise `error` on the host.

    A `raise` is a check of the constant false. Checks marked `bounds` go when bounds checking is off.
    In work that was taken over from another thread, `thread` is that one's number, modulo the block's size.
    """

    condition: Value
    error: type[BaseException]
    message: Text
    span: Span | None
    bounds: bool = False
    thread: Value | None = None


@_node
class Print:
    """Write text to the host's standard output, in one piece. The text brings its own newline."""

    text: Text
    span: Span | None


@_node
class If:
    """Run one of two blocks; `results` take the values that block yields.

    Threads may disagree on `condition`. A thread has no effects in the block it skips.
    """

    condition: Value
    then_block: Block
    else_block: Block
    results: Values
    span: Span | None
    odds: int = 0  # how many times likelier `then_block` is, or if negative `else_block`; 0 if unknown


@_node
class Loop:
    """Run `body` until a `Break` leaves it, which gives the `results`.

    `carried` start as `initial`, and on each later trip take the values that `body` yields. There is no
    `continue`: that is a `Break` from a `Scope` inside the body.
    """

    label: Label
    initial: Values
    carried: Values
    body: Block
    results: Values
    span: Span | None


@_node
class Scope:
    """Run `body` once; `results` take what it yields, or what a `Break` gives. An inlined call is one."""

    label: Label
    body: Block
    results: Values
    span: Span | None


@_node
class StackUse:
    """Marks a subroutine that calls itself. Only `remove_recursion` accepts one.

    Each call has `array_bytes` of `stack` for its local arrays. The first parameter is their offset, for
    which calls pass zero, since only that pass knows it. Inner calls get the same pointers as the first.
    """

    stack: Value  # the pointer of a local allocation
    array_bytes: int


# How the CPU calls a subroutine. A "hot" one is worth a further copy for the likeliest arguments. Its first
# argument is an offset in bytes, and if those lie far apart, the threads may take turns. For a "rare" one
# size matters more than speed. A "serial" one always takes one thread at a time, and gives results only to
# another such.
CallStyle: TypeAlias = Literal["plain", "hot", "rare", "serial"]


@_node
class Subroutine:
    """Define a function for `Call`s, which take what `body` yields. Defining it runs nothing.

    Subroutines come first in the kernel's body. So besides their parameters they see the kernel's parameters
    and allocations, and each can call any other. No `Break` leaves one. The spans inside it name only the
    callers that are inside it too; `Span.called_from` adds those of a call.
    """

    label: Label
    name: str
    parameters: Values
    body: Block
    span: Span | None
    local_arrays: Values = ()  # the pointers of the allocations that hold nothing from one call to the next
    recursion: StackUse | None = None
    style: CallStyle = "plain"


@_node
class Call:
    """Run the subroutine that has the label `callee`."""

    callee: Label
    arguments: Values
    results: Values
    span: Span | None


@_node
class Suspend:
    """Stop the thread, to go on later from this `point`. The CPU runs many threads on one core that way.

    It waits for the threads of its block or grid, for those of its warp that it is to meet, or in a "pause"
    for nobody.
    """

    reason: Literal["block", "grid", "warp", "pause"]
    point: int  # from 1 up
    span: Span | None


@_node
class Slot:
    """Memory that keeps a value while its thread is suspended."""

    type: ScalarType
    # One copy for each thread; one for each gang, whose lanes differ by `stride`; or one for the whole team.
    owner: Literal["thread", "gang", "team"] = "thread"
    stride: int = 0
    bounds: tuple[int, int] | None = None  # the least and the greatest integer that it may hold


@_node
class Spill:
    """Store a value in a slot, before a `Suspend`."""

    slot: Slot
    value: Value
    span: Span | None


@_node
class Reload:
    """Read a slot, after a `Suspend`."""

    slot: Slot
    result: Value
    span: Span | None


@_node
class Instruction:
    """Something that only one back end can do. That back end has the table of names.

    Before it is differentiated, a thread has the marks of `slopes.py`. In checking mode it has these:

    new_array      (pointer, offset) <bytes> says that a local array holds junk from here on
    wrapped_index  (int64, int64) gives a computed index, and what that comes to once it has wrapped round
    peers          (integer) -> uint32: the threads of the warp that are here with the same one. None waits
    call_address   (address, int64s) -> int64: calls a C function, from a serial subroutine
    """

    name: str
    operands: Values
    results: Values
    span: Span | None
    details: tuple[object, ...] = ()  # what is known while compiling


@_node
class Yield:
    """Hand values to the statement that owns the block. In the function's own body, end the thread."""

    values: Values = ()


@_node
class Break:
    """Leave an enclosing `Loop` or `Scope`, however far out, and give its results."""

    label: Label
    values: Values = ()


@_node
class Exit:
    """End the thread. It also closes a block whose end cannot be reached."""


Statement: TypeAlias = (
    Operation
    | Query
    | Load
    | Store
    | Atomic
    | Fence
    | Sleep
    | Barrier
    | BlockCount
    | Warp
    | Check
    | Print
    | If
    | Loop
    | Scope
    | Subroutine
    | Call
    | Suspend
    | Spill
    | Reload
    | Instruction
)
Access: TypeAlias = Load | Store | Atomic
Terminator: TypeAlias = Yield | Break | Exit


@dataclass(slots=True, eq=False)
class Block:
    """Statements, and where the thread goes after them. Only its builder changes a block."""

    statements: list[Statement] = field(default_factory=list)
    end: Terminator = field(default_factory=Exit)


@_node
class ArrayParameter:
    """Says which parameters describe one array, by their positions. A record is an array with no axes."""

    name: str
    pointer: int  # to the element whose indices are all zero
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    itemsize: int


@_node
class Region:
    """The code that a thread runs from its start, or from one `Suspend`, up to the next.

    The labels name subroutines. `interior` is a faster copy of `body`, for whole gangs. It is right only
    between the two positions along the lane axis that `bounds` yields, the second excluded, and it takes
    whatever else that yields. Without `bounds`, it is right everywhere. Outside the two positions that
    `active_range` yields, threads have nothing to do, so their gangs can be skipped.
    """

    after: Suspend | None
    body: Label
    interior: Label | None = None
    bounds: Label | None = None
    active_range: Label | None = None

    @property
    def parts(self) -> dict[str, Label]:
        named = {
            "body": self.body,
            "interior": self.interior,
            "bounds": self.bounds,
            "active_range": self.active_range,
        }
        return {name: label for name, label in named.items() if label}


@_node
class Function:
    """A kernel, with all the functions that it calls.

    The parameters are the arguments' scalars, in the layout of `_types/parameters.py`. The device arrays in
    `captured` follow, as if they were further arguments.
    """

    name: str
    parameters: Values
    arrays: tuple[ArrayParameter, ...]
    allocations: tuple[Allocation, ...]
    body: Block
    span: Span | None
    conversions: frozenset[Span] = frozenset()  # the calls of types, such as `float64(x)`, without callers
    captured: tuple[object, ...] = ()
    breakpoint: Span | None = None  # where it calls that, if it does. The call is not in the body
    regions: tuple[Region, ...] = ()  # by point. Once there are any, `body` only defines subroutines
    in_lockstep: bool = True  # whether all the threads of a team go from region to region together

    @property
    def stack_bytes(self) -> int:
        """The room that each thread has for recursive calls, if it makes any."""
        return max((allocation.stack_bytes for allocation in self.allocations), default=0)
