"""What the rules may know about the kernel that is being compiled. Host values use a plain builder."""

from __future__ import annotations

from collections.abc import Hashable

from lanewise._builtins.items import Array
from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._ir.nodes import Value
from lanewise._options import Options


class KernelBuilder(Builder):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options  # of the function that is being read
        self.instance: Hashable = None  # that function, with the types of its arguments
        self.target = ""  # the variable that the expression being read is assigned to
        self.emitted = 0
        # Memory that exists once however often the code that names it is read.
        self.lasting: dict[Hashable, ir.Allocation] = {}
        # The arrays that globals and closure variables hold, by `id`; keeping each keeps its `id` unique.
        self.host_arrays: dict[int, tuple[object, Array]] = {}
        self.device_arrays: dict[int, tuple[object, Array]] = {}

    def emit(self, statement: ir.Statement) -> None:
        self.emitted += 1
        self.block.statements.append(statement)

    def check(
        self, condition: Value, error: type[BaseException], *message: str | Value, bounds: bool = False
    ) -> None:
        if not bounds or self.options.boundscheck is not False:
            super().check(condition, error, *message, bounds=bounds)

    def allocate_once(
        self, key: Hashable, space: ir.Space, size: int | None, alignment: int, name: str, data: bytes = b""
    ) -> Value:
        if key not in self.lasting:
            self.allocate(space, size, alignment, name, data)
            self.lasting[key] = self.allocations.pop()
        return self.lasting[key].pointer
