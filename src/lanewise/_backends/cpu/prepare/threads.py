"""Rewrites each query, such as `threadIdx.y` or `laneid`, in terms of those that a geometry can answer."""

from __future__ import annotations

from lanewise._backends.cpu.abi.geometry import WARP, Geometry, Order
from lanewise._ir import nodes as ir
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._passes.algebra import Algebra
from lanewise._types.scalars import int64, uint32, uint64


def place_threads(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    """Afterwards, the `POSITIONS` along the lane axis rise by one from lane to lane."""
    return _Placer(function, assumptions, geometry).run()


class _Placer(Algebra):
    def __init__(self, function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> None:
        super().__init__(function)
        self.geometry, self.block_shape = geometry, assumptions.block
        self.unsigned = uint32 if assumptions.narrow else uint64

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        if not isinstance(old, ir.Query):
            return super().statement(old)
        self.values[old.result] = self.cast(self._answer(old.quantity, old.axis), int64)
        return None

    def _direct(self, quantity: ir.Quantity, axis: int) -> Value:
        if quantity == "block_size" and self.block_shape:
            return Constant(self.unsigned, self.block_shape[axis])
        return self.cast(self.query(quantity, axis), self.unsigned)

    def _answer(self, quantity: ir.Quantity, axis: int) -> Value:
        op, order = self.op, self.geometry.order
        if quantity == "rank":
            return self._number()
        if quantity == "lane":
            return op("and", self._number(), WARP - 1)
        if order is Order.FLAT and quantity == "thread":
            number = self._number()
            for inner in range(axis):
                number = op("floordiv", number, self._direct("block_size", inner))
            return op("mod", number, self._direct("block_size", axis))
        if order is Order.FLAT and quantity == "global":
            start = op("mul", self._direct("block", axis), self._direct("block_size", axis))
            return op("add", self.cast(start, int64), self.cast(self._answer("thread", axis), int64))
        if not self.geometry.by_block and quantity in ("thread", "block"):
            along = order if axis == self.geometry.axis else Order.GRID
            if along is Order.GRID_SINGLE:
                return Constant(int64, 0) if quantity == "thread" else self.query("global", axis)
            if along is Order.GRID:
                name = "mod" if quantity == "thread" else "floordiv"
                return op(name, self._direct("global", axis), self._direct("block_size", axis))
        return self.query(quantity, axis)

    def _number(self) -> Value:
        """Return the thread's number in its block."""
        if self.geometry.order is Order.FLAT:
            return self._direct("rank", 0)
        x, y, z = (self.cast(self._answer("thread", axis), self.unsigned) for axis in range(3))
        row = self.op("add", self.op("mul", z, self._direct("block_size", 1)), y)
        return self.op("add", self.op("mul", row, self._direct("block_size", 0)), x)
