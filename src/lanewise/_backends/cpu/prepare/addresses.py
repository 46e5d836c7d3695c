"""Gives each access either a base that is known while compiling, or its whole address as the offset.

Lowering needs that, since it has no vectors of pointers. So a pointer that is chosen at run time becomes an
integer. So does one to a local array that is not interleaved, since each lane has its own copy of that.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._backends.cpu.plan.arena import interleaved_locals, local_bytes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value, Values
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import int64, pointer

ANYWHERE = Constant(pointer, 0)  # the base of an access whose offset is the whole address


def resolve_addresses(function: ir.Function, assumptions: Assumptions) -> ir.Function:
    resolver = _Resolver(function)
    chooses = any(
        value.type is pointer and value not in resolver.roots for value in walk.used_values(function.body)
    )
    return resolver.run() if chooses or resolver.lane_bytes else function


class _Resolver(Rewriter):
    def __init__(self, function: ir.Function) -> None:
        super().__init__(function)
        self.roots = {*function.parameters, *(each.pointer for each in function.allocations)}
        interleaved = interleaved_locals(function)
        self.lane_bytes = {
            each.pointer: local_bytes(each)
            for each in function.allocations
            if each.space == "local" and each.pointer not in interleaved
        }

    def value(self, old: Value) -> Value:
        if old.type is not pointer or old in self.values:
            return super().value(old)
        if isinstance(old, Constant):
            return Constant(int64, 0)
        return self._in_own_lane(old, self.apply("address", (old,), int64))

    def renewed(self, old: Sequence[Value]) -> Values:
        new = tuple(Value(int64 if value.type is pointer else value.type) for value in old)
        self.bind(old, new)
        return new

    def operation(self, old: ir.Operation) -> Value:
        if old.name == "address":
            return self.value(old.operands[0])
        type = int64 if old.result.type is pointer else old.result.type
        return self.apply(old.name, self.mapped(old.operands), type)

    def address(self, old: ir.Address) -> ir.Address:
        offset = self.value(old.offset)
        if old.base not in self.roots or old.base in self.lane_bytes:
            return ir.Address(ANYWHERE, self.op("add", offset, self.value(old.base)), old.displacement)
        return ir.Address(old.base, offset, old.displacement)

    def _in_own_lane(self, root: Value, address: Value) -> Value:
        """Move the address of a local array on to this lane's copy of it."""
        if root not in self.lane_bytes:
            return address
        return self.op("add", address, self.op("mul", self.query("gang_lane"), self.lane_bytes[root]))
