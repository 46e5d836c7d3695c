"""What the rules may know about the kernel that is being compiled. Host values use a plain builder."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder, Shown
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.primitives import APPROXIMATE
from lanewise._language.items import Array, Item
from lanewise._language.readings import Readings
from lanewise._language.tracing import Traced
from lanewise._options import Options
from lanewise._span import Span
from lanewise._types.scalars import ScalarType, pointer

_T = TypeVar("_T")


class Outgrown(Exception):
    """The function that is being inlined has passed `size_limit`, and is to become a subroutine instead."""


class KernelBuilder(Builder):
    """A builder that also knows the options, the allocations and the captured arrays of one kernel."""

    # The front end sets these three. `expand(function, *items)` inlines a function in the kernel language.
    expand: Callable[..., Item]
    # `device_view(array)` returns a device array over an array's memory, which only the runtime can make.
    device_view: Callable[[object], Any]
    # `held_views()` returns the memory that variables refer to, as far as the current code can see them.
    held_views: Callable[[], list[Array]]

    def __init__(self, options: Options, readings: Readings | None = None) -> None:
        super().__init__()
        self.readings = readings or Readings()
        self.options = options  # of the function that is being read
        self.instance: Hashable = None  # that same function, with the types of its arguments
        self.path: tuple[Hashable, ...] = ()  # the calls and unrolled trips that led there
        self.emitted = 0  # all statements, including those that were thrown away
        self.size = 0  # the statements that decide whether a function is large
        self.size_limit: float = math.inf
        self.is_trial = False
        self.inlines_all = False  # as it must in a function that `diff.grad` is given
        self.conversions: list[Span] = []  # where the user calls a type
        self.subroutines: list[ir.Subroutine] = []
        self.local_arrays: list[Value] = []  # their pointers, each time that one is asked for
        # In a recursive function, `on_stack(key, size, alignment)` gives a local array's base and offset.
        self.on_stack: Callable[[Hashable, int, int], tuple[Value, Value]] | None = None
        # The arrays that globals and closure variables hold, by `id`; keeping each keeps its `id` unique.
        self.host_arrays: dict[int, tuple[object, Array]] = {}
        self.device_arrays: dict[int, tuple[object, Any, Array]] = {}  # with its `device_view`
        self._allocated: dict[Hashable, Value] = {}
        self._places: dict[Value, int] = {}  # of each allocation in `allocations`, by its pointer
        self._parameters: set[Value] = set()
        self._roots: dict[Value, Value] = {}

    def emit(self, statement: ir.Statement) -> None:
        self.emitted += 1
        self.block.statements.append(statement)
        if not isinstance(statement, ir.Check):  # which come and go with options that must change no answer
            self.size += 1
            if self.size > self.size_limit:
                raise Outgrown

    def fold(self, name: str, operands: Sequence[Constant], type: ScalarType) -> Constant:
        """An approximate function must be worked out here, since a device would round it differently."""
        for operand in operands:
            if isinstance(operand, Traced) and name not in APPROXIMATE:
                return operand.trace.fold(name, operands, type)
        return super().fold(name, operands, type)

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """Emit code that adds nothing to the size of the function that is being inlined."""
        saved, self.size_limit = (self.size, self.size_limit), math.inf
        try:
            yield
        finally:
            self.size, self.size_limit = saved

    def check(
        self,
        condition: Value,
        error: type[BaseException],
        *message: str | Value | Shown,
        bounds: bool = False,
    ) -> None:
        if not bounds or self.options.check or self.options.boundscheck is not False:
            super().check(condition, error, *message, bounds=bounds)

    def tell_checker(self, name: str, *operands: Value, details: tuple[object, ...] = ()) -> None:
        """In checking mode, say something about the program that its IR would not show."""
        if self.options.check:
            with self.uncounted():
                self.emit(ir.Instruction(name, operands, (), self.span, details))

    @contextmanager
    def within(self, step: Hashable) -> Iterator[None]:
        """Extend `path` by one call or one unrolled trip."""
        self.path += (step,)
        try:
            yield
        finally:
            self.path = self.path[:-1]

    @contextmanager
    def under(self, options: Options) -> Iterator[None]:
        """Use other options for a while."""
        saved, self.options = self.options, options
        try:
            yield
        finally:
            self.options = saved

    @contextmanager
    def trial(self) -> Iterator[ir.Block]:
        """Build code only to look at it. Whatever it allocates or captures is forgotten."""
        saved = self.allocations, self._allocated, self.host_arrays, self.device_arrays
        self.allocations, self._allocated = list(self.allocations), dict(self._allocated)
        self.host_arrays, self.device_arrays = dict(self.host_arrays), dict(self.device_arrays)
        span, read, arrays = self.span, len(self.readings.log), len(self.local_arrays)
        was_trial, self.is_trial = self.is_trial, True
        try:
            with self.uncounted(), self.into(ir.Block()) as block:
                yield block
        finally:
            self.allocations, self._allocated, self.host_arrays, self.device_arrays = saved
            self.span, self.is_trial = span, was_trial
            del self.readings.log[read:], self.local_arrays[arrays:]

    def allocate_once(
        self, key: Hashable, space: ir.Space, size: int | None, alignment: int, name: str, **details: Any
    ) -> Value:
        """Allocate once for each `key`, since the body of a loop may be read several times."""
        if key not in self._allocated:
            self._allocated[key] = self.allocate(space, size, alignment, name, **details)
            self._places[self._allocated[key]] = len(self.allocations) - 1
        return self._allocated[key]

    def allocation_at(self, base: Value) -> ir.Allocation | None:
        return self.allocations[self._places[base]] if base in self._places else None

    def rename(self, base: Value, old: str, new: str) -> None:
        """Let an allocation take the name of the first variable that holds it."""
        if (allocation := self.allocation_at(base)) and allocation.name == old:
            self.allocations[self._places[base]] = replace(allocation, name=new)

    def parameter(self, type: ScalarType) -> Value:
        """Return a new value that a launch supplies."""
        self._parameters.add(value := Value(type))
        return value

    def is_global(self, value: Value) -> bool:
        """Return whether a value is a parameter or an allocation, which every subroutine can see."""
        return self.is_root(value) or (not isinstance(value, Constant) and value in self._parameters)

    def root(self, value: Value) -> Value:
        """Return one of the parameters or allocations that a pointer may equal."""
        return self._roots.get(value, value)

    def is_root(self, value: Value) -> bool:
        """Return whether a value is the pointer of a parameter or an allocation, and no choice among them."""
        return value.type is pointer and value not in self._roots

    def as_choice(self, choice: Value, example: Value) -> Value:
        """Note that `choice` is one of several values, `example` among them."""
        if choice.type is pointer and choice is not example:
            self._roots[choice] = self.root(example)
        return choice

    def choice_like(self, example: Value) -> Value:
        """Return a new value for a place where paths meet, one of which gives `example`."""
        return self.as_choice(Value(example.type), example)


def reading(build: Builder, reader: Callable[..., _T], *objects: object) -> _T:
    """Return `reader(*objects)`, and log it if later launches must check that the answer is the same."""
    return build.readings.read(reader, *objects) if isinstance(build, KernelBuilder) else reader(*objects)


@contextmanager
def unfused(build: Builder) -> Iterator[None]:
    """Round every product, for a formula that depends on it."""
    saved, build.fuse = build.fuse, False
    try:
        yield
    finally:
        build.fuse = saved
