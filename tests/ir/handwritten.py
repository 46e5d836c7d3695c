"""Builds small IR functions by hand."""

from lanewise._ir import nodes as ir
from lanewise._ir.builder import Builder
from lanewise._types.scalars import int64, pointer


class Kernel(Builder):
    """A builder for a kernel whose one parameter points to int64 slots."""

    def __init__(self):
        super().__init__()
        self.memory = ir.Value(pointer)

    def slot(self, index, base=None):
        index = index if isinstance(index, ir.Value) else ir.Constant(int64, index)
        return ir.Address(base or self.memory, self.op("mul", index, 8))

    def when(self, condition, action, otherwise=lambda: None):
        self.branch(condition, lambda: (action(), ())[1], lambda: (otherwise(), ())[1])

    def spin(self, test):
        self.repeat((), test, lambda: ())

    def warp(self, name, *operands, result=None):
        results = (ir.Value(result),) if result else ()
        self.emit(ir.Warp(name, operands, results, None))
        return self.cast(results[0], int64) if results else None

    def subroutine(self, count, body, **details):
        """Define `body(label, *parameters)`, which returns one int64. Do this before any other statement."""
        label, parameters = ir.Label(), tuple(ir.Value(int64) for _ in range(count))
        with self.into(ir.Block()) as block:
            block.end = ir.Yield((body(label, *parameters),))
        self.emit(ir.Subroutine(label, "callee", parameters, block, None, **details))
        return label

    def call(self, label, *arguments):
        values = tuple(each if isinstance(each, ir.Value) else ir.Constant(int64, each) for each in arguments)
        self.emit(ir.Call(label, values, (result := ir.Value(int64),), None))
        return result

    def read(self, index):
        return self.load(self.slot(index), int64)

    def finish(self):
        self.block.end = ir.Yield()
        return ir.Function("example", (self.memory,), (), tuple(self.allocations), self.block, None)
