"""How each value differs between the lanes of a gang.

A value's stride is 0 if it is uniform, `n` if each lane holds `n` more than the one before, and None if it
is varying. The claim is about the lanes that are on where the value is visible.
"""

from __future__ import annotations

from collections.abc import Sequence

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.divergence import Divergence
from lanewise._backends.cpu.geometry import Geometry
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.evaluate import convert
from lanewise._ir.nodes import Constant, Value
from lanewise._types.scalars import integer_type


def query_stride(query: ir.Query, geometry: Geometry) -> int:
    return int(query.quantity in ("thread", "global") and query.axis == geometry.axis)


def exact_stride(operation: ir.Operation, strides: Sequence[int], lanes: int) -> int | None:
    """Return the stride of a result, if the operands' strides fix it whatever their values."""
    if not any(strides):
        return 0
    type, last = operation.result.type, operation.operands[-1]
    if not type.is_integer and type.kind != "pointer":
        return None
    stride = None
    match operation.name:
        case "add":
            stride = strides[0] + strides[1]
        case "sub":
            stride = strides[0] - strides[1]
        case "neg" | "not":
            stride = -strides[0]
        case "mul" if isinstance(last, Constant):
            stride = strides[0] * int(convert(last.value, integer_type(type.bitwidth, signed=True)))
        case "shl" if isinstance(last, Constant) and 0 <= last.value < type.bitwidth:
            stride = strides[0] << int(last.value)
        case "select" if strides[1] == strides[2]:
            stride = strides[1]
        case "cast" | "bitcast" if type.bitwidth <= last.type.bitwidth:
            stride = strides[0]
    # A gang then wraps round its type at most once, which comparing its first and last lane shows.
    return stride if stride is not None and abs(stride) * lanes < 1 << type.bitwidth - 2 else None


def find_strides(
    function: ir.Function, geometry: Geometry, ranges: Ranges, per_lane: dict[Value, int]
) -> dict[Value, int | None]:
    """Return the stride of each value that a statement defines. `per_lane` has those of local pointers.

    It starts from hope, and gives up on carried values and results until nothing contradicts the rest.
    """
    strides: dict[Value, int | None] = dict(per_lane)
    sources = walk.sources(function.body)
    varying: set[Value] = set()
    while True:
        before = len(varying)
        _Propagation(geometry, ranges, per_lane, sources, varying, strides).block(function.body)
        varying.update(
            value
            for value, among in sources.items()
            if any(strides.get(v, 0) != strides[value] for v in among)
        )
        varying.update(_parted(function.body, Divergence(function.body, lambda v: strides.get(v, 0) != 0)))
        if len(varying) == before or all(strides[value] is None for value in varying):
            return strides


def _parted(body: ir.Block, divergence: Divergence) -> list[Value]:
    """Return the values that lanes can get at different times or by different ways."""
    values: list[Value] = []
    in_step = True
    for statement in walk.statements(body):
        in_step = in_step and statement not in divergence.out_of_step
        if not in_step and isinstance(statement, ir.Load | ir.Loop | ir.Warp):
            values += walk.results(statement)
            values += statement.carried if isinstance(statement, ir.Loop) else ()
        elif statement in divergence.divergent and (
            not isinstance(statement, ir.If)
            or all(isinstance(arm.end, ir.Yield) for arm in walk.blocks(statement))
        ):
            values += walk.results(statement)
    return values


class _Propagation:
    """One sweep through the function, in program order."""

    def __init__(
        self,
        geometry: Geometry,
        ranges: Ranges,
        per_lane: dict[Value, int],
        sources: dict[Value, list[Value]],
        varying: set[Value],
        strides: dict[Value, int | None],
    ) -> None:
        self.geometry, self.ranges, self.per_lane = geometry, ranges, per_lane
        self.sources, self.varying, self.strides = sources, varying, strides

    def block(self, block: ir.Block) -> None:
        for statement in block.statements:
            if isinstance(statement, ir.Loop):
                for value, first in zip(statement.carried, statement.initial, strict=True):
                    self._set(value, self.strides.get(first, 0))
            for inner in walk.blocks(statement):
                self.block(inner)
            for result in walk.results(statement):
                self._set(result, self._stride(statement, result))

    def _set(self, value: Value, stride: int | None) -> None:
        self.strides[value] = None if value in self.varying else stride

    def _stride(self, statement: ir.Statement, result: Value) -> int | None:
        match statement:
            case ir.Operation():
                return self._operation(statement)
            case ir.Query():
                return query_stride(statement, self.geometry)
            case ir.Load():
                return (
                    None if any(self.strides.get(value, 0) != 0 for value in walk.operands(statement)) else 0
                )
            case ir.Warp(name="active"):
                return 0
            case ir.If() | ir.Loop() | ir.Scope():
                among = {self.strides.get(value, 0) for value in self.sources[result]}
                return among.pop() if len(among) == 1 else None
        return None

    def _operation(self, operation: ir.Operation) -> int | None:
        strides = [
            stride for value in operation.operands if (stride := self.strides.get(value, 0)) is not None
        ]
        if len(strides) < len(operation.operands):
            return None
        stride = exact_stride(operation, strides, self.geometry.lanes)
        source, target = operation.operands[0].type, operation.result.type
        if (
            stride is None
            and operation.name == "cast"
            and target.is_integer
            and target.bitwidth > source.bitwidth
        ):
            # Lanes that are off count too, since lane 0 stands for the gang.
            (interval,) = self.ranges.seen[operation]
            if interval.fits(source, margin=abs(strides[0]) * self.geometry.lanes):
                return strides[0]
        return stride
