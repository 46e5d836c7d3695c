"""Finds the shuffles that leave one value in all the lanes of a whole warp, so that it can be a scalar.

Those are a shuffle from one lane, and the five steps of `x += shfl_xor_sync(FULL, x, distance)`. They become
two instructions whose results are uniform:

    lane  (value, lane) -> the value of that lane
    fold  <operation, distances> (value) -> what those steps would leave in every lane
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import TypeAlias

from lanewise._analysis.ranges import Ranges
from lanewise._backends.cpu.abi.geometry import WARP, Geometry
from lanewise._backends.cpu.plan.plan import RegionShapes
from lanewise._backends.cpu.plan.shapes import Shapes
from lanewise._ir import nodes as ir
from lanewise._ir import walk
from lanewise._ir.assumptions import Assumptions
from lanewise._ir.nodes import Constant, Value
from lanewise._ir.rewrite import Rewriter
from lanewise._types.scalars import uint32

_COMMUTATIVE = frozenset({"add", "mul", "min", "max", "and", "or", "xor"})
_DISTANCES = [1, 2, 4, 8, 16]
_FULL = Constant(uint32, 2**WARP - 1)
_Definitions: TypeAlias = dict[Value, ir.Statement]


def find_uniform_shuffles(function: ir.Function, assumptions: Assumptions, geometry: Geometry) -> ir.Function:
    warps = (each for each in walk.statements(function.body) if isinstance(each, ir.Warp))
    if not (function.in_lockstep and any(each.name in ("shuffle", "shuffle_xor") for each in warps)):
        return function
    shapes = RegionShapes(function, Ranges(function, assumptions), geometry).of
    subroutines, replacements = walk.subroutines(function.body), dict[ir.Statement, ir.Statement]()
    for region in function.regions:
        for label in filter(None, (region.interior, region.body if geometry.full_rows else None)):
            whole = list(_with_all_lanes(subroutines[label].body, shapes[label]))
            definitions = {value: each for each in whole for value in walk.results(each)}
            replacements |= {old: new for old in whole if (new := _uniform(old, definitions, shapes[label]))}
    return _Replacer(function, replacements).run() if replacements else function


def _with_all_lanes(block: ir.Block, shapes: Shapes) -> Iterator[ir.Statement]:
    """Yield the statements at which no lane can be off, if none is off at the start."""
    for each in takewhile(lambda each: each not in shapes.leaky, block.statements):
        yield each
        for inner in () if each in shapes.divergent else walk.blocks(each):
            yield from _with_all_lanes(inner, shapes)


def _uniform(old: ir.Statement, definitions: _Definitions, shapes: Shapes) -> ir.Instruction | None:
    match old:
        case ir.Warp("shuffle", (mask, value, source)) if mask == _FULL and shapes[source].is_uniform:
            return ir.Instruction("lane", (value, source), old.results, old.span)
        case ir.Operation(name, result=value) if name in _COMMUTATIVE:
            distances = list[int]()
            while len(distances) < len(_DISTANCES) and (step := _step(value, name, definitions)):
                value, distances = step[0], [step[1], *distances]
            if sorted(distances) == _DISTANCES:
                return ir.Instruction("fold", (value,), (old.result,), old.span, (name, tuple(distances)))
    return None


def _step(result: Value, name: str, definitions: _Definitions) -> tuple[Value, int] | None:
    """Return `x` and the distance, if a result combines `x` with another lane's `x` by this operation."""
    operation = definitions.get(_unconverted(result, definitions))
    if not (
        isinstance(operation, ir.Operation) and (operation.name, operation.result.type) == (name, result.type)
    ):
        return None
    for own, other in (operation.operands, operation.operands[::-1]):
        match definitions.get(_unconverted(other, definitions)):
            case ir.Warp("shuffle_xor", (mask, given, Constant(value=distance))) if mask == _FULL:
                if _unconverted(given, definitions) is _unconverted(own, definitions):
                    return own, int(distance)
    return None


def _unconverted(value: Value, definitions: _Definitions) -> Value:
    """Look through the conversions that keep every bit."""
    while isinstance(made := definitions.get(value), ir.Operation) and made.name in ("cast", "bitcast"):
        (source,) = made.operands
        is_integral = source.type.is_integer and value.type.is_integer
        if source.type.bitwidth != value.type.bitwidth or not (is_integral or made.name == "bitcast"):
            break
        value = source
    return value


class _Replacer(Rewriter):
    def __init__(self, function: ir.Function, replacements: dict[ir.Statement, ir.Statement]) -> None:
        super().__init__(function)
        self.replacements = replacements

    def statement(self, old: ir.Statement) -> ir.Terminator | None:
        return super().statement(self.replacements.get(old, old))
