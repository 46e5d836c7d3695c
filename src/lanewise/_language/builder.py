"""What the rules may know about the kernel that is being compiled. Host values use a plain builder."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._language.items import Array, Item
from lanewise._language.readings import Readings
from lanewise._options import Options
from lanewise._types.scalars import pointer

_T = TypeVar("_T")


class KernelBuilder(Builder):
    # (function, *arguments): inline a function that is written in the kernel language
    expand: Callable[..., Item]
    # (array): a device array over its memory, which only the runtime can make
    device_view: Callable[[object], Any]

    def __init__(self, options: Options, readings: Readings | None = None) -> None:
        super().__init__()
        self.readings = readings or Readings()
        self.options = options  # of the function that is being read
        self.instance: Hashable = None  # that function, with the types of its arguments
        self.path: tuple[Hashable, ...] = ()  # the calls and unrolled trips that led there
        self.emitted = 0
        # In a recursive function, (key, size, alignment): the base and offset of a local array
        self.on_stack: Callable[[Hashable, int, int], tuple[Value, Value]] | None = None
        # The arrays that globals and closure variables hold, by `id`; keeping each keeps its `id` unique.
        self.host_arrays: dict[int, tuple[object, Array]] = {}
        self.device_arrays: dict[int, tuple[object, Any, Array]] = {}  # with its `device_view`
        self._allocated: dict[Hashable, Value] = {}
        self._roots: dict[Value, Value] = {}

    def emit(self, statement: ir.Statement) -> None:
        self.emitted += 1
        self.block.statements.append(statement)

    def check(
        self, condition: Value, error: type[BaseException], *message: str | Value, bounds: bool = False
    ) -> None:
        if not bounds or self.options.check or self.options.boundscheck is not False:
            super().check(condition, error, *message, bounds=bounds)

    @contextmanager
    def within(self, step: Hashable) -> Iterator[None]:
        self.path += (step,)
        try:
            yield
        finally:
            self.path = self.path[:-1]

    @contextmanager
    def under(self, options: Options) -> Iterator[None]:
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
        span, read = self.span, len(self.readings.log)
        try:
            with self.into(ir.Block()) as block:
                yield block
        finally:
            self.allocations, self._allocated, self.host_arrays, self.device_arrays = saved
            self.span = span
            del self.readings.log[read:]

    def allocate_once(
        self, key: Hashable, space: ir.Space, size: int | None, alignment: int, name: str, **details: Any
    ) -> Value:
        """Allocate once for each `key`, since the body of a loop may be read several times."""
        if key not in self._allocated:
            self._allocated[key] = self.allocate(space, size, alignment, name, **details)
        return self._allocated[key]

    def rename(self, base: Value, old: str, new: str) -> None:
        """Let an allocation take the name of the first variable that holds it."""
        for at, allocation in enumerate(self.allocations):
            if allocation.pointer is base and allocation.name == old:
                self.allocations[at] = replace(allocation, name=new)

    def root(self, value: Value) -> Value:
        """Return a parameter or an allocation that a pointer may equal."""
        return self._roots.get(value, value)

    def is_root(self, value: Value) -> bool:
        return value.type is pointer and value not in self._roots

    def as_choice(self, choice: Value, example: Value) -> Value:
        """Note that `choice` is one of several values, `example` among them."""
        if choice.type is pointer and choice is not example:
            self._roots[choice] = self.root(example)
        return choice

    def choice_like(self, example: Value) -> Value:
        return self.as_choice(Value(example.type), example)


def reading(build: Builder, reader: Callable[..., _T], *objects: object) -> _T:
    """Return `reader(*objects)`, for Python objects whose state may differ at a later launch."""
    return build.readings.read(reader, *objects) if isinstance(build, KernelBuilder) else reader(*objects)


@contextmanager
def unfused(build: Builder) -> Iterator[None]:
    """Round every product, for a formula that depends on it."""
    saved, build.fuse = build.fuse, False
    try:
        yield
    finally:
        build.fuse = saved
